import re
from collections.abc import Iterator

from gradclinic_worker import edits
from gradclinic_worker.analysis.context import Context
from gradclinic_worker.catalog.details import GRADIENT_COUNT, GRADIENT_OF_NO_TENSOR, GRADIENT_SHAPE
from gradclinic_worker.catalog.graphs import BACKWARD_TWICE, OVERWRITTEN
from gradclinic_worker.edits import Proposal
from gradclinic_worker.model.location import Location
from gradclinic_worker.rules.rule import FixRules, Problem, rule
from gradclinic_worker.source.nodes import first
from gradclinic_worker.trace.first_pass import FunctionFact
from gradclinic_worker.trace.lens import DerivativeLens
from gradclinic_worker.trace.replays import InputDerivatives

_BROKEN = """
    import torch

    class Cube(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x**3

        @staticmethod
        def backward(ctx, grad):
            (x,) = ctx.saved_tensors
            return 3 * x**2

    Cube.apply(torch.randn(6, requires_grad=True)).mean().backward()
"""
_FIXED = _BROKEN.replace("return 3 *", "return grad * 3 *")
_TOLERANCE = 0.05
_MIN_WRONG_SHARE = 0.25
_FACTORS = (-1, 2, -2, 3, 4, 0.5, -0.5)


@rule(
    "custom-function-gradient",
    "A custom backward is wrong",
    _BROKEN,
    _FIXED,
    causes=["missing-create-graph"],
    explains=["param-not-trained"],
    fix=FixRules("first-loss"),
    depends_on="graph",
)
def check(context: Context) -> Iterator[Problem]:
    """The `backward` of a `torch.autograd.Function` must return one gradient for each input of
    `forward`, in the same order and with the shape of that input. Each gradient is the incoming
    gradient times the derivative. torch checks the number of gradients and their shapes, but not
    their values. gradclinic checks the values with finite differences: it changes each input a
    little, and measures how the output changes.

    Some functions return another gradient on purpose, such as a straight-through estimator or a
    gradient reversal layer. So a `forward` that is flat, or that returns its input unchanged, is
    not reported.
    """
    origin = context.run.failure.origin
    if context.error is not None:
        failed = [each for each in context.run.functions if origin and each.node == origin.node]
        if failed and not context.failed_with(BACKWARD_TWICE, OVERWRITTEN):
            yield _explain_error(context, failed[0])
        return
    checks = context.audit.facts(DerivativeLens)
    for function in context.run.functions if checks else ():
        own = [each for each in (checks.checks if checks else []) if each.function == function.name]
        if any(_is_deliberate(each) for one in own for each in one.inputs):
            continue
        wrong = [each for one in own for each in one.inputs if _is_wrong(each)]
        if wrong:
            problem = _explain_values(context, function, wrong[0])
            if len({each.index for each in wrong}) > 1 and not wrong[0].ignores_incoming:
                problem.at = function.returns_at
                problem.explanation += (
                    " Several gradients are wrong, so check the order in which they are returned."
                )
                first, second, *_ = sorted({each.index for each in wrong})
                problem.proposals[:0] = _swap(context, function, first, second)
            yield problem


def _explain_error(context: Context, function: FunctionFact) -> Problem:
    at, proposals = function.returns_at or function.applied_at, []
    message = context.error.message if context.error else ""
    if shapes := context.failed_with(GRADIENT_SHAPE):
        at = _computed_at(context, function, int(shapes[1]))
        fault = f"returns shape {shapes[2]} for input {shapes[1]}, whose shape is {shapes[3]}"
        advice = (
            "Give each gradient the shape of its input, and return the gradients in the order of "
            "the inputs."
        )
        proposals = _reshaped(context, function, int(shapes[1]), shapes[2], shapes[3])
    elif counts := context.failed_with(GRADIENT_COUNT):
        fault = f"returns {counts[2]} of the {counts[1]} gradients that `forward`'s inputs need"
        advice = (
            "Return one gradient for each input, and `None` for an input that needs no gradient."
        )
        padding = ", None" * max(0, min(int(counts[1]) - int(counts[2]), 20))
        proposals = [
            Proposal("Return `None` for the other inputs", [edits.WrapStored(at, "{}" + padding)])
        ]
    elif position := context.failed_with(GRADIENT_OF_NO_TENSOR):
        fault = f"returns a gradient for input {int(position[1]) - 1}, which is not a tensor"
        advice = "Return the gradients in the order of the inputs, and `None` for that input."
        proposals = _swaps(context, function, int(position[1]) - 1)
    else:
        is_inside = (
            context.error is not None
            and context.error.frames[-1].at
            and context.error.frames[-1].function == "backward"
        )
        backward = context.outline.statement_at(function.backward_at)
        at = context.error_at if is_inside or backward.covers(context.error_at) else at
        fault, advice = "fails", message.partition("\n")[0]
        for each in backward.whole.assignments():
            name = each.target.name
            is_indexed = any(use.parent.kind == "item" for use in backward.whole.uses(name))
            if name and each.value.word == "saved_tensors" and each.at <= at and not is_indexed:
                at, advice = (
                    each.at,
                    f"{advice}. `saved_tensors` is a tuple, even if only one tensor was saved.",
                )
                edit = edits.Replace(each, f"({name},) = {each.value.code}")
                proposals = [Proposal("Unpack the saved tensor", [edit])]
    return Problem(
        "error",
        at,
        "in the custom backward",
        f"`{function.name}.backward` {fault}.",
        advice,
        [(function.applied_at, "applied here")],
        proposals=proposals,
    )


