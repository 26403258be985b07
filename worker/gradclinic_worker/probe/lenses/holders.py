"""Finds who holds the memory that a loop piles up, and what becomes of it.

It measures the variables at two or three moments of each climb. Between them it sees which line
makes a container longer. Afterwards it sees whether a backward consumes the graphs, and whether
anything reads the tensors.
"""

import functools
from collections import Counter
from collections.abc import Sized
from dataclasses import dataclass, field
from time import process_time
from types import FrameType
from typing import Any

from gradclinic_worker.probe import graph, private
from gradclinic_worker.probe.lenses import variable_sizes
from gradclinic_worker.probe.lenses.variable_sizes import Holder, Holding
from gradclinic_worker.probe.observer import BackwardCall, Observer
from gradclinic_worker.probe.operation_mode import run_operations_with
from gradclinic_worker.probe.origins import origin_of
from gradclinic_worker.probe.session import Session
from gradclinic_worker.probe.sketch import draw
from gradclinic_worker.probe.spots import Json
from gradclinic_worker.probe.tensors import storage_of, tensors_in

_MAX_GROWING = 6
_NO_READS = ("__get__", "size", "dim", "numel", "__len__")


@dataclass
class _Growth:
    """One holder, followed from the first measurement of a climb."""

    first: Holding
    first_hits: dict[int, int]
    first_backwards: int
    container: Any
    length: int
    addresses: set[int]
    grew_at: Counter[int] = field(default_factory=Counter)
    facts: Json | None = None
    consumed: set[int] = field(default_factory=set)
    revisits: set[int] = field(default_factory=set)
    is_read: bool = False

    @property
    def is_used(self) -> bool:
        serials = self.first.serials
        return len(self.consumed) == len(serials) if serials else self.is_read


