from collections.abc import Iterator

from gradclinic_worker import edits
from gradclinic_worker.analysis.context import Context
from gradclinic_worker.catalog.details import ABOUT_NONE, COPY_OF_NON_LEAF, FLAG_OF_NON_LEAF
from gradclinic_worker.catalog.graphs import OPTIMIZED_NON_LEAF
from gradclinic_worker.catalog.nan_and_memory import GRAD_OF_NON_LEAF
from gradclinic_worker.edits import Proposal
from gradclinic_worker.model.location import NOWHERE, Location
from gradclinic_worker.rules.common import manual_updates
from gradclinic_worker.rules.rule import FixRules, Problem, rule
from gradclinic_worker.trace.lineage import Step

_BROKEN = """
    import torch

    weight = torch.randn(3, requires_grad=True) * 0.01
    weight.square().sum().backward()
    print(weight.grad)
"""
_FIXED = _BROKEN.replace(
    "torch.randn(3, requires_grad=True) * 0.01", "(torch.randn(3) * 0.01).requires_grad_()"
)


@rule(
    "non-leaf-grad",
    "`.grad` of a tensor that is not a leaf",
    _BROKEN,
    _FIXED,
    causes=["no-grad-path"],
    explains=["param-not-trained"],
    fix=FixRules("first-loss", reaches_every_weight=True),
    depends_on="graph",
)
def check(context: Context) -> Iterator[Problem]:
    """A leaf tensor is one that you made yourself, such as a weight. Only a leaf tensor gets a
    `.grad`, and only a leaf tensor can be given to an optimizer. If a tensor requires grad, the
    result of an operation on it is not a leaf. Examples are `w * 0.01`, `w.to(device)` and `w = w -
    lr * w.grad`.

    Do the arithmetic first, and call `.requires_grad_()` last. To get the gradient of an
    intermediate result, call `.retain_grad()` on it before backward.
    """
    if context.failed_with(COPY_OF_NON_LEAF):
        yield _copied(context)
    found = _non_leaf(context)
    if found is None:
        return
    step, used_at, use = found
    # The first operation on the leaf is where it stopped being one.
    first = step.back_along(
        lambda each: [
            e
            for e in each.inputs
            if e.requires_grad and _is_computed(e) and len(each.inputs) == 1 and e.at == each.at
        ]
    )
    name = context.name_of(step, "this tensor")
    is_update = any(each.op == "grad" for each in step.ancestors(lambda e: e.at == step.at))
    if is_update:
        advice = (
            "The assignment replaces the leaf tensor with a computed one. Update the tensor in "
            "place under `torch.no_grad()`."
        )
    else:
        advice = (
            "Do the arithmetic first, and then make the result a leaf tensor with "
            "`.detach().requires_grad_()`. To see the gradient of an intermediate result, call "
            "`.retain_grad()` on it."
        )
    is_derived_from_fresh_leaf = not is_update and all(
        not e.is_parameter or e.at == first.at for e in first.ancestors()
    )
    edit = edits.WrapStored(step.at, "{}.detach().requires_grad_()")
    # Cutting it off would take the gradient from a tensor before it that wants one too.
    is_intermediate = not is_update and any(
        e.requires_grad
        and e.name not in (None, step.name)
        and context.outline.uses(f"{e.name}.grad")
        for e in step.ancestors()
    )
    variable = context.outline.assigned_on(step.at) or step.name
    retain = edits.Insert(step.at, "after", f"{variable}.retain_grad()")
    can_retain = bool(variable) and "grad" in use and not is_update
    yield Problem(
        "error" if context.error else "warning",
        first.at or used_at,
        "the result is not a leaf tensor",
        f"After this operation, {name} is not a leaf tensor, so {use}.",
        advice,
        [(used_at, "needs a leaf tensor here")],
        {"operation": first.verb},
        # A script that clears the gradients expects its weights to stay the same tensors.
        proposals=manual_updates.made_in_place(context.outline)
        * (is_update and context.outline.has("zero_"))
        + [
            Proposal(f"Make {name} a leaf tensor", [each], may_cut=True)
            for each in (edits.MakeLeaf(step.at), edit)
        ]
        * (is_update or (is_derived_from_fresh_leaf and not is_intermediate))
        + [Proposal(f"Keep the gradient of {name}", [retain])] * can_retain,
    )


def _copied(context: Context) -> Problem:
    step = next(filter(_is_computed, context.failed_operands), None)
    locations = step.stack.locations if step else []
    stores = (at for at in locations[::-1] if "." in (context.outline.assigned_on(at) or ""))
    store = next(stores, NOWHERE)
    edit = edits.WrapStored(store, "{}.detach()")
    return Problem(
        "error",
        store or (step.at if step else NOWHERE) or context.error_at,
        "the result is not a leaf tensor",
        "`deepcopy` can copy only leaf tensors, but "
        f"{context.name_of(step, 'a tensor') if step else 'a tensor'} has a graph.",
        "Detach the tensor before you store it, or copy the `state_dict()` instead of the model.",
        [(context.error_at, "copied here")],
        proposals=[Proposal("Store the tensor without its graph", [edit])] * bool(store),
    )


def _is_computed(step: Step) -> bool:
    return any(each.requires_grad for each in step.inputs) and not step.is_parameter


def _non_leaf(context: Context) -> tuple[Step, Location, str] | None:
    if context.failed_with(OPTIMIZED_NON_LEAF, FLAG_OF_NON_LEAF):
        step = next(filter(_is_computed, context.failed_operands), None)
        return None if step is None else (step, context.error_at, "it cannot be optimized")
    is_warned = context.warned_with(GRAD_OF_NON_LEAF)
    if context.error is not None and not (is_warned and context.failed_with(ABOUT_NONE)):
        return None
    lineage = context.failure_lineage if context.error else context.audit_lineage
    for step, stack in lineage.sighted(lineage.grad_reads) if lineage else ():
        if context.outline.on_line(stack.at).has("*grad*"):
            return step, stack.at, "its `.grad` stays `None`"
    return None
