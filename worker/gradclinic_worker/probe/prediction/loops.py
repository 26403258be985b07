"""What the rewritten script calls at each loop and branch."""

import ast
import numbers
import sys
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor

from gradclinic_worker.probe.prediction import syntax
from gradclinic_worker.probe.prediction.for_loops import ForLoop
from gradclinic_worker.probe.prediction.kernels import Kernels
from gradclinic_worker.probe.prediction.ledger import Ledger
from gradclinic_worker.probe.prediction.model_calls import ModelCalls
from gradclinic_worker.probe.prediction.passes import (
    Pass,
)
from gradclinic_worker.probe.prediction.repetition import Loop
from gradclinic_worker.probe.prediction.rewriting import Rewriter
from gradclinic_worker.probe.spots import Json, SubmittedCode

_USUAL_ERRORS = (ImportError, StopIteration, OSError, AttributeError, KeyError)


class Loops:
    """The hooks of `rewriting.py`."""

    def __init__(
        self,
        code: SubmittedCode,
        rewriter: Rewriter,
        ledgers: tuple[Ledger, Ledger],
        kernels: Kernels,
        calls: ModelCalls,
        forced: Mapping[int, bool],
        deadline_s: float,
    ) -> None:
        """`ledgers` are the host's and the GPU's. `forced` has outcomes, by a branch's spot."""
        self.code, self.sites = code, rewriter.sites
        self.ledgers, self.kernels, self.calls = ledgers, kernels, calls
        self.deadline_s = deadline_s
        self.is_peak_early = False
        self.caught_at = 0
        """The script caught an error there, which made-up values may have caused."""
        self.skipped_passes = self.skipped_multiplications = 0
        self.cuts: list[Json] = []
        """The loops that were ended although they grew or changed."""
        self.outcomes: dict[int, bool] = {}
        """The last of each branch, outside the model."""
        self.due: dict[int, bool] = {}
        """The outcomes that the running pass is to have."""
        self.known: dict[int, Pass] = {}
        """For each loop that was ended before, the pass that it repeated."""
        self.counts: dict[ast.expr, Any] = {}
        """The latest value of each counter."""
        self.rewriter, self._forced = rewriter, forced
        self._running: weakref.WeakSet[Loop] = weakref.WeakSet()
        self._whiles: dict[int, Loop] = {}

    @property
    def main(self) -> int:
        """Which ledger counts."""
        return int(bool(self.ledgers[1].events))

    @property
    def is_in_loop(self) -> bool:
        """One of the script's own."""
        return any(each.spot for each in self._running)

    def iterate(self, number: int, items: Any) -> Iterator[Any]:
        loop = ForLoop(self, number, items)
        self._running.add(loop)
        return loop

    def begin(self, number: int) -> None:
        self._whiles[number] = Loop(self, number, None)

    def repeat(self, number: int, outcome: bool) -> bool:
        site = self.sites[number]
        outcome = self._forced.get(site.spot, outcome)
        site.taken.add(outcome)
        loop = self._whiles.get(number)  # a recursive call may have ended it
        if outcome and not (loop and loop.is_done()):
            return True
        if outcome and loop:
            loop.skip_rest()
        self._whiles.pop(number, None)
        return False

    def count(self, number: int, value: object) -> None:
        counter = self.rewriter.counters[number]
        if isinstance(counter, ast.Call):
            value = len(value) if isinstance(value, list | deque) else None
        elif isinstance(value, Tensor) and value.dtype == torch.int64 and not value.dim():
            value = self.counts.get(counter, 0) + 1  # to read it would be an operation
        if isinstance(value, numbers.Real):
            self.counts[counter] = value

    def catch(self, spot: int) -> None:
        if not isinstance(sys.exception(), _USUAL_ERRORS):
            self.caught_at = self.caught_at or spot

    def branch(self, number: int, outcome: bool) -> bool:
        site = self.sites[number]
        if self._forced:
            outcome = self._forced.get(site.spot, outcome)
        if self.due:
            outcome = self.due.pop(number, outcome)
        site.taken.add(outcome)
        if not self.calls.depth:
            self.outcomes[number] = outcome
        return outcome

    def is_awaited(self, number: int, outcome: bool) -> bool:
        """A counter would lead to this side sooner or later, and it may need more memory."""
        site = self.sites[number]
        nodes = list(ast.walk(site.test))
        is_counted = syntax.words_in(site.test) & {*self.rewriter.counter_names, "len"} and any(
            isinstance(each, ast.Eq | ast.Lt | ast.LtE | ast.Gt | ast.GtE | ast.In)
            for each in nodes
        )
        has_text = any(isinstance(getattr(each, "value", 0), str) for each in nodes)
        if not (site.is_periodic or (is_counted and outcome not in site.taken and not has_text)):
            return False
        side = site.side(outcome)
        if site.jumps(outcome, (ast.Break, ast.Raise)):
            return False
        sets_size = any(isinstance(each, ast.expr | ast.Assign | ast.AugAssign) for each in side)
        fills_cache = site.is_periodic and syntax.changes_variables(side)
        return (
            syntax.does_work(side)
            or sets_size
            or fills_cache
            or site.jumps(not outcome, (ast.Continue,))
        )

    def describe_moment(self) -> Json:
        """The outermost loop that is past its first pass."""
        loops = [*self._running, *self._whiles.values()]
        loop = min((each for each in loops if each.count > 1), key=Loop.age, default=None)
        return {"spot": loop.spot, "iteration": loop.count} if loop else {}


def in_library(loops: Loops, is_submitted: Callable[[], bool]) -> Callable[..., Any]:
    """Wraps `DataLoader.__iter__`, for a library's own training loop."""

    def iterate(real: Callable[[Any], Any], loader: Any) -> Any:
        if loops.is_in_loop or is_submitted():
            return real(loader)
        return loops.iterate(-1, real(loader))

    return iterate
