from collections.abc import Iterator
from dataclasses import replace

from gradclinic_worker import edits
from gradclinic_worker.analysis import non_finite, tracing
from gradclinic_worker.analysis.context import Context
from gradclinic_worker.catalog.details import ABOUT_BAD_VALUES, NUMPY_BAD_VALUE, NUMPY_ZERO_BY_ZERO
from gradclinic_worker.edits import Proposal, identities
from gradclinic_worker.model.report import Figure
from gradclinic_worker.rules.common import dimensions, learning_rates
from gradclinic_worker.rules.rule import FixRules, Problem, rule
from gradclinic_worker.source.nodes import first
from gradclinic_worker.trace.lens import LineageLens
from gradclinic_worker.trace.lineage import Lineage, Step

_BROKEN = """
    import torch

    logits = torch.tensor([[200.0, 0.0]], requires_grad=True)
    loss = -logits.softmax(1).log()[0, 1]
    loss.backward()
"""
_FIXED = _BROKEN.replace("softmax(1).log()", "log_softmax(1)")
_ADVICE = {
    "log": (
        "The logarithm needs a positive input. Use a `log_` function such as `log_softmax`, or "
        "clamp the input."
    ),
    "sqrt": "The square root needs an input of at least 0. Clamp the input.",
    "div": "The divisor reaches 0. Add a small constant to it, or handle that case.",
    "exp": (
        "The result is too large for its dtype. Subtract the maximum first, or use `logsumexp`, "
        "`softplus` or `softmax`."
    ),
    "softmax": (
        "The softmax of a row that contains only -inf is NaN. Mask with a large negative number "
        "instead of -inf."
    ),
    "mean": "The mean of no elements is NaN. Handle the case where the selection is empty.",
    "std": (
        "The standard deviation of a single element is NaN. Handle that case, or pass "
        "`correction=0`."
    ),
    "pow": (
        "A fractional power of a negative number is NaN, and a power of a large number can "
        "overflow."
    ),
    "mul": (
        "0 times infinity is NaN, so a mask cannot remove an infinity. Change the operation that "
        "makes the infinity."
    ),
}
_ONLY_TRIED = (
    "The script tries several learning rates, so it is normal that one of them is too high. Do not "
    "use the weights of this training."
)
_OPEN_QUESTION = (
    "The training diverged with one of the learning rates that the script tries. Let it train for "
    "more steps, to see whether it learns with another."
)
_ROUNDING = 1e-3
_DOMAINS = {
    "sqrt": (0.0, float("inf"), "{}.clamp_min(1e-12)"),
    **dict.fromkeys(("acos", "asin"), (-1.0, 1.0, "{}.clamp(-1 + 1e-6, 1 - 1e-6)")),
}
_KEEPS_SIGN = {"add", "mul", "getitem", "unbind", "chunk", "split", *tracing.RESHAPES}
_RECTIFIERS = ("relu", "relu6", "hardtanh", "clamp", "clamp_min", "clip")
_INFINITY = ("*inf*", "*Inf*", "*INF*")
_POSITIVE = "F.softplus({})"
_WRITES = {
    "setitem": "This line writes {} into a tensor",
    "updated": "A later write puts {} into the tensor of this line",
}
_ENTRIES = ("lift_fresh", "tensor", "as_tensor")


