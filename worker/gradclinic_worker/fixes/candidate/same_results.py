"""Does the edited script give the results of another run?

The script before may have stopped at its first step. A run with gradclinic's fix shows the rest.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from gradclinic_worker.fixes.checks import results
from gradclinic_worker.fixes.trial import Trial
from gradclinic_worker.model.wording import counted, listed
from gradclinic_worker.trace.effects import Snapshot
from gradclinic_worker.trace.lens import ScreeningLens
from gradclinic_worker.trace.screening import are_close

TOLERANCE = 1e-3
# Another way to write a formula rounds otherwise, and training lets that grow.
_LATE_TOLERANCE = 0.02
_EARLY_BACKWARDS = 16
# Two short times are close by chance.
_LEAST_RESULT = 0.1


@dataclass(frozen=True)
class Difference:
    kind: Literal["work", "gradient", "loss", "result"]
    detail: str
    """It ends with the other run's figure, so that the caller can say whose that is."""


@dataclass(frozen=True)
class Comparison:
    difference: Difference | None
    """The first, as the later ones follow from it."""
    compared: str
    """Empty if the runs left nothing to compare."""


def compare(
    other: Trial, edited: Trial, tolerance: float = TOLERANCE, before: Trial | None = None
) -> Comparison:
    """`before` is the script before any edit, if `other` has a fix."""
    comparison = _Comparer(other, edited, tolerance, _printed_results(other, before))
    difference = next(comparison.differences(), None)
    compared = listed(comparison.compared, most=4) if comparison.compared else ""
    if compared and tolerance > TOLERANCE:
        compared += f", to {tolerance:.0%}"
    return Comparison(difference, compared)


def _printed_results(trial: Trial, before: Trial | None) -> list[float]:
    """Times and sizes change from run to run. A long number that two runs share is neither."""
    numbers = results.printed(trial)
    if not results.measures_itself(trial):
        return numbers
    shared = zip(numbers, results.printed(before) if before else [], strict=False)
    return [one for one, other in shared if _is_close(one, other, 1e-4) and _is_long(one)]


def _is_long(number: float) -> bool:
    return math.isfinite(number) and round(number, 3) != number and abs(number) > _LEAST_RESULT


class _Comparer:
    def __init__(self, other: Trial, edited: Trial, tolerance: float, printed: list[float]) -> None:
        self._wanted = printed
        self._other, self._edited, self._tolerance = other, edited, tolerance
        self._old, self._new = other.effects, edited.effects
        self._have_ended = other.has_ended and edited.has_ended
        self.compared: list[str] = []

    def differences(self) -> Iterator[Difference]:
        yield from self._work()
        yield from self._training()
        if self._have_ended:
            yield from self._printed()
            if not self.compared:
                yield from self._last_tensor()

    def _work(self) -> Iterator[Difference]:
        if not self._have_ended:
            return
        old, new = (sum(each.steps for each in it.optimizers) for it in (self._old, self._new))
        what = "optimizer step"
        if not old:
            # Backward calls that were merged are fewer, and leave the same gradients.
            if self._new.backwards and self._ends_with_like_gradients():
                return
            old, new, what = self._old.backwards, self._new.backwards, "backward call"
        if new != old:
            kind: Literal["work", "result"] = "work" if new < old else "result"
            yield Difference(kind, f"it makes {counted(new, what)}, instead of {old:,}")

    def _ends_with_like_gradients(self) -> bool:
        old, new = (list(it.gradients.values()) for it in (self._old, self._new))
        is_seen_whole = (len(old), len(new)) == (self._old.backwards, self._new.backwards)
        return bool(old and new) and is_seen_whole and _gap(old[-1], new[-1]) <= self._tolerance

    def _training(self) -> Iterator[Difference]:
        """In the order of the run."""
        old, new = self._old, self._new
        shared = [moment for moment in old.gradients if moment in new.gradients]
        has_steps = any(moment.startswith("step") for moment in shared)
        is_aligned = old.backwards == new.backwards or not self._have_ended
        losses = list(zip(old.losses, new.losses, strict=False)) if is_aligned else []
        backwards, moments = 0, 0
        for moment in shared:
            if moment.startswith("backward"):
                backwards = int(moment.split()[-1])
                yield from self._losses(losses[:backwards])
                # What a backward leaves in a tensor that no step reads does not matter.
                if has_steps or not is_aligned:
                    continue
            moments += 1
            one, other = old.gradients[moment], new.gradients[moment]
            if _gap(one, other) > self._tolerance_at(backwards):
                figures = f"their norm is {_norm(other):.4g}, instead of {_norm(one):.4g}"
                yield Difference("gradient", f"the gradients differ at {moment}: {figures}")
        yield from self._losses(losses)
        self.compared += [f"{len(losses):,} loss{'es' * (len(losses) > 1)}"] * bool(losses)
        self.compared += [f"the gradients at {counted(moments, 'point')} of the run"] * bool(
            moments
        )

    def _losses(self, pairs: list[tuple[float | None, float | None]]) -> Iterator[Difference]:
        # A loss that has come close to zero is mostly rounding noise.
        scale = max((abs(old or 0) for old, _ in pairs[:_EARLY_BACKWARDS]), default=0) / 100
        for number, (old, new) in enumerate(pairs, 1):
            if results.difference(old, new, scale) > self._tolerance_at(number):
                figures = f"{_figure(new)}, instead of {_figure(old)}"
                yield Difference("loss", f"the loss of backward pass {number} is {figures}")

    def _tolerance_at(self, backward: int) -> float:
        return max(self._tolerance, _LATE_TOLERANCE * (backward > _EARLY_BACKWARDS))

    def _printed(self) -> Iterator[Difference]:
        """The edit may print more."""
        wanted, found = self._wanted, iter(results.printed(self._edited))
        tolerance = self._tolerance_at(self._old.backwards)
        for number in wanted:
            if not any(_is_close(number, each, tolerance) for each in found):
                yield Difference("result", f"it does not print {number:g}, which is printed")
        self.compared += [counted(len(wanted), "printed number")] * bool(wanted)

    def _last_tensor(self) -> Iterator[Difference]:
        """All that can be seen of a script that neither trains nor prints."""
        found = []
        for run in (self._other.run, self._edited.run):
            lens = run.screening_lens([{}], most_backwards=1)
            trace = run.look(lens, run.limits.timeout_s)
            screening = trace.facts(ScreeningLens)
            found.append(screening.results[0].norms[:1] if screening and screening.results else [])
        old, new = found
        if old and not are_close(old, new):
            figures = f"{_figure(next(iter(new), None))}, instead of {_figure(old[0])}"
            yield Difference("result", f"the norm of its last tensor is {figures}")
        self.compared += ["the last tensor"] * bool(old)


def _gap(one: Snapshot, other: Snapshot) -> float:
    """A tensor that has no gradient counts as one whose gradient is zero."""
    keys = [key for key in one if key in other or key.startswith("parameter")]
    keys += [key for key in other if key not in one and key.startswith("parameter")]
    floor, zero = _norm(one) / 100, [0.0]
    gaps = (results.distance(one.get(k, [*zero]), other.get(k, [*zero]), floor) for k in keys)
    return max(gaps, default=0.0)


def _norm(snapshot: Snapshot) -> float:
    return math.hypot(*(each[0] or 0.0 for each in snapshot.values()))


def _is_close(one: float, other: float, tolerance: float) -> bool:
    return repr(one) == repr(other) or math.isclose(one, other, rel_tol=tolerance, abs_tol=1e-4)


def _figure(value: float | None) -> str:
    return "not finite" if value is None else f"{value:.4g}"
