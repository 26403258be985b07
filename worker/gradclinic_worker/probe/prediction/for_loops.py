"""Before a `for` loop is ended, it gets its largest batches, and the last number of a range."""

import ast
import contextlib
import itertools
from collections import UserDict
from collections.abc import Sized
from time import process_time
from typing import TYPE_CHECKING, Any

from torch.utils.data import DataLoader, RandomSampler

from gradclinic_worker.probe.prediction import syntax
from gradclinic_worker.probe.prediction.repetition import Loop
from gradclinic_worker.probe.tensors import tensors_in

if TYPE_CHECKING:
    from gradclinic_worker.probe.prediction.loops import Loops

_SHORT_LIST = 64
_ALIKE_BATCHES, _SKIM_S = 4, 1.0
_SPREAD_BATCHES, _MOST_LISTED_SAMPLES = 8, 2_000_000
_END = object()


class ForLoop(Loop):
    def __init__(self, loops: "Loops", number: int, items: Any) -> None:
        length = None
        with contextlib.suppress(TypeError, OverflowError):
            length = len(items) if isinstance(items, Sized) else None
        super().__init__(loops, number, length)
        self._items = iter(items)
        self._last = items[-1:] if isinstance(items, range) else None
        self._loader = items if isinstance(items, DataLoader) else None
        if number >= 0 and isinstance(node := loops.sites[number].node, ast.For):
            loops.sites[number].is_reached = True
            if isinstance(items, range):
                self._last_item_of = next(syntax.loop_targets(node.target, node.iter))[0]
        self._is_in_memory = isinstance(items, list | tuple)
        # Models or settings may each need their own amount, and gathered parts must add up.
        self._is_whole = (self._is_in_memory and len(items) <= _SHORT_LIST) and (
            next(tensors_in(items), None) is None or loops.sites[number].gathers_results
        )
        self._is_ending = self._has_unseen_items = False

    def __iter__(self) -> "ForLoop":
        return self

    def __next__(self) -> Any:
        if self._is_ending:
            self._end_pass()
        elif self._is_whole or not self.is_done():
            item = next(self._items)
            if self._last is None and not self._is_in_model:
                self._sizes.add(_elements(item))
            return item
        self._is_ending = True
        if (item := self._next_unlike_item()) is not _END:
            self.count += 1
            return item
        self.skip_rest(self._has_unseen_items)
        raise StopIteration

    def _next_unlike_item(self) -> Any:
        if self._last is not None:
            last, self._last = self._last, range(0)
            is_due = last and self.count < (self._length or 0) and not self._loops.is_peak_early
            return last[0] if is_due else _END
        if self._is_known and len(self._sizes) == 1 and not self._is_in_memory:
            return _END
        spread = []
        if (loader := self._loader) is not None and (spread := _spread_batches(loader)):
            batches = DataLoader(loader.dataset, batch_sampler=spread, collate_fn=loader.collate_fn)
            self._items, self._loader = itertools.chain(batches, self._items), None
        end_s, most = process_time() + _SKIM_S, max(self._sizes, default=0)
        for looked, item in enumerate(self._items, 1):
            self._sizes.add(size := _elements(item))
            if size > most:
                return item
            is_even = len(self._sizes) == 1 and not self._is_in_memory
            if (is_even and looked == _ALIKE_BATCHES + len(spread)) or process_time() > end_s:
                self._has_unseen_items = not is_even and len(self._sizes) > 1
                break
        return _END


def _spread_batches(loader: DataLoader[Any]) -> list[Any]:
    """Their indices, from the end to the start. Samples that are sorted look alike at first."""
    sampler = loader.sampler
    if isinstance(sampler, RandomSampler) or not isinstance(sampler, Sized):
        return []
    if loader.batch_sampler is None or len(sampler) > _MOST_LISTED_SAMPLES:
        return []
    batches = list(itertools.islice(loader.batch_sampler, len(sampler)))
    full = [each for each in batches if len(each) >= (loader.batch_size or 0)]
    return full[:: -(len(full) // _SPREAD_BATCHES + 1)]


def _elements(item: object) -> int:
    return sum(
        each.numel() for each in tensors_in(dict(item) if isinstance(item, UserDict) else item)
    )
