import re
from collections.abc import Iterator

from gradclinic_worker import edits
from gradclinic_worker.analysis import tracing
from gradclinic_worker.analysis.context import Context
from gradclinic_worker.catalog.details import BAD_PARAMETER, NOT_PROBABILITIES
from gradclinic_worker.edits import Proposal
from gradclinic_worker.model.location import Location
from gradclinic_worker.rules.common import operands
from gradclinic_worker.rules.rule import Problem, rule
from gradclinic_worker.source.nodes import first
from gradclinic_worker.trace.fact import ValueSummary
from gradclinic_worker.trace.lineage import FailedOperation, Lineage, Step

_BROKEN = """
    import torch
    from torch import nn

    model, criterion = nn.Linear(3, 1), nn.BCELoss()
    criterion(model(torch.randn(64, 3)), torch.ones(64, 1)).backward()
"""
_FIXED = _BROKEN.replace("BCELoss", "BCEWithLogitsLoss")
_KEEPS_VALUES = tracing.MOVES_VALUES | {"broadcast_tensors", "expand_as"}
_ROUNDING = 1e-4
_MAX_BYTE = 255


@rule("value-out-of-range", "Values are outside an operation's range", _BROKEN, _FIXED)
def check(context: Context) -> Iterator[Problem]:
    """`BCELoss` needs probabilities and targets from 0 to 1. A distribution needs a positive scale,
    and probabilities that are not negative. But the raw output of a layer (its logits) can be any
    number. On a GPU, `BCELoss` shows this mistake as "device-side assert triggered".

    Give logits to `BCEWithLogitsLoss`, or to a distribution as `logits=`. To make a scale positive,
    pass it through `softplus` or `exp`.
    """
    if context.is_explained:
        return
    if found := context.failed_with(NOT_PROBABILITIES):
        yield from _in_loss(context, is_target=found[1] == "target")
    elif found := context.failed_with(BAD_PARAMETER):
        yield from _in_distribution(context, *found.groups())


def _in_loss(context: Context, is_target: bool) -> Iterator[Problem]:
    lineage = context.failure_lineage
    if lineage is None or lineage.failure is None or len(lineage.operands) < 2:
        return
    given, span = lineage.operands[is_target], lineage.failure.ranges[is_target]
    if span is None or span.low is None or span.high is None or given.values:
        return
    source, what = (
        tracing.source_of(given, _KEEPS_VALUES),
        "targets" if is_target else "probabilities",
    )
    problem = Problem(
        "error",
        source.at or context.error_at,
        f"{span.low:.3g} to {span.high:.3g}",
        f"{operands.failed_operation(lineage)} takes {what} from 0 to 1, and is given "
        f"{span.low:.3g} to {span.high:.3g}.",
        "Bring the values into that range, or use another loss.",
        [(context.error_at, "fails here")],
        {"smallest_value": span.low, "largest_value": span.high},
        rival_kinds=("order", "names"),
    )
    if span.low >= -_ROUNDING and span.high <= 1 + _ROUNDING:
        edit = edits.WrapOperand(lineage.failure.stack, int(is_target), "{}.clamp(0, 1)")
        problem.explanation = "This is only a rounding error. Clamp the values."
        problem.proposals = [Proposal("Clamp the values to remove the rounding error", [edit])]
    elif is_target:
        problem.proposals = _rescaled(lineage.failure, span)
    elif _is_raw(source):
        problem.at, problem.label = context.error_at, "given logits"
        problem.related = [(source.at, "the logits come from here, without a sigmoid")]
        problem.explanation = (
            "The values are logits, and not probabilities. Use `BCEWithLogitsLoss`, or add a "
            "sigmoid."
        )
        problem.proposals = _for_scores(context, lineage.failure, source)
    yield problem


def _is_raw(step: Step) -> bool:
    """A layer's output or a sum of products, with no function that bounds it on the way."""
    linear = _KEEPS_VALUES | {"add", "sub", "mul", "sum", "mean", "dropout"}
    reached = step.ancestors(lambda each: each.verb in linear and each.requires_grad)
    ends = [each for each in reached if each.requires_grad and each.verb not in linear]
    return step.requires_grad and all(
        each.verb in tracing.PRODUCTS or re.search("conv|embedding|batch_norm", each.verb)
        for each in ends
    )


