import re
from collections.abc import Iterator

from gradclinic_worker import edits
from gradclinic_worker.analysis.context import Context
from gradclinic_worker.catalog.details import OVERWRITTEN_VERSIONS
from gradclinic_worker.catalog.graphs import WRITTEN_VIEW
from gradclinic_worker.edits import Proposal
from gradclinic_worker.model.wording import format_shape
from gradclinic_worker.rules.common import backward_calls, kept_gradients
from gradclinic_worker.rules.graph import other_losses
from gradclinic_worker.rules.rule import FixRules, Problem, rule
from gradclinic_worker.source.nodes import first
from gradclinic_worker.trace.fact import OriginFact, StackFact
from gradclinic_worker.trace.lens import LineageLens, OverwriteLens
from gradclinic_worker.trace.replays import Overwrite

_BROKEN = """
    import torch

    weight = torch.randn(4, requires_grad=True)
    gate = torch.sigmoid(weight)
    gate *= 2
    gate.sum().backward()
"""
_FIXED = _BROKEN.replace("gate *= 2", "gate = gate * 2")


@rule(
    "inplace-modified",
    "A saved tensor is overwritten",
    _BROKEN,
    _FIXED,
    fix=FixRules("first-loss", same_gradients="all", may_change_first_loss="by-moving-lines"),
    walkthrough="writes",
    depends_on="graph",
)
def check(context: Context) -> Iterator[Problem]:
    """Many operations save their input or their result for backward. If the script then changes
    that tensor in place, backward cannot compute the gradient and raises an error. An in-place
    write can be `+=`, a method that ends in `_`, `inplace=True`, an assignment to a slice, or
    `optimizer.step()`. A write to one slice of a tensor counts as a write to the whole tensor.

    Write to a new tensor instead, or finish every backward pass before you call `optimizer.step()`.
    """
    if context.failed_with(WRITTEN_VIEW):
        yield _written_view(context)
    message, origin = context.failed_with(OVERWRITTEN_VERSIONS), context.run.failure.origin
    if message is None or origin is None:
        return
    if carried := kept_gradients.carried_into_failure(context):
        yield carried
        return
    shape = [int(size) for size in re.findall(r"\d+", message[1])]
    lens = OverwriteLens(
        context.run.failure.backward, origin.serial, origin.stack.locations, shape, int(message[3])
    )
    replay = context.replay("to catch the write", LineageLens(), lens)
    write = replay.facts(OverwriteLens)
    if write is None:
        title = f"A tensor that `{origin.node}` saved was overwritten before backward."
        advice = (
            "gradclinic ran the script again, but could not find the write. Look for an in-place "
            "change after this line."
        )
        problem = Problem("error", origin.at, "saved here", title, advice)
    elif write.op == "optimizer.step":
        problem = _stepped_too_soon(context, origin, write)
    elif _is_by_backward(context, write):
        problem = _gradient_added_to(context, origin, write)
    else:
        problem = _overwritten(context, origin, write)
    problem.related += [
        (origin.at, f"`{origin.node}` saves it for backward"),
        (context.error_at, "backward finds it changed"),
    ]
    problem.evidence = {
        "tensor": write.name if write else None,
        "shape": format_shape(shape),
        "version_when_saved": int(message[3]),
        "version_at_backward": int(message[2]),
    }
    yield problem


def _written_view(context: Context) -> Problem:
    problem = Problem(
        "error",
        context.error_at,
        "writes to a view",
        "This line writes in place to a view, and autograd does not allow that for this kind of "
        "view.",
        "You get such a view from `split`, `chunk`, `unbind`, a loop over a tensor, a custom "
        "`Function` or a backward hook. Write to a new tensor instead.",
    )
    lineage = context.failure_lineage
    if lineage is None or lineage.failure is None or not lineage.operands:
        return problem
    view, layer = lineage.operands[0], lineage.failure.layer
    problem.related = [(view.at, "the view is made here")]
    edit = edits.drop_inplace(layer) if layer else edits.OutOfPlace(lineage.failure.stack)
    # The write may be meant for the whole, which a new tensor would leave as it was.
    whole = next((each.name for each in view.inputs if each.name), None)
    statement = context.outline.statement_at(context.error_at)
    uses = (each for each in context.outline.uses(whole or "") if each.scope is statement.scope)
    if not any(each.statement.number > statement.number for each in uses):
        problem.proposals = [Proposal("Write to a new tensor", [edit])]
    return problem


