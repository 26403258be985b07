"""Layers that their model does not know of."""

import re
from collections.abc import Iterable

from gradclinic_worker.fixes import edits
from gradclinic_worker.fixes.edits import Proposal
from gradclinic_worker.rules import tracing
from gradclinic_worker.rules.case import Case
from gradclinic_worker.rules.rule import Diagnosis
from gradclinic_worker.trace.lineage import Step


def made_once(parameters: Iterable[Step]) -> list[Proposal]:
    """For the parameters of one layer. Its weight tells the sizes that it was made with."""
    weight = max(map(tracing.birth_of, parameters), key=lambda step: len(step.shape or ()))
    sizes = (weight.shape or [])[:2]
    if (weight.layer or "").startswith(("Linear", "Conv1", "Conv2", "Conv3")):
        sizes.reverse()
    elif weight.layer != "Embedding" and len(sizes) > 1:
        sizes = []
    edit = edits.make_in_constructor(weight.stack, sizes)
    return [Proposal("Make the layer once, in `__init__`", [edit], "nothing", may_cut=True)]


def none_registered(case: Case) -> Diagnosis:
    """The optimizer has refused an empty list. No weight was used, so only the text can tell."""
    diagnosis = Diagnosis(
        "error",
        case.error_spot,
        "given no weights",
        "The optimizer is given no weights.",
        "A module does not see layers in a plain list or dict, or plain tensors: use "
        "`nn.ModuleList`, `nn.ModuleDict` and `nn.Parameter`. Check too that the weights are not "
        "all frozen, and that no earlier loop has used up the result of `parameters()`.",
    )
    holders = {}
    for spot, found in case.lines_with(r"^\s*self\.(\w+) = ([\[{]|.*requires_grad=True)"):
        stores = case.lines_with(rf"\bself\.{found[1]}(\.append\(|\[.*\] = )(.*)")
        contents = case.text(spot) + case.text(spot + 1) * case.text(spot).endswith(("[", "{"))
        contents += "".join(store[2] for _, store in stores)
        if len(found[2]) > 1:
            holders[spot] = found[1], "Parameter"
        elif made := re.search(r"\b[A-Z]\w+(?=\()", contents):
            kind = "Parameter" if made[0] == "Parameter" else "Module"
            holders[spot] = found[1], kind + ("List" if found[2] == "[" else "Dict")
    if holders:
        diagnosis.related = [(case.error_spot, "the optimizer refuses an empty list")]
        diagnosis.spot, diagnosis.label = min(holders), "not registered"
        changes = [edits.wrap_attribute_value(n, f"nn.{k}({{}})") for n, k in holders.values()]
        diagnosis.proposals = [Proposal("Register them with the module", changes)]
    return diagnosis
