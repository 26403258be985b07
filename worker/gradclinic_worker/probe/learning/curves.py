"""Records the loss, the learning rate and the size of the gradient and the update, step by step.

It runs in the first pass, so it allocates no tensor.
"""

import math
import weakref
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from torch import Tensor
from torch.nn import Parameter
from torch.optim import Optimizer

from gradclinic_worker.probe import loss_scale
from gradclinic_worker.probe.observer import BackwardCall, Observer
from gradclinic_worker.probe.session import Session
from gradclinic_worker.probe.spots import Json, Stack
from gradclinic_worker.probe.tensors import has_float_values, magnitude

MAX_POINTS = 500
_MAX_CURVES = 40
# The update is measured on some elements of some weights, at every so many points.
_SAMPLED_WEIGHTS = 4
_SAMPLED_ELEMENTS = 32
_POINTS_PER_UPDATE_SIZE = 16

Point = list[float | None]
"""The step, the loss, the learning rate, the gradient's norm and the update's relative size."""


@dataclass
class Curve:
    kind: str
    """The optimizer's class. Empty for updates by hand."""
    made: Stack | None
    backward: Stack
    first_step: int
    """Counted over all curves, as `last_step` is."""
    trains_weights: bool
    last_step: int = 0
    steps: int = 0
    stride: int = 1
    points: list[Point] = field(default_factory=list)

    @property
    def is_due(self) -> bool:
        return self.steps % self.stride == 0

    def add(self, point: Point) -> None:
        self.points.append(point)
        if len(self.points) > MAX_POINTS:
            self.points, self.stride = self.points[::2], 2 * self.stride

    def describe(self) -> Json:
        return {
            "kind": self.kind,
            "made": self.made.describe() if self.made else {},
            "backward": self.backward.describe(),
            "trains_weights": self.trains_weights,
            "first_step": self.first_step,
            "last_step": self.last_step,
            "steps": self.steps,
            "points": [[finite(each) for each in point] for point in self.points],
        }


class Steps:
    """Decides what a step of training is, so that every run of a script counts alike.

    It is an optimizer's step that follows a backward. Until an optimizer is made, it is a backward.
    """

    def __init__(self) -> None:
        self.count = 0
        self.are_by_hand = True
        self.losses: list[float] = []

    def see_backward(self, call: BackwardCall) -> bool:
        """Whether it is that of a loss."""
        if call.outer is not None or not call.accumulates or len(call.outputs) != 1:
            return False
        loss = call.outputs[0]
        if loss.numel() != 1 or not has_float_values(loss):
            return False
        self.losses.append(loss.item() / (loss_scale.of(call) or 1.0))
        return True

    def end(self) -> float | None:
        """The mean loss of the step that ends here. None if there was no backward."""
        if not self.losses:
            return None
        losses, self.losses = self.losses, []
        self.count += 1
        return sum(losses) / len(losses)


