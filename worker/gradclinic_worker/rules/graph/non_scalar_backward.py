import re
from collections.abc import Iterator

from gradclinic_worker import edits
from gradclinic_worker.analysis import tracing
from gradclinic_worker.analysis.context import Context
from gradclinic_worker.catalog.graphs import NOT_SCALAR
from gradclinic_worker.edits import Proposal
from gradclinic_worker.model.wording import format_shape
from gradclinic_worker.rules.graph import other_losses
from gradclinic_worker.rules.libraries import training_steps
from gradclinic_worker.rules.rule import Problem, rule
from gradclinic_worker.trace.fact import StackFact
from gradclinic_worker.trace.lineage import Step

_BROKEN = """
    import torch

    model = torch.nn.Linear(3, 2)
    loss = model(torch.randn(8, 3)).square().sum(dim=1)
    loss.backward()
"""
_FIXED = _BROKEN.replace("sum(dim=1)", "sum(dim=1).mean()")
_PER_SAMPLE = ("sum", "mean", "logsumexp", "norm", "vector_norm")


@rule(
    "non-scalar-backward",
    "The loss is not one number",
    _BROKEN,
    _FIXED,
    refiners=[training_steps.unreduced_in_step],
)
def check(context: Context) -> Iterator[Problem]:
    """`backward()` needs a loss that is one number. If the loss has one value for each sample,
    reduce it first. If you add several terms and only one of them has a value for each sample, the
    sum has that shape too.

    Take the mean of the term that still has a batch dimension. To get the derivative of each output
    with respect to its own input, pass `grad_outputs=torch.ones_like(output)`.
    """
    if not context.failed_with(NOT_SCALAR):
        return
    lineage = context.failure_lineage
    loss = next((each for each in lineage.operands if each.size != 1), None) if lineage else None
    here = (context.error_at, "needs one number")
    if lineage is None or lineage.failure is None or loss is None:
        yield Problem(
            "error",
            *here,
            "This tensor has several elements.",
            "Reduce it to one number first, for example with `.mean()`.",
        )
        return
    shape = format_shape(loss.shape)
    name = context.name_of(loss, "the loss")
    if lineage.failure.op == "autograd.grad":
        call = lineage.failure.stack
        yield Problem(
            "error",
            *here,
            f"`autograd.grad` is given {name}, of shape {shape}, and no `grad_outputs`.",
            "Sum the tensor, or pass `grad_outputs=torch.ones_like(...)`. Both give the same "
            "result.",
            [(loss.at, f"has shape {shape}")],
            {"shape": shape},
            proposals=[Proposal("Differentiate the sum", [edits.WrapOperand(call, 0, "{}.sum()")])],
        )
        return
    term = _unreduced_term(loss)
    yield Problem(
        "error",
        term.at,
        f"the result has shape {format_shape(term.shape)}",
        f"This term is never reduced, so {name} has shape {shape} and is not one number.",
        "Take the mean of the term with `.mean()`.",
        [here],
        {"shape": shape},
        proposals=[
            *other_losses.proposals(context),
            *_reductions(context, loss, term, lineage.failure.stack),
        ],
        rival_kinds=("names",),
    )


def _reductions(context: Context, loss: Step, term: Step, backward: StackFact) -> list[Proposal]:
    """Where each input's own gradient is wanted, a mean would divide it by the batch size."""
    leaves = (e for e in loss.ancestors() if tracing.is_plain_leaf(e) and not e.is_parameter)
    has_input = any(each.shape and each.shape[:1] == (loss.shape or [])[:1] for each in leaves)
    if has_input and term is loss and not context.run.training.optimizers:
        return [Proposal("Differentiate the sum", [edits.WrapOperand(backward, 0, "{}.sum()")])]
    mean = Proposal("Average this term", [edits.Wrap(term.stack, "{}.mean()")], "nothing")
    # It is usual to average a loss for each sample. For other formulas, only the author knows.
    makers = list(term.ancestors(lambda step: all(e.size in (1, term.size) for e in step.inputs)))
    is_per_sample = len(term.shape or ()) == 1 and any(e.verb in _PER_SAMPLE for e in makers)
    if is_per_sample or any(re.search("loss|cross_entropy", step.op) for step in makers):
        return [mean]
    total = [edits.Wrap(term.stack, "{}.sum()")]
    return [mean, Proposal("Sum this term", total, "nothing", stands_alone=True)]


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
