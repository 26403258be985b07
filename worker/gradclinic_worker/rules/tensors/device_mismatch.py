from collections.abc import Iterator
from dataclasses import replace

from gradclinic_worker import edits
from gradclinic_worker.analysis import tracing
from gradclinic_worker.analysis.context import Context
from gradclinic_worker.catalog.details import (
    ABOUT_DEVICES,
    GENERATOR_ON_OTHER_DEVICE,
    LENGTHS_ON_GPU,
)
from gradclinic_worker.catalog.types import NUMPY_ON_GPU
from gradclinic_worker.edits import Proposal
from gradclinic_worker.model.location import Location
from gradclinic_worker.rules.common import operand_edits, unregistered_layers
from gradclinic_worker.rules.libraries import samples
from gradclinic_worker.rules.rule import Problem, rule
from gradclinic_worker.source.nodes import Node, first
from gradclinic_worker.trace.lineage import Step

_BROKEN = """
    import torch
    from torch import nn

    layer = nn.Linear(4, 2).cuda()
    offset = torch.ones(2)
    print(layer(torch.rand(3, 4, device="cuda")) + offset)
"""
_FIXED = _BROKEN.replace("torch.ones(2)", 'torch.ones(2, device="cuda")')

_MOVED = "{}.cuda()"
_MOVES = ("cuda", "to")
_MAX_NAMES = 40
_VIEWS = tracing.RESHAPES | tracing.CASTS | tracing.ALIASES | {"getitem"}


@rule(
    "device-mismatch",
    "Tensors are on different devices",
    _BROKEN,
    _FIXED,
    causes=["index-out-of-range", "dtype-mismatch", "shape-mismatch"],
    finders=[samples.gpu_in_worker],
)
def check(context: Context) -> Iterator[Problem]:
    """An operation needs all its tensors on the same device. A new tensor is on the CPU unless you
    give it another device. `model.to(device)` moves parameters, buffers and submodules. It does not
    move a tensor in a plain attribute, or layers in a Python list. `tensor.to(device)` returns a
    copy, and does not move the tensor itself.

    Make new tensors with `device=x.device`. Store constants with `register_buffer`, and layers in
    an `nn.ModuleList`. Assign the result of `tensor.to(device)`.
    """
    if context.failed_with(NUMPY_ON_GPU, LENGTHS_ON_GPU):
        yield _needs_cpu(context)
    if not context.failed_with(ABOUT_DEVICES):
        return
    operands = context.failed_operands
    all_on_cpu = [each for each in operands if each.device == "cpu"]
    # Lengths and 0-dim tensors may be on the CPU, so they come under suspicion last.
    cpu_tensors = (
        [each for each in all_on_cpu if each.shape and "float" in each.dtype]
        or [each for each in all_on_cpu if each.shape]
        or all_on_cpu
    )
    if not cpu_tensors or context.failed_with(GENERATOR_ON_OTHER_DEVICE):
        title = "This line uses one tensor on the CPU and another on the GPU."
        advice = "Print the `.device` of each tensor, and move them to the same device."
        yield Problem("error", context.error_at, "mixes two devices", title, advice)
        return
    on_gpu = [each for each in operands if each.device == "cuda"]
    problem = _explain(context, cpu_tensors, on_gpu)
    if problem.at != context.error_at:
        problem.related.append((context.error_at, "used with a tensor on the GPU here"))
    lineage = context.failure_lineage
    problem.proposals += operand_edits.converted_where_used(lineage, cpu_tensors[0], _MOVED)
    problem.proposals = [_to_own_device(each, on_gpu) for each in problem.proposals]
    problem.evidence = {"tensors_on_cpu": len(cpu_tensors)}
    yield problem


def _explain(context: Context, cpu_tensors: list[Step], on_gpu: list[Step]) -> Problem:
    on_cpu = cpu_tensors[0]
    behind = [s for s in on_cpu.ancestors(lambda s: s.device == "cpu") if s.device == "cpu"]
    for step in behind:
        move = context.outline.statement_at(step.copied_at)
        is_bare = move.kind == "expression" and move.value.is_called(*_MOVES)
        name = first(e for e in move.find(None) if e.role == "value" and e.name).name
        if is_bare and name and not step.is_parameter:
            return _discarded_move(move, name)
    if moved_back := next((s for s in behind if any(e.device == "cuda" for e in s.inputs)), None):
        return _moved_back(context, moved_back)
    # A layer's buffers may come before its weights, and were made by the same call.
    made_together = (each for each in cpu_tensors if each.stack == on_cpu.stack)
    if weight := next((step for step in (*behind, *made_together) if step.op == "Parameter"), None):
        return _layer_on_cpu(context, weight, on_gpu)
    return _tensor_on_cpu(context, cpu_tensors)