def _stepped_too_soon(context: Context, origin: OriginFact, write: Overwrite) -> Problem:
    name = f"`{write.name}`" if write.name else "a weight"
    backward = StackFact(locations=context.error.locations if context.error else [])
    forward = origin.stack.beside(backward)
    step = write.written.beside(backward)
    related = [(forward, "this graph uses the weights from before the step")]
    if step > backward.beside(write.written):
        advice = (
            "This backward pass reaches the graph of an earlier iteration, which "
            "`retain_graph=True` kept. Detach each tensor that goes from one iteration to the "
            "next, and remove `retain_graph`."
        )
        drops = backward_calls.without_retain_graph(context.outline, backward.at)
        proposals = [Proposal("Remove `retain_graph`", drops, uncovers=True)] * bool(drops)
    else:
        advice = (
            "Run that forward pass after the step, or finish every backward pass before any step."
        )
        proposals = [
            Proposal("Run this forward pass after the step", [edits.Move(forward, "after", step)]),
            Proposal(
                "Call `step()` after the last backward pass",
                [edits.Move(step, "after", backward.at)],
            ),
            *other_losses.proposals(context),
        ]
    return Problem(
        "error",
        write.written.at,
        "updates the weights in place",
        f"The optimizer's step changes {name}, which the backward on "
        f"{context.line(context.error_at)} still needs.",
        advice,
        related,
        proposals=proposals,
    )


def _is_by_backward(context: Context, write: Overwrite) -> bool:
    is_gradient = (write.name or "").endswith(".grad")
    return is_gradient and context.outline.statement_at(write.written.at).value.word == "backward"


def _gradient_added_to(context: Context, origin: OriginFact, write: Overwrite) -> Problem:
    """The saved tensor is a `.grad`, so the write is a later backward, which cannot be edited."""
    lines = map(context.outline.on_line, origin.stack.locations[::-1])
    reads = next(filter(None, (each.find("attribute", "grad") for each in lines)), [])
    clones = [edits.Wrap(each, "{}.clone()") for each in reads]
    return Problem(
        "error",
        first(reads).at or origin.at,
        "uses the `.grad` itself",
        f"This uses a `.grad` that the backward on {context.line(write.written.at)} then changes.",
        "Each `backward()` adds to `.grad` in place. Use `.grad.clone()`, which keeps its values.",
        [(write.written.at, "adds to that `.grad`")],
        proposals=[Proposal("Use a clone of the gradient", clones)] * bool(clones),
    )


def _overwritten(context: Context, origin: OriginFact, write: Overwrite) -> Problem:
    name = f"`{write.name}`" if write.name else "a tensor"
    title = f"An in-place write changes {name}, which {context.line(origin.at)} saved for backward."
    layer = write.layer
    if layer is not None and "inplace=True" in layer.text:
        edit = edits.drop_inplace(layer)
        return Problem(
            "error",
            layer.made.at,
            "works in place",
            f"This `{layer.kind}` overwrites its input, which {context.line(origin.at)} saved.",
            "Remove `inplace=True`. The layer then writes its result to a new tensor.",
            [(write.written.at, "the layer runs here")],
            proposals=[Proposal("Let the layer write to a new tensor", [edit])],
        )
    advice = "Write the result to a new tensor instead."
    if layer is not None:
        advice = (
            f"The `{layer.kind}` changes the tensor in place. Call that layer first, or use a "
            "clone of the tensor."
        )
    elif write.is_part or write.op == "__setitem__":
        advice = (
            "For autograd, a write to one slice of a tensor changes the whole tensor. Clone the "
            "slice that you read, or collect the pieces in a list and stack them."
        )
    proposals = [Proposal("Write to a new tensor", [edits.OutOfPlace(write.written)])]
    if write.read is not None:
        clone: edits.Edit = edits.Wrap(write.read, "{}.clone()")
        proposals.insert(
            0 if write.is_part or write.op == "__setitem__" else 1,
            Proposal("Clone the tensor that is saved", [clone]),
        )
    if write.name and write.is_part:
        clone = edits.CloneReads(origin.at, write.name)
        proposals.append(Proposal(f"Clone the values that are read from {name}", [clone]))
    elif write.name:
        clone = edits.WrapName(origin.at, write.name, "{}.clone()")
        proposals.append(Proposal(f"Use a clone of {name}", [clone]))
    related = [(layer.made.at, f"the `{layer.kind}` is made here")] if layer else []
    label = "overwritten here"
    return Problem("error", write.written.at, label, title, advice, related, proposals=proposals)
