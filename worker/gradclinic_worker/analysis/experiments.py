"""Changes one thing, runs the script again, and judges whether it learns clearly better.

Both forms run with the same seeds. The first seed is the user's own. Only if the change helps
there are two more tried, to tell the gain from the noise between seeds.
"""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean, stdev
from typing import Literal

from gradclinic_worker.analysis.learning import Learning
from gradclinic_worker.runs.run import Run
from gradclinic_worker.source.project import Project
from gradclinic_worker.trace.learning import Outcome
from gradclinic_worker.trace.lens import OutcomeLens

Measure = Literal[
    "error",
    "error_alone",
    "error_as_evaluated",
    "next_token_error",
    "evaluation_error",
    "loss",
    "sample_loss",
    "evaluation_loss",
]

SEEDS = 3
_NAMES: dict[Measure, str] = {
    "error": "training accuracy",
    "error_alone": "accuracy on one sample at a time",
    "error_as_evaluated": "accuracy in the mode of the evaluation, on training batches,",
    "next_token_error": "accuracy on the next token",
    "evaluation_error": "accuracy in the script's own evaluation",
    "loss": "training loss",
    "sample_loss": "loss of the predictions, computed in one way for both runs,",
    "evaluation_loss": "loss in the script's own evaluation",
}
# Of a longer run, only the start is repeated.
_LONGEST_RUN_S = 10.0
_LEAST_GAIN_IN_DEVIATIONS = 2.0
_LARGE_GAIN = 2.0
_NO_DIFFERENCE = 0.1
_LEARNT_SHARE = 0.85
_MOST_ADDED_ERROR = 0.1
_MOST_ADDED_LOSS = 3.0
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Standard:
    """What an edit has to improve. One of the measures is enough."""

    measures: tuple[Measure, ...]
    """None of them may be one that the edit itself redefines."""
    accuracy_gain: float = 0.15
    loss_gain: float = 0.4
    """As a share of the loss."""
    loss_gain_of_whole: float = 0.1
    """As a share of the loss of a model that has learnt nothing, as small losses are noisy."""
    is_surely_wrong: bool = False
    """Nobody writes it on purpose. Then it may do less harm with other seeds than with this one."""
    keeps_targets: bool = True
    """An edit that changes the targets changes the task."""


@dataclass(frozen=True)
class Comparison:
    measure: Measure
    before: float
    after: float
    """With the user's own seed."""
    steps: int
    gains: tuple[float, ...]
    """With each seed, as a multiple of what the standard asks for."""
    is_surely_wrong: bool

    @property
    def is_promising(self) -> bool:
        return self.gains[0] >= 1

    @property
    def helps(self) -> bool:
        if len(self.gains) < SEEDS or not self.is_promising:
            return False
        is_plain = self.is_surely_wrong and self.gains[0] >= _LARGE_GAIN
        least, second, *_ = sorted(self.gains)
        if least <= 0:  # wrong code can be lucky with one seed
            return is_plain and least > -_NO_DIFFERENCE and second >= _LARGE_GAIN
        if is_plain:
            return True
        return fmean(self.gains) >= max(0.75, _LEAST_GAIN_IN_DEVIATIONS * self.noise)

    @property
    def good_seeds(self) -> str:
        count = sum(each > 0 for each in self.gains)
        return f"{'each' if count == SEEDS else count} of {SEEDS} seeds"

    @property
    def noise(self) -> float:
        """The standard error of the mean gain."""
        return stdev(self.gains) / math.sqrt(len(self.gains)) if len(self.gains) > 1 else 0.0

    @property
    def name(self) -> str:
        return _NAMES[self.measure]

    @property
    def shown(self) -> tuple[float | None, float | None]:
        """Before and after, with an error as its accuracy. None is not finite."""
        before, after = (
            float(f"{1 - each if 'error' in self.measure else each:.3g}")
            if math.isfinite(each)
            else None
            for each in (self.before, self.after)
        )
        return before, after

    @property
    def in_words(self) -> str:
        before, after = ("NaN" if each is None else f"{each:g}" for each in self.shown)
        return f"the {self.name} goes from {before} to {after} in the same {self.steps:,} steps"