def _reshaped(
    context: Context, function: FunctionFact, index: int, got: str, wanted: str
) -> list[Proposal]:
    """With as many dimensions, it is transposed or another input's, and a view would hide that."""
    names = _inputs(context, function)
    if index >= len(names):
        return []
    forms = [f"{{}}.view_as({names[index]})", f"{{}}.sum_to_size({names[index]}.shape)"]
    if got.count(",") == wanted.count(","):
        forms = ["{}.t()"] * (re.findall(r"\d+", got) == re.findall(r"\d+", wanted)[::-1])
    changes = [edits.WrapStored(function.returns_at, form, f"[{index}]") for form in forms]
    reshapings = [Proposal("Give the gradient its input's shape", [each]) for each in changes]
    return reshapings + _swaps(context, function, index)


def _inputs(context: Context, function: FunctionFact) -> list[str]:
    return _parameters(context, function.forward_at)[1:]


def _parameters(context: Context, defined_at: Location) -> list[str]:
    return [each.word for each in context.outline.statement_at(defined_at).find("parameter")]


def _swaps(context: Context, function: FunctionFact, index: int) -> list[Proposal]:
    others = [each for each in range(len(_inputs(context, function))) if each != index]
    return [each for other in others[:3] for each in _swap(context, function, index, other)]


def _swap(context: Context, function: FunctionFact, one: int, other: int) -> list[Proposal]:
    items = context.outline.statement_at(function.returns_at).value.parts("elts")
    if max(one, other) >= len(items):
        return []
    changes = [edits.Replace(items[a], items[b].code) for a, b in ((one, other), (other, one))]
    return [Proposal("Return the gradients in the order of the inputs", changes)]


def _missing_factor(found: InputDerivatives) -> float | None:
    """A small whole number, or its inverse, by which every sample is off."""
    for factor in _FACTORS:
        gaps = (
            abs(factor * own - numeric) - 0.01 * abs(numeric) for _, numeric, own in found.samples
        )
        if max(gaps) <= 0:
            return factor
    return None


def _is_deliberate(found: InputDerivatives) -> bool:
    is_flat = all(numeric == 0 for _, numeric, _ in found.samples)
    return found.is_identity or (is_flat and not found.returns_none)


def _is_wrong(found: InputDerivatives) -> bool:
    if found.passes_through or len(found.samples) == 0:
        return False
    misses = _misses(found)
    return len(misses) >= _MIN_WRONG_SHARE * len(found.samples)


def _misses(found: InputDerivatives) -> list[tuple[float, float, float]]:
    typical = max(abs(numeric) for _, numeric, _ in found.samples)
    return [
        (value, numeric, own)
        for value, numeric, own in found.samples
        if abs(numeric - own) > _TOLERANCE * max(abs(numeric), 0.05 * typical)
    ]


def _explain_values(context: Context, function: FunctionFact, found: InputDerivatives) -> Problem:
    misses = _misses(found)
    value, numeric, own = max(misses, key=lambda sample: abs(sample[1]))
    at = _computed_at(context, function, found.index)
    proposals = []
    if found.returns_none:
        fault = f"returns no gradient for input {found.index}, which needs one"
    elif found.ignores_incoming:
        fault = "does not multiply by the incoming gradient, as the chain rule requires"
        for incoming in _parameters(context, function.backward_at)[1:2]:
            edit = edits.WrapStored(at, f"{incoming} * {{}}", f"[{found.index}]")
            proposals = [Proposal("Multiply by the incoming gradient", [edit])]
    else:
        fault = f"does not match the derivative of `forward` for input {found.index}"
        if factor := _missing_factor(found):
            template = "-{}" if factor == -1 else f"{factor} * {{}}"
            edit = edits.WrapStored(function.returns_at, template, f"[{found.index}]")
            proposals = [Proposal(f"Multiply the gradient by {factor}", [edit])]
    measured = (
        ""
        if found.ignores_incoming
        else (
            f"For the input {value:.4g}, it returns {own:.4g}, but the measured derivative is "
            f"{numeric:.4g}. "
        )
    )
    return Problem(
        "warning",
        at,
        "wrong gradient",
        f"`{function.name}.backward` {fault}.",
        f"{measured}Every layer before this function gets a wrong gradient. You can test your fix "
        "with `torch.autograd.gradcheck`.",
        [(function.applied_at, "applied here")],
        {"elements_checked": len(found.samples), "elements_wrong": len(misses)},
        proposals=proposals,
    )


def _computed_at(context: Context, function: FunctionFact, index: int) -> Location:
    """The line that last assigns the returned variable; or the `return` itself."""
    returning = context.outline.statement_at(function.returns_at)
    items = returning.value.children if returning.value.kind == "tuple" else [returning.value]
    name = first(items[index:]).name
    stores = [
        each.at
        for each in returning.scope.whole.assignments()
        if each.at < returning.at and name and each.target.name.partition("[")[0] == name
    ]
    return stores[-1] if stores else function.returns_at
