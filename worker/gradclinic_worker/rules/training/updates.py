"""Why nothing trains, where the fault is in the update itself."""

from collections.abc import Iterator

from gradclinic_worker import edits
from gradclinic_worker.analysis import later_work
from gradclinic_worker.analysis.context import Context
from gradclinic_worker.edits import Proposal
from gradclinic_worker.model.location import NOWHERE, Location
from gradclinic_worker.rules.common import manual_updates
from gradclinic_worker.rules.common.untrained_weights import (
    MAY_TRAIN,
    MIN_PASSES,
    Suspect,
    names_of,
    warning,
)
from gradclinic_worker.rules.rule import Problem
from gradclinic_worker.source.nodes import first
from gradclinic_worker.trace.fact import last_of

_STATEMENTS_TO_A_STEP = 3


def without_effect(context: Context) -> Iterator[Problem]:
    """What the first run shows by itself."""
    yield from _zero_rate(context)
    yield from _backward_not_called(context)
    yield from _update_thrown_away(context)
    yield from _batches_thrown_away(context)


def _zero_rate(context: Context) -> Iterator[Problem]:
    for optimizer in context.run.training.optimizers:
        if optimizer.steps >= MIN_PASSES and optimizer.highest_rate == 0:
            title = f"The learning rate is 0 in all {optimizer.steps} steps, so nothing trains."
            advice = "Check the learning rate, and any scheduler that sets it."
            problem = Problem("warning", last_of(optimizer.made), "made here", title, advice)
            if may_rise := later_work.may_change_rate(context):
                context.open_questions.append(
                    "The learning rate was 0 in all the steps that ran, so training was not "
                    "checked. Let the script train for more steps."
                )
            yield problem.left_open(may_rise, "the rate may still rise")


def _backward_not_called(context: Context) -> Iterator[Problem]:
    """A step without any backward is otherwise left alone: it may only drive a scheduler."""
    is_stepping = any(each.steps >= MIN_PASSES for each in context.run.training.optimizers)
    if context.run.memory_facts.backwards or not is_stepping:
        return
    for named in context.outline.not_called("backward"):
        at, edit = named.at, edits.Wrap(named, "{}()")
        title = (
            "`backward` is written without `()`, so it never runs and no step has a gradient to "
            "apply."
        )
        proposals = [Proposal("Call `backward()`", [edit])]
        yield Problem("warning", at, "not called", title, "Add `()`.", proposals=proposals)


def _update_thrown_away(context: Context) -> Iterator[Problem]:
    training = context.run.training
    fed = [leaf for leaf in training.leaves if leaf.nonzero_gradients >= MIN_PASSES]
    if training.optimizers or not fed or any(leaf.moves for leaf in training.leaves):
        return
    loops = context.outline.find("for")
    for update in manual_updates.rebinding(context.outline):
        at, name = update.at, update.target.name
        if any(each.target.uses(name) for each in loops):
            title = (
                f"This line assigns a new tensor to `{name}`, so the weight itself does not change."
            )
            advice = "Update the weight in place, with `-=`, under `torch.no_grad()`."
            proposals = manual_updates.made_in_place(context.outline)
            yield Problem("warning", at, "changes no weight", title, advice, proposals=proposals)


def _batches_thrown_away(context: Context) -> Iterator[Problem]:
    """The only backward's gradients are cleared in every pass, and applied only in some."""
    training, outline = context.run.training, context.outline
    if len(training.optimizers) != 1 or context.run.outcome != "ok":
        return
    steps, passes = training.optimizers[0].steps, context.run.memory_facts.backwards
    if not 0 < 2 * steps <= passes or len(backwards := outline.calls("backward")) != 1:
        return
    backward = backwards[0].statement
    stepping = outline.statement_at(step := last_of(training.optimizers[0].step))
    if stepping.number < backward.number or outline.has("grad", "*hook"):
        return
    owners = {each.statement: each.receiver.name for each in outline.calls("zero_grad")}
    is_one = len(set(owners.values())) == 1
    clearings = (e for e, name in owners.items() if is_one or stepping.calls("step", on=name))
    clearing = first(each for each in clearings if each in backward.siblings).at
    if not NOWHERE < clearing < backward.at or backward.parent.kind != "for":
        return
    if stepping in backward.parent.siblings:
        at, label, advice = (
            step,
            "is outside the loop",
            "Call `step()` in each iteration of the loop.",
        )
        proposal = Proposal(
            "Call `step()` after each backward pass", [edits.Move(step, "block-end", backward.at)]
        )
    elif stepping.parent in backward.siblings and stepping.parent.find("operation", "%"):
        at, label, advice = (
            clearing,
            "clears the gradients that should accumulate",
            "Clear the gradients after the step.",
        )
        edit = edits.Move(clearing, "block-end", step)
        proposal = Proposal("Clear the gradients after the step", [edit])
    else:
        return
    yield Problem(
        "warning",
        at,
        label,
        f"Only {steps} of {passes} gradients are applied, because the others are cleared before a "
        "step.",
        advice,
        [
            (clearing, "clears the gradients in every iteration"),
            (step, "applies only the last gradient"),
        ],
        {"backwards": passes, "steps": steps},
        proposals=[proposal],
    )


