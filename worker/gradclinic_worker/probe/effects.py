"""Records what a run achieves, so that a fixed script can be held against it.

A leaf needs a key that is the same in both scripts, whose lines differ. A parameter has its number
in the order of making; any other leaf has its size.
"""

import itertools
import math
import weakref
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from torch import Tensor
from torch.nn import Parameter
from torch.optim import Optimizer

from gradclinic_worker.probe import graph, loss_scale
from gradclinic_worker.probe.observer import BackwardCall, Observer
from gradclinic_worker.probe.origins import origin_of
from gradclinic_worker.probe.private import Node
from gradclinic_worker.probe.session import Session
from gradclinic_worker.probe.spots import Json, Stack
from gradclinic_worker.probe.tensors import has_float_values, magnitude

_MAX_LOSSES = 500
_MAX_TERMS = 64
_MAX_LEAVES = 300
_MAX_SNAPSHOTS = 24
_MAX_OPTIMIZERS = 40
_SAMPLED_ELEMENTS = 3
_SUMS = ("AddBackward", "SubBackward", "StackBackward")
_SCALINGS = ("MulBackward", "DivBackward", "NegBackward")
_REDUCTIONS = ("MeanBackward", "SumBackward")


@dataclass
class _Term:
    """A summand of a loss: all those that one expression makes."""

    spot: int
    first_step: int
    reached: set[str] = field(default_factory=set)
    used: set[str] = field(default_factory=set)
    """Leaves that the steps right after its backward updated."""
    idle: set[str] = field(default_factory=set)
    """Leaves that those steps left out."""


@dataclass
class _Stepper:
    reference: weakref.ref[Optimizer]
    steps: Counter[Stack] = field(default_factory=Counter)


