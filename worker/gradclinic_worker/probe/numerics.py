"""Notices the first loss and the first gradient that are not finite."""

import math
import weakref

from torch import Tensor

from gradclinic_worker.probe import loss_scale
from gradclinic_worker.probe.observer import BackwardCall, Observer
from gradclinic_worker.probe.session import Session
from gradclinic_worker.probe.spots import Json
from gradclinic_worker.probe.tensors import is_finite, magnitude

_KEPT_LOSSES = 6


class NumericsRecorder(Observer):
    name = "numerics"

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._first_loss: Json | None = None
        self._first_gradient: Json | None = None
        self._harmful_gradient: Json | None = None
        self._latest_gradient: Json | None = None
        self._overflow: Json | None = None
        """The latest under a `GradScaler`, which is the one at the lowest scale."""
        self._bad_in_a_row = 0
        self._highest_scale = 1.0
        self._has_scale_settled = False
        self._exposed: list[weakref.ref[Tensor]] = []
        self._parameters: dict[int, weakref.ref[Tensor]] = {}
        self._losses: dict[int, list[float]] = {}

    def start(self) -> None:
        loss_scale.watch(self.session)

    def parameter_made(self, parameter: Tensor) -> None:
        self._parameters[id(parameter)] = weakref.ref(parameter)

    def before_backward(self, call: BackwardCall) -> None:
        self._check_exposed_leaves()
        if self._first_loss is not None or call.outer is not None:
            return
        losses = self._losses.setdefault(call.stack.spot, [])
        first = (magnitude(call.outputs[0]) or 0.0) if call.outputs else 0.0
        if not (math.isfinite(first) and all(map(is_finite, call.outputs[1:]))):
            self._first_loss = {**self._moment(call), "earlier_losses": losses}
        elif call.outputs:
            losses.append(first / (loss_scale.of(call) or 1.0))
            del losses[1 : -_KEPT_LOSSES + 1]  # the first, and the latest few

    def after_backward(self, call: BackwardCall) -> None:
        if self._harmful_gradient is not None:
            return
        leaves = {id(leaf): leaf for leaf in call.leaves}
        if call.walk is None and call.accumulates:  # the graph may have taken a rare branch
            for key, reference in list(self._parameters.items()):
                if (parameter := reference()) is None:
                    del self._parameters[key]
                elif parameter.is_leaf:
                    leaves[key] = parameter
        exposed = [
            each for each in leaves.values() if each.grad is not None and not is_finite(each.grad)
        ]
        if exposed or not all(map(is_finite, call.results)):
            outermost = call
            while outermost.outer is not None:
                outermost = outermost.outer
            self._latest_gradient = self._moment(outermost)
            self._exposed = [weakref.ref(leaf) for leaf in exposed if is_finite(leaf)]
            self._bad_in_a_row += call.outer is None
            if (scale := loss_scale.of(call)) > 1:
                self._highest_scale = max(self._highest_scale, scale)
                self._overflow = {**self._latest_gradient, "loss_scale": scale}
            else:
                self._first_gradient = self._first_gradient or self._latest_gradient
        elif call.outer is None:
            self._bad_in_a_row = 0
            if not self._has_scale_settled and loss_scale.of(call) > 1:
                # A scaler starts too high on purpose, and skips steps until it has come down.
                self._overflow, self._has_scale_settled = None, True

    def is_steady(self) -> bool:
        is_scaled = self._has_scale_settled or self._overflow is not None
        return not (self._first_loss or self._latest_gradient or is_scaled)

    def facts(self, error: BaseException | None) -> Json:
        self._check_exposed_leaves()
        return {
            "first_loss": self._first_loss,
            "first_gradient": self._first_gradient or self._overflow,
            "is_scaled": self._has_scale_settled or self._overflow is not None,
            "is_scale_settling": self._overflow is not None
            and not (self._has_scale_settled or self._first_gradient)
            and self._overflow["loss_scale"] < self._highest_scale,
            "bad_backwards_at_end": self._bad_in_a_row,
            "harmful_gradient": self._harmful_gradient,
            "steps": self.session.engine.steps,
        }

    def _check_exposed_leaves(self) -> None:
        """A gradient scaler or the script itself may have kept the gradient from the weights."""
        leaves = (reference() for reference in self._exposed)
        if not all(is_finite(leaf) for leaf in leaves if leaf is not None):
            self._harmful_gradient = self._latest_gradient
            self._exposed = []

    def _moment(self, call: BackwardCall) -> Json:
        return {"backward": call.index, "spot": call.stack.spot, "step": self.session.engine.steps}
