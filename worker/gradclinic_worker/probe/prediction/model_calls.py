"""Follows the calls of modules, backward and the optimizers: for categories, and for options."""

import sys
import weakref
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from gradclinic_worker.probe import private
from gradclinic_worker.probe.patching import is_ours, wrap
from gradclinic_worker.probe.prediction.kernels import Kernels
from gradclinic_worker.probe.prediction.ledger import Category, Ledger
from gradclinic_worker.probe.prediction.storages import Storages
from gradclinic_worker.probe.spots import Json, Stack, SubmittedCode
from gradclinic_worker.probe.tensors import shape_of, tensors_in

_MAX_CALLS = 200
_MAX_VARIABLES = 200


@dataclass
class _Call:
    """All calls of one class of module, from one place, within one other such call."""

    number: int
    parent: int
    kind: str
    stack: Stack | None
    """None if a library makes the call."""
    layers: int
    """How many, if it is a `Sequential`."""
    input_shape: list[int] = field(default_factory=list)
    count: int = 0
    kept_bytes: int = 0
    records_graph: bool = False
    is_trained: bool = False

    def note_backward(self, _: object) -> None:
        self.is_trained = True


class ModelCalls:
    def __init__(
        self,
        code: SubmittedCode,
        storages: Storages,
        kernels: Kernels,
        ledgers: tuple[Ledger, Ledger],
    ) -> None:
        self.depth = 0
        self.steps = 0
        """Calls of whole models, and of backward."""
        self.backward_events: list[int] = []
        """Where each backward starts in the GPU's ledger."""
        self.parameters: list[weakref.ref[Tensor]] = []
        self.optimizers: list[Json] = []
        self.kinds: set[str] = set()
        self._code, self._storages, self._kernels, self._ledgers = code, storages, kernels, ledgers
        self._calls: dict[object, _Call] = {}
        self._current = -1
        self._has_stepped = False
        self._models: weakref.WeakKeyDictionary[nn.Module, bool] = weakref.WeakKeyDictionary()
        self._backwards: dict[Stack, Json] = {}
        self._batch_sizes: set[int] = set()

    def install(self) -> None:
        wrap(*private.ENGINE_ENTRY, self._run_backward)
        owner, name = private.MODULE_CALL
        real = getattr(owner, name)
        setattr(owner, name, lambda module, /, *a, **k: self._call_module(real, module, a, k))
        register_optimizer_step_pre_hook(self._before_step)
        register_optimizer_step_post_hook(self._after_step)

    @property
    def awaits_step(self) -> bool:
        """Gradients are being added up, and the optimizer has yet to make its state."""
        return bool(self.optimizers and self.backward_events and not self._has_stepped)

    def note_batch_size(self, size: int) -> None:
        if len(self._batch_sizes) < _MAX_VARIABLES:
            self._batch_sizes.add(int(size))

    def sort_weights(self) -> None:
        with private.unseen_by_function_modes():
            weights = [each for reference in self.parameters if (each := reference()) is not None]
            self._sort(weights, "parameters")
            self._sort((each.grad for each in weights if each.is_leaf), "gradients")

    def describe(self) -> Json:
        return {
            "calls": [
                {**vars(each), "stack": each.stack.describe() if each.stack else None}
                for each in self._calls.values()
            ],
            "backwards": list(self._backwards.values()),
            "optimizers": self.optimizers[:8],
            "batch_sizes": sorted(self._batch_sizes),
            "kinds": sorted(self.kinds),
        }

    def _sort(self, tensors: Iterable[Tensor | None], category: Category) -> None:
        for each in tensors:
            if each is not None and (block := self._storages.block_of(each)):
                block.category = category

    def _call_module(self, real: Callable[..., Any], module: Any, args: Any, kwargs: Json) -> Any:
        is_model = not self.depth and not self._storages.in_backward and self._has_weights(module)
        if isinstance(module, nn.modules.batchnorm._BatchNorm) and module.training:
            self.kinds.add("batch_norm")
        # Such a layer's input has the steps first, and so may the model's.
        is_steps_first = vars(module).get("batch_first") is False
        if is_steps_first and args and isinstance(args[0], Tensor) and args[0].dim() == 3:
            self.note_batch_size(args[0].shape[1])
        is_part = self.depth and module._modules and not self._storages.in_backward
        call = self._find_call(module) if is_model or is_part else None
        ledger = self._ledgers[bool(self._ledgers[1].events)]
        outer, start_bytes = self._current, ledger.live_bytes
        self._current = call.number if call else outer
        self.steps += is_model
        self.depth += 1
        try:
            result = real(module, *args, **kwargs)
        finally:
            self.depth -= 1
            self._current = outer
        if call:
            call.count += 1
            call.kept_bytes += max(ledger.live_bytes - start_bytes, 0)
        if call and is_model:
            self._watch_result(call, (args, kwargs), result)
        return result

    def _has_weights(self, module: nn.Module) -> bool:
        if module not in self._models:
            with private.unseen_by_function_modes():
                weights = list(module.parameters())
                self._sort(weights, "parameters")
            self._models[module] = bool(weights)
        return self._models[module]

    def _find_call(self, module: nn.Module) -> _Call | None:
        caller = sys._getframe()
        while caller.f_back and (
            is_ours(name := caller.f_code.co_filename) or name == nn.modules.module.__file__
        ):
            caller = caller.f_back
        is_direct = caller.f_code.co_filename in self._code.first_spots
        stack = self._code.stack() if is_direct or not self.depth else None
        key = (self._current, stack, type(module))
        if key not in self._calls and len(self._calls) < _MAX_CALLS:
            layers = len(module) if type(module) is nn.Sequential else 0
            kind = type(module).__name__
            self._calls[key] = _Call(len(self._calls), self._current, kind, stack, layers)
        return self._calls.get(key)

    def _watch_result(self, call: _Call, inputs: object, result: object) -> None:
        with private.unseen_by_function_modes():
            shapes = filter(None, map(shape_of, tensors_in(inputs)))
            call.input_shape = call.input_shape or next(shapes, [])
            for each in tensors_in(result):
                if each.grad_fn is not None and not call.is_trained:
                    call.records_graph = True
                    each.grad_fn.register_prehook(call.note_backward)

    def _run_backward(self, run: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        storages = self._storages
        if storages.in_backward:
            return run(*args, **kwargs)
        self.steps += not self.depth
        if (stack := self._code.stack()) not in self._backwards and len(self._backwards) < 8:
            self._backwards[stack] = {"stack": stack.describe(), "variables": self._variables()}
        self.backward_events.append(len(self._ledgers[1].events))
        storages.begin_backward(*self._ledgers)
        try:
            return run(*args, **kwargs)
        finally:
            storages.in_backward = False
            self.sort_weights()

    def _variables(self) -> dict[str, int]:
        """The first size of each tensor that the calling function has a name for."""
        frame = next(self._code.frames(), None)
        if frame is None:
            return {}
        variables = frame.f_locals
        with private.unseen_by_function_modes():
            found = [
                (name, len(each))
                for name, each in variables.items()
                if type(each) is Tensor and each.dim()
            ]
        if variables is not frame.f_globals and type(variables) is dict:
            variables.clear()  # this copy would keep them all alive
        return dict(found[:_MAX_VARIABLES])

    def _before_step(self, *_: object) -> None:
        self._kernels.in_step = True

    def _after_step(self, optimizer: Optimizer, *_: object) -> None:
        self._kernels.in_step, self._has_stepped = False, True
        # So that a script which keeps its best model is seen to do so.
        self._kernels.made_up_float = 0.3 + (self._kernels.made_up_float - 0.3) * 0.98
        with private.unseen_by_function_modes():
            for state in optimizer.state.values():
                self._sort(tensors_in(state), "optimizer_state")
