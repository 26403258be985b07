"""Errors at the graph's edge: what may not leave it, enter it, or be differentiated."""

from gradclinic_worker import edits
from gradclinic_worker.analysis import data_flow
from gradclinic_worker.analysis.context import Context
from gradclinic_worker.catalog.details import NO_DERIVATIVE_OF
from gradclinic_worker.catalog.graphs import GIVEN_TO_NUMPY, INFERENCE_TENSOR
from gradclinic_worker.edits import Proposal
from gradclinic_worker.model.location import NOWHERE
from gradclinic_worker.rules.rule import Problem
from gradclinic_worker.source.nodes import NOTHING


def explain(context: Context) -> Problem | None:
    if context.failed_with(GIVEN_TO_NUMPY):
        return _given_to_numpy(context)
    if context.failed_with(INFERENCE_TENSOR):
        return _made_for_inference(context)
    missing = context.failed_with(NO_DERIVATIVE_OF)
    if missing and (origin := context.run.failure.origin):
        return Problem(
            "error",
            origin.at,
            "has no derivative",
            f"The loss depends on `{missing[1]}`, which has no derivative.",
            "Use other operations for this step. If the input needs no gradient, you can also "
            "detach it.",
            [(context.error_at, "backward fails here")],
        )
    return None


def _given_to_numpy(context: Context) -> Problem:
    at, lineage = context.error_at, context.failure_lineage
    problem = Problem(
        "error",
        at,
        "needs a tensor without a graph",
        "NumPy is given a tensor that requires grad.",
        "To print, plot or score the tensor, call `.detach()` first. If the result goes into the "
        "loss, compute it with torch instead, because a detached tensor trains nothing.",
    )
    if lineage is None or lineage.failure is None or not lineage.operands:
        return problem
    if data_flow.reach_a_backward(context.outline, at):  # detaching would only hide that
        problem.proposals = [Proposal("Compute it with torch", [edits.StayInTorch(at)])]
        return problem
    given = lineage.operands[0]
    holder = (given.name or "?").partition("[")[0].rpartition(".")[2]
    lists = {each.at: each.receiver for each in context.outline.calls("append")}
    stores = [s for s, e in lists.items() if (e.value if e.kind == "item" else e).word == holder]
    if context.outline.on_line(at).calls("numpy"):
        changes: list[edits.Edit] = [edits.WrapOperand(lineage.failure.stack, 0, "{}.detach()")]
    elif len(stores) == 1:
        problem.at, problem.label = stores[0], "stored with its graph"
        problem.related = [(at, "NumPy converts it here")]
        changes = [edits.WrapStored(stores[0], "{}.item()" if given.size == 1 else "{}.detach()")]
    else:
        changes = [edits.WrapName(at, given.name or "", "{}.detach()")]
        changes += [edits.Wrap(given.stack, "{}.detach()")] * (given.at == at)
    problem.proposals = [
        Proposal("Detach the tensor before NumPy gets it", [each]) for each in changes
    ]
    return problem


def _made_for_inference(context: Context) -> Problem:
    operands = context.failed_operands
    behind = (step for each in operands if not each.requires_grad for step in each.ancestors())
    made = next((step.grad_off[1] for step in behind if step.grad_off), NOWHERE)
    names = (e for e in context.outline.find(None, "inference_mode") if e.name)
    switches = {each.at: each for each in names if each.statement.kind in ("with", "def")}
    at = made if made in switches else min(switches) if len(switches) == 1 else context.error_at
    edit = edits.Replace(switches.get(at, NOTHING), "torch.no_grad")
    return Problem(
        "error",
        at,
        "autograd cannot save the tensors that are made here"
        if at in switches
        else "needs to save the tensor",
        "A tensor that was made under `inference_mode` is used in training.",
        "Make the tensor under `torch.no_grad()` instead, or `.clone()` it outside that block.",
        [(context.error_at, "needs to save the tensor for backward")],
        proposals=[Proposal("Use `no_grad`", [edit])],
    )
