from collections.abc import Iterator

from gradclinic_worker.fixes import edits
from gradclinic_worker.fixes.edits import Proposal
from gradclinic_worker.rules import cuts
from gradclinic_worker.rules.case import Case
from gradclinic_worker.rules.rule import Diagnosis, rule
from gradclinic_worker.trace.lineage import Step

_BROKEN = """
    import torch

    weight = torch.randn(3, requires_grad=True) * 0.01
    weight.square().sum().backward()
    print(weight.grad)
"""
_MENDED = _BROKEN.replace(
    "torch.randn(3, requires_grad=True) * 0.01", "(torch.randn(3) * 0.01).requires_grad_()"
)


@rule(
    "non-leaf-grad",
    "Training that silently fails",
    "`.grad` of a tensor that is no leaf",
    _BROKEN,
    _MENDED,
)
def check(case: Case) -> Iterator[Diagnosis]:
    """Only a leaf gets a `.grad`, and only a leaf can be optimized. Any operation on a tensor that
    requires grad gives a result that is no leaf: scaling it, `.to(device)`, or `w = w - lr *
    w.grad`.

    Do the arithmetic first and call `.requires_grad_()` last. For the gradient of an intermediate
    result, call `.retain_grad()` on it before backward.
    """
    if case.failed_with(r"\(graph leaves\) support the deepcopy"):
        yield _copied(case)
    found = _non_leaf(case)
    if found is None:
        return
    step, used_at, use = found
    # The first operation on the leaf is where it stopped being one.
    first = step.back_along(
        lambda each: [
            e
            for e in each.inputs
            if e.requires_grad and _is_computed(e) and len(each.inputs) == 1 and e.spot == each.spot
        ]
    )
    name = case.name_of(step, "this tensor")
    is_update = any(each.op == "grad" for each in step.ancestors(lambda e: e.spot == step.spot))
    if is_update:
        advice = (
            "Assigning the result replaces the leaf. Update it in place under `torch.no_grad()`."
        )
    else:
        advice = (
            "Finish the arithmetic, then make it a leaf with `.detach().requires_grad_()`; or "
            "call `.retain_grad()` to see an intermediate gradient."
        )
    is_derived_from_fresh_leaf = not is_update and all(
        not e.is_parameter or e.spot == first.spot for e in first.ancestors()
    )
    edit = edits.wrap_stored(step.spot, "{}.detach().requires_grad_()")
    # Cutting it off would take the gradient from a tensor before it that wants one too.
    is_intermediate = not is_update and any(
        e.requires_grad and e.name not in (None, step.name) and case.mentions(f"{e.name}.grad")
        for e in step.ancestors()
    )
    variable = case.assigned_on(step.spot) or step.name
    retain = edits.insert(f"{variable}.retain_grad()", "after", step.spot)
    can_retain = bool(variable) and "grad" in use and not is_update
    yield Diagnosis(
        "error" if case.error else "warning",
        first.spot or used_at,
        "the result is no leaf",
        f"This operation makes {name} a non-leaf, so {use}.",
        advice,
        [(used_at, "needs a leaf here")],
        {"operation": first.verb},
        # A script that clears the gradients expects its weights to stay the same tensors.
        proposals=cuts.updates_in_place(case) * (is_update and case.mentions(".zero_("))
        + [
            Proposal(f"Make {name} a leaf", [each], may_cut=True)
            for each in (edits.make_leaf(step.spot), edit)
        ]
        * (is_update or (is_derived_from_fresh_leaf and not is_intermediate))
        + [Proposal(f"Keep the gradient of {name}", [retain])] * can_retain,
    )


def _copied(case: Case) -> Diagnosis:
    operands = case.failure_lineage.operands if case.failure_lineage else []
    step = next(filter(_is_computed, operands), None)
    spots = step.stack.spots if step else []
    stores = (spot for spot in spots[::-1] if "." in (case.assigned_on(spot) or ""))
    store = next(stores, 0)
    edit = edits.wrap_stored(store, "{}.detach()")
    return Diagnosis(
        "error",
        store or (step.spot if step else 0) or case.error_spot,
        "the result is no leaf",
        f"`deepcopy` meets {case.name_of(step, 'a tensor') if step else 'a tensor'} with its "
        "history, and can copy only leaves.",
        "Store it detached, or copy the `state_dict()` instead of the model.",
        [(case.error_spot, "copied here")],
        proposals=[Proposal("Store it without its graph", [edit])] * bool(store),
    )


def _is_computed(step: Step) -> bool:
    return any(each.requires_grad for each in step.inputs) and not step.is_parameter


def _non_leaf(case: Case) -> tuple[Step, int, str] | None:
    if case.failed_with("optimize a non-leaf|requires_grad flags of leaf"):
        lineage = case.failure_lineage
        step = next(filter(_is_computed, lineage.operands if lineage else []), None)
        return None if step is None else (step, case.error_spot, "it cannot be optimized")
    is_warned = any("not a leaf Tensor" in each.message for each in case.run.failure.warnings)
    if case.error is not None and not (is_warned and case.failed_with("None")):
        return None
    lineage = case.failure_lineage if case.error else case.audit_lineage
    for step, stack in lineage.sighted(lineage.grad_reads) if lineage else ():
        if "grad" in case.text(stack.spot):
            return step, stack.spot, "its `.grad` stays `None`"
    return None