def _discarded_move(move: Node, name: str) -> Problem:
    edit = edits.Replace(move, f"{name} = {move.code}")
    return Problem(
        "error",
        move.at,
        "makes a copy on the GPU, but does not keep it",
        f"`{name}` stays on the CPU, because the result of this move is not kept.",
        "`.to()` and `.cuda()` move a module in place, but for a tensor they return a copy. "
        "Assign that copy to the variable.",
        proposals=[Proposal("Keep the moved tensor", [edit])],
    )


def _moved_back(context: Context, step: Step) -> Problem:
    advice = "Keep the tensor on the GPU, or move it back before you use it with the other tensors."
    proposals = [Proposal("Move it back to the GPU", [edits.Wrap(step.stack, _MOVED)])]
    if step.verb == "type":
        advice = (
            "A type such as `torch.FloatTensor` sets the dtype and also moves the tensor to the "
            "CPU. `.float()` and `.to(dtype)` change only the dtype."
        )
    elif step.verb == "cpu":
        proposals.insert(0, Proposal("Keep it on the GPU", [edits.Unwrap(step.stack)]))
    title = "This line moves a tensor to the CPU, but the tensor is then used on the GPU again."
    return Problem("error", step.at, "back on the CPU", title, advice, proposals=proposals)


def _layer_on_cpu(context: Context, weight: Step, on_gpu: list[Step]) -> Problem:
    what = f"This `{weight.layer}`" if weight.layer else "This parameter"
    statements = map(context.outline.statement_at, weight.stack.locations)
    locations = [each.at for each in statements] or [context.error_at]
    if context.outline.function_around(locations[-1]) == "forward":
        return Problem(
            "error",
            weight.at,
            "made on the CPU in each call",
            f"{what} is made while the model runs, so it was never moved to the GPU.",
            "Make it once, in `__init__`. Then it moves with the model, and it is also trained.",
            proposals=unregistered_layers.made_once([weight]),
        )
    built_at = _builds_model(context, locations)
    if built_at != locations[-1] and _was_moved(context, built_at, on_gpu):
        # The layer may lie deep within a block, and the block in the list.
        containers = (at for at in locations[::-1] if _plain_container(context, at))
        return _unregistered_layer(context, what, next(containers, locations[-1]), built_at)
    name = context.outline.assigned_on(built_at)
    return Problem(
        "error",
        built_at,
        "made on the CPU, and not moved",
        f"{f'`{name}`' if name else what} is on the CPU, and its input is on the GPU.",
        "Move it to the GPU after you build it, and before you make its optimizer.",
        proposals=[Proposal("Move it to the GPU", [edits.WrapStored(built_at, _MOVED)])],
    )


def _plain_container(context: Context, at: Location) -> tuple[str, str] | None:
    """The attribute of `self` that the statement makes or fills, and `List` or `Dict`."""
    statement = context.outline.statement_at(at)
    holder, kind = statement.target, statement.value.kind
    if statement.target.kind == "item":
        holder, kind = statement.target.value, "dict"
    elif statement.value.word == "append":
        holder, kind = statement.value.receiver, "list"
    return (
        (holder.word, kind.title())
        if holder.value.name == "self" and kind in ("list", "dict")
        else None
    )


def _is_attribute(statement: Node) -> bool:
    return (
        statement.target.kind == "attribute"
        and statement.target.value.name == "self"
        and not statement.word
    )


def _unregistered_layer(context: Context, what: str, at: Location, built_at: Location) -> Problem:
    proposals = []
    if container := _plain_container(context, at):
        kind = ("Parameter" if what == "This parameter" else "Module") + container[1]
        changes = unregistered_layers.registering(context.outline, container[0], kind, at)
        proposals += [Proposal(f"Keep them in an `nn.{kind}`", [each]) for each in changes]
    return Problem(
        "error",
        at,
        "not registered with the model",
        f"{what} stayed on the CPU when the model moved, because it is not registered with the "
        "model.",
        "A module finds the layers and parameters that are its own attributes, or that are in an "
        "`nn.ModuleList`, `nn.ModuleDict` or `nn.ParameterList`. Those in a plain list or dict "
        "are not moved, trained or saved.",
        [(built_at, "the model is built here")],
        proposals=proposals,
    )


