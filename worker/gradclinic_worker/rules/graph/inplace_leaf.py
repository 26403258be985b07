import dataclasses
import re
from collections.abc import Iterator

from gradclinic_worker import edits
from gradclinic_worker.analysis import tracing
from gradclinic_worker.analysis.context import Context
from gradclinic_worker.catalog.graphs import WRITTEN_LEAF
from gradclinic_worker.edits import Proposal
from gradclinic_worker.model.location import NOWHERE
from gradclinic_worker.rules.common import manual_updates
from gradclinic_worker.rules.rule import FixRules, Problem, rule
from gradclinic_worker.source.nodes import first
from gradclinic_worker.trace.lineage import FailedOperation, Step

_BROKEN = """
    import torch

    weight = torch.ones(3, requires_grad=True)
    weight.square().sum().backward()
    weight -= 0.1 * weight.grad
"""
_FIXED = _BROKEN.replace("    weight -=", "    with torch.no_grad():\n        weight -=")
_SETS_VALUES = re.compile(r"(\w*(uniform|normal)|fill|zero|copy|random|bernoulli|fill_diagonal)_")


@rule(
    "inplace-leaf",
    "A leaf tensor is changed in place",
    _BROKEN,
    _FIXED,
    fix=FixRules("first-loss", same_gradients="all"),
    depends_on="graph",
)
def check(context: Context) -> Iterator[Problem]:
    """A leaf tensor is one that gets a `.grad`, such as a weight. Autograd cannot record an
    in-place write to a leaf tensor, so such a write raises an error while gradients are on.

    Update or initialise a weight under `torch.no_grad()`. If a tensor only collects results, do not
    make it with `requires_grad=True`. It becomes part of the graph when you write the results into
    it.
    """
    if not context.failed_with(WRITTEN_LEAF):
        return
    operands = context.failed_operands
    leaf = tracing.leaf_of(operands[0]) if operands else None
    name = context.name_of(leaf, "a leaf tensor") if leaf else "a leaf tensor"
    made = tracing.creation_of(leaf) if leaf else None
    if leaf is not None and _collects_results(leaf, operands[1:]):
        edit = edits.SetArgument(leaf.stack, "requires_grad", None)
        yield Problem(
            "error",
            leaf.at,
            "made a leaf here",
            f"{name} collects results, but it was made with `requires_grad=True`.",
            "Remove `requires_grad=True`. The tensor becomes part of the graph when you write the "
            "results into it.",
            [(context.error_at, "written in place here")],
            proposals=[Proposal("Make the buffer without `requires_grad`", [edit])],
        )
        return
    failure = context.failure_lineage.failure if context.failure_lineage else None
    is_in_model = failure is not None and _is_part_of_the_model(context, failure)
    layer = failure.layer if failure and is_in_model else None
    yield Problem(
        "error",
        layer.made.at if layer and layer.made.at else context.error_at,
        "changes a leaf tensor in place",
        f"This line changes {name} in place while autograd is recording.",
        "Write the result to a new tensor. The script would also run with `torch.no_grad()` here, "
        "but backward would then skip this operation and give a wrong gradient."
        if is_in_model
        else "An update or an initialisation needs no gradient, so do it under `torch.no_grad()`.",
        [
            (context.error_at, "fails here"),
            (made.at if made else NOWHERE, "made here, and requires grad"),
        ],
        proposals=_proposals(context, failure, leaf, is_in_model),
    )


def _collects_results(leaf: Step, written: list[Step]) -> bool:
    """What is written has a history of its own, which `no_grad` would throw away."""
    has_history = any(each.requires_grad and leaf not in each.ancestors() for each in written)
    return has_history and not leaf.is_parameter


def _is_part_of_the_model(context: Context, failure: FailedOperation) -> bool:
    """Its result is used as a value, or as a variable that the same `forward` goes on with."""
    statement = context.outline.statement_at(context.error_at)
    is_update = statement.has("grad") or context.run.memory_facts.backwards
    if is_update or _SETS_VALUES.fullmatch(failure.op):
        return False
    if failure.layer is not None or statement.has("inplace"):
        return True
    is_a_value = (failure.stack.span or statement.span)[:2] > statement.span[:2]
    if is_a_value and not failure.op.startswith("__"):
        return True
    function, name = statement.scope, first(statement.find("name")).word
    if not function.word or function.is_called("*init*", "*reset*"):
        return False
    return any(each.statement.number > statement.number for each in function.whole.uses(name))


def _proposals(
    context: Context, failure: FailedOperation | None, leaf: Step | None, is_in_model: bool
) -> list[Proposal]:
    unrecorded = Proposal(
        "Update the tensor without recording a graph", [edits.WithoutGrad(context.error_at)]
    )
    outline, statement = context.outline, context.outline.statement_at(context.error_at)
    if failure is None or statement.has("grad"):
        return [unrecorded]
    edit = edits.drop_inplace(failure.layer) if failure.layer else edits.OutOfPlace(failure.stack)
    new_tensor = Proposal("Write to a new tensor", [edit])
    if is_in_model:
        return [new_tensor]
    if context.run.memory_facts.backwards or _SETS_VALUES.fullmatch(failure.op):
        return [unrecorded, new_tensor]
    is_trained = (
        outline.has("optim") or outline.calls("step") or any(manual_updates.by_gradient(outline))
    )
    if is_trained or (leaf is not None and leaf.is_parameter):
        return [new_tensor, unrecorded] if statement.is_in_loop else [unrecorded, new_tensor]
    # Nothing trains it, so the script asks for the gradient by this very tensor.
    renamed = Proposal("Write to a new tensor", [edits.UnderNewName(failure.stack)])
    may_initialise = dataclasses.replace(unrecorded, stands_alone=True)
    return [renamed, new_tensor, *[may_initialise] * (failure.op == "__setitem__")]