class HolderLens(Observer):
    name = "holders"

    def __init__(
        self,
        session: Session,
        climbs: list[tuple[int, list[int]]],
        reads: bool,
        wait_s: float | None,
    ) -> None:
        """Each climb is a spot, and the hits of it after which to measure the variables.

        After the last of them, the lens waits for `wait_s` of CPU time to see a use of them.
        """
        super().__init__(session)
        self._due = {spot: list(hits) for spot, hits in climbs}
        self._pending: int | None = None
        self._growths: dict[int, dict[str, _Growth]] = {}
        self._polled: list[_Growth] = []
        self._backwards = 0
        self._watches_reads = reads
        self._wait_s = wait_s
        self._end_s = 0.0
        self._hooks: list[Any] = []
        session.lines.may_sample = False
        session.engine.walks_every_graph = True

    def start(self) -> None:
        self.session.lines.listeners.append(self._on_line)
        if self._watches_reads:
            run_operations_with(self._note_reads)

    def before_backward(self, call: BackwardCall) -> None:
        self._backwards += call.outer is None
        growths = [each for each in self._all_growths() if each.first.serials]
        for node in call.walk.nodes if call.walk and growths else ():
            origin = origin_of(node)
            for growth in growths:
                if origin is not None and origin.serial in growth.first.serials:
                    arguments = (growth, origin.serial, call.index, call.keeps_graph)
                    hook = functools.partial(_note_run, *arguments)
                    self._hooks.append(node.register_prehook(hook))

    def after_backward(self, call: BackwardCall) -> None:
        while call.outer is None and self._hooks:
            self._hooks.pop().remove()
        if self._has_measured and all(each.is_used for each in self._all_growths()):
            self.session.conclude(self)

    def _note_reads(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if getattr(func, "__name__", "") not in _NO_READS and not self.has_answer:
            unread = [each for each in self._all_growths() if not each.is_read and each.addresses]
            if unread:
                with private.unseen_by_modes():
                    addresses = {storage_of(tensor)[0] for tensor in tensors_in((args, kwargs))}
                for growth in unread:
                    growth.is_read = not addresses.isdisjoint(growth.addresses)
        return func(*args, **kwargs)

    def facts(self, error: BaseException | None) -> Json:
        return {
            "holders": [
                {
                    **growth.facts,
                    "consumed_share": len(growth.consumed) / max(1, len(growth.first.serials)),
                    "revisits": len(growth.revisits),
                    "is_read": growth.is_read,
                    "climb_hits": self.session.lines.hits.get(growth.facts["climb"], 0),
                }
                for growth in self._all_growths()
                if growth.facts is not None
            ]
        }

    @property
    def _has_measured(self) -> bool:
        return not any(self._due.values()) and self._pending is None

    def _all_growths(self) -> list[_Growth]:
        return [growth for each in self._growths.values() for growth in each.values()]

    def _on_line(self, ran: int, spot: int, _frame: FrameType) -> None:
        for growth in self._polled:
            if (length := len(growth.container)) != growth.length:
                growth.grew_at[ran] += length > growth.length
                growth.length = length
        if self._pending is not None and not private.in_backward():
            climb, self._pending = self._pending, None
            self.session.aside(self._measure_holders, climb)
        due = self._due.get(spot)
        if due == [] and self._end_s and process_time() > self._end_s and not private.in_backward():
            self.session.conclude(self)
        if due and self._pending is None and self.session.lines.hits[spot] >= due[0]:
            del due[0]
            self._pending = spot

    def _measure_holders(self, climb: int) -> None:
        holders = variable_sizes.find_holders(self.session.frames())
        shared = {storage_of(t)[0] for h in holders.values() for t in h.tensors.values()}
        grown = {}
        for name, growth in self._growths.get(climb, {}).items():
            if name in holders:
                self._update(growth, holders[name], shared, climb)
            growth.container = None
            if growth.facts is not None:
                grown[name] = growth
        ranked = sorted(grown, key=lambda name: -_size(grown[name].facts or {}))
        self._growths[climb] = {name: grown[name] for name in ranked[:_MAX_GROWING]}
        # The last measurement may have met a list that an epoch had just emptied.
        if not grown and self._due[climb]:
            self._growths[climb] = {name: self._begin(h, shared) for name, h in holders.items()}
        self._polled = [each for each in self._all_growths() if isinstance(each.container, Sized)]
        growths = self._all_growths()
        if self._has_measured and not growths:
            self.session.conclude(self)
        elif self._has_measured and self._wait_s:
            self._end_s = process_time() + self._wait_s

    def _begin(self, holder: Holder, shared: set[int]) -> _Growth:
        # The newest items may still be in use for the current pass of the loop.
        older = list(holder.tensors.values())[: len(holder.tensors) // 2]
        return _Growth(
            first=variable_sizes.measure(holder, shared),
            first_hits=dict(self.session.lines.hits),
            first_backwards=self._backwards,
            container=holder.container,
            length=len(holder.container) if isinstance(holder.container, Sized) else 0,
            addresses={storage_of(each)[0] for each in older},
        )

    def _update(self, growth: _Growth, holder: Holder, shared: set[int], climb: int) -> None:
        now, first = variable_sizes.measure(holder, shared), growth.first
        if not _exceeds(now.facts, growth):
            return
        spot = max(growth.grew_at, key=growth.grew_at.__getitem__, default=0)
        is_longer = now.facts["tensors"] > first.facts["tensors"]
        is_chained = not is_longer and bool(first.root_serials & (now.serials - now.root_serials))
        if not (is_longer or is_chained):
            return
        made = now.facts["made"]
        counted_spot = spot or (made["spots"][-1] if made and made["spots"] else climb)
        hits = self.session.lines.hits
        passes = [hits.get(s, 0) - growth.first_hits.get(s, 0) for s in (counted_spot, climb)]
        roots = graph.root_nodes(holder.tensors.values())
        growth.facts = {
            "name": holder.name,
            "function": holder.function,
            "climb": climb,
            "is_chained": is_chained,
            "is_store": holder.is_store,
            "grew_at": spot,
            "first": first.facts,
            "last": now.facts,
            "passes": passes[0] or passes[1],  # `list(generator)` is one line that runs once
            "backwards_meanwhile": self._backwards - growth.first_backwards,
            "graph": draw(roots, self.session.frames(), holders={holder.name: roots})
            if roots
            else None,
        }


def _exceeds(facts: Json, growth: _Growth) -> bool:
    before = growth.facts["last"] if growth.facts else growth.first.facts
    return bool(facts["nodes"] > before["nodes"] or facts["own_bytes"] > before["own_bytes"])


def _size(facts: Json) -> int:
    """A node takes about a kilobyte."""
    last = facts["last"]
    return int(last["own_bytes"] + last["saved_bytes"] + 1000 * last["nodes"])


def _note_run(growth: _Growth, serial: int, call: int, keeps_graph: bool, _: object) -> None:
    if keeps_graph:
        growth.revisits.add(call)
    else:
        growth.consumed.add(serial)
