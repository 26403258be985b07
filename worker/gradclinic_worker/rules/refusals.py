"""Errors at the graph's edge: what may not leave it, enter it, or be differentiated."""

import re

from gradclinic_worker.fixes import edits
from gradclinic_worker.fixes.edits import Proposal
from gradclinic_worker.rules import readers
from gradclinic_worker.rules.case import Case
from gradclinic_worker.rules.rule import Diagnosis


def explain(case: Case) -> Diagnosis | None:
    if case.failed_with(r"call numpy\(\) on Tensor that requires grad"):
        return _given_to_numpy(case)
    if case.failed_with("Inference tensors cannot be saved for backward"):
        return _made_for_inference(case)
    missing = case.failed_with(r"derivative for '?(?:aten::)?(\S+?)'? is not implemented")
    if missing and (origin := case.run.failure.origin):
        return Diagnosis(
            "error",
            origin.spot,
            "has no derivative",
            f"`{missing[1]}` is on the way to the loss, and has no derivative.",
            "Compute it with other operations, or detach its input if no gradient has to pass.",
            [(case.error_spot, "backward fails here")],
        )
    return None


def _given_to_numpy(case: Case) -> Diagnosis:
    spot, lineage = case.error_spot, case.failure_lineage
    diagnosis = Diagnosis(
        "error",
        spot,
        "needs a tensor without a graph",
        "NumPy is given a tensor that requires grad.",
        "To print, plot or score it, call `.detach()` first. If the result goes into the loss, "
        "compute it with torch instead: a detached tensor trains nothing.",
    )
    if lineage is None or lineage.failure is None or not lineage.operands:
        return diagnosis
    if readers.reach_a_backward(case, spot):  # detaching would only hide that
        diagnosis.proposals = [Proposal("Compute it with torch", [edits.stay_in_torch(spot)])]
        return diagnosis
    given = lineage.operands[0]
    holder = re.escape((given.name or "?").partition("[")[0].rpartition(".")[2])
    stores = [each for each, _ in case.lines_with(rf"\b{holder}(\[[^\]]*\])?\.append\(")]
    if ".numpy()" in case.text(spot):
        changes = [edits.wrap_operand(lineage.failure.stack, 0, "{}.detach()")]
    elif len(stores) == 1:
        diagnosis.spot, diagnosis.label = stores[0], "stored with its graph"
        diagnosis.related = [(spot, "NumPy converts it here")]
        changes = [edits.wrap_stored(stores[0], "{}.item()" if given.size == 1 else "{}.detach()")]
    else:
        changes = [edits.wrap_name(spot, given.name or "", "{}.detach()")]
        changes += [edits.wrap(given.stack, "{}.detach()")] * (given.spot == spot)
    diagnosis.proposals = [Proposal("Detach it for NumPy", [each]) for each in changes]
    return diagnosis


def _made_for_inference(case: Case) -> Diagnosis:
    operands = case.failure_lineage.operands if case.failure_lineage else []
    behind = (step for each in operands if not each.requires_grad for step in each.ancestors())
    made = next((step.grad_off[1] for step in behind if step.grad_off), 0)
    switches = [spot for spot, _ in case.lines_with(r"(with|@).*\binference_mode\b")]
    spot = made if made in switches else switches[0] if len(switches) == 1 else case.error_spot
    edit = edits.substitute(spot, "inference_mode", "no_grad")
    return Diagnosis(
        "error",
        spot,
        "autograd cannot save what is made here" if spot in switches else "has to save it",
        "A tensor that was made under `inference_mode` is used in training.",
        "Make it under `torch.no_grad()` instead, or `.clone()` it outside that block.",
        [(case.error_spot, "has to save it for backward")],
        proposals=[Proposal("Use `no_grad`", [edit])],
    )
