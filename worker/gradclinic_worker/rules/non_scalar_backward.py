import re
from collections.abc import Iterator

from gradclinic_worker.fixes import edits
from gradclinic_worker.fixes.edits import Proposal
from gradclinic_worker.rules import other_losses
from gradclinic_worker.rules.case import Case
from gradclinic_worker.rules.rule import Diagnosis, rule
from gradclinic_worker.trace.fact import StackFact
from gradclinic_worker.trace.lineage import Step
from gradclinic_worker.wording import format_shape

_BROKEN = """
    import torch

    model = torch.nn.Linear(3, 2)
    loss = model(torch.randn(8, 3)).square().sum(dim=1)
    loss.backward()
"""
_MENDED = _BROKEN.replace("sum(dim=1)", "sum(dim=1).mean()")
_PER_SAMPLE = ("sum", "mean", "logsumexp", "norm", "vector_norm")


@rule("non-scalar-backward", "The graph", "The loss is not one number", _BROKEN, _MENDED)
def check(case: Case) -> Iterator[Diagnosis]:
    """Backward starts from one number. A loss with one value for each sample has to be reduced
    first, and one such term makes a whole sum of terms a vector.

    Take the mean of the term that still has a batch dimension. For the derivative of each output by
    its own input, pass `grad_outputs=torch.ones_like(output)`.
    """
    if not case.failed_with("implicitly created only for scalar outputs"):
        return
    lineage = case.failure_lineage
    loss = next((each for each in lineage.operands if each.size != 1), None) if lineage else None
    here = (case.error_spot, "needs one number")
    if lineage is None or lineage.failure is None or loss is None:
        yield Diagnosis("error", *here, "This tensor has several elements.", "Reduce it first.")
        return
    shape = format_shape(loss.shape)
    name = case.name_of(loss, "the loss")
    if lineage.failure.op == "autograd.grad":
        call = lineage.failure.stack
        yield Diagnosis(
            "error",
            *here,
            f"`autograd.grad` is given {name}, of shape {shape}, and no `grad_outputs`.",
            "Sum it, or pass `grad_outputs=torch.ones_like(...)`: the two are the same.",
            [(loss.spot, f"has shape {shape}")],
            {"shape": shape},
            proposals=[
                Proposal("Differentiate the sum", [edits.wrap_operand(call, 0, "{}.sum()")])
            ],
        )
        return
    term = _unreduced_term(loss)
    yield Diagnosis(
        "error",
        term.spot,
        f"leaves shape {format_shape(term.shape)}",
        f"This is never reduced, so {name} has shape {shape} and is not one number.",
        "Average it over what is left, with `.mean()`.",
        [here],
        {"shape": shape},
        proposals=[
            *other_losses.proposals(case),
            *_reductions(case, loss, term, lineage.failure.stack),
        ],
        slips=("names",),
    )


def _reductions(case: Case, loss: Step, term: Step, backward: StackFact) -> list[Proposal]:
    """Where each input's own gradient is wanted, a mean would divide it by the batch size."""
    has_input = any(
        step.requires_grad
        and not step.is_parameter
        and step.shape
        and loss.shape
        and step.shape[0] == loss.shape[0]
        and not any(each.requires_grad for each in step.inputs)
        for step in loss.ancestors()
    )
    if has_input and term is loss and not case.run.training.optimizers:
        return [Proposal("Differentiate the sum", [edits.wrap_operand(backward, 0, "{}.sum()")])]
    mean = Proposal("Average this term", [edits.wrap(term.stack, "{}.mean()")], "nothing")
    # It is usual to average a loss for each sample. For other formulas, only the author knows.
    makers = list(term.ancestors(lambda step: all(e.size in (1, term.size) for e in step.inputs)))
    is_per_sample = len(term.shape or ()) == 1 and any(e.verb in _PER_SAMPLE for e in makers)
    if is_per_sample or any(re.search("loss|cross_entropy", step.op) for step in makers):
        return [mean]
    total = [edits.wrap(term.stack, "{}.sum()")]
    return [mean, Proposal("Add up this term", total, "nothing", stands_alone=True)]


def _unreduced_term(loss: Step) -> Step:
    """In a sum with terms that are numbers already, the one that is not. Else the loss itself."""
    step, found = loss, loss
    while True:
        wide = [each for each in step.inputs if each.size != 1]
        is_sum = step.verb in ("add", "sub")
        if len(wide) != 1 or not (is_sum or len(step.inputs) == 1) or wide[0].shape != step.shape:
            return found
        is_scaled_term = found is step and found is not loss and step.verb in ("mul", "div", "neg")
        if (is_sum and len(step.inputs) == 2) or is_scaled_term:
            found = wide[0]
        step = wide[0]
