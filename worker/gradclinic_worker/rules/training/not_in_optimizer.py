"""Weights that get gradients, and that no optimizer was given."""

from gradclinic_worker import edits
from gradclinic_worker.analysis import later_work, tracing
from gradclinic_worker.analysis.context import Context
from gradclinic_worker.edits import Proposal, penalties
from gradclinic_worker.model.location import NOWHERE
from gradclinic_worker.rules.common import unregistered_layers
from gradclinic_worker.rules.common.untrained_weights import (
    MAY_TRAIN,
    MIN_PASSES,
    Suspect,
    names_of,
    warning,
)
from gradclinic_worker.rules.rule import Problem
from gradclinic_worker.source.nodes import first
from gradclinic_worker.trace.fact import StackFact, last_of
from gradclinic_worker.trace.first_pass import LeafFact, OptimizerFact, TrainingFacts
from gradclinic_worker.trace.lineage import Lineage


def explain(
    context: Context, inside: list[Suspect], outside: list[Suspect], lineage: Lineage
) -> Problem | None:
    training = context.run.training
    stepping = [each for each in training.optimizers if each.steps >= MIN_PASSES]
    left = [
        each
        for each in outside
        if each.leaf.nonzero_gradients >= MIN_PASSES
        and each.weight.owner_is_training
        and each.weight.name
    ]
    if not left or not stepping:
        return None
    misdirected = _steps_without_gradients(training, left[0].leaf)
    made = last_of((misdirected or stepping[-1]).made)
    unreached = [each for each in inside if not each.leaf.gradients]
    trains_a_model = any(leaf.is_parameter and leaf.moves for leaf in training.leaves)
    is_later = (
        all(
            each.leaf.made[: len(stepping[-1].made)] > stepping[-1].made
            for each in left
            if each.leaf.made
        )
        and left[0].weight.owner_is_optimized
    )
    is_loose = left[0].weight.owner is None and (
        left[0].leaf.is_parameter or not context.outline.uses(f"{left[0].weight.name}.grad")
    )
    problem = warning(
        left,
        left[0].made_at if is_later and not unreached else made,
        "not given these weights",
        f"The optimizer was never given {names_of(left)}, so the gradients are computed but never "
        "applied.",
        "Make the optimizer after the model is complete, and give it all the parameters that "
        "should train. Freeze the others with `requires_grad_(False)`.",
    )
    problem.related = [
        (left[0].made_at, "made here"),
        (made, "the optimizer takes its parameters here"),
    ]
    is_second_model = (
        trains_a_model
        and not left[0].weight.owner_is_optimized
        and _is_downstream(left, training.leaves)
    )
    if not (
        misdirected or unreached or is_later or (is_loose and trains_a_model) or is_second_model
    ):
        problem.severity = "note"
    if is_later:
        later = StackFact(locations=max(each.leaf.made for each in left))
        edit: edits.Edit = edits.Move(
            made, "after", later.beside(StackFact(locations=stepping[-1].made))
        )
        problem.proposals = [Proposal("Make the optimizer after the model is complete", [edit])]
        problem.proposals += made_once(left)
    elif given := first(context.outline.on_line(made).calls("parameters")):
        owner = left[0].weight.owner
        missing = f"{owner}.parameters()" if owner else left[0].weight.name
        both = f"[*{given.code}, {'*' * bool(owner)}{missing}]"
        is_twin = misdirected is not None and _has_twin(training, misdirected)
        is_replaced = owner and (unreached or is_twin)
        edit = edits.Replace(given, missing if is_replaced and missing else both)
        born = next(
            (at for at in left[0].leaf.made if context.outline.assigned_on(at) == owner), NOWHERE
        )
        is_too_soon = born > made and context.outline.scope_at(born) is given.scope
        moving = [edits.Move(made, "after", born)] * is_too_soon
        problem.proposals = [Proposal("Give the optimizer these weights", [edit, *moving])]
        if owner and not is_replaced and _has_twin(training, misdirected or stepping[-1]):
            edit = edits.Replace(given, f"{owner}.parameters()")
            summary = f"Give the optimizer only the weights of `{owner}`"
            problem.proposals.insert(0, Proposal(summary, [edit, *moving], stands_alone=True))
        elif owner and not (misdirected or unreached) and _may_be_fixed(left[0], outside, lineage):
            edit = edits.Insert(born, "after", f"{owner}.requires_grad_(False)")
            # It leaves the losses as they were, and here that is no evidence for it.
            summary, penalty = f"Keep `{owner}` fixed", 1 + penalties.CHANGES_EARLIER_LOSSES
            fixed = Proposal(summary, [edit], may_cut=True, penalty=penalty, stands_alone=True)
            problem.proposals += [fixed] * bool(born and is_second_model)
        for store in context.outline.assignments(owner) if owner and unreached else ():
            if store.at > made and store in given.siblings:
                # The model was replaced under its old name, or copied under a new one.
                changes = [edit, edits.Move(made, "after", store.at)]
                problem.proposals.insert(
                    0, Proposal("Make the optimizer after the model is complete", changes)
                )
    may_train = not misdirected and later_work.may_optimize_more(context)
    return problem.left_open(may_train, MAY_TRAIN)


def made_once(suspects: list[Suspect]) -> list[Proposal]:
    """For the first layer among them."""
    return unregistered_layers.made_once(
        each.step for each in suspects if each.made_at == suspects[0].made_at
    )


def _may_be_fixed(left: Suspect, outside: list[Suspect], lineage: Lineage) -> bool:
    """It runs on data alone, as a teacher does. A head only ever gets what the others computed."""
    own = {each.step for each in outside}
    uses = (step for step in lineage.steps if left.step in tracing.weights_in(step))
    return any(all(e in own for e in use.ancestors() if e.is_parameter) for use in uses)


def _steps_without_gradients(training: TrainingFacts, left: LeafFact) -> OptimizerFact | None:
    """The optimizer whose step follows this weight's backward, and was plainly meant for it."""
    numbers = list(range(len(training.optimizers)))
    optimizer = training.optimizer_after(left.backward, numbers)
    if len(numbers) == 1:  # a second loop may step it again, further down
        optimizer = training.optimizers[0]
    members = training.members(optimizer) if optimizer else []
    if optimizer is None or not members:
        return None
    if _has_twin(training, optimizer):
        # In two phases with one backbone, the backbone gets a gradient whenever the head does.
        return optimizer if all(leaf.gradients != left.gradients for leaf in members) else None
    empty_steps = optimizer.steps - max(leaf.steps_with_gradient for leaf in members)
    is_apart = all(leaf.backward != left.backward for leaf in members)
    return optimizer if is_apart and empty_steps >= max(left.gradients, MIN_PASSES) else None


def _has_twin(training: TrainingFacts, optimizer: OptimizerFact) -> bool:
    """Another optimizer that steps holds just the same weights."""
    others = (each for each in training.optimizers if each is not optimizer and each.steps)
    return any(training.members(each) == training.members(optimizer) for each in others)


def _is_downstream(left: list[Suspect], leaves: list[LeafFact]) -> bool:
    """A fixed feature extractor comes before what trains. An untrained head makes no sense."""
    first_trained = min((leaf.made for leaf in leaves if leaf.moves and leaf.made), default=[])
    return all(each.leaf.made > first_trained for each in left)