@rule(
    "nan-forward",
    "The forward pass makes a NaN",
    _BROKEN,
    _FIXED,
    explains=["value-out-of-range", "param-not-trained"],
    fix=FixRules(free_value="epsilon"),
)
def check(context: Context) -> Iterator[Problem]:
    """One NaN or infinity in the loss makes every gradient NaN, and after the next step every
    weight too. It starts in a single operation: the logarithm of 0, a division by 0, an overflow,
    or a softmax over a row that is fully masked. It can also be in the data from the start.

    The finding names the first such operation whose result reaches the loss or the output. Values
    that are masked out before that are not reported. If the script tries several learning rates and
    only some of them make the training diverge, you get only a note.
    """
    if context.is_explained:
        return
    lineage = _lineage(context)
    for sink in non_finite.sinks(context, lineage) if lineage else ():
        path = non_finite.path_to_source(sink)
        is_in_loss = context.error is not None or context.run.numerics.first_loss is not None
        is_literal = path[-1].verb in (*_ENTRIES, *non_finite.MASKS) and _has_nans(path[-1])
        is_meant = is_literal or any(map(_is_chosen_knowingly, path))
        meets_weights = any(tracing.parameter_of(each) for step in path for each in step.inputs)
        if non_finite.is_unwritten(path[-1]) or (is_meant and not is_in_loss and not meets_weights):
            continue
        problem = _log_of_labels(path) or _softmax_across_mask(path) or _explain(context, path)
        problem.severity = "error" if context.error else "warning"
        moment = context.run.numerics.first_loss
        is_diverging = moment and _diverges(moment.earlier_losses) and not context.error
        yield _diverging(context, problem) if is_diverging else problem
        return


def _diverging(context: Context, problem: Problem) -> Problem:
    if not learning_rates.is_only_tried(context):
        return learning_rates.with_lower_rate(context, problem)
    if context.run.has_code_left:
        context.open_questions.append(_OPEN_QUESTION)
    else:  # the NaN is accounted for, so it is no gap in the checks
        context.codes_found.add(check.code)
    return replace(problem, severity="note", explanation=_ONLY_TRIED, proposals=[])


def _lineage(context: Context) -> Lineage | None:
    if context.error is not None:
        return context.failure_lineage if context.failed_with(ABOUT_BAD_VALUES) else None
    if context.run.numerics.first_loss is None and not context.shows_non_finite:
        return None
    return context.look("to find the first NaN", LineageLens(until_bad_loss=True))


def _has_nans(step: Step) -> bool:
    return step.values is not None and step.values.nans > 0


def _is_chosen_knowingly(step: Step) -> bool:
    tests = (each.verb for each in step.inputs[:1])
    return step.verb == "where" and any(each in ("isfinite", "isnan", "isinf") for each in tests)


def _log_of_labels(path: list[Step]) -> Problem | None:
    """Predictions weigh the logarithm of a constant's zeros. A clamp would train another loss."""
    log, users = path[-1], path[-2::-1]
    if log.verb not in ("log", "log2") or log.has_history or log.operand_values != ["0"]:
        return None
    product = next((each for each in users if each.verb == "mul"), None)
    if product is None or not any(e.requires_grad and e not in path for e in product.inputs):
        return None
    call = log.stack.up_to(-1) if len(log.stack.locations) > 1 else None
    swap = [edits.SwapOperands(call)] if call else []
    return Problem(
        "warning",
        call.at if call else log.at,
        "the labels and the predictions are swapped",
        "The loss takes the logarithm of the labels, which contain zeros, instead of the "
        "predictions.",
        "The loss should multiply the labels by the logarithm of the predictions. Check the order "
        "of the two.",
        [(log.at, "the logarithm of 0 is taken here")],
        proposals=[Proposal("Swap the two arguments", swap, "nothing")] * bool(swap),
    )


def _softmax_across_mask(path: list[Step]) -> Problem | None:
    """Attention is masked along its last dimension. Along another, whole rows are masked."""
    step = next((each for each in reversed(path) if _has_nans(each)), path[-1])
    rank = len(step.shape or ())
    if "softmax" not in step.verb or path[-1].verb not in non_finite.MASKS or rank < 3:
        return None
    if dimensions.dim_of(step) == rank - 1:
        return None
    edit = edits.SetArgument(step.stack, "dim", "-1")
    return Problem(
        "warning",
        step.at,
        "not along the last dimension",
        "This softmax does not run along the last dimension, so some of its rows are fully masked.",
        "Attention weights add up to 1 along the last dimension. Pass `dim=-1`.",
        [(path[-1].at, "the mask is put in here")],
        proposals=[Proposal("Take the softmax along the last dimension", [edit], "nothing")],
    )


