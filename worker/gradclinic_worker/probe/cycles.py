"""Notices what `backward(create_graph=True)` leaves in `.grad`, where no collector frees it.

A tensor that is made for each pass is *stranded*: the graph of its `.grad` leads back to it. One
that lasts is *chained*: each pass adds its graph to the one that `.grad` already has.
"""

import weakref
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor
from torch.nn import Module

from gradclinic_worker.probe import graph, private, variables
from gradclinic_worker.probe.census import saved_by
from gradclinic_worker.probe.observer import BackwardCall, Observer
from gradclinic_worker.probe.origins import origin_of
from gradclinic_worker.probe.private import Node
from gradclinic_worker.probe.session import Session
from gradclinic_worker.probe.sketch import draw
from gradclinic_worker.probe.spots import Json, Stack

_MAX_WATCHED_CALLS = 60
_MAX_SITES = 20
_MAX_HOLDERS = 8


class _Cycle:
    def __init__(self, tensor: Tensor, call: int) -> None:
        self.call = call
        self.reference = weakref.ref(tensor)
        self._native = private.weak_reference(tensor)

    @property
    def is_unbroken(self) -> bool:
        tensor = self.reference()
        return not self._native.expired() if tensor is None else _has_gradient_graph(tensor)


@dataclass
class _Site:
    """A line that calls `backward(create_graph=True)`."""

    first_live_nodes: int
    first_step: int
    graph: Json
    chains: dict[int, int]
    """By leaf: the serial of its first gradient's node, for as long as `.grad` keeps that."""
    calls: int = 0
    last_live_nodes: int = 0
    last_step: int = 0
    cycles: dict[int, _Cycle] = field(default_factory=dict)
    most_stranded: int = 0
    """Earlier calls whose tensors were still alive, and no longer in use."""
    reused_by: int | None = None


class CycleRecorder(Observer):
    name = "cycles"

    def __init__(
        self, session: Session, names_at: list[int] | None = None, names_chains: bool = False
    ) -> None:
        """`names_at` is the spots of a site. The run ends once its holders have their names.

        Only a whole run can tell whether a chain lasts, hence `names_chains`.
        """
        super().__init__(session)
        self._names_at = names_at
        self._names_chains = names_chains
        self._sites: dict[Stack, _Site] = {}
        self._holders: list[Json] = []

    def before_backward(self, call: BackwardCall) -> None:
        for stack, site in self._sites.items():
            if stack == call.stack:
                for leaf in call.leaves:
                    if not _has_gradient_graph(leaf):
                        site.chains.pop(id(leaf), None)
            is_open = site.calls > 1 and site.chains and site.reused_by is None
            if is_open and call.walk and _serials(call.walk.nodes) & {*site.chains.values()}:
                site.reused_by = call.index

    def after_backward(self, call: BackwardCall) -> None:
        if not (call.creates_graph and call.accumulates):
            return
        if call.stack not in self._sites and len(self._sites) < _MAX_SITES:
            self._sites[call.stack] = self._open_site(call)
        if (site := self._sites.get(call.stack)) is None:
            return
        site.calls += 1
        site.last_live_nodes = self.session.lines.live_nodes
        site.last_step = self.session.engine.steps
        if site.calls == 2:  # a `.grad` with a graph may also have been cleared, and filled anew
            kept = _serials(graph.walk(graph.root_nodes([e.grad for e in call.leaves])).nodes)
            site.chains = {key: serial for key, serial in site.chains.items() if serial in kept}
        if site.calls > _MAX_WATCHED_CALLS:
            return
        tensors = {id(each): each for each in (*call.leaves, *_retaining(call))}
        site.cycles = {key: each for key, each in site.cycles.items() if each.is_unbroken}
        left = {each.call for key, each in site.cycles.items() if key not in tensors}
        site.most_stranded = max(site.most_stranded, len(left))
        cyclic = {key: each for key, each in tensors.items() if _grad_leads_back(each)}
        if call.stack.spots == self._names_at and (left or site.calls > 1):
            stranded = {key for key in cyclic if left and key not in site.cycles}
            chained = set(site.chains if self._names_chains else ())
            self._holders = self._describe_holders(stranded | chained)
            if self._holders:
                self.session.conclude(self)
        site.cycles.update({key: _Cycle(each, site.calls) for key, each in cyclic.items()})

    def is_steady(self) -> bool:
        return not self._sites

    def facts(self, error: BaseException | None) -> Json:
        return {
            "sites": [
                {
                    "stack": stack.describe(),
                    "calls": site.calls,
                    "steps": site.last_step - site.first_step,
                    "stranded_calls": site.most_stranded,
                    "chained_leaves": len(site.chains) if site.calls > 1 else 0,
                    "reused_by": site.reused_by,
                    "added_nodes": max(0, site.last_live_nodes - site.first_live_nodes),
                    "graph": site.graph,
                }
                for stack, site in self._sites.items()
            ],
            "holders": self._holders,
        }

    def _open_site(self, call: BackwardCall) -> _Site:
        # Global names only: reading a function's variables now would keep them alive.
        module = [each for each in self.session.frames() if each.f_code.co_name == "<module>"]
        chains = {
            id(leaf): serial
            for leaf in filter(_has_gradient_graph, call.leaves)
            for serial in _serials(graph.root_nodes([leaf.grad]))
        }
        session = self.session
        return _Site(
            session.lines.live_nodes, session.engine.steps, draw(call.roots, module), chains
        )

    def _describe_holders(self, wanted: set[int]) -> list[Json]:
        """A model stands for its weights."""
        found: dict[int, variables.Reference] = {}
        for reference in variables.references(self.session.frames()):
            known = found.get(key := id(reference.target))
            # A weight is also in its optimizer, and may be in the variable of an earlier loop.
            if key in wanted and (known is None or (_model_of(reference) and not _model_of(known))):
                found[key] = reference
        holders: dict[str, Json] = {}
        for reference in found.values():
            model = _model_of(reference)
            described = {"name": (model or reference).name, "function": reference.function}
            holders.setdefault(described["name"], {**described, "is_model": model is not None})
        return list(holders.values())[:_MAX_HOLDERS]


def _model_of(reference: variables.Reference) -> variables.Reference | None:
    return next((each for each in reference.chain() if issubclass(type(each.target), Module)), None)


def _serials(nodes: Iterable[Node]) -> set[int]:
    return {origin.serial for origin in map(origin_of, nodes) if origin is not None}


def _retaining(call: BackwardCall) -> Iterator[Tensor]:
    """After `retain_grad()`, a tensor that is no leaf gets a `.grad` too."""
    return (each for each in saved_by(call.walk.nodes if call.walk else ()) if each.retains_grad)


def _has_gradient_graph(tensor: Tensor) -> bool:
    has_grad = tensor.is_leaf or tensor.retains_grad
    return has_grad and tensor.grad is not None and graph.grad_fn(tensor.grad) is not None


def _grad_leads_back(tensor: Any) -> bool:
    if not _has_gradient_graph(tensor):
        return False
    walk = graph.walk(graph.root_nodes([tensor.grad]))
    return graph.grad_fn(tensor) in walk.nodes or any(each is tensor for each in walk.leaves)
