import dataclasses
import re
from collections.abc import Iterator

from gradclinic_worker.fixes import edits
from gradclinic_worker.fixes.edits import Proposal
from gradclinic_worker.rules import tracing
from gradclinic_worker.rules.case import Case
from gradclinic_worker.rules.rule import Diagnosis, rule
from gradclinic_worker.trace.lineage import FailedOperation, Step
from gradclinic_worker.wording import sentence_case

_BROKEN = """
    import torch

    weight = torch.ones(3, requires_grad=True)
    weight.square().sum().backward()
    weight -= 0.1 * weight.grad
"""
_MENDED = _BROKEN.replace("    weight -=", "    with torch.no_grad():\n        weight -=")
_SETS_VALUES = re.compile(r"(\w*(uniform|normal)|fill|zero|copy|random|bernoulli|fill_diagonal)_")
_LOOP = re.compile(r"\s*(for|while)\b")
_UPDATE = r"optim\b|\.step\(|(-=|\+=|sub_|add_|=.*-).*\bgrad"


@rule("inplace-leaf", "The graph", "A leaf is changed in place", _BROKEN, _MENDED)
def check(case: Case) -> Iterator[Diagnosis]:
    """A leaf is a tensor that gradients are computed for, such as a weight. Autograd cannot record
    a write to one, so it refuses while gradients are on.

    Update or initialise a weight under `torch.no_grad()`. A buffer that only collects results
    should not be made with `requires_grad=True`: it gets its history from what is written into it.
    """
    if not case.failed_with("leaf Variable that requires grad is being used in an in-place"):
        return
    operands = case.failure_lineage.operands if case.failure_lineage else []
    leaf = tracing.leaf_of(operands[0]) if operands else None
    name = case.name_of(leaf, "a leaf tensor") if leaf else "a leaf tensor"
    made = tracing.birth_of(leaf) if leaf else None
    if leaf is not None and _collects_results(leaf, operands[1:]):
        edit = edits.set_argument(leaf.stack, "requires_grad", None)
        yield Diagnosis(
            "error",
            leaf.spot,
            "made a leaf here",
            f"{sentence_case(name)} collects results, but it was made with `requires_grad=True`.",
            "Leave that out. The tensor gets its history from the values written into it.",
            [(case.error_spot, "written in place here")],
            proposals=[Proposal("Make the buffer without `requires_grad`", [edit])],
        )
        return
    failure = case.failure_lineage.failure if case.failure_lineage else None
    is_in_model = failure is not None and _is_part_of_the_model(case, failure)
    layer = failure.layer if failure and is_in_model else None
    yield Diagnosis(
        "error",
        layer.made.spot if layer and layer.made.spot else case.error_spot,
        "changes a leaf in place",
        f"This changes {name} in place while autograd is recording.",
        "Write the result to a new tensor. Under `torch.no_grad()` the script would run too, but "
        "backward would leave this operation out, and give a wrong gradient."
        if is_in_model
        else "An update or an initialisation is not part of the model: do it under "
        "`torch.no_grad()`.",
        [(case.error_spot, "fails here"), (made.spot if made else 0, "made here, requiring grad")],
        proposals=_proposals(case, failure, leaf, is_in_model),
    )


def _collects_results(leaf: Step, written: list[Step]) -> bool:
    """What is written has a history of its own, which `no_grad` would throw away."""
    has_history = any(each.requires_grad and leaf not in each.ancestors() for each in written)
    return has_history and not leaf.is_parameter


def _is_part_of_the_model(case: Case, failure: FailedOperation) -> bool:
    """Its result is used as a value, or as a variable that the same `forward` goes on with."""
    code = case.code(case.error_spot)
    if _SETS_VALUES.fullmatch(failure.op) or ".grad" in code or case.run.memory_facts.backwards:
        return False
    if failure.layer is not None or "inplace" in code:
        return True
    is_operator = failure.op.startswith("__")
    column = failure.stack.spans[-1][1] if failure.stack.spans else 0
    if not is_operator and column > len(code) - len(code.lstrip()):
        return True
    name, function = (
        re.match(r"\s*(\w*)(\.\w+\(|\[| )", code),
        case.function_around(case.error_spot),
    )
    if name is None or not function or re.search("init|reset", function):
        return False
    later = (spot for spot, _ in case.lines_with(rf"\b{name[1]}\b") if spot > case.error_spot)
    return any(case.function_around(spot) == function for spot in later)


def _proposals(
    case: Case, failure: FailedOperation | None, leaf: Step | None, is_in_model: bool
) -> list[Proposal]:
    unrecorded = Proposal("Update it without recording", [edits.without_grad(case.error_spot)])
    if failure is None or ".grad" in case.text(case.error_spot):
        return [unrecorded]
    edit = edits.drop_inplace(failure.layer) if failure.layer else edits.out_of_place(failure.stack)
    new_tensor = Proposal("Write to a new tensor", [edit])
    if is_in_model:
        return [new_tensor]
    if case.run.memory_facts.backwards or _SETS_VALUES.fullmatch(failure.op):
        return [unrecorded, new_tensor]
    if (leaf is not None and leaf.is_parameter) or any(case.lines_with(_UPDATE)):
        is_in_loop = any(_LOOP.match(each) for each in case.headers_around(case.error_spot))
        return [new_tensor, unrecorded] if is_in_loop else [unrecorded, new_tensor]
    # Nothing trains it, so the script asks for the gradient by this very tensor.
    renamed = Proposal("Write to a new tensor", [edits.under_new_name(failure.stack)])
    may_initialise = dataclasses.replace(unrecorded, stands_alone=True)
    return [renamed, new_tensor, *[may_initialise] * (failure.op == "__setitem__")]
