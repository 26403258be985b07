import re
from collections.abc import Iterator

from gradclinic_worker.fixes import edits
from gradclinic_worker.fixes.edits import Proposal
from gradclinic_worker.rules import operands, tracing
from gradclinic_worker.rules.case import Case
from gradclinic_worker.rules.rule import Diagnosis, rule
from gradclinic_worker.trace.fact import ValueSummary
from gradclinic_worker.trace.lineage import FailedOperation, Lineage, Step

_BROKEN = """
    import torch
    from torch import nn

    model, criterion = nn.Linear(3, 1), nn.BCELoss()
    criterion(model(torch.randn(64, 3)), torch.ones(64, 1)).backward()
"""
_MENDED = _BROKEN.replace("BCELoss", "BCEWithLogitsLoss")
_NOT_PROBABILITIES = r"all elements of (input|target) should be between 0 and 1"
_BAD_PARAMETER = r"(?s)Expected parameter (\w+) .* of distribution (\w+)\(.* constraint (\w+)"
_KEEPS_VALUES = (
    tracing.CASTS | tracing.RESHAPES | tracing.ALIASES | {"getitem", "chunk", "split", "unbind"}
) | {"stack", "cat", "broadcast_tensors", "expand_as"}
_THRESHOLD = r">=? ?0?\.5\b|\.g[te]\(0?\.5\)|\.round\("
_ROUNDING = 1e-4
_MAX_BYTE = 255


@rule("value-out-of-range", "Numbers", "Values are outside an operation's range", _BROKEN, _MENDED)
def check(case: Case) -> Iterator[Diagnosis]:
    """`BCELoss` takes probabilities and targets from 0 to 1. A distribution takes a positive scale,
    and probabilities that are not negative. A layer's raw output can be any number. On a GPU,
    `BCELoss` shows this as "device-side assert triggered".

    Give raw scores to `BCEWithLogitsLoss`, or to a distribution as `logits=`. Pass a scale through
    `softplus` or `exp`.
    """
    if "nan-forward" in case.codes_found:
        return
    if found := case.failed_with(_NOT_PROBABILITIES):
        yield from _in_loss(case, is_target=found[1] == "target")
    elif found := case.failed_with(_BAD_PARAMETER):
        yield from _in_distribution(case, *found.groups())


def _in_loss(case: Case, is_target: bool) -> Iterator[Diagnosis]:
    lineage = case.failure_lineage
    if lineage is None or lineage.failure is None or len(lineage.operands) < 2:
        return
    given, span = lineage.operands[is_target], lineage.failure.ranges[is_target]
    if span is None or span.low is None or span.high is None or given.values:
        return
    source, what = _source_of(given), "targets" if is_target else "probabilities"
    diagnosis = Diagnosis(
        "error",
        source.spot or case.error_spot,
        f"{span.low:.3g} to {span.high:.3g}",
        f"{operands.failed_operation(lineage)} takes {what} from 0 to 1, and is given "
        f"{span.low:.3g} to {span.high:.3g}.",
        "Bring them into that range, or use a loss that suits them.",
        [(case.error_spot, "fails here")],
        {"smallest_value": span.low, "largest_value": span.high},
        slips=("order", "names"),
    )
    if span.low >= -_ROUNDING and span.high <= 1 + _ROUNDING:
        edit = edits.wrap_operand(lineage.failure.stack, int(is_target), "{}.clamp(0, 1)")
        diagnosis.explanation = "That is a rounding error. Clamp them."
        diagnosis.proposals = [Proposal("Clamp the rounding error away", [edit])]
    elif is_target:
        diagnosis.proposals = _rescaled(lineage.failure, span)
    elif _is_raw(source):
        diagnosis.spot, diagnosis.label = case.error_spot, "given raw scores"
        diagnosis.related = [(source.spot, "the scores come from here, with no sigmoid")]
        diagnosis.explanation = "They are raw scores. Use `BCEWithLogitsLoss`, or add a sigmoid."
        diagnosis.proposals = _for_scores(case, lineage.failure, source)
    yield diagnosis