def _tensor_on_cpu(context: Context, cpu_tensors: list[Step]) -> Problem:
    made = _making_of(context, cpu_tensors[0])
    name = context.name_of(cpu_tensors[0], context.name_of(made, "This tensor"))
    statement = context.outline.statement_at(made.at or context.error_at)
    at = statement.at or context.error_at
    stacks = (_making_of(context, each).stack for each in cpu_tensors)
    makings = {tuple(stack.spans): stack for stack in stacks}
    moves = [edits.Wrap(stack, _MOVED) for stack in makings.values()]
    proposals = [Proposal("Put it on the GPU", moves)]
    if statement.kind == "for" and context.error:
        return _batch_on_cpu(context, made, context.error.locations)
    if made.copied_at and context.error:
        return Problem(
            "error",
            context.error_at,
            "uses the tensor on the CPU",
            f"{name} is used here without being moved to the GPU.",
            "The script keeps this data on the CPU, and moves a part to the GPU each time it "
            "needs one. Move it here too.",
            [(made.at, "made on the CPU"), (made.copied_at, "a copy goes to the GPU")],
            proposals=proposals,
        )
    if _is_attribute(statement) and len(made.stack.locations) > 1:
        buffer = f'self.register_buffer("{statement.target.word}", {statement.value.code})'
        proposals.insert(0, Proposal("Make it a buffer", [edits.Replace(statement, buffer)]))
        return Problem(
            "error",
            at,
            "a plain attribute, made on the CPU",
            f"`{statement.target.name}` stays on the CPU, because moving a model does not move "
            "its plain attributes.",
            "Register it with `register_buffer`, or make it on the input's device.",
            proposals=proposals,
        )
    return Problem(
        "error",
        made.at or at,
        "made on the CPU",
        f"{name} is made on the CPU, and then used with tensors on the GPU.",
        "Make the tensor on the GPU with `device=`, or move it there.",
        proposals=proposals,
    )


def _batch_on_cpu(context: Context, made: Step, failed_at: list[Location]) -> Problem:
    """The loop's header made it, and the place to move it is in the loop's body."""
    used_at = failed_at[min(len(made.stack.locations), len(failed_at)) - 1]
    targets = context.outline.statement_at(made.at).target.find("name")
    names = [each.word for each in targets if context.outline.on_line(used_at).uses(each.word)]
    names = [made.name] if made.name in names and made.name else names
    return Problem(
        "error",
        used_at,
        "uses the batch without moving it",
        "This batch is still on the CPU, but the other tensors are on the GPU.",
        "A data loader returns its batches on the CPU. Move each batch before you use it.",
        [(made.at, "the batch comes from here")],
        proposals=[
            Proposal("Move the batch to the GPU", [edits.WrapName(used_at, name, _MOVED)])
            for name in names
        ],
    )


def _needs_cpu(context: Context) -> Problem:
    at, what = context.error_at, "NumPy can read only tensors on the CPU"
    changes: list[edits.Edit] = []
    if context.failed_with(LENGTHS_ON_GPU):
        what = "The lengths of packed sequences have to be on the CPU"
        if context.failure_lineage and (failure := context.failure_lineage.failure):
            changes = [edits.WrapArgument(failure.stack, "lengths", 1, "{}.cpu()")]
    elif calls := context.outline.on_line(at).calls("numpy"):
        changes = [edits.Wrap(each.receiver, "{}.cpu()") for each in calls]
    else:  # a library made an array of it
        names = [each.name for each in context.failed_operands if each.name]
        changes = [edits.WrapName(at, name, "{}.cpu()") for name in names]
    return Problem(
        "error",
        at,
        "needs a tensor on the CPU",
        f"{what}, but this tensor is on the GPU.",
        "Call `.cpu()` on it first.",
        proposals=[Proposal("Copy it to the CPU first", [each]) for each in changes],
    )


def _making_of(context: Context, on_cpu: Step) -> Step:
    """Back past views and casts, and past what the failing line did to it."""

    def earlier(step: Step) -> list[Step]:
        statement = context.outline.statement_at(step.at)
        is_kept = statement.kind == "for" or _is_attribute(statement)
        passes_on = step.at == context.error_at or (step.verb in _VIEWS and not is_kept)
        inputs = [each for each in step.inputs if each.device == "cpu" and each.at]
        return inputs[:1] if passes_on else []

    return on_cpu.back_along(earlier)


def _builds_model(context: Context, locations: list[Location]) -> Location:
    """The call that constructs the outermost module around a layer, or else the layer."""
    # A class without a base is no module, and nobody expects it to move what it holds.
    functions = map(context.outline.scope_at, locations)
    builders = [
        each.word == "__init__" and any(e.word != "object" for e in each.parent.parts("bases"))
        for each in functions
    ]
    return locations[builders.index(True) - 1 if any(builders) else -1]


def _was_moved(context: Context, built_at: Location, on_gpu: list[Step]) -> bool:
    others = (step for each in on_gpu for step in each.ancestors() if step.op == "Parameter")
    if any(built_at in step.stack.locations for step in others):
        return True
    name = context.outline.assigned_on(built_at)
    is_moved_later = name and context.outline.calls(*_MOVES, on=name)
    return bool(is_moved_later or context.outline.on_line(built_at).calls(*_MOVES))


def _to_own_device(proposal: Proposal, on_gpu: list[Step]) -> Proposal:
    """Only the parsed script can tell which name for the device is in scope."""
    steps = (step for each in on_gpu for step in each.ancestors() if step.device == "cuda")
    names = list(dict.fromkeys(s.name for s in steps if s.name and s.name.isidentifier()))
    changes = [
        edits.ToGpu(edit, names[:_MAX_NAMES]) if getattr(edit, "template", "") == _MOVED else edit
        for edit in proposal.edits
    ]
    return replace(proposal, edits=changes)