def _explain(context: Context, path: list[Step]) -> Problem:
    source = path[-1]
    first_nan = next((step for step in reversed(path) if _has_nans(step)), source)
    cause = first_nan if source.verb in non_finite.MASKS else source
    kind = "NaN" if _has_nans(cause) else "an infinity"
    moment = context.run.numerics.first_loss
    when = f" at step {moment.step}" if moment and moment.step else ""
    given = [value for value in cause.operand_values if value is not None]
    evidence: dict[str, Figure] = {
        "operation": cause.verb,
        "inputs_at_bad_element": ", ".join(given) or None,
        "bad_elements": cause.values.bad_elements if cause.values else None,
        "step": moment.step if moment else None,
    }
    related = [
        (source.at, "the infinity is put in here"),
        (first_nan.at, "it becomes NaN here"),
    ]
    related.append(
        (moment.at, "the loss is not finite here") if moment else (context.error_at, "fails here")
    )
    title = f"`{cause.verb}` makes {kind}{when}" + (
        f", from {' and '.join(given)}." if given else "."
    )
    advice = _ADVICE.get(
        cause.verb.rstrip("0123456789").removeprefix("log_"),
        "Check the range of the inputs of this operation.",
    )
    if cause.verb in _WRITES:
        title = f"{_WRITES[cause.verb].format(kind)}{when}."
        advice = "Replace or mask those values before the model gets them."
    at = cause.at
    if cause.verb in _ENTRIES or cause.op == "unknown":
        warned = [each for each in context.warned_with(NUMPY_BAD_VALUE) if each.at]
        at = warned[0].at if warned else at
        title = f"The data contains {kind} before any torch operation has run."
        advice = (
            f"NumPy warned: {warned[0].message}. " if warned else ""
        ) + "Fill, drop or mask those values."
        related = [(cause.at, "the data becomes a tensor here"), *related[2:]]
    elif moment and _diverges(moment.earlier_losses):
        title = f"Training diverges: the loss grows until `{cause.verb}` overflows{when}."
        advice = "Lower the learning rate, or scale the inputs and targets to about 1."
        evidence |= {
            "first_loss": moment.earlier_losses[0],
            "last_finite_loss": moment.earlier_losses[-1],
        }
        made = [
            each.made[-1] for each in context.run.training.optimizers if each.made and each.steps
        ]
        related = [(at, "overflows here"), *related[2:]]
        at = made[0] if len(made) == 1 else at
    return Problem(
        "warning",
        at,
        "the problem starts here",
        title,
        advice,
        related,
        evidence,
        proposals=[
            _restatement(cause),
            *_proposals(context, path, cause),
            *_positive_scale(path[0], cause),
        ],
    )


def _diverges(losses: list[float]) -> bool:
    return len(losses) > 1 and losses[-1] > 1e6 * max(losses[0], 1e-6)


def _restatement(cause: Step) -> Proposal:
    edit = edits.Restate(cause.at, identities.STABLE)
    return Proposal("Use the stable form of this formula", [edit])


def _positive_scale(loss: Step, cause: Step) -> list[Proposal]:
    """A layer's raw output as a variance: its logarithm or root is taken, and it divides."""
    if cause.verb not in ("log", "sqrt") or not cause.inputs:
        return []
    given = cause.inputs[0]
    raw = given.back_along(lambda s: s.inputs * (len(s.inputs) == 1 and s.verb in _KEEPS_SIGN))
    divisors = (step.inputs[-1] for step in loss.ancestors() if step.verb == "div" and step.inputs)
    if raw.verb != "linear" or not any(given in each.ancestors() for each in divisors):
        return []
    while given.verb == "mul":  # such as the 2 pi of a normal density
        given = given.inputs[0]
    edit = (
        edits.WrapOperand(given.stack, 0, _POSITIVE)
        if given.verb == "add"
        else edits.Wrap(given.stack, f"{_POSITIVE} + 1e-6")
    )
    return [Proposal("Keep the variance positive", [edit], "nothing")]


