"""A fake tensor has no values. A script may log them all the same, but not act on them.

One thing is taken as known: all values are finite. So a guard against NaN does not end the run.
"""

import linecache
import re
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any, ClassVar, NoReturn

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from gradclinic_worker.probe import private
from gradclinic_worker.probe.patching import is_ours
from gradclinic_worker.probe.tensors import tensors_in

_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow")
_DECISIONS = ("bool", "int", "index", "lt", "le", "gt", "ge", "eq", "ne")
_MAX_LISTED = 100_000
_TRUTH = "_gradclinic_truth"
_WHEN_FINITE = {
    "isfinite": True,
    **dict.fromkeys(("isnan", "isinf", "isposinf", "isneginf"), False),
}
_LOGIC: dict[str, Callable[[list[bool]], bool]] = {
    **dict.fromkeys(("any", "all", "cpu", "or", "logical_or", "bitwise_or"), any),
    **dict.fromkeys(("and", "logical_and", "bitwise_and", "stack"), all),
    **dict.fromkeys(("invert", "logical_not", "bitwise_not"), lambda truths: not truths[0]),
}
_LEAVES = re.compile(r"\s*(break|continue)\b|\s*if .*[<>].*: *(break|continue)\b")
_COMPARES = re.compile(r"\s*(if|elif|while)\b[^#]*[<>]")


class Unknown(float):
    """A number that came out of a fake tensor, or was computed from one."""

    on_decision: ClassVar[Callable[[], NoReturn]]

    def __format__(self, format_spec: str) -> str:
        return "?"


for _name in (*_ARITHMETIC, *(f"r{each}" for each in _ARITHMETIC)):
    setattr(
        Unknown,
        f"__{_name}__",
        lambda self, other: self if isinstance(other, int | float) else NotImplemented,
    )
for _name in ("neg", "abs", "round"):
    setattr(Unknown, f"__{_name}__", lambda self, *_: self)
for _name in _DECISIONS:
    setattr(Unknown, f"__{_name}__", lambda *_: Unknown.on_decision())


class StandInValues(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.has_refused = False
        """Something raised that might not have with values. The script may have caught that."""
        self.has_run_lstm = False
        """A fused LSTM keeps a workspace, whose size a fake tensor cannot tell."""
        self._has_given_float = False

    def on_line(self, _ran: int, _next: int, frame: FrameType) -> None:
        """`float()` gives a plain number, whose comparisons cannot be seen. Their effect can."""
        if self._has_given_float and _LEAVES.match(_text_at(frame)):
            Unknown.on_decision()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        if name in ("item", "__bool__") and hasattr(args[0], _TRUTH):
            return getattr(args[0], _TRUTH)
        if name in ("item", "__float__", "tolist", "__format__") and private.lacks_values(args[0]):
            return self._stand_in(name, args[0])
        self.has_run_lstm |= name == "lstm"
        try:
            result = self._call(func, args, kwargs or {})
        except (RuntimeError, TypeError):
            self.has_refused = True
            raise
        if (truth := _truth_of(name.strip("_"), args)) is not None and private.is_fake(result):
            setattr(result, _TRUTH, truth)
        return result

    def _stand_in(self, name: str, tensor: Tensor) -> object:
        if _caller().f_code.co_filename == torch.amp.grad_scaler.__file__:
            return float(_caller().f_code.co_name == "get_scale")  # else: how many are not finite
        if name == "__float__":
            self._has_given_float = True
            if _COMPARES.match(_text_at(_caller())):
                Unknown.on_decision()
        return _stand_in(name, tensor)

    def _call(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        has_fakes = any(map(private.is_fake, tensors_in(args)))
        if not has_fakes and _is_called_by_data_loading():
            with private.unseen_by_dispatch_modes():
                return func(*args, **kwargs)
        return func(*args, **kwargs)


def _stand_in(name: str, tensor: Tensor) -> object:
    if name == "__format__":
        return "?"
    if name == "__float__":
        return 1.0
    if tensor.numel() > _MAX_LISTED:
        Unknown.on_decision()
    value: object = Unknown(1.0)
    for size in reversed(tensor.shape if name == "tolist" else ()):
        value = [value] * size
    return value


def _truth_of(name: str, args: Any) -> bool | None:
    """Of every element of an operation's result, if finite values decide it."""
    if name in _WHEN_FINITE:
        return _WHEN_FINITE[name]
    if name in ("ne", "eq") and len(args) == 2 and args[0] is args[1]:
        return name == "eq"
    if name not in _LOGIC:
        return None
    truths: list[Any] = [getattr(each, _TRUTH, None) for each in tensors_in(args)]
    is_mixed = name == "stack" and len(set(truths)) > 1
    return None if not truths or None in truths or is_mixed else _LOGIC[name](truths)


def _text_at(frame: FrameType) -> str:
    return linecache.getline(frame.f_code.co_filename, frame.f_lineno)[:300].partition("#")[0]


def _caller() -> FrameType:
    frame = sys._getframe()
    while frame.f_back and is_ours(frame.f_code.co_filename):
        frame = frame.f_back
    return frame


def _is_called_by_data_loading() -> bool:
    """Its seeds and its order of samples stay real."""
    return _caller().f_code.co_filename.endswith(
        tuple(f"/torch/utils/data/{name}.py" for name in ("sampler", "dataloader", "dataset"))
    )
