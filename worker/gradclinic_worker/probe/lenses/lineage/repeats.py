"""Lets an audit look at every operation of a long run, and record only those that tell something.

An operation repeats an earlier one if it has the same place, and operands of the same kind. Its
result then gets the earlier one's step, so a history is shorter than the truth and has no gap.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from gradclinic_worker.probe.lenses.lineage.steps import History, Step
from gradclinic_worker.probe.spots import SubmittedCode
from gradclinic_worker.probe.tensors import shape_of, tensors_in

_PASSES_AFTER_NEW = 3
# More than a model has layers, and far fewer than a data set has rows.
_REPEATS_IN_A_PASS = 300
_REPEATS_AFTER_NEW = 4
_COMPARED_OPERANDS = 8
_RECORDED_BATCHES = 2


class Repeats:
    """A pass is what lies between two backward calls."""

    def __init__(
        self, code: SubmittedCode, history: History, recorded_passes: Sequence[int]
    ) -> None:
        self._code = code
        self._history = history
        self._recorded_passes = set(recorded_passes)
        self._steps: dict[Hashable, list[Step | None]] = {}
        self._batches: WeakKeyDictionary[object, tuple[int, list[Step | None]]] = (
            WeakKeyDictionary()
        )
        """By a loader's iterator: how many batches were recorded, and the steps of the last."""
        self._counts: Counter[Hashable] = Counter()
        self._exhausted: list[Hashable] = []
        self._pass = 0
        self._last_new_pass = 0
        self._is_routine = False
        self._has_folded = False
        self._has_untold_work = False

    def end_pass(self) -> bool:
        """Whether it is the first to be recorded from its start with some new operation in it."""
        is_telling = self._has_untold_work and not self._has_folded
        self._has_untold_work &= not is_telling
        self._pass += 1
        is_fresh = self._pass <= self._last_new_pass + _PASSES_AFTER_NEW
        self._is_routine = not (is_fresh or self._pass in self._recorded_passes)
        self._has_folded = False
        self._counts.clear()
        self._exhausted.clear()
        return is_telling

    def record_or_fold(
        self, op: str, operands: list[Tensor], outputs: list[Tensor], record: Callable[[], Any]
    ) -> Any:
        """Returns what `record` does, or None for a repeat."""
        kinds = tuple(map(_kind_of, operands[:_COMPARED_OPERANDS]))
        is_in_place = bool(outputs and operands) and outputs[0] is operands[0]
        key = (self._code.stack(), op, kinds, bool(outputs), is_in_place, torch.is_grad_enabled())
        earlier = self._steps.get(key)
        if earlier is None:
            self._notice_new_work()
        elif self._is_routine or self._counts[key] >= _REPEATS_IN_A_PASS:
            self._has_folded |= self._is_routine
            # A weight or a buffer that is written to stays what it was.
            if not (is_in_place and outputs[0].is_leaf):
                self._fold(outputs, earlier)
            return None
        self._counts[key] += 1
        if self._counts[key] == _REPEATS_IN_A_PASS:
            self._exhausted.append(key)
        before = list(map(self._history.known_step, outputs))
        result = record()
        after = map(self._history.known_step, outputs)
        self._steps[key] = [
            None if new is old else new for old, new in zip(before, after, strict=True)
        ]
        return result

    def is_batch_known(self, loader: object) -> bool:
        """A loader runs some operations for each sample, so in a routine a batch repeats whole."""
        recorded, steps = self._batches.get(loader, (0, []))
        has_history = any(each and each.has_history for each in steps)
        return self._is_routine and recorded >= _RECORDED_BATCHES and any(steps) and not has_history

    def record_batch(self, loader: object, batch: object) -> None:
        steps = list(map(self._history.known_step, tensors_in(batch)))
        self._batches[loader] = self._batches.get(loader, (0, []))[0] + 1, steps

    def fold_batch(self, loader: object, batch: object) -> None:
        self._has_folded = True
        self._fold(list(tensors_in(batch)), self._batches[loader][1])

    def _notice_new_work(self) -> None:
        """What follows is recorded again, as it may now lead back to the new operation."""
        self._last_new_pass, self._is_routine, self._has_untold_work = self._pass, False, True
        while self._exhausted:
            self._counts[self._exhausted.pop()] -= _REPEATS_AFTER_NEW

    def _fold(self, outputs: list[Tensor], earlier: list[Step | None]) -> None:
        for index, output in enumerate(outputs):
            if (step := earlier[min(index, len(earlier) - 1)]) is not None:
                self._history.record(output, step)


def _kind_of(tensor: Tensor) -> Hashable:
    """Sizes vary from batch to batch. What broadcasts depends on the axes of size 1."""
    axes = tuple([size == 1 for size in shape_of(tensor) or ()])
    return axes, tensor.dtype, tensor.requires_grad
