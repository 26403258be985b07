from collections.abc import Iterator
from itertools import pairwise
from statistics import median

from gradclinic_worker import edits
from gradclinic_worker.analysis.context import Context
from gradclinic_worker.analysis.experiments import Standard
from gradclinic_worker.model.location import Location
from gradclinic_worker.rules.common import hypotheses
from gradclinic_worker.rules.common.hypotheses import change
from gradclinic_worker.rules.rule import Problem, rule
from gradclinic_worker.source.nodes import Node
from gradclinic_worker.trace.fact import last_of

_BROKEN = """
    import torch
    from torch import nn

    inputs = torch.randn(160, 8)
    labels = inputs[:, :4].argmax(1)
    model = nn.Linear(8, 4)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, step_size=1, gamma=0.1)
    for epoch in range(2):
        for x, y in zip(inputs.split(16), labels.split(16)):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(x), y).backward()
            optimizer.step()
            scheduler.step()
"""
_FIXED = _BROKEN.replace("    scheduler.step()", "scheduler.step()")
_POOR_SHARE, _SLOW_SHARE = 0.15, 0.45
# Half of the steps are made with less than this share of the highest rate.
_LOW_SHARE, _SPENT_SHARE = 0.03, 0.001
_SO_FAR = "The learning rate is nearly zero after the first steps, and the model has not learnt."
_STANDARD = Standard(hypotheses.TRAINING.measures, 0.1, 0.35, 0.08)


@rule("scheduler-pace", "A scheduler steps too often or too rarely", _BROKEN, _FIXED)
def check(context: Context) -> Iterator[Problem]:
    """A scheduler counts its own `step()` calls. If its settings count epochs and you step it after
    each batch, the learning rate falls to zero in the first epoch. Other schedulers count batches,
    such as `OneCycleLR` or a warm-up. If you step one of those after each epoch, the learning rate
    stays at its low first value.

    Step the scheduler after each epoch if its settings count epochs, and after each batch if they
    count batches.
    """
    learning = context.learning
    if not (learning.curve and hypotheses.can_test(context) and learning.is_poor(_POOR_SHARE)):
        return
    rates = [e.learning_rate for e in learning.curve.points if e.learning_rate is not None]
    changes = [later - earlier for earlier, later in pairwise(rates) if later != earlier]
    if not changes:
        return
    is_slow = learning.is_poor(_SLOW_SHARE)
    is_spent = median(rates) < (_LOW_SHARE if is_slow else _SPENT_SHARE) * max(rates)
    is_spent &= rates[-1] < max(rates)
    is_still_rising = is_slow and min(changes) > 0 and len(changes) < len(rates) / 3
    # A warm-up over several epochs looks the same at its start.
    is_still_rising = is_still_rising and (
        not context.run.has_code_left or _counts_batches(context)
    )
    if is_spent or is_still_rising:
        steppers = [each for each in context.run.training.optimizers if each.step]
        updates = [
            last_of(each.step) for each in steppers if each.made == learning.curve.made.locations
        ]
        calls = [each for each in context.outline.calls("step") if each.at not in updates]
        make = _too_fast if is_spent else _too_slow
        made = (make(context, call, at, rates) for call in calls for at in updates[:1])
        suspects = list(filter(None, made))
        found = list(hypotheses.proven(context, suspects, _STANDARD))
        # In a few steps, even the right schedule may gain too little for a proof.
        if not found and context.run.has_code_left and median(rates) < _SPENT_SHARE * max(rates):
            found = [
                hypotheses.as_slow_start(context, e, _SO_FAR) for e in suspects[:1] if is_spent
            ]
        yield from found


def _counts_batches(context: Context) -> bool:
    """The settings of a scheduler say so."""
    calls = context.outline.calls("*LR", "get_*schedule*")
    return any(each.has("len", "steps_per_epoch", "*_steps") for each in calls)


def _too_fast(context: Context, call: Node, update: Location, rates: list[float]) -> Problem | None:
    loop = call.loop
    if not (loop.covers(update) and (loop.loop or loop.scope.word)):
        return None
    moved = [edits.Remove(call.at), edits.Insert(loop.at, "after", call.code)]
    return Problem(
        "warning",
        call.at,
        "lowers the rate after each batch",
        "The scheduler steps after each batch, so the learning rate is nearly zero for most of "
        "the run.",
        f"The rate falls from {max(rates):.2g} to {rates[-1]:.2g}. A scheduler whose settings "
        "count epochs has to step once for each epoch.",
        evidence={"first_learning_rate": rates[0], "last_learning_rate": rates[-1]},
        proposals=[change("Step the scheduler once for each epoch", *moved)],
    )


def _too_slow(context: Context, call: Node, update: Location, rates: list[float]) -> Problem | None:
    if not call.loop or context.outline.statement_at(update).loop is call.loop:
        return None
    moved = [edits.Remove(call.at), edits.Insert(update, "after", call.code)]
    return Problem(
        "warning",
        call.at,
        "raises the rate only after each epoch",
        "The scheduler steps once for each epoch, so the warm-up of the learning rate never ends.",
        f"The rate only gets from {rates[0]:.2g} to {rates[-1]:.2g}. A scheduler whose settings "
        "count batches has to step after each batch.",
        [(update, "updates the weights")],
        {"first_learning_rate": rates[0], "last_learning_rate": rates[-1]},
        proposals=[change("Step the scheduler after each batch", *moved)],
    )