class CurveRecorder(Observer):
    name = "curves"

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._steps = Steps()
        self._curves: list[Curve] = []
        self._by_hand: dict[Stack, Curve] = {}
        self._by_optimizer: dict[int, tuple[weakref.ref[Optimizer], Stack, Curve | None]] = {}
        self._backward: Stack | None = None
        self._before: tuple[list[Tensor], list[float]] | None = None

    def start(self) -> None:
        loss_scale.watch(self.session)

    def optimizer_made(self, optimizer: Optimizer) -> None:
        self._steps.are_by_hand = False
        made = self.session.code.stack()
        self._by_optimizer[id(optimizer)] = weakref.ref(optimizer), made, None

    def after_backward(self, call: BackwardCall) -> None:
        if self._steps.see_backward(call):
            self._after_loss(call.stack)

    def is_steady(self) -> bool:
        """Skimming does not ask which line a backward is on."""
        return len(self._by_hand) <= 1 or not self._steps.are_by_hand

    def see_skimmed(self, outputs: Sequence[Tensor]) -> float | None:
        """The loss of a skimmed backward call, if it has one."""
        if self._backward is None or len(outputs) != 1 or outputs[0].numel() != 1:
            return None
        self._steps.losses.append(loss := outputs[0].item())
        if self._steps.are_by_hand:
            self._after_loss(self._backward)
        return loss

    def record_step(self, optimizer: Optimizer) -> Curve | None:
        """Like `after_step`. Gives the curve, if `count_step` will do for its next step."""
        self.after_step(optimizer)
        curve = self._curve_of(optimizer)
        return None if curve is None or curve.is_due else curve

    def count_step(self, curve: Curve) -> bool:
        """Whether the next step is a point."""
        steps = self._steps
        if steps.losses:
            steps.losses.clear()
            curve.last_step = steps.count = steps.count + 1
            curve.steps += 1
        return curve.steps % curve.stride == 0

    def _after_loss(self, stack: Stack) -> None:
        self._backward = stack
        if self._steps.are_by_hand and (loss := self._steps.end()) is not None:
            curve = self._by_hand.get(stack) or self._new_curve("", None, self._leaves(None))
            if curve is not None:
                self._by_hand[stack] = curve
                self._record(curve, loss, None)

    def measures_update(self, optimizer: Optimizer) -> bool:
        if (curve := self._curve_of(optimizer)) is None:
            return True
        count = len(curve.points)
        return (count < 3 or count % _POINTS_PER_UPDATE_SIZE == 0) and curve.is_due

    def before_step(self, optimizer: Optimizer) -> None:
        self._before = None
        if self.measures_update(optimizer):
            weights = _some_weights(optimizer)
            self._before = weights, _some_elements(weights)

    def after_step(self, optimizer: Optimizer) -> None:
        loss, known = self._steps.end(), self._by_optimizer.get(id(optimizer))
        if loss is None or known is None or known[0]() is not optimizer:
            return
        reference, made, curve = known
        if curve is None:
            curve = self._new_curve(type(optimizer).__name__, made, _members(optimizer))
            self._by_optimizer[id(optimizer)] = reference, made, curve
        if curve is not None:
            self._record(curve, loss, optimizer)

    def facts(self, error: BaseException | None) -> Json:
        return {"curves": [each.describe() for each in self._curves], "steps": self._steps.count}

    def _curve_of(self, optimizer: Optimizer) -> Curve | None:
        return self._by_optimizer.get(id(optimizer), (None, None, None))[2]

    def _new_curve(self, kind: str, made: Stack | None, leaves: Iterable[Tensor]) -> Curve | None:
        if len(self._curves) == _MAX_CURVES or self._backward is None:
            return None
        trains_weights = any(isinstance(each, Parameter) for each in leaves)
        self._curves.append(Curve(kind, made, self._backward, self._steps.count, trains_weights))
        return self._curves[-1]

    def _leaves(self, optimizer: Optimizer | None) -> Iterable[Tensor]:
        if optimizer is not None:
            return _members(optimizer)
        return self.session.engine.leaves_of(self._backward) if self._backward else ()

    def _record(self, curve: Curve, loss: float, optimizer: Optimizer | None) -> None:
        if curve.is_due:
            rate = None if optimizer is None else _rate(optimizer)
            gradients = (each.grad for each in self._leaves(optimizer) if each.is_leaf)
            norms = [magnitude(each) or 0.0 for each in gradients if each is not None]
            norm = math.hypot(*norms) if norms else None
            curve.add([curve.steps + 1, loss, rate, norm, self._update_size()])
        curve.steps += 1
        curve.last_step, self._before = self._steps.count, None

    def _update_size(self) -> float | None:
        if self._before is None or not (size := math.hypot(*self._before[1])):
            return None
        return math.dist(self._before[1], _some_elements(self._before[0])) / size


def finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None


def _members(optimizer: Optimizer) -> Iterable[Tensor]:
    return (leaf for group in optimizer.param_groups for leaf in group["params"])


def _rate(optimizer: Optimizer) -> float | None:
    """The highest of its groups."""
    rates = (group.get("lr") for group in optimizer.param_groups)
    return max((float(e) for e in rates if isinstance(e, int | float | Tensor)), default=None)


def _some_weights(optimizer: Optimizer) -> list[Tensor]:
    usable = [
        each
        for each in _members(optimizer)
        if each.requires_grad and has_float_values(each) and each.is_contiguous()
    ]
    usable = [each for each in usable if each.dim() > 1] or usable
    return usable[:: math.ceil(len(usable) / _SAMPLED_WEIGHTS) or 1]


def _some_elements(weights: list[Tensor]) -> list[float]:
    rows = (each.detach().view(-1) for each in weights)
    return [value for row in rows for value in row[:: len(row) // _SAMPLED_ELEMENTS | 1].tolist()]