def _for_scores(context: Context, failure: FailedOperation, scores: Step) -> list[Proposal]:
    """The edit has to suit the script's other uses of the scores, and of the criterion."""
    outline = context.outline
    has_sigmoid = outline.has("*igmoid*")
    tests = [*outline.find("comparison", ">", ">="), *outline.calls("gt", "ge")]
    is_rounded = any(each.receiver for each in outline.calls("round"))
    has_threshold = is_rounded or any(e.children[-1].word == "0.5" for e in tests)
    if has_threshold and not has_sigmoid:
        layer = operands.last_layer(scores)
        is_own = context.outline.function_around(scores.at) == "forward"
        is_alone = layer and not _is_in_shared_builder(context, layer.at)
        changes: list[edits.Edit] = (
            [edits.AppendLayer(layer.stack, "nn.Sigmoid()")] if layer and is_alone else []
        )
        changes += [edits.Wrap(scores.stack, "{}.sigmoid()")] * is_own
        return [Proposal("End the model with a sigmoid", [each]) for each in changes]
    at_the_loss = edits.WrapOperand(failure.stack, 0, "{}.sigmoid()")
    changes = [edits.RenameCallee(failure.stack, "binary_cross_entropy_with_logits")]
    if failure.layer is not None:
        name = (outline.assigned_on(failure.layer.made.at) or "BCELoss").rpartition(".")[2]
        is_shared = has_sigmoid and len(outline.calls(name)) > 1
        changes = [edits.RenameCallee(failure.layer.made, "BCEWithLogitsLoss")] * (not is_shared)
    return [
        *(Proposal("Use the loss that takes logits", [each]) for each in changes),
        Proposal("Turn the logits into probabilities", [at_the_loss]),
    ]


def _is_in_shared_builder(context: Context, at: Location) -> bool:
    builder = context.outline.function_around(at)
    return builder not in ("", "__init__") and len(context.outline.calls(builder)) > 1


def _rescaled(failure: FailedOperation, span: ValueSummary) -> list[Proposal]:
    """A mask that was read from an image has only the two values."""
    if (span.low, span.high) != (0, _MAX_BYTE) or span.fractions:
        return []
    edit = edits.WrapOperand(failure.stack, 1, f"{{}} / {_MAX_BYTE}")
    return [Proposal("Scale the bytes to the range from 0 to 1", [edit])]


def _in_distribution(context: Context, name: str, kind: str, constraint: str) -> Iterator[Problem]:
    lineage = context.failure_lineage
    if lineage is None or any(each.values for each in lineage.operands):
        return
    is_scale = constraint.startswith("GreaterThan")
    if not is_scale and name != "probs":
        return
    problem = Problem(
        "error",
        context.error_at,
        f"`{name}` is out of range",
        f"`{kind}` needs a positive `{name}`, but some of the values are not positive."
        if is_scale
        else f"`{kind}` takes `probs`, but the values are not probabilities.",
        "A layer's output can be any number. "
        + (
            "Pass it through `softplus` or `exp`."
            if is_scale
            else "Pass the raw output as `logits=`."
        ),
    )
    if not is_scale and _are_scores(lineage):
        call = first(context.outline.on_line(context.error_at).calls(kind))
        given = call.keyword("probs").parent or first(call.arguments)
        scores = call.keyword("probs") or given
        arguments = (f"logits={scores.code}" if e is given else e.code for e in call.children[1:])
        edit = edits.Replace(call, f"{call.callee}({', '.join(arguments)})")
        problem.proposals = [Proposal("Pass the values as logits", [edit])]
    yield problem


def _are_scores(lineage: Lineage) -> bool:
    sources = (tracing.source_of(each, _KEEPS_VALUES) for each in lineage.operands)
    return any(_is_raw(each) or each.verb == "log_softmax" for each in sources)
