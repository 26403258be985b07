"""Compares a custom Function's backward with finite differences of its forward."""

import time
from collections import Counter
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from gradclinic_worker.probe import private
from gradclinic_worker.probe.cuda import emulation
from gradclinic_worker.probe.functions import code_of
from gradclinic_worker.probe.observer import Observer
from gradclinic_worker.probe.session import Session
from gradclinic_worker.probe.spots import Json
from gradclinic_worker.probe.tensors import tensors_in

_CALLS_PER_FUNCTION = 2
_SAMPLES_PER_INPUT = 12
_SECONDS_PER_INPUT = 0.5
# Small, so that a backward which clips gradients on purpose leaves them alone.
_INCOMING_SCALE = 1e-3


class DerivativeLens(Observer):
    name = "derivatives"

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._calls: Counter[type] = Counter()
        self._checks: list[Json] = []

    def start(self) -> None:
        method = vars(torch.autograd.Function)["apply"]  # from torch 2.14 on, it is written in C

        def original(function: Any, *args: Any, **kwargs: Any) -> Any:
            return method.__get__(None, function)(*args, **kwargs)

        def apply(function: Any, *args: Any, **kwargs: Any) -> Any:
            if self._wants_check(function, args):
                self.session.aside(self._check, function, args, kwargs, original)
            return original(function, *args, **kwargs)

        torch.autograd.Function.apply = classmethod(apply)  # type: ignore[method-assign,assignment]

    def facts(self, error: BaseException | None) -> Json:
        return {"checks": self._checks[:40]}

    def _wants_check(self, function: Any, args: tuple[Any, ...]) -> bool:
        if self._calls[function] >= _CALLS_PER_FUNCTION or self.session.is_busy:
            return False
        code = code_of(function.forward)
        is_submitted = code is not None and code.co_filename in self.session.code.first_spots
        return is_submitted and torch.is_grad_enabled() and not private.in_function_transform()

    def _check(self, function: Any, args: tuple[Any, ...], kwargs: Json, apply: Any) -> None:
        wanted = [
            i for i, each in enumerate(args) if isinstance(each, Tensor) and each.requires_grad
        ]
        self._calls[function] += bool(wanted)
        for dtype in (torch.float64, None) if wanted else ():
            try:
                with torch.random.fork_rng(devices=[]), emulation.kept_on(self.session):
                    trial = _Trial(lambda *a: apply(function, *a, **kwargs), args, dtype)
                    inputs = [trial.compare(index) for index in wanted]
            except Exception:
                continue  # it does not take doubles, or its backward fails as the script's will
            self._checks.append({"function": function.__name__, "inputs": inputs})
            return


class _Trial:
    def __init__(
        self, apply: Callable[..., Any], args: tuple[Any, ...], dtype: torch.dtype | None
    ) -> None:
        self._apply = apply
        self._args = [
            each.detach().to(dtype or each.dtype).contiguous()
            if isinstance(each, Tensor) and each.is_floating_point()
            else each
            for each in args
        ]
        self._wanted = [isinstance(each, Tensor) and each.requires_grad for each in args]
        self._random = torch.Generator().manual_seed(0)
        self._outputs = [each.detach() for each in self._run(self._args)[1]]
        self._incoming = [self._noise(each).add(0.5) * _INCOMING_SCALE for each in self._outputs]

    def compare(self, index: int) -> Json:
        tensor = self._args[index]
        claimed = self._claimed(index, self._incoming)
        signed = [each * self._noise(each).sub(0.5).sign() for each in self._incoming]
        claimed_signed = self._claimed(index, signed)
        positions = torch.randperm(tensor.numel(), generator=self._random)[:_SAMPLES_PER_INPUT]
        deadline = time.process_time() + _SECONDS_PER_INPUT
        samples = []
        for position in positions.tolist():
            value = float(tensor.flatten()[position])
            step = 1e-3 * max(abs(value), 0.1)
            slope, wider = (self._slope(index, position, size) for size in (step, 2 * step))
            own = 0.0 if claimed is None else float(claimed.flatten()[position])
            # The two differ at a kink or a jump, and where rounding swamps the step.
            if abs(slope - wider) <= 0.005 * abs(slope) and abs(own) < float("inf"):
                samples.append([value, slope / _INCOMING_SCALE, own / _INCOMING_SCALE])
            if time.process_time() > deadline:
                break
        return {
            "index": index,
            "samples": samples,
            "returns_none": claimed is None,
            "is_identity": any(_equal(each, tensor) for each in self._outputs),
            "passes_through": any(_equal(each, claimed_signed) for each in signed),
            "ignores_incoming": _equal(claimed, self._claimed(index, [2 * g for g in signed])),
        }

    def _noise(self, like: Tensor) -> Tensor:
        return torch.rand(like.shape, generator=self._random, dtype=like.dtype).to(like.device)

    def _run(self, args: list[Any]) -> tuple[list[Any], list[Tensor]]:
        """Each run draws the same random numbers, and may write to its own copies."""
        torch.default_generator.manual_seed(0)
        leaves = [
            each.detach().requires_grad_() if wanted else each
            for each, wanted in zip(args, self._wanted, strict=True)
        ]
        copies = [each.clone() if isinstance(each, Tensor) else each for each in leaves]
        return leaves, [each for each in tensors_in(self._apply(*copies)) if each.requires_grad]

    def _claimed(self, index: int, incoming: list[Tensor]) -> Tensor | None:
        leaves, outputs = self._run(self._args)
        copies = [each.clone() for each in incoming]
        (claimed,) = torch.autograd.grad(outputs, leaves[index], copies, allow_unused=True)
        return claimed if isinstance(claimed, Tensor) else None

    def _slope(self, index: int, position: int, step: float) -> float:
        sides = []
        for shift in (step, -step):
            moved = self._args[index].clone()
            moved.view(-1)[position] += shift
            sides.append(self._run([*self._args[:index], moved, *self._args[index + 1 :]])[1])
        rises = (
            ((above.detach() - below.detach()).double() * weight).sum()
            for above, below, weight in zip(*sides, self._incoming, strict=True)
        )
        return float(sum(rises)) / (2 * step)


def _equal(first: Tensor | None, second: Tensor | None) -> bool:
    if first is None or second is None or first.numel() != second.numel():
        return False
    return torch.allclose(first.flatten().double(), second.flatten().double(), atol=1e-12)
