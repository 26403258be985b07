from collections.abc import Iterator

from gradclinic_worker import edits
from gradclinic_worker.analysis.context import Context
from gradclinic_worker.catalog.nan_and_memory import NAN_IN_BACKWARD
from gradclinic_worker.edits import Proposal, identities
from gradclinic_worker.rules.rule import FixRules, Problem, rule
from gradclinic_worker.trace.fact import StackFact
from gradclinic_worker.trace.replays import GradientSource

_BROKEN = """
    import torch

    points = torch.randn(4, 2, requires_grad=True)
    distances = (points[:, None] - points).square().sum(-1).sqrt()
    distances.mean().backward()
    print(points.grad)
"""
_FIXED = _BROKEN.replace(".sqrt()", ".add(1e-12).sqrt()")
_OPERAND_NAMES = {"self": "input_at_bad_element", "gradient": "incoming_gradient_at_bad_element"}
_KEEP_AWAY = "Keep the input away from the value where the derivative is infinite"
_MIN_SKIPS = 5
_POSITIONS = {"self": 0, "other": 1, "target": 1}
_INSIDE_DOMAIN = {
    "Sqrt": ("at 0", "{} + 1e-12"),
    "Pow": ("at 0, for a power below 1", "({} + 1e-12)"),
    "Acos": ("at -1 and 1", "{}.clamp(-1 + 1e-6, 1 - 1e-6)"),
    "Asin": ("at -1 and 1", "{}.clamp(-1 + 1e-6, 1 - 1e-6)"),
    **dict.fromkeys(("Log", "Log2", "Log10", "Rsqrt"), ("at 0", "{}.clamp_min(1e-12)")),
    "Acosh": ("at 1", "{}.clamp_min(1 + 1e-6)"),
}


@rule(
    "nan-backward",
    "Backward makes a NaN from a finite loss",
    _BROKEN,
    _FIXED,
    explains=["nan-forward", "param-not-trained"],
    fix=FixRules("first-loss", free_value="epsilon"),
)
def check(context: Context) -> Iterator[Problem]:
    """Some functions have a finite value but an infinite derivative, such as `sqrt` at 0 and `acos`
    at 1. Masking the result does not help. Backward multiplies the infinite derivative by the 0 of
    the mask, and that gives NaN. The same happens in the branch of a `torch.where` that is not
    chosen.

    Keep the input of the operation inside its safe range: clamp it, or add a small constant.
    """
    numerics, origin = context.run.numerics, context.run.failure.origin
    is_raised = origin is not None and context.failed_with(NAN_IN_BACKWARD) is not None
    moment = numerics.harmful_gradient or numerics.first_gradient
    backward = context.run.failure.backward if is_raised else moment.backward if moment else None
    if backward is None or (numerics.first_loss and numerics.first_loss.backward <= backward):
        return
    source = context.run.gradient_source(backward)
    if source is None:
        if origin is not None and is_raised:
            title = f"The backward of `{origin.node}` returns NaN."
            yield Problem(
                "error",
                origin.at,
                "its gradient is NaN",
                title,
                "Keep its input inside the range where its derivative is finite.",
                [(context.error_at, "anomaly mode stops here")],
            )
        return
    if len(context.run.processes.ranks) > 1 and source.origin.node.endswith("AccumulateGrad"):
        return  # DDP has averaged it in from another rank, which is examined too
    problem = _swapped_loss(source) or _explain(source)
    problem.related = [(moment.at if moment else context.error_at, "the loss is still finite here")]
    first = numerics.first_gradient
    if first and first.loss_scale > 1 and numerics.harmful_gradient:
        problem.explanation = (
            f"`GradScaler` multiplied the loss by {first.loss_scale:,.0f}, so an overflow is "
            "normal. But the script updated the weights with that gradient. Call "
            "`scaler.step(optimizer)` and `scaler.update()`, which skip such a step."
        )
        problem.proposals = []
    if context.error is not None and (is_raised or numerics.harmful_gradient):
        problem.severity = "error"
    elif numerics.harmful_gradient is None and _skips_for_good(context):
        problem.explanation += (
            f" The last {numerics.bad_backwards_at_end} backward passes all gave such a gradient. "
            "`GradScaler` skips these steps, so the model has stopped learning."
        )
    elif numerics.harmful_gradient is None and (
        numerics.steps or any(leaf.moves for leaf in context.run.training.leaves)
    ):
        problem.severity = "note"
        problem.explanation += " In this run, the bad gradient did not change the weights."
    yield problem


