from collections.abc import Iterator

from gradclinic_worker import edits
from gradclinic_worker.analysis import tracing
from gradclinic_worker.analysis.context import Context
from gradclinic_worker.catalog.distributed import UNFINISHED_REDUCTION
from gradclinic_worker.edits import Proposal
from gradclinic_worker.model.location import NOWHERE, Location
from gradclinic_worker.model.wording import counted
from gradclinic_worker.rules.common import graph_cuts
from gradclinic_worker.rules.distributed import models
from gradclinic_worker.rules.rule import Problem, rule
from gradclinic_worker.runs.ranks import HANG, Process, name_ranks
from gradclinic_worker.source.nodes import Node
from gradclinic_worker.trace.lens import LineageLens
from gradclinic_worker.trace.ranks import Replica, ReplicaParameter, Unused

_MODEL = """
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.body = nn.Linear(4, 1)
            self.spare = nn.Linear(4, 1)

        def forward(self, x):
            return self.body(x)
"""
_LOOP = """
    model = DistributedDataParallel(Model())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step in range(4):
        optimizer.zero_grad()
        model(torch.randn(8, 4)).square().mean().backward()
        optimizer.step()
"""
_BROKEN = models.example(_LOOP, _MODEL)
_FIXED = _BROKEN.replace("        self.spare = nn.Linear(4, 1)\n", "")
_WHY = (
    "DDP averages the gradients only when every parameter has got one, so this step was never "
    "finished."
)
_OPTION = "`find_unused_parameters=True`"


@rule(
    "ddp-unused-parameter",
    "DDP waits for a parameter that gets no gradient",
    _BROKEN,
    _FIXED,
    explains=("collective-mismatch", "ranks-drift"),
    causes=("param-not-trained",),
)
def check(context: Context) -> Iterator[Problem]:
    """`DistributedDataParallel` (DDP) waits for a gradient for each parameter that required grad
    when the model was wrapped. If the loss does not depend on one of them, the gradients are not
    averaged. The next forward pass then fails with "Expected to have finished reduction", or the
    ranks hang.

    Remove a layer that is never used, or freeze it before you wrap the model. If a layer is skipped
    in some steps on purpose, pass `find_unused_parameters=True`.
    """
    is_hang = context.error is not None and context.error.type == HANG
    has_failed = is_hang or context.failed_with(UNFINISHED_REDUCTION) is not None
    found = [(p, model, model.unused) for p, model in models.all_replicas(context) if model.unused]
    if not found or not (has_failed or context.run.outcome == "ok"):
        return
    process, model, unused = found[0]
    ranks = sorted({p.rank for p, each, _ in found if each.made == model.made})
    is_on_all = len(ranks) == len(context.run.processes.world_of(process))
    problem = _explain(context, process, model, unused, "" if is_on_all else name_ranks(ranks))
    problem.severity = "error" if has_failed else "warning"
    problem.ranks = ranks if len(context.run.ranks) > 1 else []
    problem.evidence = {
        "without_gradient": counted(unused.count, "tensor"),
        "step": unused.forwards,
    }
    problem.related += [
        *((each.made.at, "gets no gradient") for each in unused.parameters[:1]),
        (model.made.at, "DDP expects a gradient for every parameter"),
        (unused.backward, "this backward leaves them out"),
    ]
    yield problem


