"""The script's DDP models: their facts, their names, and a small script that has one."""

import textwrap
from collections.abc import Iterator

from gradclinic_worker import edits
from gradclinic_worker.analysis.context import Context
from gradclinic_worker.model.location import Location
from gradclinic_worker.model.wording import listed
from gradclinic_worker.runs.ranks import Process
from gradclinic_worker.source.nodes import NOTHING, Node, first
from gradclinic_worker.trace.fact import StackFact
from gradclinic_worker.trace.lens import ReplicaLens
from gradclinic_worker.trace.ranks import Replica, ReplicaParameter, Replicas

_WRAPPERS = ("DistributedDataParallel", "DDP")


def example(body: str, classes: str = "") -> str:
    """For a rule's page."""
    return (
        "import torch\nimport torch.distributed as dist\nfrom torch import nn\n"
        f"from torch.nn.parallel import DistributedDataParallel\n{textwrap.dedent(classes)}\n"
        'dist.init_process_group("gloo")  # started by torchrun, or with --processes 2'
        f"{textwrap.dedent(body)}"
    )


def replicas_of(process: Process) -> Replicas:
    return process.trace.facts(ReplicaLens) or Replicas()


def all_replicas(context: Context) -> Iterator[tuple[Process, Replica]]:
    """Those of the leading rank come first."""
    ranks = sorted(context.run.ranks, key=lambda each: each is not context.run.process)
    return ((each, model) for each in ranks for model in replicas_of(each).models)


def name_layers(parameters: list[ReplicaParameter]) -> str:
    layers = (each.name.removesuffix(".weight").removesuffix(".bias") for each in parameters)
    names = [f"{'layer ' * name[:1].isdigit()}`{name}`" for name in dict.fromkeys(layers)]
    return listed(names) or "some weights"


def wrapping_call(context: Context, model: Replica) -> Node:
    """Nothing if a library wraps the model."""
    call = context.outline.expression_at(model.made)
    imports = context.outline.find("import", _WRAPPERS[0])
    aliases = [each.text for each in imports if each.text]
    return call if call.is_called(*_WRAPPERS, *aliases) else NOTHING


def with_option(context: Context, model: Replica, name: str, value: str | None) -> list[edits.Edit]:
    call = wrapping_call(context, model)
    return [edits.SetArgument(call, name, value)] if call else []


def model_names(context: Context) -> list[str]:
    """The variables that are given a DDP model."""
    made = (model.made.at for _, model in all_replicas(context))
    return list(dict.fromkeys(filter(None, map(context.outline.assigned_on, made))))


def outside_layers(context: Context, stack: StackFact) -> StackFact:
    """Up to the call that enters a model's own code."""
    for depth, at in enumerate(stack.locations):
        if depth and _is_in_a_model(context, at):
            return stack.up_to(depth)
    return stack


def _is_in_a_model(context: Context, at: Location) -> bool:
    owner = context.outline.scope_at(at).parent
    return owner.kind == "class" and any(each.word == "forward" for each in owner.parts("body"))


def last_switch(context: Context, process: Process, to: bool) -> Location:
    """The last line that ran, and that may have set `requires_grad` to this value."""
    stores = [e for e in context.outline.find("attribute", "requires_grad") if e.is_stored]
    switches = [each.statement for each in stores + context.outline.calls("requires_grad_")]
    ran = (e for e in switches[::-1] if e.at in process.facts.hits and not e.has(str(not to)))
    return first(ran).at


def package_name(context: Context) -> str:
    """What the script calls `torch.distributed`."""
    calls = context.outline.calls("init_process_group", "get_rank", "barrier", "all_reduce")
    names = (each.receiver.name for each in calls)
    return next((each for each in names if each in ("dist", "distributed")), "torch.distributed")