def compare(
    run: Run, learning: Learning, edited: Project, standard: Standard, seeds: int = SEEDS
) -> Comparison | None:
    lens = lens_for(run, learning)
    pair = _outcomes(run, edited, lens) if lens else None
    if lens is None or pair is None or not _is_same_task(*pair, standard):
        return None
    gains = {each: _gain(*pair, each, standard) for each in standard.measures}
    known = {measure: gain for measure, gain in gains.items() if gain is not None}
    _log.debug("experiment: %s\n%s\n%s", known, *pair)
    if not known:
        return None
    promising: Sequence[Measure] = [each for each in known if known[each] >= 1]
    found = []
    for measure in promising or [next(iter(known))]:
        before, after = (_value(each, measure) or 0.0 for each in pair)
        steps = lens.last_step - lens.first_step + 1
        found.append(
            Comparison(measure, before, after, steps, (known[measure],), standard.is_surely_wrong)
        )
    for seed in range(1, seeds if promising else 0):
        other = _outcomes(run, edited, replace(lens, other_seed=seed))
        gains = {e.measure: _gain(*other, e.measure, standard) if other else None for e in found}
        found = [replace(e, gains=(*e.gains, gains[e.measure] or 0.0)) for e in found]
    return next((each for each in found if each.helps), found[0])


def lens_for(run: Run, learning: Learning) -> OutcomeLens | None:
    if (curve := learning.curve) is None:
        return None
    share = min(1.0, _LONGEST_RUN_S / max(run.result.spent_s, 0.001))
    last_step = min(curve.last_step, int(share * learning.total_steps))
    stops = share < 1 or run.outcome != "ok"
    return OutcomeLens(curve.first_step, last_step, stops) if last_step > curve.first_step else None


def _outcomes(run: Run, edited: Project, lens: OutcomeLens) -> tuple[Outcome, Outcome] | None:
    run.experiments.expect(run.project, lens)
    after = run.experiments.outcome(edited, lens)
    before = after and run.experiments.outcome(run.project, lens)
    return (before, after) if before and after else None


def _is_same_task(before: Outcome, after: Outcome, standard: Standard) -> bool:
    """And what the script evaluates has not become much worse."""
    targets = before.first_targets, after.first_targets
    if standard.keeps_targets and not math.isclose(targets[0] or 0, targets[1] or 0, rel_tol=0.5):
        return False
    if (before.constant_loss or 0) > 2 * (after.constant_loss or 0):
        return False
    if before.evaluation_error is not None and after.evaluation_error is not None:
        return after.evaluation_error <= before.evaluation_error + _MOST_ADDED_ERROR
    return (after.evaluation_loss or 0) <= _MOST_ADDED_LOSS * (before.evaluation_loss or math.inf)


def _value(outcome: Outcome, measure: Measure) -> float | None:
    value: float | None = getattr(outcome, measure)
    has_diverged = measure == "loss" and outcome.first_loss is not None and outcome.loss is None
    return math.inf if has_diverged else value


def _gain(before: Outcome, after: Outcome, measure: Measure, standard: Standard) -> float | None:
    old, new = _value(before, measure), _value(after, measure)
    if old is None or new is None or new == math.inf:
        return None
    # A guess that becomes a slightly better guess is still a model that has learnt nothing.
    is_guess = (after.sample_loss or 0.0) > _LEARNT_SHARE * (after.constant_loss or math.inf)
    if is_guess and "loss" in standard.measures and not standard.is_surely_wrong:
        return 0.0
    if "error" in measure:
        return (old - new) / standard.accuracy_gain
    whole = after.constant_loss or 0.0
    if measure == "loss":  # it may be a sum, or have a factor
        factor = new / after.sample_loss if after.sample_loss else 0.0
        whole = min(abs(after.first_loss or 0.0), abs(factor * whole) or math.inf)
        # A loss that is only scaled down, or whose targets are, is no better.
        if before.sample_loss is not None and (after.sample_loss or 0) >= before.sample_loss:
            return 0.0
    old = min(old, 100 * max(whole, abs(new)))
    wanted = max(standard.loss_gain * abs(old), standard.loss_gain_of_whole * whole)
    has_learnt = measure != "loss" or new < _LEARNT_SHARE * whole or standard.is_surely_wrong
    return (old - new) / wanted * has_learnt if wanted else None