def _of_too_few(context: Context, cause: Step) -> list[Proposal]:
    """A statistic of a selection that is sometimes empty, or of one element."""
    given = cause.inputs[0] if cause.inputs else cause
    is_whole = not cause.arguments
    if cause.verb == "mean" and not given.size and cause.arguments in ("", "0", "dim=0"):
        form = "{}.sum() / max({}.numel(), 1)" if is_whole else "{}.sum(0) / max(len({}), 1)"
        return [Proposal("Count an empty selection as 0", [edits.Recast(cause.stack, form)])]
    # Only a divisor with a constant added is ready for a deviation of 0.
    sums = context.outline.on_line(cause.at).find("operation", "+")
    is_guarded = any(
        each.part("right").is_called("*e-*", "0.0?*", "*[Ee][Pp][Ss]*") for each in sums
    )
    if cause.verb in ("std", "var") and given.size == cause.size and is_guarded:
        edit = edits.SetArgument(cause.stack, "correction", "0")
        return [Proposal("Divide by `n` instead of `n - 1`", [edit], "nothing")]
    return []


def _is_masked(step: Step) -> bool:
    factors = step.inputs * (step.verb == "mul")
    sources = (tracing.source_of(each, tracing.CASTS) for each in factors)
    return any(not each.dtype.startswith(("float", "bfloat")) for each in sources)


def _proposals(context: Context, path: list[Step], cause: Step) -> list[Proposal]:
    source = path[-1]
    if source is not cause and "softmax" in cause.verb:
        signs = context.outline.on_line(source.at).find(None, "-", "float")
        infinite = (e for e in signs if e.mentions(*_INFINITY))
        mask = first(each for each in infinite if not each.part("left"))
        edit: edits.Edit = edits.Replace(mask, "-1e9")
        return [Proposal("Mask with a large finite number", [edit])]
    for warning in context.warned_with(NUMPY_ZERO_BY_ZERO) if cause.verb in _ENTRIES else ():
        divisions = context.outline.on_line(warning.at).find(None, "/")
        edit = edits.Wrap(first(e.part("right") or e.value for e in divisions), "{} + 1e-8")
        return [Proposal("Keep the divisor above 0", [edit])] * (len(divisions) == 1)
    is_zero = cause.operand_values[-1:] == ["0"]
    span = cause.operand_ranges[0] if cause.operand_ranges else None
    if span and span.low is not None and span.high is not None and cause.verb in _DOMAINS:
        low, high, clamp = _DOMAINS[cause.verb]
        # Further out, it is the formula that is wrong, and a clamp would hide that.
        if low - _ROUNDING <= span.low and span.high <= high + _ROUNDING:
            edit = edits.WrapOperand(cause.stack, 0, clamp)
            return [Proposal("Clamp the values to remove the rounding error", [edit])]
    # A rectifier's zeros are no underflow, and what it gives is no probability.
    is_made_zero = any(each.verb in _RECTIFIERS for each in cause.inputs)
    # Nor are a mask's. Unless the logarithm is masked too, a clamp only adds a large constant.
    is_made_zero |= any(map(_is_masked, cause.inputs)) and not any(map(_has_nans, path))
    if is_zero and cause.verb in ("log", "log2", "log10") and not is_made_zero:
        return [
            Proposal(
                "Keep the input above 0",
                [edits.WrapOperand(cause.stack, 0, "{}.clamp_min(1e-12)")],
            )
        ]
    if is_zero and cause.verb == "div" and cause.operand_values[0] == "0":
        return [
            Proposal("Keep the divisor above 0", [edits.WrapOperand(cause.stack, 1, "({} + 1e-8)")])
        ]
    return _of_too_few(context, cause)
