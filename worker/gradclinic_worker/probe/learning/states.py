"""Records what each `load_state_dict` loaded, and whether a saved state still holds old weights."""

import weakref
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from gradclinic_worker.probe.observer import BackwardCall, Observer
from gradclinic_worker.probe.patching import wrap
from gradclinic_worker.probe.session import Session
from gradclinic_worker.probe.spots import Json, Stack
from gradclinic_worker.probe.tensors import magnitude, storage_of

_MAX_FACTS = 20
_MAX_KEYS = 200
# An odd number, as two models may take turns.
_BACKWARDS_PER_LOOK = 7
_WATCHED_TENSORS = 8


@dataclass
class _Taken:
    """A tensor that `state_dict()` gave out. It shares its memory with the model."""

    reference: weakref.ref[Tensor]
    storage: weakref.ref[torch.UntypedStorage]
    stack: Stack
    backwards: int
    norm: float | None


class StateRecorder(Observer):
    name = "states"

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._depth = 0
        self._is_newly_taken = False
        self._trained: set[int] = set()
        """Addresses. The state of a moving average is meant to change, and gets no gradient."""
        self._taken: dict[int, _Taken] = {}
        self._latest: dict[int, _Taken] = {}
        """By address, for a tensor that the script made from one of those without copying it."""
        self._loads: dict[int, Json] = {}
        """The last one of each model, as a script may try one set of names and then another."""
        self._own_loads: list[Json] = []
        self._stale: dict[Stack, Json] = {}

    def start(self) -> None:
        wrap(Module, "state_dict", self._state_dict)
        wrap(Module, "load_state_dict", self._load_state_dict)
        wrap(torch, "save", self._save)

    def before_backward(self, call: BackwardCall) -> None:
        if self._is_newly_taken or (self._taken and self._backwards % _BACKWARDS_PER_LOOK == 0):
            self._trained.update(storage_of(each)[0] for each in call.leaves)
        self._is_newly_taken = False

    def before_skimming(self) -> None:
        engine = self.session.engine
        for stack in engine.calls_by_stack:
            self._trained.update(storage_of(each)[0] for each in engine.leaves_of(stack))

    def facts(self, error: BaseException | None) -> Json:
        loads, stale = list(self._loads.values()), list(self._stale.values())
        return {"loads": loads, "stale": stale, "own_loads": self._own_loads}

    @property
    def _backwards(self) -> int:
        return self.session.engine.backwards

    def _state_dict(self, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        self._depth += 1
        try:
            state = original(*args, **kwargs)
        finally:
            self._depth -= 1
        if not self._depth and not torch.compiler.is_compiling():
            self.session.aside(self._see_taken, state)
        return state

    def _load_state_dict(
        self, original: Callable[..., Any], model: Module, *args: Any, **kwargs: Any
    ) -> Any:
        state = args[0] if args else kwargs.get("state_dict")
        self.session.aside(self._see_given, model, state)
        result = original(model, *args, **kwargs)
        self.session.aside(self._see_loaded, model, state, result)
        return result

    def _save(self, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        self.session.aside(self._see_used, args[0] if args else kwargs.get("obj"), "saved")
        return original(*args, **kwargs)

    def _see_taken(self, state: object) -> None:
        stack, self._is_newly_taken = self.session.code.stack(), True
        self._taken = {key: e for key, e in self._taken.items() if e.reference() is not None}
        self._latest = {key: e for key, e in self._latest.items() if e.storage() is not None}
        for each in _watched(state):
            storage = weakref.ref(each.untyped_storage())
            taken = _Taken(weakref.ref(each), storage, stack, self._backwards, magnitude(each))
            self._taken[id(each)] = self._latest[each.data_ptr()] = taken

    def _see_given(self, model: Module, state: object) -> None:
        is_own = isinstance(state, Mapping) and _is_own_state(model, state)
        self._see_used(state, "loaded" if is_own else "copied")

    def _see_used(self, state: object, how: str) -> None:
        for tensor in _watched(state):
            taken = self._taken.get(id(tensor))
            is_derived = taken is None or taken.reference() is not tensor
            taken = self._latest.get(tensor.data_ptr()) if is_derived else taken
            if taken is None or taken.storage() is not tensor.untyped_storage():
                continue
            is_trained = tensor.data_ptr() in self._trained
            has_changed = is_trained and repr(magnitude(tensor)) != repr(taken.norm)
            if has_changed and self._backwards > taken.backwards and len(self._stale) < _MAX_FACTS:
                self._stale[taken.stack] = {
                    "taken": taken.stack.describe(),
                    "used": self.session.code.stack().describe(),
                    "how": how,
                    "is_derived": is_derived,
                    "backwards_before": taken.backwards,
                    "backwards_since": self._backwards - taken.backwards,
                }

    def _see_loaded(self, model: Module, state: Mapping[Any, Any], result: Any) -> None:
        self._loads.pop(id(model), None)
        if len(self._own_loads) < _MAX_FACTS and _is_own_state(model, state):
            self._own_loads.append(self.session.code.stack().describe())
        missing = set(getattr(result, "missing_keys", ()))
        weights = dict(model.named_parameters()) if missing else {}
        if not missing.intersection(weights) or len(self._loads) >= _MAX_FACTS:
            return
        unexpected = [key for key in result.unexpected_keys if key in state]
        self._loads[id(model)] = {
            "stack": self.session.code.stack().describe(),
            "weights": len(weights),
            "missing": [_entry(key, weight) for key, weight in weights.items() if key in missing][
                :_MAX_KEYS
            ],
            "missing_count": len(missing.intersection(weights)),
            "unexpected": [_entry(key, state[key]) for key in unexpected[:_MAX_KEYS]],
        }


def _is_own_state(model: Module, state: Mapping[Any, Any]) -> bool:
    pairs = ((weight, state.get(key)) for key, weight in model.named_parameters())
    return all(
        isinstance(given, Tensor) and storage_of(given) == storage_of(e) for e, given in pairs
    )


def _entry(key: str, value: object) -> Json:
    is_state = isinstance(value, Mapping) and any(isinstance(e, Tensor) for e in value.values())
    shape = list(value.shape) if type(value) in (Tensor, torch.nn.Parameter) else None  # type: ignore[attr-defined]
    return {"key": str(key), "shape": shape, "is_state": is_state}


def _watched(state: object, nesting: int = 0) -> Iterator[Tensor]:
    """The last few, as the first layers are the ones that people freeze."""
    values = list(state.values()) if isinstance(state, dict) else []
    tensors = [each for each in values if isinstance(each, Tensor) and storage_of(each)[1]]
    yield from tensors[-_WATCHED_TENSORS:]
    for each in values[:_MAX_KEYS] if nesting < 2 else ():
        if isinstance(each, dict):
            yield from _watched(each, nesting + 1)