def _explain(
    context: Context, process: Process, model: Replica, unused: Unused, some_ranks: str
) -> Problem:
    parameters, names = unused.parameters, models.name_layers(unused.parameters)
    option = models.with_option(context, model, "find_unused_parameters", "True")
    at, label = model.made.at, f"wrapped without {_OPTION}"
    if not option and (switch := _library_switch(context)):
        at, option = switch.expression.at, [switch]
    finding = [Proposal("Let DDP look for unused parameters", option)] if option else []
    if any(each.is_replaced for each in parameters):
        title = f"{names} was replaced after the model was wrapped, and DDP waits for the old one."
        advice = "Change the model first, and wrap it last."
        at, label, finding = _replacing_line(context, process, parameters) or at, "too late", []
    elif parameters and all(each.is_frozen for each in parameters):
        title = (
            f"DDP waits for a gradient of {names}, which was frozen after the model was wrapped."
        )
        advice = f"Freeze it before you wrap the model, or pass {_OPTION}."
        if freezing := models.last_switch(context, process, to=False):
            at, label = freezing, "frozen too late"
    elif some_ranks or any(each.was_used for each in parameters):
        where = f"on {some_ranks}, " * bool(some_ranks) + f"in step {unused.forwards}"
        title = f"The loss does not use {names} {where}, and DDP waits for its gradient."
        advice = f"If that part of the model is skipped on purpose, pass {_OPTION}."
    elif any(each.is_in_output for each in parameters):
        title = f"The model returns a result of {names}, but the loss does not use it."
        advice = f"Add that result to the loss. If it is not meant to train, pass {_OPTION}."
    else:
        title = f"The loss does not depend on {names}, and DDP waits for its gradient."
        advice = (
            "Use it in `forward`, remove it, or freeze it before you wrap the model. "
            f"{_OPTION} also works, and makes each step a little slower."
        )
        if layers := _dead_layers(context, parameters):
            at, label = layers[0].at, "never used"
            finding = [*_removal(layers, unused), *finding]
        elif cut := _cut_behind(context, parameters):
            title = f"No gradient reaches {names}, and DDP waits for one: {cut.cause}."
            advice = f"{cut.advice} If it should not train, freeze it before you wrap the model."
            at, label, finding = cut.at, cut.label, cut.proposals
    return Problem("error", at, label, title, f"{_WHY} {advice}", proposals=finding)


def _library_switch(context: Context) -> edits.SetArgument | None:
    """Where Lightning or transformers wraps the model, it has its own name for the option."""
    for call in context.outline.calls("Trainer"):
        if strategy := call.keyword("strategy").text:
            return edits.SetArgument(call, "strategy", f'"{strategy}_find_unused_parameters_true"')
    calls = context.outline.calls("*TrainingArguments")
    return edits.SetArgument(calls[0], "ddp_find_unused_parameters", "True") if calls else None


def _dead_layers(context: Context, parameters: list[ReplicaParameter]) -> list[Node]:
    """The assignments such as `self.head = ...` that make them, if no other line names those."""
    found = []
    for parameter in parameters:
        *path, own = parameter.name.split(".")
        statements = (context.outline.statement_at(at) for at in parameter.made.locations)
        named = [each for each in statements if each.target.word in (*path[-2:], own)]
        layers = [each for each in named if each.target.kind == "attribute"]
        layers = [e for e in layers if len(context.outline.find("attribute", e.target.word)) == 1]
        if not layers:
            return []
        found.append(layers[-1])
    return list(dict.fromkeys(found))


def _removal(layers: list[Node], unused: Unused) -> Iterator[Proposal]:
    """With fewer layers, the script draws other random numbers."""
    if unused.count == len(unused.parameters):
        removals = [edits.Remove(each.at) for each in layers]
        yield Proposal("Remove the layer that nothing uses", removals, keeps="nothing")


def _cut_behind(context: Context, parameters: list[ReplicaParameter]) -> graph_cuts.Cut | None:
    """What takes the history from values that the loss is computed from."""
    lineage = context.look("to see why a layer gets no gradient", LineageLens(until_backward=1))
    made = {each.made.at for each in parameters}
    for _, loss in lineage.losses() if lineage else ():
        for step in filter(tracing.is_cut, loss.ancestors()):
            behind = step.ancestors(through=lambda each: each is step or each.requires_grad)  # noqa: B023
            if any(each.is_parameter and tracing.creation_of(each).at in made for each in behind):
                return graph_cuts.explain(context, step, loss)
    return None


def _replacing_line(
    context: Context, process: Process, parameters: list[ReplicaParameter]
) -> Location:
    words = {word for each in parameters for word in each.name.split(".")[:-1]}
    made = {at for each in parameters for at in each.made.locations}
    stores = [e for e in context.outline.find("attribute", *words) if e.is_stored] if words else []
    return next((e.at for e in stores if e.at in process.facts.hits and e.at not in made), NOWHERE)