def _source_of(step: Step) -> Step:
    return step.back_along(lambda each: each.inputs[:1] * (each.verb in _KEEPS_VALUES))


def _is_raw(step: Step) -> bool:
    """A layer's output or a sum of products, with no function that bounds it on the way."""
    linear = _KEEPS_VALUES | {"add", "sub", "mul", "sum", "mean", "dropout"}
    reached = step.ancestors(lambda each: each.verb in linear and each.requires_grad)
    ends = [each for each in reached if each.requires_grad and each.verb not in linear]
    return step.requires_grad and all(
        each.verb in tracing.PRODUCTS or re.search("conv|embedding|batch_norm", each.verb)
        for each in ends
    )


def _for_scores(case: Case, failure: FailedOperation, scores: Step) -> list[Proposal]:
    """The edit has to suit the script's other uses of the scores, and of the criterion."""
    has_sigmoid = any(case.lines_with(r"(?i)sigmoid"))
    if any(case.lines_with(_THRESHOLD)) and not has_sigmoid:
        layer = operands.last_layer(scores)
        is_own = case.function_around(scores.spot) == "forward"
        is_alone = layer and not _is_in_shared_builder(case, layer.spot)
        changes = [edits.append_layer(layer.stack, "nn.Sigmoid()")] if layer and is_alone else []
        changes += [edits.wrap(scores.stack, "{}.sigmoid()")] * is_own
        return [Proposal("End the model with a sigmoid", [each]) for each in changes]
    at_the_loss = edits.wrap_operand(failure.stack, 0, "{}.sigmoid()")
    changes = [edits.rename_callee(failure.stack, "binary_cross_entropy_with_logits")]
    if failure.layer is not None:
        name = re.escape(case.assigned_on(failure.layer.made.spot) or "BCELoss")
        is_shared = has_sigmoid and len(list(case.lines_with(rf"\b{name}\("))) > 1
        changes = [edits.rename_callee(failure.layer.made, "BCEWithLogitsLoss")] * (not is_shared)
    return [
        *(Proposal("Use the loss that takes raw scores", [each]) for each in changes),
        Proposal("Turn the scores into probabilities", [at_the_loss]),
    ]


def _is_in_shared_builder(case: Case, spot: int) -> bool:
    builder = case.function_around(spot)
    return builder not in ("", "__init__") and case.run.program.text.count(f"{builder}(") > 2


def _rescaled(failure: FailedOperation, span: ValueSummary) -> list[Proposal]:
    """A mask that was read from an image has only the two values."""
    if (span.low, span.high) != (0, _MAX_BYTE) or span.fractions:
        return []
    edit = edits.wrap_operand(failure.stack, 1, f"{{}} / {_MAX_BYTE}")
    return [Proposal("Scale the bytes to run from 0 to 1", [edit])]


def _in_distribution(case: Case, name: str, kind: str, constraint: str) -> Iterator[Diagnosis]:
    lineage = case.failure_lineage
    if lineage is None or any(each.values for each in lineage.operands):
        return
    is_scale = constraint.startswith("GreaterThan")
    if not is_scale and name != "probs":
        return
    diagnosis = Diagnosis(
        "error",
        case.error_spot,
        f"`{name}` is out of range",
        f"`{kind}` needs a positive `{name}`, and is given values that are not."
        if is_scale
        else f"`{kind}` takes `probs`, and is given values that are no probabilities.",
        "A layer's output can be any number. "
        + ("Pass it through `softplus` or `exp`." if is_scale else "Pass raw scores as `logits=`."),
    )
    if not is_scale and _are_scores(lineage):
        text = case.text(case.error_spot)
        old = f"{kind}(probs=" if f"{kind}(probs=" in text else f"{kind}("
        edit = edits.substitute(case.error_spot, old, f"{kind}(logits=")
        diagnosis.proposals = [Proposal("Pass them as logits", [edit])]
    yield diagnosis


def _are_scores(lineage: Lineage) -> bool:
    sources = map(_source_of, lineage.operands)
    return any(_is_raw(each) or each.verb == "log_softmax" for each in sources)
