from collections.abc import Iterator

from gradclinic_worker import edits
from gradclinic_worker.analysis import tracing
from gradclinic_worker.analysis.context import Context
from gradclinic_worker.catalog.graphs import UNUSED_INPUT
from gradclinic_worker.edits import Proposal
from gradclinic_worker.model.wording import listed
from gradclinic_worker.rules.common import graph_cuts
from gradclinic_worker.rules.rule import Problem, rule
from gradclinic_worker.trace.fact import StackFact
from gradclinic_worker.trace.lineage import Step

_BROKEN = """
    import torch

    points = torch.rand(8, 2, requires_grad=True)
    height = points.square().sum()
    time = points[:, 0]
    print(torch.autograd.grad(height, time))
"""
_FIXED = _BROKEN.replace("    time = points[:, 0]\n", "").replace("time))", "points)[0][:, 0])")
_RESHAPES = ("view", "reshape", "flatten", "squeeze", "unsqueeze")
_SAME_VALUES = ("getitem", *_RESHAPES, "float", "double", "to")


@rule(
    "unused-input",
    "An input of `autograd.grad` is unused",
    _BROKEN,
    _FIXED,
    depends_on="graph",
)
def check(context: Context) -> Iterator[Problem]:
    """The inputs of `torch.autograd.grad` must be the same tensors that the output was computed
    from. A slice, a copy or a reshaped tensor that you make afterwards is a different tensor. A
    layer that `forward` never calls is not in the graph at all.

    Pass the tensor that was really used. `allow_unused=True` returns `None` for an unused input, so
    use it only if that input is unused on purpose.
    """
    if not context.failed_with(UNUSED_INPUT):
        return
    lineage, operands = context.failure_lineage, context.failed_operands
    indices = lineage.failure.unreached if lineage and lineage.failure else []
    unused = [operands[index] for index in indices if index < len(operands)]
    here = (context.error_at, "asks for its gradient")
    if not unused:
        title = "One of these inputs is not in the output's graph."
        yield Problem(
            "error",
            *here,
            title,
            "gradclinic ran the script again, but could not find out which one.",
        )
        return
    problem = _explain(context, operands[0], unused)
    if lineage and lineage.failure and not (problem.proposals or unused[0].is_parameter):
        problem.proposals = _reconnections(lineage.failure.stack, operands[0], unused[0])
    problem.related.append(here)
    problem.evidence = {"unused_inputs": len(unused)}
    yield problem


def _reconnections(call: StackFact, output: Step, unused: Step) -> list[Proposal]:
    """The output was computed from the tensor behind the one that it is differentiated by."""
    if unused.verb in _SAME_VALUES:
        edit = edits.DifferentiateByWhole(call, unused.stack)
        return [Proposal("Take the gradient of the tensor that was used", [edit])]
    behind = set(unused.ancestors())
    users = [s for s in output.ancestors() if s not in behind and behind.intersection(s.inputs)]
    if not users:
        return []
    used_at = min(users, key=lambda step: step.number).stack.beside(unused.stack)
    feeding = [edits.UseVariable(unused.at, call.at)]
    if used_at < unused.at:
        return [
            Proposal(
                "Require grad before the forward pass", [edits.Move(unused.at, "before", used_at)]
            )
        ]
    return [Proposal("Use this tensor in the forward pass", feeding)]


def _explain(context: Context, output: Step, unused: list[Step]) -> Problem:
    first = unused[0]
    names = listed([context.name_of(each, "an input") for each in unused])
    behind = list(output.ancestors())
    if first in behind:
        severing = [
            step
            for step in behind
            if (tracing.is_cut(step) or step.op == "tensor") and first in step.ancestors()
        ]
        if severing:
            cut = graph_cuts.explain(context, graph_cuts.likeliest(severing), output)
            return cut.as_problem("error", f"The output is disconnected from {names} here")
    if not first.is_parameter and set(first.ancestors()) & set(behind):
        return Problem(
            "error",
            first.at,
            "a new tensor, which the output does not use",
            f"The output was not computed from {names}, but from the tensor that it was made from.",
            "Take the gradient with respect to the tensor that went into the forward pass, and "
            "then select the part that you need. Or make this tensor first, and use it in the "
            "forward pass.",
        )
    return Problem(
        "error",
        tracing.creation_of(first).at,
        "made here, and never used",
        f"The forward pass never uses {names}.",
        "Use the tensor in the forward pass, or remove it from the inputs.",
    )
