from collections.abc import Iterator

from gradclinic_worker import edits
from gradclinic_worker.analysis.context import Context
from gradclinic_worker.edits import Proposal
from gradclinic_worker.model.location import NOWHERE
from gradclinic_worker.model.wording import counted
from gradclinic_worker.rules.common import manual_updates
from gradclinic_worker.rules.rule import FixRules, Problem, rule
from gradclinic_worker.source.nodes import first
from gradclinic_worker.trace.fact import last_of

_BROKEN = """
    import torch

    weight = torch.zeros(1, requires_grad=True)
    optimizer = torch.optim.SGD([weight], lr=0.1)
    for step in range(10):
        (weight - 3).square().sum().backward()
        optimizer.step()
"""
_FIXED = _BROKEN.replace("optimizer.step()", "optimizer.step()\n        optimizer.zero_grad()")
_MIN_STALE_UPDATES = 2


@rule(
    "missing-zero-grad",
    "Gradients are not cleared",
    _BROKEN,
    _FIXED,
    causes=["nan-backward", "nan-forward", "param-not-trained"],
    fix=FixRules("first-loss", same_gradients="first"),
    depends_on="loop",
)
def check(context: Context) -> Iterator[Problem]:
    """`backward()` adds to `.grad`. If the script does not clear `.grad` after an update, the next
    update applies the old gradient again, together with the new one. The steps then become too
    large, and the loss may go up and down.

    Clear the gradients once for each update. Several backward passes before one update are gradient
    accumulation, which is not reported.
    """
    training = context.run.training
    stale = [leaf for leaf in training.leaves if leaf.stale_moves >= _MIN_STALE_UPDATES]
    # With an optimizer about, what changes by hand is a moving average or an input, not a weight.
    is_by_hand = (
        stale and not any(e.steps for e in training.optimizers) and context.outline.has("grad")
    )
    stale = [leaf for leaf in stale if leaf.optimizers or is_by_hand]
    if not stale:
        return
    leaf = max(stale, key=lambda each: each.stale_moves)
    optimizer = training.optimizer_after(leaf.stale_backward, leaf.optimizers)
    optimizer = optimizer or training.optimizer_of(leaf)
    step = last_of(optimizer.step) if optimizer else NOWHERE
    backward = last_of(leaf.stale_backward)
    # With several backwards, the one that belongs to this update is the last before the step.
    own = [last_of(each.backward) for each in training.leaves if last_of(each.backward) <= step]
    is_in_closure = step in leaf.stale_backward[:-1]
    backward = backward if backward <= step or is_in_closure or not own else max(own)
    stepper = first(context.outline.on_line(step).calls("step"))
    proposals = [] if optimizer else _after_manual_updates(context)
    if name := stepper.receiver.name:
        given, is_scaler = first(stepper.arguments).name, "scaler" in name.lower()
        clearing = f"{given if is_scaler else name}.zero_grad()"
        changes: list[edits.Edit] = [edits.Insert(step, "after", clearing)]
        has_closure = given and not is_scaler
        if has_closure or leaf.gradients <= leaf.moves + 1:  # not where backwards are to add up
            changes.insert(0, edits.Insert(backward, "before", clearing))
        changes[:0] = [edits.Wrap(each, "{}()") for each in context.outline.not_called("zero_grad")]
        proposals = [Proposal("Clear the gradients for each update", [each]) for each in changes]
    yield Problem(
        "warning",
        backward,
        "adds to gradients that were already applied",
        "The gradients are not cleared between updates, so each update applies the old ones again.",
        "Call `zero_grad()` once for each `step()`."
        if optimizer
        else "Set each `.grad` to `None` after the update.",
        [(step, "applies the old and the new gradients")],
        {
            "stale_updates": leaf.stale_moves,
            "updates": leaf.moves,
            "affected": counted(len(stale), "tensor"),
        },
        proposals=proposals,
    )


def _after_manual_updates(context: Context) -> list[Proposal]:
    changes: list[edits.Edit] = [
        edits.Insert(update.at, "after", f"{name}.grad = None")
        for name, update in manual_updates.by_gradient(context.outline)
        if update.uses(f"{name}.grad")
    ]
    return [Proposal("Clear each gradient after it is applied", changes)] * bool(changes)
