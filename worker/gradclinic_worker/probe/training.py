"""Keeps a history of each leaf tensor and each optimizer: who got gradients, and who moved."""

import weakref
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from torch import Tensor
from torch.nn import Parameter
from torch.optim import Optimizer

from gradclinic_worker.probe import private
from gradclinic_worker.probe.learning.curves import CurveRecorder
from gradclinic_worker.probe.learning.states import StateRecorder
from gradclinic_worker.probe.observer import BackwardCall, Observer
from gradclinic_worker.probe.session import Session
from gradclinic_worker.probe.shared_status import CHILD_WENT_BACKWARD
from gradclinic_worker.probe.spots import Json, Stack
from gradclinic_worker.probe.tensors import magnitude

_MAX_LEAVES = 3000
_MAX_OPTIMIZERS = 200
# A line that makes more, as for each fold or each trial, treats the rest alike.
_MAX_OPTIMIZERS_PER_LINE = 40
_MAX_SHORT_LIVED_PER_LINE = 12
# Once a leaf has shown this many times that it trains, its values need no more watching.
_PROOF = 3


@dataclass
class LeafHistory:
    number: int
    reference: weakref.ref[Tensor]
    made: Stack | None
    """Known for a `Parameter` only."""
    size: int
    backward: Stack | None = None
    gradients: int = 0
    nonzero_gradients: int = 0
    moves: int = 0
    stale_moves: int = 0
    """Updates from a `.grad` that still held what an earlier update had used."""
    stale_backward: Stack | None = None
    optimizers: set[int] = field(default_factory=set)
    is_stepped: bool = False
    is_frozen: bool = False
    """At the last step of its optimizer."""
    is_differentiated_by: bool = False
    """It was an input of `autograd.grad`, as the coordinates in a physics loss are."""
    steps_with_gradient: int = 0
    steps_after_erasure: int = 0
    """Steps that found no gradient, though a backward had made one since the step before."""
    _state: tuple[int, float | None] | None = None
    _has_moved_on_gradient: bool = False
    _is_stale: bool = False
    _got_gradient: bool = False

    def before_backward(self, leaf: Tensor, stack: Stack) -> None:
        if not self.is_stepped:
            self.notice_manual_update(leaf)
        if leaf.grad is None or not magnitude(leaf.grad):
            self._has_moved_on_gradient = self._is_stale = False
        elif self._has_moved_on_gradient and not self._is_stale:
            self._is_stale = True
            self.stale_backward = self.stale_backward if self.stale_moves else stack

    def after_backward(self, leaf: Tensor, stack: Stack) -> None:
        if leaf.grad is not None:
            self.backward = self.backward or stack
            self.gradients += 1
            self._got_gradient = self.nonzero_gradients >= _PROOF or magnitude(leaf.grad) != 0
            self.nonzero_gradients += self._got_gradient

    def after_step(self, leaf: Tensor) -> None:
        self.is_stepped, self.is_frozen = True, not leaf.requires_grad
        is_proven = self.steps_with_gradient >= _PROOF
        if leaf.grad is not None and (is_proven or magnitude(leaf.grad) != 0):
            self.steps_with_gradient += 1
            self._move()
        else:
            self.steps_after_erasure += self._got_gradient
        self._got_gradient = False

    def notice_manual_update(self, leaf: Tensor) -> None:
        # A write through `.data` leaves the version alone, hence the norm.
        state = (private.version(leaf), magnitude(leaf))
        if self._state is not None and state != self._state:
            self._move()
        self._state = state

    def is_settled(self) -> bool:
        """It is frozen, or it is no weight, or it has shown that it trains as it should."""
        leaf = self.reference()
        if leaf is None or not leaf.requires_grad or not (self.made or self.optimizers):
            return not self.stale_moves
        return min(self.nonzero_gradients, self.moves) >= _PROOF and not self.stale_moves

    def _move(self) -> None:
        self.moves += 1
        self.stale_moves += self._is_stale
        self._has_moved_on_gradient, self._is_stale = True, False

    def describe(self) -> Json:
        stacks = {"made": self.made, "backward": self.backward}
        stacks["stale_backward"] = self.stale_backward
        return {
            **{
                name: value
                for name, value in vars(self).items()
                if isinstance(value, int) and name[0] != "_"
            },
            **{name: stack.spots if stack else [] for name, stack in stacks.items()},
            "is_parameter": self.made is not None,
            "optimizers": sorted(self.optimizers),
        }


@dataclass
class OptimizerHistory:
    number: int
    reference: weakref.ref[Optimizer]
    kind: str
    made: Stack
    step: Stack | None = None
    steps: int = 0
    highest_rate: float | None = None