class EffectsRecorder(Observer):
    name = "effects"

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._numbers: dict[int, int] = {}
        self._parameters_made = 0
        self._made_by_backward: list[int] = []
        self._made_late: set[int] = set()
        """Ids of those made during training that no backward has reached, such as a copy's."""
        self._late_ones_trained = 0
        self._backwards = 0
        self._bare_losses = 0
        self._losses: list[float | None] = []
        self._terms: dict[Stack, _Term] = {}
        self._awaiting_step: dict[tuple[Stack, str], int] = {}
        self._stepped: set[int] = set()
        self._steppers: list[_Stepper] = []
        self._gradients: dict[str, dict[str, list[float | None]]] = {}

    def parameter_made(self, parameter: Tensor) -> None:
        self._numbers[id(parameter)] = self._parameters_made
        self._parameters_made += 1
        if self._backwards:
            self._made_late.add(id(parameter))

    def optimizer_made(self, optimizer: Optimizer) -> None:
        if len(self._steppers) < _MAX_OPTIMIZERS:
            self._steppers.append(_Stepper(weakref.ref(optimizer)))

    def before_backward(self, call: BackwardCall) -> None:
        if call.outer is not None:
            return
        self._settle_steps()
        self._backwards += 1
        self._bare_losses += not call.roots
        if len(self._losses) < _MAX_LOSSES and call.outputs:
            loss = _value(call.outputs[0])
            self._losses.append(loss and loss / (loss_scale.of(call) or 1.0))
            reached = self._made_late.intersection(map(id, call.leaves)) if self._made_late else ()
            self._made_late.difference_update(reached)
            self._late_ones_trained += len(reached)
            self._made_by_backward.append(self._late_ones_trained + len(self._steppers))
        if call.walk is not None and _is_sampled(self.session.engine.calls_by_stack[call.stack]):
            self._record_terms(call)

    def after_backward(self, call: BackwardCall) -> None:
        if call.outer is None and _is_sampled(self._backwards):
            self._snapshot(f"backward {self._backwards}", self._keyed(call.leaves))

    def after_step(self, optimizer: Optimizer) -> None:
        known = (i for i, each in enumerate(self._steppers) if each.reference() is optimizer)
        if (number := next(known, None)) is None:
            return
        steps = self._steppers[number].steps
        steps[self.session.code.stack()] += 1
        members = (leaf for group in optimizer.param_groups for leaf in group["params"])
        leaves = list(members) if self._awaiting_step or _is_sampled(steps.total()) else []
        self._stepped.update(map(id, leaves))
        if _is_sampled(steps.total()):
            self._snapshot(f"step {steps.total()} of optimizer {number + 1}", self._keyed(leaves))

    def after_skimming(self, backwards: int, steps: Counter[int]) -> None:
        self._backwards += backwards
        for each in self._steppers:
            more, traced = steps[id(each.reference())], each.steps.total()
            each.steps += Counter({at: more * count // traced for at, count in each.steps.items()})

    def facts(self, error: BaseException | None) -> Json:
        self._settle_steps()
        return {
            "backwards": self._backwards,
            "bare_losses": self._bare_losses,
            "losses": self._losses,
            "made_by_backward": self._made_by_backward,
            "terms": [
                {
                    "spot": term.spot,
                    "first_step": term.first_step,
                    "reached": sorted(term.reached),
                    "used": sorted(term.used),
                    "idle": sorted(term.idle - term.used),
                }
                for term in self._terms.values()
            ],
            "optimizers": [
                {"steps": each.steps.total(), "iterations": max(each.steps.values(), default=0)}
                for each in self._steppers
            ],
            "gradients": self._gradients,
        }

    def _record_terms(self, call: BackwardCall) -> None:
        by_stack: dict[Stack, list[Node]] = {}
        for node in _summands(call.roots):
            origin = origin_of(node)
            by_stack.setdefault(call.stack if origin is None else origin.stack, []).append(node)
        for stack, nodes in by_stack.items():
            if stack not in self._terms and len(self._terms) == _MAX_TERMS:
                continue
            term = self._terms.setdefault(stack, _Term(stack.spot, self.session.engine.steps))
            walk = call.walk if call.walk and len(by_stack) == 1 else graph.walk(nodes)
            for key, leaf in self._keyed(walk.leaves):
                if key in term.reached or len(term.reached) < _MAX_LEAVES:
                    term.reached.add(key)
                    self._awaiting_step[stack, key] = id(leaf)

    def _settle_steps(self) -> None:
        if not self._stepped:
            return
        for (stack, key), leaf_id in self._awaiting_step.items():
            term = self._terms[stack]
            (term.used if leaf_id in self._stepped else term.idle).add(key)
        self._awaiting_step, self._stepped = {}, set()

    def _keyed(self, leaves: Iterable[Tensor]) -> Iterator[tuple[str, Tensor]]:
        alike: Counter[int] = Counter()
        for leaf in itertools.islice(leaves, _MAX_LEAVES):
            if isinstance(leaf, Parameter) and id(leaf) in self._numbers:
                yield f"parameter {self._numbers[id(leaf)]}", leaf
            else:
                alike[size := leaf.numel()] += 1
                yield f"tensor {alike[size]} of size {size}", leaf

    def _snapshot(self, moment: str, leaves: Iterable[tuple[str, Tensor]]) -> None:
        if len(self._gradients) < _MAX_SNAPSHOTS:
            gradients = ((key, leaf.grad) for key, leaf in leaves if leaf.is_leaf)
            prints = {key: _fingerprint(grad) for key, grad in gradients if grad is not None}
            if prints:
                self._gradients[moment] = prints


def _is_sampled(count: int) -> bool:
    """The first four, and then the 16th, the 64th and so on."""
    return count <= 4 or (count.bit_count() == 1 and count.bit_length() % 2 == 1)


def _summands(roots: list[Node]) -> Iterator[Node]:
    """Seen through constant factors, and through the mean of a stack."""
    pending, seen = list(roots), set(roots)
    for node in pending:
        kind, inputs = type(node).__name__, list(graph.inputs_of(node))
        is_scaled = kind.startswith(_SCALINGS) and len(inputs) == 1
        is_gathered = kind.startswith(_REDUCTIONS) and all(
            type(each).__name__.startswith("StackBackward") for each in inputs
        )
        if kind.startswith(_SUMS) or is_scaled or is_gathered:
            pending += [each for each in dict.fromkeys(inputs) if each not in seen]
            seen.update(inputs)
        else:
            yield node


def _finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None


def _value(loss: Tensor) -> float | None:
    is_number = has_float_values(loss) and loss.numel() == 1
    return _finite(loss.detach().item() if is_number else magnitude(loss))


def _fingerprint(gradient: Tensor) -> list[float | None]:
    """Its norm, and a few elements, which tell of sign and order. Nothing is allocated."""
    found = [magnitude(gradient)]
    if has_float_values(gradient):
        values = gradient.detach()
        for sample in range(_SAMPLED_ELEMENTS):
            index = tuple(size * sample // _SAMPLED_ELEMENTS for size in values.shape)
            found.append(values[index].item())
    return [_finite(each) for each in found]
