"""What a tensor does not tell in public."""

import weakref
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch
import torch.fx.traceback
from torch import Tensor

_C: Any = torch._C


def version(tensor: Tensor) -> int:
    """Counts in-place writes. Views and detached aliases share it."""
    return 0 if tensor.is_inference() else tensor._version


def weak_reference(tensor: Tensor) -> Any:
    """Its `expired()` says whether the tensor is gone from C++ too, not only from Python."""
    return _C._WeakTensorRef(tensor)


def view_base(tensor: Tensor) -> Tensor | None:
    return tensor._base


def sparse_values(tensor: Tensor) -> Tensor:
    return tensor._values() if tensor.layout == torch.sparse_coo else tensor.values()


def sparse_indices(tensor: Tensor) -> Tensor:
    return tensor._indices()


def unwrapped(tensor: Tensor) -> Tensor:
    """The values within what `torch.func` made. Use them under `outside_function_transforms`."""
    while _C._functorch.is_functorch_wrapped_tensor(tensor):
        tensor = _C._functorch.get_unwrapped(tensor)
    return tensor


outside_function_transforms: Callable[[], Any] = _C._DisableFuncTorch


def let_watched_tensors_be_swapped() -> None:
    """`swap_tensors` refuses a tensor that has a weak reference, and the probe keeps plain ones."""
    torch.utils.weakref = SimpleNamespace(  # type: ignore[attr-defined,assignment]
        getweakrefs=lambda tensor: [
            each for each in weakref.getweakrefs(tensor) if each.__callback__
        ]
    )


_plain_by_dispatch_keys: dict[int, bool] = {}


def is_plain(tensor: Tensor) -> bool:
    """Dense, with memory of its own, and not a wrapper that `torch.func` made."""
    keys = _C._dispatch_keys(tensor)
    verdict = _plain_by_dispatch_keys.get(bits := keys.raw_repr())
    if verdict is None:
        verdict = _plain_by_dispatch_keys[bits] = (
            not keys.has(_C.DispatchKey.Python)
            and tensor.layout == torch.strided
            and not tensor.is_nested
            and not tensor.is_meta
            and not tensor._is_zerotensor()  # as forward-mode differentiation saves
            and not _C._functorch.is_functorch_wrapped_tensor(tensor)
            and not _C._functorch.is_legacy_batchedtensor(tensor)
        )
    return verdict and _C._has_storage(tensor)


def fill_new_memory_with_nan(enabled: bool) -> None:
    # The public switch also imports Inductor, which takes a second.
    _C._set_deterministic_algorithms(enabled, warn_only=True)
