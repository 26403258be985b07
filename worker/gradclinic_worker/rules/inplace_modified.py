import re
from collections.abc import Iterator

from gradclinic_worker.fixes import edits
from gradclinic_worker.fixes.edits import Proposal
from gradclinic_worker.rules import kept_gradients, other_losses
from gradclinic_worker.rules.case import Case
from gradclinic_worker.rules.rule import Diagnosis, rule
from gradclinic_worker.trace.fact import OriginFact, StackFact
from gradclinic_worker.trace.lenses import Overwrite
from gradclinic_worker.wording import format_shape

_BROKEN = """
    import torch

    weight = torch.randn(4, requires_grad=True)
    gate = torch.sigmoid(weight)
    gate *= 2
    gate.sum().backward()
"""
_MENDED = _BROKEN.replace("gate *= 2", "gate = gate * 2")
_MESSAGE = (
    r"modified by an inplace operation: \[\S+ \[([\d, ]*)\]\].*"
    r"is at version (\d+); expected version (\d+)"
)


@rule("inplace-modified", "The graph", "A saved tensor is overwritten", _BROKEN, _MENDED)
def check(case: Case) -> Iterator[Diagnosis]:
    """Many operations save an input or their result for backward. If the script then writes to
    that memory in place, backward cannot work out the gradient, and refuses. The write may be `+=`,
    a method that ends in `_`, `inplace=True`, an assignment to a slice, or `optimizer.step()`. All
    slices of one tensor count as one.

    Write to a new tensor instead, or finish every backward before the optimizer steps.
    """
    if case.failed_with(r"is a view and is being modified inplace"):
        yield _written_view(case)
    message, origin = case.failed_with(_MESSAGE), case.run.failure.origin
    if message is None or origin is None:
        return
    if carried := kept_gradients.carried_into_failure(case):
        yield carried
        return
    shape = [int(size) for size in re.findall(r"\d+", message[1])]
    lens = {
        "backward": case.run.failure.backward,
        "serial": origin.serial,
        "spots": origin.stack.spots,
        "shape": shape,
        "version": int(message[3]),
    }
    replay = case.replay("to catch the write", {"lineage": {}, "overwrites": lens})
    write = replay.facts("overwrites", Overwrite)
    if write is None:
        title = f"A tensor that `{origin.node}` saved was overwritten before backward."
        advice = "A replay did not catch the write. Look for an in-place change after this line."
        diagnosis = Diagnosis("error", origin.spot, "saved here", title, advice)
    elif write.op == "optimizer.step":
        diagnosis = _stepped_too_soon(case, origin, write)
    else:
        diagnosis = _overwritten(case, origin, write)
    diagnosis.related += [
        (origin.spot, f"`{origin.node}` saves it for backward"),
        (case.error_spot, "backward finds it changed"),
    ]
    diagnosis.evidence = {
        "tensor": write.name if write else None,
        "shape": format_shape(shape),
        "version_when_saved": int(message[3]),
        "version_at_backward": int(message[2]),
    }
    yield diagnosis


def _written_view(case: Case) -> Diagnosis:
    diagnosis = Diagnosis(
        "error",
        case.error_spot,
        "writes to a view",
        "This writes in place to a view that autograd cannot follow through a write.",
        "The pieces from `split`, `chunk`, `unbind` or a loop over a tensor are such views, and so "
        "is what a custom `Function` or a backward hook hands on. Write to a new tensor instead.",
    )
    lineage = case.failure_lineage
    if lineage is None or lineage.failure is None or not lineage.operands:
        return diagnosis
    view, layer = lineage.operands[0], lineage.failure.layer
    diagnosis.related = [(view.spot, "the view is made here")]
    edit = edits.out_of_place(lineage.failure.stack)
    if layer is not None:
        edit = edits.set_argument(layer.made, "inplace", None, position=-1)
    # The write may be meant for the whole, which a new tensor would leave as it was.
    whole = next((each.name for each in view.inputs if each.name), None)
    uses = case.lines_with(rf"(?<![\w.]){re.escape(whole)}\b") if whole else ()
    scope = case.function_around(case.error_spot)
    if not any(at > case.error_spot and case.function_around(at) == scope for at, _ in uses):
        diagnosis.proposals = [Proposal("Write to a new tensor", [edit])]
    return diagnosis


