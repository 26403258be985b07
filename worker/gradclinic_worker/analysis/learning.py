"""Does the model learn? What the curves and the audit say, before any experiment."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from statistics import fmean, pvariance

from gradclinic_worker.analysis.tracing import KEEPS_VALUES, source_of
from gradclinic_worker.runs.run import Run
from gradclinic_worker.trace.learning import Curve, Curves, LossCall, Signs
from gradclinic_worker.trace.lens import CurveLens
from gradclinic_worker.trace.lineage import Lineage, Step

LEAST_STEPS = 10
"""A shorter run says nothing about learning."""
_DRAWS = frozenset(("rand", "randn", "randint", "normal", "bernoulli", "randperm"))
_FILLS = frozenset(("zeros", "ones", "full"))
_PICKS = ("getitem", "index_select", "gather")
_LATE_SHARE = 0.2
_CLEAR_STANDARD_ERRORS = 3


@dataclass(frozen=True)
class Loss:
    """A call of one of torch's loss functions, in training."""

    step: Step
    facts: LossCall

    @property
    def prediction(self) -> Step:
        return self.step.inputs[0]

    @property
    def target(self) -> Step:
        return self.step.inputs[1]


class Learning:
    def __init__(self, run: Run, lineage: Lineage | None) -> None:
        self.lineage = lineage
        self.signs = (lineage.signs if lineage else None) or Signs()
        self._recorded = run.trace.facts(CurveLens) or Curves()
        self.total_steps = self._recorded.steps
        self.curves = [each for each in self._recorded.curves if each.kind]
        self.curves = self.curves or self._recorded.curves

    @cached_property
    def curve(self) -> Curve | None:
        """The one that matters: the last long one, or the best of a sweep that it belongs to."""
        if not self.curves:
            return None
        most = max(each.steps for each in self.curves)
        last = [each for each in self.curves if each.steps >= min(most, LEAST_STEPS)][-1]
        alike = [e for e in self.curves if e.backward.locations == last.backward.locations]
        return min(alike, key=late_loss)

    @property
    def is_comparison(self) -> bool:
        """The same code trains another model well, so this one may be a control that is to fail."""
        if (curve := self.curve) is None:
            return False
        others = (each for each in self.curves if each.backward.at == curve.backward.at)
        return any(late_loss(each) < 0.6 * late_loss(curve) for each in others)

    @cached_property
    def can_be_judged(self) -> bool:
        """It trains for a while, and no other optimizer works against it, as in a GAN."""
        curve = self.curve
        if curve is None or curve.steps < LEAST_STEPS or not self.roots:
            return False
        return curve.last_step - curve.first_step < curve.steps

    @cached_property
    def roots(self) -> list[Step]:
        """The curve's loss, in each pass that the audit recorded."""
        pairs = self.lineage.losses() if self.lineage and self.curve else ()
        wanted = self.curve.backward.locations if self.curve else []
        return [root for backward, root in pairs if backward.stack.locations == wanted]

    @cached_property
    def steps(self) -> list[Step]:
        """All that the loss is computed from, in the order of the run."""
        behind = {step for root in self.roots[:2] + self.roots[-1:] for step in _behind(root)}
        return sorted(behind, key=lambda step: step.number)

    @cached_property
    def losses(self) -> list[Loss]:
        """Of any curve."""
        if self.lineage is None:
            return []
        found = ((self.lineage.find([each.step]), each) for each in self.signs.losses)
        return [Loss(steps[0], each) for steps, each in found if steps and len(steps[0].inputs) > 1]

    @cached_property
    def own_losses(self) -> list[Loss]:
        stacks = [each.stack for each in self.steps if "loss" in each.op or "entropy" in each.op]
        return [each for each in self.losses if each.step.stack in stacks]

    @cached_property
    def constant_loss(self) -> float | None:
        wanted = self.curve.backward.locations if self.curve else []
        found = (e.loss for e in self.signs.constant_losses if e.backward.locations == wanted)
        return next((each for each in found if each > 0), None)

    @cached_property
    def share_left(self) -> float:
        """The late loss, as a share of a model's that has learnt nothing. 0 if that is unknown."""
        if self.curve is None or not self.can_be_judged:
            return 0.0
        start = self.constant_loss or self.curve.points[0].loss or 0.0
        return late_loss(self.curve) / start if start > 0 else 0.0

    def is_poor(self, share: float) -> bool:
        """The loss stays above that share, although there is something to learn."""
        if self.share_left <= share:
            return False
        return not (self.has_moving_target or self.fits_noise or self.is_comparison)

    @cached_property
    def has_moving_target(self) -> bool:
        """What the model is to predict comes from a model, as in reinforcement learning."""
        if any(each.grad_off and each.grad_off[0] != "no_grad" for each in self.steps):
            return True
        if any(
            _is_an_action(given) for each in self.steps if each.is_guess for given in each.inputs
        ):
            return True
        if len(self.roots) < 2:
            return False
        last_pass = self.roots[0].number
        later = [each for each in _behind(self.roots[1]) if each.number > last_pass]
        if stacks := [each.step.stack for each in self.own_losses]:
            losses = (e for e in later if e.stack in stacks and len(e.inputs) > 1)
            later = [step for each in losses for step in _behind(each.inputs[1])]
        return any(
            each.number > last_pass
            and not each.requires_grad
            and any(given.requires_grad for given in each.inputs)
            for each in later
        )

    @cached_property
    def fits_noise(self) -> bool:
        """The targets are constants, or random numbers that have nothing to do with the inputs.

        People try a model out in that way, and nobody expects it to learn.
        """
        pairs = [(each.prediction, each.target) for each in self.own_losses] or list(
            self._differences()
        )
        return not pairs or all(_are_unrelated(*pair) for pair in pairs)

    def _differences(self) -> Iterator[tuple[Step, Step]]:
        """Where a loss that is written by hand meets its target."""
        for step in self.roots[0].ancestors(lambda each: each.requires_grad) if self.roots else ():
            if step.verb in ("sub", "mul", "gather", "getitem", "kl_div") and len(step.inputs) > 1:
                given = sorted(step.inputs, key=lambda each: not each.requires_grad)
                if given[0].requires_grad and not given[-1].requires_grad and given[-1].size > 1:
                    yield given[0], given[-1]
                    return


