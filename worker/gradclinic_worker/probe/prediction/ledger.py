"""Every allocation and release of one device's memory, in order."""

from array import array
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Literal

from gradclinic_worker.probe.spots import Json

Category = Literal[
    "parameters", "gradients", "optimizer_state", "activations", "temporary", "other"
]
KNOWN, SAMPLED, MADE_UP, ABSENT = range(4)
"""A tensor's values: computed; drawn at random, as indices are; made up; or without memory."""
_MAX_LINES = 12


class Block:
    """The memory behind one storage."""

    __slots__ = (
        "born",
        "category",
        "copies",
        "died",
        "is_all_false",
        "ledger",
        "size_bytes",
        "spot",
        "values",
        "watcher",
    )

    def __init__(self, ledger: "Ledger", size_bytes: int, spot: int, category: Category) -> None:
        self.ledger, self.size_bytes, self.spot, self.category = ledger, size_bytes, spot, category
        self.born, self.died = len(ledger.events), -1
        self.values = ABSENT
        self.is_all_false = False
        self.copies: Block | None = None
        """Stands for the like blocks of a loop's skipped passes, and is freed with this one."""
        self.watcher: object = None


class Ledger:
    def __init__(
        self, unit_bytes: int, thresholds_bytes: Sequence[int], describe_moment: Callable[[], Json]
    ) -> None:
        self.events: list[Block | None] = []
        """A block is here as it is allocated, and again as it is freed. None is `empty_cache`."""
        self.levels_bytes = array("q")
        """After each event."""
        self.live_bytes = self.peak_bytes = self._peak_event = 0
        self.crossings: list[Json] = []
        self.on_change: Callable[[int], None] | None = None
        self._unit_bytes = unit_bytes
        self._thresholds_bytes = sorted(thresholds_bytes, reverse=True)
        self._describe_moment = describe_moment

    def allocate(self, size_bytes: int, spot: int, category: Category) -> Block:
        block = Block(self, size_bytes + -size_bytes % self._unit_bytes, spot, category)
        self._log(block, block.size_bytes)
        if self.live_bytes > self.peak_bytes:
            self.peak_bytes, self._peak_event = self.live_bytes, block.born
            while self._thresholds_bytes and self.live_bytes > self._thresholds_bytes[-1]:
                crossed_bytes = self._thresholds_bytes.pop()
                self.crossings.append({"bytes": crossed_bytes, **self._describe_moment()})
        return block

    def free(self, block: Block) -> None:
        block.died = len(self.events)
        self._log(block, -block.size_bytes)
        if block.copies:
            block.copies.category = block.category
            self.free(block.copies)

    def empty_cache(self) -> None:
        self._log(None, 0)

    def kept_since(self, event: int) -> list[Block]:
        return [each for each in self.events[event:] if each and each.died < 0]

    def add_growth(self, since_event: int, size_bytes: int) -> None:
        """What skipped passes would have kept, shared out among what the last ones did keep."""
        kept = self.kept_since(since_event)
        kept_bytes = sum(each.size_bytes for each in kept)
        # This is not the moment at which these are crossed.
        end_bytes = self.live_bytes + size_bytes
        self._thresholds_bytes = [each for each in self._thresholds_bytes if each > end_bytes]
        for block in kept:
            share_bytes = min(size_bytes * block.size_bytes // kept_bytes, 2**56)
            if share_bytes and not block.copies:
                block.copies = self.allocate(share_bytes, block.spot, block.category)

    def first_near_peak(self) -> int:
        """The event. What a loop keeps of its losses moves the peak itself to the last pass."""
        near_bytes = self.peak_bytes * 0.999
        return next((i for i, level in enumerate(self.levels_bytes) if level >= near_bytes), 0)

    def describe_peak(self) -> Json:
        by_category: Counter[str] = Counter()
        by_spot: Counter[int] = Counter()
        for index, block in enumerate(self.events[: self._peak_event + 1]):
            if block and block.born == index and not 0 <= block.died <= self._peak_event:
                by_category[block.category] += block.size_bytes
                by_spot[block.spot] += block.size_bytes
        last = self.events[self._peak_event] if self.peak_bytes else None
        return {
            "peak_bytes": self.peak_bytes,
            "peak_at": last.spot if last else 0,
            "by_category": by_category,
            "lines": by_spot.most_common(_MAX_LINES),
            "crossings": self.crossings,
        }

    def _log(self, block: Block | None, change_bytes: int) -> None:
        self.live_bytes += change_bytes
        self.events.append(block)
        self.levels_bytes.append(self.live_bytes)
        if self.on_change:
            self.on_change(change_bytes)