def _stepped_too_soon(case: Case, origin: OriginFact, write: Overwrite) -> Diagnosis:
    name = f"`{write.name}`" if write.name else "a weight"
    backward = StackFact(spots=case.error.spots if case.error else [])
    forward = origin.stack.spot_beside(backward)
    step = write.written.spot_beside(backward)
    related = [(forward, "this graph uses the weights from before the step")]
    if step > backward.spot_beside(write.written):
        advice = (
            "This backward reaches the graph of an earlier pass, which `retain_graph=True` kept. "
            "Detach whatever is carried from one pass to the next, and drop `retain_graph`."
        )
        retained = re.search(r"(, *)?retain_graph=True", case.text(backward.spot))
        drop = edits.substitute(backward.spot, retained[0] if retained else "retain_graph", "")
        proposals = [Proposal("Drop `retain_graph`", [drop], uncovers=True)] * bool(retained)
    else:
        advice = "Run that forward pass after the step, or finish every backward before any step."
        proposals = [
            Proposal("Run this forward pass after the step", [edits.move(forward, "after", step)]),
            Proposal("Step after the last backward", [edits.move(step, "after", backward.spot)]),
            *other_losses.proposals(case),
        ]
    return Diagnosis(
        "error",
        write.written.spot,
        "updates the weights in place",
        f"The optimizer's step changes {name}, which the backward on "
        f"{case.line(case.error_spot)} still needs.",
        advice,
        related,
        proposals=proposals,
    )


def _overwritten(case: Case, origin: OriginFact, write: Overwrite) -> Diagnosis:
    name = f"`{write.name}`" if write.name else "a tensor"
    title = f"An in-place write changes {name}, which {case.line(origin.spot)} saved for backward."
    layer = write.layer
    if layer is not None and "inplace=True" in layer.text:
        edit = edits.drop_inplace(layer)
        return Diagnosis(
            "error",
            layer.made.spot,
            "works in place",
            f"This `{layer.kind}` overwrites its input, which {case.line(origin.spot)} saved.",
            "Drop `inplace=True`: the layer then writes its result to a new tensor.",
            [(write.written.spot, "the layer runs here")],
            proposals=[Proposal("Let the layer write to a new tensor", [edit])],
        )
    advice = "Write the result to a new tensor instead."
    if layer is not None:
        advice = f"The `{layer.kind}` changes it in place. Call it first, or use a clone."
    elif write.is_part or write.op == "__setitem__":
        advice = (
            "All slices of a tensor share one version counter, so a write anywhere in it counts. "
            "Clone what is read, or collect the pieces in a list and stack them."
        )
    proposals = [Proposal("Write to a new tensor", [edits.out_of_place(write.written)])]
    if write.read is not None:
        clone = edits.wrap(write.read, "{}.clone()")
        proposals.insert(
            0 if write.is_part or write.op == "__setitem__" else 1,
            Proposal("Clone what is saved", [clone]),
        )
    if write.name and write.is_part:
        clone = edits.clone_reads(origin.spot, write.name)
        proposals.append(Proposal(f"Clone what is read from {name}", [clone]))
    elif write.name:
        clone = edits.wrap_name(origin.spot, write.name, "{}.clone()")
        proposals.append(Proposal(f"Use a clone of {name}", [clone]))
    related = [(layer.made.spot, f"the `{layer.kind}` is made here")] if layer else []
    label = "overwritten here"
    return Diagnosis(
        "error", write.written.spot, label, title, advice, related, proposals=proposals
    )