def late_loss(curve: Curve) -> float:
    losses = _losses(curve)
    return fmean(losses[-math.ceil(_LATE_SHARE * len(losses)) :])


def falls(curve: Curve, since: float = 0.0) -> bool:
    """Beyond the noise between batches, from that share of the run to its end."""
    losses = _losses(curve)[int(since * len(curve.points)) :]
    third = max(len(losses) // 3, 1)
    early, late = losses[:third], losses[-third:]
    if not all(map(math.isfinite, losses)):
        return False
    noise = math.sqrt(2 * _jitter(late) / third)
    fall = fmean(early) - fmean(late)
    return fall > max(_CLEAR_STANDARD_ERRORS * noise, 0.002 * abs(fmean(late)))


def is_on_its_way(curve: Curve) -> bool:
    """Its loss is well below its start and still falls, as with targets far from zero."""
    return late_loss(curve) < (curve.points[0].loss or 0.0) / 2 and falls(curve, since=0.5)


def _behind(step: Step) -> Iterator[Step]:
    """For data from NumPy, the lineage guesses at whatever left torch last, such as a metric."""
    return step.ancestors(lambda each: not each.is_guess)


def _is_an_action(escaped: Step) -> bool:
    """One choice of a model, which the script may have given to an environment."""
    chosen = source_of(escaped, KEEPS_VALUES | {"item", "numpy", "tolist", "detach"})
    return chosen.size == 1 and chosen.verb in ("argmax", "max", "multinomial")


def _losses(curve: Curve) -> list[float]:
    return [math.inf if each.loss is None else min(each.loss, 1e100) for each in curve.points]


def _jitter(losses: Sequence[float]) -> float:
    """The variance around a trend."""
    changes = [later - earlier for earlier, later in pairwise(losses)]
    return pvariance(changes) / 2 if changes else 0.0


def _are_unrelated(prediction: Step, target: Step) -> bool:
    sources = _sources_of_values(target)
    if any(each.verb.removesuffix("_like") not in _DRAWS | _FILLS for each in sources):
        return False
    # Labels may also be looked up in a table, by the very tokens that the model reads.
    reads_index = not _sources_of_values(prediction).isdisjoint(target.ancestors())
    return sources.isdisjoint(prediction.ancestors()) and not reads_index


def _sources_of_values(step: Step) -> set[Step]:
    """Without the indices that pick a batch, which the inputs share with any targets."""
    pending, seen = [step], {step}
    for each in pending:
        given = each.inputs[:1] if each.verb in _PICKS else each.inputs
        pending += [new for new in dict.fromkeys(given) if new not in seen]
        seen.update(given)
    return {each for each in seen if not each.inputs}
