"""Ways back through a tensor's lineage that several rules take."""

from collections.abc import Collection, Iterator

from gradclinic_worker.trace.lineage import Step

_DTYPE_CASTS = ("float", "double", "half", "bfloat16", "long", "int", "short", "byte", "bool")
_REORDERINGS = ("permute", "transpose", "movedim", "t", "T", "mT")
_VIEWS = ("view", "view_as", "reshape", "reshape_as", "flatten", "unflatten")
PRODUCTS = ("linear", "matmul", "mm", "mv", "bmm", "addmm", "einsum", "dot")
CASTS = frozenset((*_DTYPE_CASTS, "to", "type", "type_as", "cpu", "cuda"))
RESHAPES = frozenset((*_VIEWS, *_REORDERINGS, "squeeze", "unsqueeze", "expand", "repeat"))
ALIASES = frozenset(("same", "updated", "Parameter", "detach", "data", "clone", "contiguous"))
_PICKS_AND_JOINS = {"getitem", "chunk", "split", "unbind", "stack", "cat"}
MOVES_VALUES = CASTS | RESHAPES | ALIASES | _PICKS_AND_JOINS
"""These compute no new values."""
KEEPS_VALUES = frozenset(
    """
    view reshape flatten unflatten squeeze unsqueeze contiguous clone float double half to cuda cpu
    type type_as view_as transpose permute t T mT getitem same stack cat
    """.split()  # noqa: SIM905 (a list would take a line for each word)
)
"""The usual ones among those, between a model's output and its loss."""
REDUCTIONS = frozenset(("mean", "sum", "nanmean", "nansum", "norm", "vector_norm"))
RECURRENT = frozenset(("lstm", "gru", "rnn_tanh", "rnn_relu"))
LEAVES_TORCH = frozenset(("item", "tolist", "numpy", "array", "float"))


def source_of(step: Step, through: Collection[str] = KEEPS_VALUES) -> Step:
    """The step that computed its values, which later ones only moved about."""
    return step.back_along(lambda each: each.inputs[:1] if each.verb in through else ())


def creation_of(step: Step) -> Step:
    """The operation that made a tensor, before it was moved, cast or wrapped."""

    def earlier(each: Step) -> list[Step]:
        passes_on = each.verb in CASTS or each.op in ALIASES or each.op.startswith("set ")
        is_in_place = each.op.endswith("_") and not each.op.endswith("__")
        return each.inputs[:1] if (passes_on or is_in_place) and not each.layer else []

    return step.back_along(earlier)


def parameter_of(step: Step) -> Step | None:
    """The weight that an operand is, or is a transposed or cast form of."""
    source = step.back_along(
        lambda each: (
            []
            if each.op == "Parameter"
            else each.inputs[:1] * (each.is_parameter or each.verb in {"t", "T", *CASTS})
        )
    )
    return source if source.is_parameter else None


def weights_in(step: Step) -> list[Step]:
    """Those that an operation takes: parameters, and plain leaves that require grad."""
    found = (parameter_of(each) or each for each in step.inputs)
    return [each for each in found if each.is_parameter or is_plain_leaf(each)]


def is_plain_leaf(step: Step) -> bool:
    return step.requires_grad and not any(each.requires_grad for each in step.inputs)


def leaf_of(step: Step) -> Step:
    """Back from a view to the leaf that it shows."""
    return step.back_along(
        lambda each: [] if each.is_parameter else [e for e in each.inputs[:1] if e.requires_grad]
    )


def acts_as_weight(leaf: Step, steps: list[Step]) -> bool:
    """Data may require grad too. A weight is what all the samples share."""
    forms, is_shared = {leaf}, False
    for step in sorted(steps, key=lambda each: each.number):
        own = next((each for each in step.inputs if each in forms), None)
        if own is None or step.op == "autograd.grad":
            continue
        others = [each for each in step.inputs if each not in forms]
        if step.verb in ("cat", "stack", "getitem", "unbind") or (
            not others and step.size >= own.size
        ):
            forms.add(step)
        elif not others:
            continue
        elif step.verb in PRODUCTS or "conv" in step.verb:
            if own in step.inputs[:2] and _is_leaf_weight(others[0]):
                return False  # it is a layer's input
            is_shared |= own is not step.inputs[0]
        elif "loss" not in step.op and step.verb not in RECURRENT:
            is_shared |= _is_shared(own, step)
    return is_shared


def _is_leaf_weight(step: Step) -> bool:
    source = source_of(step, RESHAPES)
    return source.is_parameter or (source.requires_grad and not source.inputs)


def _is_shared(operand: Step, result: Step) -> bool:
    """A loss's factor, or what is broadcast along the batch."""
    own, whole = operand.shape or [], result.shape or []
    if result.size == 1:
        return result.verb in ("mul", "div")
    return len(own) < len(whole) or own[:1] < whole[:1]


def is_escape(step: Step) -> bool:
    return step.verb in LEAVES_TORCH and step.op != "float"


def is_cut(step: Step) -> bool:
    """Something that requires grad went in, and the result has no history."""
    if step.op == "Parameter":
        return False
    return not step.requires_grad and any(each.requires_grad for each in step.inputs)


def cuts_behind(step: Step) -> list[Step]:
    """Why a tensor does not require grad, nearest first."""
    reached = step.ancestors(lambda each: each.has_history and not is_cut(each))
    return [each for each in reached if is_cut(each)]


def terms_of(loss: Step) -> Iterator[Step]:
    """The summands of a loss, seen through constant factors and averaging."""
    return (step for step in loss.ancestors(is_summing) if not is_summing(step))


def is_summing(step: Step) -> bool:
    is_scaled = step.verb in ("mul", "div", "neg") and len(step.inputs) == 1
    is_transparent = is_scaled or step.verb in ("add", "sub", "mean", "sum", "stack", "same")
    return step.requires_grad and is_transparent and all(e.size == 1 for e in step.inputs)