def never_stepped(context: Context, inside: list[Suspect]) -> Problem | None:
    training = context.run.training
    waiting = [
        each
        for each in inside
        if each.leaf.nonzero_gradients >= MIN_PASSES
        and not any(training.optimizers[number].steps for number in each.leaf.optimizers)
    ]
    if not waiting or context.run.outcome != "ok":
        return None
    optimizer = training.optimizer_of(waiting[0].leaf)
    made = last_of(optimizer.made) if optimizer else NOWHERE
    backward = last_of(waiting[0].leaf.backward)
    title = f"The script never calls `step()` on the optimizer of {names_of(waiting)}."
    problem = warning(
        waiting,
        backward,
        "these gradients are never applied",
        title,
        "Call the optimizer's `step()` after `backward()`.",
    )
    problem.related = [(made, "the optimizer is made here")]
    if optimizer and later_work.may_step(context, optimizer):
        problem.title = f"The optimizer of {names_of(waiting)} has made no step so far."
        problem.label, problem.explanation = "not applied so far", "So they have not changed."
        return problem.left_open(True, MAY_TRAIN)
    cleared = (each.receiver.name for each in context.outline.calls("zero_grad"))
    idle = (e for e in cleared if "opt" in e.lower() and not context.outline.calls("step", on=e))
    if name := context.outline.assigned_on(made) or next(idle, None):
        at, edit = _place_for_step(context, name, backward)
        problem.at = at
        changes = [edit, edits.Insert(backward, "after", f"{name}.step()")]
        problem.proposals = [
            Proposal("Call `step()` after each backward pass", [each]) for each in changes
        ]
    return problem


def _place_for_step(
    context: Context, optimizer: str, backward: Location
) -> tuple[Location, edits.Edit]:
    """Right after backward there may be a `step` that is not called, or another optimizer's."""
    outline = context.outline
    steps = (outline.statement_at(last_of(each.step)) for each in context.run.training.optimizers)
    stepped, following = (
        {each.value.callee for each in steps},
        outline.statement_at(backward).number + 1,
    )
    for each in outline.statements[following : following + _STATEMENTS_TO_A_STEP]:
        is_others = (
            each.value.word == "step" and each.value.callee in stepped and not each.value.arguments
        )
        if each.kind == "expression" and (is_others or each.value.name == f"{optimizer}.step"):
            return each.at, edits.Replace(each, f"{optimizer}.step()")
    return backward, edits.Insert(backward, "after", f"{optimizer}.step()")


def erased(context: Context, inside: list[Suspect], erased_at: Location) -> Problem | None:
    cleared = [each for each in inside if each.leaf.steps_after_erasure]
    optimizer = context.run.training.optimizer_of(cleared[0].leaf) if cleared else None
    # One weight may well get its only gradient from a backward that is not meant to train.
    if (
        optimizer is None
        or not erased_at
        or any(e.moves for e in context.run.training.members(optimizer))
    ):
        return None
    step = last_of(optimizer.step)
    title = (
        "The gradients are cleared between `backward()` and `step()`, so no step has a gradient "
        "to apply."
    )
    problem = warning(
        cleared, erased_at, "clears the gradients", title, "Clear the gradients after the step."
    )
    problem.related = [
        (last_of(cleared[0].leaf.backward), "computes the gradients"),
        (step, "has no gradients to apply"),
    ]
    problem.proposals = [
        Proposal("Clear the gradients after the step", [edits.Move(erased_at, "after", step)])
    ]
    if erased_at < step < (backward := last_of(cleared[0].leaf.backward)):
        problem.at, problem.label = step, "runs before `backward()`"
        problem.related[1] = (erased_at, "clears the gradients")
        problem.explanation = "Call `step()` after `backward()`."
        problem.proposals = [
            Proposal("Call `step()` after `backward()`", [edits.Move(step, "after", backward)])
        ]
    return problem
