"""Searches for the largest batch that fits, with one estimate for each size that it tries."""

import math
from dataclasses import dataclass, field

from gradclinic_worker.analysis.estimate import Estimate, Estimator, room_bytes
from gradclinic_worker.fit.batch_size import BatchSize, readings
from gradclinic_worker.source.outline import Outline

MAX_TRIALS = 14
_CLOSE, _QUARTER_MORE = 1.08, 1.25
# The caching allocator seldom fills a GPU to the last byte.
_LIKELY_SHARE = 0.96
_LARGEST = 2**30
_GROW_WITH_BATCH = ("activations", "temporary", "other")


@dataclass
class BatchSearch:
    estimator: Estimator
    base: Estimate
    reading: BatchSize | None = None
    estimates: dict[int, Estimate] = field(default_factory=dict)
    _trials: int = 0

    @property
    def largest(self) -> int | None:
        """0 if not even one sample fits. None if it is not known."""
        low, high = (0, 1) if self._is_hopeless else self._bounds()
        is_tight = high <= max(low + 1, low * 1.2)
        return low if self.reading and is_tight else None

    def run(self, outline: Outline) -> None:
        base, args = self.base, self.estimator.launcher.options.args
        for reading in readings(base.facts, outline, base.project, args):
            self.reading, self.estimates = reading, {reading.size: base}
            if (
                self._is_hopeless
                or self._bounds() == (0, 1)
                or self._try(self._first_guess(reading.size))
            ):
                break
        else:
            self.reading = None
            return
        while self._trials < MAX_TRIALS and not self._is_hopeless:
            low, high = self._bounds()
            is_close = high <= max(low + 1, low * _CLOSE)
            size = self._lucky_size(low) if is_close else self._next_guess(low, high)
            if size is None or not self._try(size):
                break

    @property
    def _fixed_bytes(self) -> int:
        shares = self.base.peak.by_category
        return sum(n for name, n in shares.items() if name not in _GROW_WITH_BATCH)

    @property
    def _is_hopeless(self) -> bool:
        return self._fixed_bytes > room_bytes(self.estimator.card_bytes)

    def _bounds(self) -> tuple[int, float]:
        """The largest size that fits, and the next that was seen not to."""
        fits = {size: each.fits(self.estimator.card_bytes) for size, each in self.estimates.items()}
        low = max((size for size, answer in fits.items() if answer), default=0)
        larger = (size for size, answer in fits.items() if answer is False and size > low)
        return low, min(larger, default=math.inf)

    def _lucky_size(self, low: int) -> int | None:
        """A quarter more may fit after all, if the allocator's pieces happen to suit it."""
        sizes = {math.floor(low * _QUARTER_MORE), math.ceil(low * _QUARTER_MORE)}
        for size in sorted(sizes - {0, *self.estimates}):
            one, first, slope = self._line()
            if first + (size - one) * slope <= room_bytes(self.estimator.card_bytes):
                return size
        return None

    def _line(self) -> tuple[int, int, float]:
        """A size, its need and the bytes for each further sample, near the GPU's size."""
        room = room_bytes(self.estimator.card_bytes)
        needs = [(size, each.needs_bytes) for size, each in self.estimates.items()]
        (one, first), (other, second) = sorted(needs, key=lambda e: abs(e[1] - room))[:2]
        return one, first, (second - first) / (other - one)

    def _first_guess(self, size: int) -> int:
        """As if only the weights, their gradients and their state stayed the same."""
        fixed_bytes = self._fixed_bytes
        room = room_bytes(self.estimator.card_bytes) * _LIKELY_SHARE
        guess = int(size * (room - fixed_bytes) / max(self.base.needs_bytes - fixed_bytes, 1))
        if self.base.fits(self.estimator.card_bytes):
            return min(max(guess, size + 1), _LARGEST)
        return max(min(guess, size - 1), 1)

    def _next_guess(self, low: int, high: float) -> int:
        room = room_bytes(self.estimator.card_bytes) * _LIKELY_SHARE
        one, first, slope = self._line()
        guess = one + (room - first) / slope if slope > 0 else math.inf if low else 1
        # Each trial either ends the search, or moves a bound by a good step.
        least = max(low + 1, int(low * _CLOSE))
        most = min(high - 1, math.ceil(high / _CLOSE)) if high < math.inf else low * 16
        if least > most:
            return int(low + high) // 2
        if high < math.inf and self._trials > 3:
            guess = (low + high) / 2
        return int(min(max(guess, least), most))

    def _try(self, size: int) -> bool:
        """False if the script does not run at that size, or is not changed by it."""
        if self.reading is None or size > _LARGEST:
            return False
        self._trials += 1
        project, args = self.reading.changed(
            self.base.project, self.estimator.launcher.options.args, size
        )
        found = self.estimator.variant(self.base, project, args, size)
        if found is None or len(found.gaps) > len(self.base.gaps):
            return False
        if found.facts.work == self.base.facts.work and found.needs_bytes == self.base.needs_bytes:
            return False
        self.estimates[size] = found
        return True