class TrainingRecorder(Observer):
    name = "training"

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        # A request for the training is one for these too. Each writes facts of its own.
        session.observers += [CurveRecorder(session), StateRecorder(session)]
        self.leaves: list[LeafHistory] = []
        self._by_id: dict[int, LeafHistory] = {}
        self._births: dict[int, Stack] = {}
        self._first_seen_at: Counter[tuple[Stack | None, Stack | None]] = Counter()
        self._optimizers: list[OptimizerHistory] = []
        self._backward_stack: Stack | None = None
        self._is_full = False
        self._trains_on_thread = False

    def parameter_made(self, parameter: Tensor) -> None:
        self._births[id(parameter)] = self.session.code.stack()

    def optimizer_made(self, optimizer: Optimizer) -> None:
        made = self.session.code.stack()
        if sum(each.made is made for each in self._optimizers) >= _MAX_OPTIMIZERS_PER_LINE:
            return
        if len(self._optimizers) >= _MAX_OPTIMIZERS:
            self._is_full = True
            return
        number, kind = len(self._optimizers), type(optimizer).__name__
        self._optimizers.append(OptimizerHistory(number, weakref.ref(optimizer), kind, made))

    def before_backward(self, call: BackwardCall) -> None:
        self._backward_stack = call.stack
        # A GPU's engine has threads of its own, on which a checkpoint goes backward again.
        self._trains_on_thread |= not (self.session.lines.on_main_thread or private.in_backward())
        for optimizer in self._optimizers:
            if optimizer.steps == 0 and call.walk is not None:
                list(self._members(optimizer))  # to know them even if it never steps
        for leaf in () if call.accumulates else call.inputs:
            if leaf.is_leaf and (history := self.history_of(leaf)):
                history.is_differentiated_by = True
        for leaf in call.leaves:
            if history := self.history_of(leaf):
                history.before_backward(leaf, call.stack)

    def after_backward(self, call: BackwardCall) -> None:
        for leaf in call.leaves:
            if history := self.history_of(leaf):
                history.after_backward(leaf, call.stack)

    def after_step(self, optimizer: Optimizer) -> None:
        """Not before the step: one that takes a closure runs its backward within."""
        history = next((each for each in self._optimizers if each.reference() is optimizer), None)
        if history is None:
            return
        history.steps += 1
        history.step = history.step or self.session.code.stack()
        rates = [group.get("lr") for group in optimizer.param_groups]
        if numbers := [float(rate) for rate in rates if isinstance(rate, int | float)]:
            history.highest_rate = max(history.highest_rate or 0.0, *numbers)
        for leaf, member in self._members(history):
            member.after_step(leaf)

    def is_steady(self) -> bool:
        is_idle = any(each.steps < _PROOF or each.highest_rate == 0 for each in self._optimizers)
        return not is_idle and all(each.is_settled() for each in self.leaves)

    def after_skimming(self, backwards: int, steps: Counter[int]) -> None:
        """A leaf is taken to have had its gradient as often as before."""
        for history in self._optimizers:
            more = steps[id(history.reference())]
            for _, member in self._members(history) if more else ():
                member.steps_with_gradient += more * member.steps_with_gradient // history.steps
            history.steps += more

    def history_of(self, leaf: Tensor) -> LeafHistory | None:
        known = self._by_id.get(id(leaf))
        if known is not None and known.reference() is leaf:
            return known
        made = self._births.get(id(leaf)) if isinstance(leaf, Parameter) else None
        if self._is_one_of_many_short_lived(made):
            return None
        if len(self.leaves) >= _MAX_LEAVES:
            self._is_full = True
            return None
        history = LeafHistory(len(self.leaves), weakref.ref(leaf), made, leaf.numel())
        self.leaves.append(history)
        self._by_id[id(leaf)] = history
        return history

    def facts(self, error: BaseException | None) -> Json:
        for history in self.leaves:
            leaf = history.reference()
            if leaf is not None and not history.is_stepped:
                history.notice_manual_update(leaf)
        return {
            "is_full": self._is_full,
            "trains_on_thread": self._trains_on_thread,
            "trains_in_child": bool(self.session.shared_status.cells[CHILD_WENT_BACKWARD]),
            "leaves": [history.describe() for history in self.leaves],
            "optimizers": [
                {
                    "kind": each.kind,
                    "made": each.made.spots,
                    "step": each.step.spots if each.step else [],
                    "steps": each.steps,
                    "highest_rate": each.highest_rate,
                }
                for each in self._optimizers
            ],
        }

    def _is_one_of_many_short_lived(self, made: Stack | None) -> bool:
        """A loop that makes a leaf on every pass must not crowd out the rest."""
        key = (made, self._backward_stack)
        if self._first_seen_at[key] > _MAX_SHORT_LIVED_PER_LINE + _MAX_LEAVES:
            return True
        self._first_seen_at[key] += 1
        if self._first_seen_at[key] <= _MAX_SHORT_LIVED_PER_LINE:
            return False
        gone = sum(each.made is made and each.reference() is None for each in self.leaves)
        return gone >= _MAX_SHORT_LIVED_PER_LINE

    def _members(self, history: OptimizerHistory) -> Iterator[tuple[Tensor, LeafHistory]]:
        groups = getattr(history.reference(), "param_groups", ())
        for leaf in (leaf for group in groups for leaf in group["params"] if leaf.is_leaf):
            if member := self.history_of(leaf):
                member.optimizers.add(history.number)
                yield leaf, member