def _skips_for_good(context: Context) -> bool:
    return (
        context.run.numerics.is_scaled and context.run.numerics.bad_backwards_at_end >= _MIN_SKIPS
    )


def _swapped_loss(source: GradientSource) -> Problem | None:
    """The slope of this loss by its target is infinite where the first argument is 0 or 1."""
    if not source.origin.node.startswith("BinaryCrossEntropyBackward"):
        return None
    if source.operands.get("self") not in ("0", "1"):
        return None
    edit = edits.SwapOperands(source.origin.stack)
    return Problem(
        "warning",
        source.origin.at,
        "the labels come first",
        "The binary cross-entropy is given the labels before the predictions.",
        "A loss takes the model's output first, and the target second. In the other order, it "
        "takes the logarithm of the labels, which are 0 and 1.",
        sketch=source.graph,
        proposals=[Proposal("Pass the predictions first", [edit], "nothing")],
    )


def _explain(source: GradientSource) -> Problem:
    operation = source.origin.node.partition("Backward")[0]
    kind = "NaN" if source.values is None or source.values.nans else "an infinity"
    where = "" if _nan_operands(source) else _INSIDE_DOMAIN.get(operation, ("", ""))[0]
    advice = f"The derivative of `{operation.lower()}` is infinite {where}. " if where else ""
    if _nan_operands(source):
        advice = (
            "The input of this operation contains a NaN. The script masks it out later, but 0 "
            "times NaN is still NaN. "
        )
        advice += "Fill or drop those values before this operation."
    else:
        if _is_masked(source):
            advice += "The script masks that element out later, but 0 times infinity is NaN. "
        advice += "Keep the input inside the safe range: clamp it, or add a small constant."
    return Problem(
        "warning",
        source.origin.at,
        "its gradient is not finite",
        f"The backward of `{operation.lower()}` makes {kind} at step {source.step}, although the "
        "loss is finite.",
        advice,
        evidence={
            "node": source.origin.node,
            "step": source.step,
            "bad_elements": source.values.bad_elements if source.values else None,
            **{
                _OPERAND_NAMES.get(name, f"{name}_at_bad_element"): value
                for name, value in source.operands.items()
            },
        },
        sketch=source.graph,
        proposals=_proposals(source, operation),
    )


def _is_masked(source: GradientSource) -> bool:
    return source.operands.get("gradient") in ("0", "-0")


def _nan_operands(source: GradientSource) -> list[int]:
    return [index for name, index in _POSITIONS.items() if source.operands.get(name) == "nan"]


def _proposals(source: GradientSource, operation: str) -> list[Proposal]:
    call = source.origin.stack
    if missing := _nan_operands(source):
        summary = "Fill the values that are masked out later"
        return _guards(summary, call, missing, "{}.nan_to_num()")
    changes = [(0, _INSIDE_DOMAIN[operation][1])] if operation in _INSIDE_DOMAIN else []
    if operation in ("Sqrt", "Pow"):
        changes.append((0, "{}.clamp_min(1e-12)"))
    elif operation in ("Div", "Reciprocal") and _is_masked(source):
        changes = [(-1, "torch.where({} == 0, 1.0, {})")]
    elif operation in ("Exp", "Expm1") and _is_masked(source):
        changes = [(0, "{}.clamp(max=80)")]
    stable = edits.Restate(call.at, identities.STABLE)
    # The logarithm that made the infinity has its own backward only after this one.
    clamped = edits.Restate(call.at, [("X.log()", "X.clamp_min(1e-12).log()")])
    return [
        Proposal("Use the stable form of this formula", [stable]),
        *[Proposal("Keep the input above 0", [clamped])] * ("-inf" in source.operands.values()),
        *(
            proposal
            for index, template in changes
            for proposal in _guards(_KEEP_AWAY, call, [index], template)
        ),
    ]


def _guards(summary: str, call: StackFact, indices: list[int], template: str) -> list[Proposal]:
    """A guard also changes the forward result where that is not finite, and the script may care."""
    plain = [edits.WrapOperand(call, index, template) for index in indices]
    exact = [edits.GuardForBackward(call, indices, template)]
    return [
        Proposal(summary, plain, exact_form=exact),
        Proposal(f"{summary}, for backward only", exact),
    ]
