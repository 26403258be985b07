from collections.abc import Iterator

from gradclinic_worker import edits
from gradclinic_worker.analysis import tracing
from gradclinic_worker.analysis.context import Context
from gradclinic_worker.catalog.graphs import BACKWARD_TWICE, INPUT_WITHOUT_GRAD, NO_HISTORY
from gradclinic_worker.edits import Proposal
from gradclinic_worker.model.location import Location
from gradclinic_worker.rules.rule import FixRules, Problem, rule
from gradclinic_worker.trace.lineage import Lineage, Step

_BROKEN = """
    import torch

    critic = torch.nn.Sequential(torch.nn.Linear(2, 8), torch.nn.Tanh(), torch.nn.Linear(8, 1))
    points = torch.randn(16, 2, requires_grad=True)
    (slope,) = torch.autograd.grad(critic(points).sum(), points)
    loss = critic(points).mean() + (slope.norm(dim=1) - 1).square().mean()
    loss.backward()
"""
_FIXED = _BROKEN.replace("sum(), points)", "sum(), points, create_graph=True)")
_PRODUCTS = ("mul", "div", "linear", "matmul", "mm", "addmm", "dot", "einsum")
# After one of these, the author has said that the gradient is to be a constant.
_MAKES_CONSTANT = (
    "detach",
    "data",
    "sign",
    "item",
    "requires_grad",
    "gt",
    "lt",
    "ge",
    "le",
    "topk",
)


@rule(
    "missing-create-graph",
    "A gradient in the loss is a constant",
    _BROKEN,
    _FIXED,
    causes=["backward-twice", "no-grad-path"],
    explains=["param-not-trained"],
    fix=FixRules("first-loss"),
    walkthrough="graphs",
    depends_on="graph",
)
def check(context: Context) -> Iterator[Problem]:
    """The result of `torch.autograd.grad` has no graph, unless you pass `create_graph=True`. A loss
    term that is computed from that result, such as a gradient penalty or a physics residual, is
    then a constant. The script runs, but that term trains nothing.

    Pass `create_graph=True`. Two uses of a constant gradient are correct, and are not reported:
    making a new input, as in adversarial training, and making a target that depends on no trained
    weight.
    """
    for loss, at in _losses(context):
        derivative = _constant_derivative(context, loss)
        if derivative is None:
            continue
        edit = edits.SetArgument(derivative.stack, "create_graph", "True")
        # In a helper, a later call may have taken it as an argument of that name.
        calls = context.outline.on_line(derivative.at).calls("*grad")
        is_renamed = any(each.uses(derivative.name or "") for each in calls)
        name = "this gradient" if is_renamed else context.name_of(derivative, "this gradient")
        yield Problem(
            "error" if context.error else "warning",
            derivative.at,
            "no `create_graph=True`",
            f"Without `create_graph=True`, {name} is a constant, so a loss that is computed from "
            "it trains nothing.",
            "Pass `create_graph=True`, so that autograd can compute the gradient of this gradient.",
            [(at, "its gradient is needed here")],
            proposals=[Proposal("Record a graph for the gradient", [edit], "first-loss")],
        )
        return


def _losses(context: Context) -> list[tuple[Step, Location]]:
    lineage: Lineage | None = context.audit_lineage
    if context.failed_with(NO_HISTORY, INPUT_WITHOUT_GRAD):
        return [(step, context.error_at) for step in context.failed_operands[:1]]
    if context.failed_with(BACKWARD_TWICE):
        # Without `create_graph`, the call also frees the graph, which may be what failed.
        is_freed_by_grad = context.carrier is not None and not context.carrier.first.accumulates
        lineage = context.lineage_to_backward if is_freed_by_grad else None
    return [(root, backward.stack.at) for backward, root in lineage.losses()] if lineage else []


def _constant_derivative(context: Context, loss: Step) -> Step | None:
    """One that reaches the loss through arithmetic alone.

    Not one that is a layer's input, or that weights a trained term, as a Fisher diagonal does.
    """

    def is_arithmetic(step: Step) -> bool:
        is_product = step.verb in _PRODUCTS or "conv" in step.verb
        is_by_constant = is_product and step.requires_grad and len(step.inputs) > 1
        # `torch.autograd.functional` detaches its own results.
        is_spelled_out = step.verb != "detach" or context.outline.on_line(step.at).has("detach*")
        is_constant = (step.verb in _MAKES_CONSTANT and is_spelled_out) or step.grad_off is not None
        meets_constant = is_by_constant and not all(each.requires_grad for each in step.inputs)
        return not (meets_constant or is_constant or step.op in ("grad", "autograd.grad"))

    if all(step.op != "autograd.grad" for step in loss.ancestors()):  # this spares a parse
        return None
    derivatives = (step for step in loss.ancestors(is_arithmetic) if step.op == "autograd.grad")
    constant = (step for step in derivatives if "create_graph=True" not in step.arguments)
    harmful = (step for step in constant if _could_train(context, step))
    return next((step for step in harmful if not _is_update(step, loss)), None)


def _could_train(context: Context, derivative: Step) -> bool:
    """If nothing that trains went into what was differentiated, the gradient is a fixed target."""
    training = context.run.training
    stepping = {number for number, each in enumerate(training.optimizers) if each.steps}
    trained = [leaf for leaf in training.leaves if leaf.moves or stepping & set(leaf.optimizers)]
    if context.error or not trained or not derivative.inputs:
        return True
    behind = derivative.inputs[0].ancestors(lambda step: step.requires_grad)
    sources = [step for step in behind if step.is_parameter or tracing.is_plain_leaf(step)]
    return not sources or any(
        leaf.size == step.size
        and leaf.is_parameter == step.is_parameter
        and (step.op != "Parameter" or leaf.made == step.stack.locations)
        for step in sources
        for leaf in trained
    )


def _is_update(derivative: Step, loss: Step) -> bool:
    """`x - rate * gradient` steps the very tensor that was differentiated by."""
    by = set(derivative.inputs[1:])
    return any(
        step.verb in ("add", "sub")
        and step.shape == derivative.shape
        and set(step.inputs) & by
        and any(derivative in each.ancestors(lambda e: len(e.inputs) == 1) for each in step.inputs)
        for step in loss.ancestors()
    )
