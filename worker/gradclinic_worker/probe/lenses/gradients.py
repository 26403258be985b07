"""Finds the node that made the first non-finite gradient that reaches a leaf.

Anomaly mode's own check ignores infinities, so it blames whichever later node turns one into NaN.
It also stops at a NaN that a mask would have dropped. So this follows the values.
"""

import functools
from collections.abc import Sequence

from torch import Tensor

from gradclinic_worker.probe import graph, loss_scale, private, values
from gradclinic_worker.probe.failure import describe_origin
from gradclinic_worker.probe.observer import BackwardCall, Observer
from gradclinic_worker.probe.origins import origin_of
from gradclinic_worker.probe.private import Node
from gradclinic_worker.probe.session import Session
from gradclinic_worker.probe.sketch import draw
from gradclinic_worker.probe.spots import Json
from gradclinic_worker.probe.tensors import is_finite, magnitude, shape_of

Gradients = Sequence[Tensor | None]


class GradientLens(Observer):
    name = "gradients"

    def __init__(self, session: Session, backward: int, unscales: bool = False) -> None:
        super().__init__(session)
        self._backward = backward
        self._unscales = unscales
        """Takes a `GradScaler`'s factor out, so that an overflow which it caused does not show."""
        self._blame: dict[Node, Json] = {}
        """For each node that was handed a bad gradient: the node that first made it."""
        self._saved: dict[Node, list[tuple[str, Tensor | None]]] = {}
        self._inner_sources: dict[Node | None, Json] = {}
        """For a node that ran a backward of its own, as a checkpoint's does: what that found."""
        self._found: Json | None = None

    def start(self) -> None:
        if self._unscales:
            loss_scale.watch(self.session)

    def before_backward(self, call: BackwardCall) -> None:
        if call.index < self._backward:
            return
        for root in call.roots if self._unscales and call.outer is None else ():
            root.register_prehook(functools.partial(_divided, loss_scale.of(call)))
        for node in (call.walk or graph.walk(call.roots)).nodes:
            self._saved[node] = list(private.saved_tensors(node))
            node.register_hook(functools.partial(self.session.aside, self._after_node, node))
        if call.outer is not None and (handed := self._blame.get(private.current_node())):
            self._blame.update(dict.fromkeys(call.roots, handed))

    def after_backward(self, call: BackwardCall) -> None:
        if call.index < self._backward:
            return
        wanted = set(graph.root_nodes(call.inputs))
        ends = (s for node, s in self._blame.items() if node in wanted or _has_bad_leaf(node, call))
        source = next(ends, None)
        if call.outer is not None:
            if source is not None:
                self._inner_sources[private.current_node()] = source
            return
        self._found = source or (None if self._unscales else self._blame_a_leaf(call))
        if self._found is not None:
            failing = self._found["origin"]["serial"]
            self._found["graph"] = draw(call.roots, self.session.frames(), failing)
        self._saved.clear()  # the run may go on
        self._blame.clear()
        self.session.conclude(self)

    def facts(self, error: BaseException | None) -> Json | None:
        return self._found

    def _blame_a_leaf(self, call: BackwardCall) -> Json | None:
        """No op made it, so it came from a hook on the leaf, or from adding to `.grad`."""
        ends = (child for node in self._saved for child in graph.inputs_of(node))
        node = next((each for each in ends if call.accumulates and _has_bad_leaf(each, call)), None)
        return None if node is None else self._describe(node, node.variable.grad, ())

    def _after_node(self, node: Node, made: Gradients, received: Gradients) -> None:
        for (child, _), gradient in zip(node.next_functions, made, strict=False):
            if child is None or gradient is None or child in self._blame or is_finite(gradient):
                continue
            # A hook may have cleaned what the node was handed.
            is_passed_on = not all(is_finite(each) for each in received if each is not None)
            source = self._blame.get(node) if is_passed_on else None
            source = source or self._inner_sources.get(node)
            source = source or self._describe(node, gradient, received)
            if source is not None:
                self._blame[child] = source

    def _describe(self, node: Node, gradient: Tensor, received: Gradients) -> Json | None:
        origin = origin_of(node)
        if origin is None:
            return None
        index = values.first_bad_index(gradient)
        incoming = next((each for each in received if each is not None), None)
        operands = [*self._saved.get(node, ()), ("gradient", incoming)]
        return {
            "origin": describe_origin(self.session.code, node.name(), origin),
            "step": self.session.engine.steps,
            "shape": shape_of(gradient),
            "values": values.summarize(gradient),
            "incoming_is_zero": incoming is not None and magnitude(incoming) == 0,
            "operands": {
                name: value
                for name, tensor in operands
                if tensor is not None
                and index is not None
                and (value := values.value_at(tensor, index, gradient.shape))
            },
        }


def _divided(scale: float, gradients: Gradients) -> Gradients:
    return tuple(None if each is None else each / scale for each in gradients)


def _has_bad_leaf(node: Node, call: BackwardCall) -> bool:
    if not graph.is_leaf_node(node):
        return False
    if not call.accumulates:
        return any(node.variable is each for each in call.inputs) or not call.inputs
    gradient = node.variable.grad
    return gradient is not None and not is_finite(gradient)
