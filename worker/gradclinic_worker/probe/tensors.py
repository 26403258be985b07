"""Looks at tensors without changing them, and without allocating."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from gradclinic_worker.probe import private
from gradclinic_worker.probe.cuda.labels import label_of
from gradclinic_worker.probe.spots import Json

_MAX_NESTING = 4
_FLOAT_TYPES = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
_SPARSE_LAYOUTS = (torch.sparse_coo, torch.sparse_csr, torch.sparse_csc)
# Made before any allocator event is recorded.
_SCRATCH = {dtype: torch.zeros((), dtype=dtype) for dtype in _FLOAT_TYPES}
_SCRATCH_FOR_SUMS = {dtype: _SCRATCH[dtype] for dtype in (torch.float32, torch.float64)}


def storage_of(tensor: Tensor) -> tuple[int, int]:
    """The address and size in bytes of the memory behind a tensor; zeros if it has none."""
    if not private.is_plain(tensor):
        return 0, 0
    storage = tensor.untyped_storage()
    return storage.data_ptr(), storage.nbytes()


def magnitude(tensor: Tensor) -> float | None:
    """A norm that is 0 only for all zeros, and finite only if every element is.

    None for a tensor that cannot be read, or that holds no floating-point numbers.
    """
    if private.in_function_transform():
        with private.outside_function_transforms():
            return _magnitude(private.unwrapped(tensor))
    return _magnitude(tensor)


def _magnitude(tensor: Tensor) -> float | None:
    if tensor.layout in _SPARSE_LAYOUTS:
        tensor = private.sparse_values(tensor.detach())
    if not private.is_plain(tensor):
        return None
    values = tensor.detach()
    if values.is_complex():
        values = torch.view_as_real(values.conj() if values.is_conj() else values)
    if values.is_cuda and values.dtype in _FLOAT_TYPES and values.numel():
        return _magnitude_on_gpu(values)
    scratch = _SCRATCH.get(values.dtype)
    if scratch is None or values.numel() == 0 or not values.is_cpu:
        return None
    norm: float = torch.linalg.vector_norm(values, out=scratch).item()
    if norm == 0 or norm == math.inf:  # squaring may have underflowed or overflowed
        norm = torch.linalg.vector_norm(values, math.inf, out=scratch).item()
    return norm


def _magnitude_on_gpu(values: Tensor) -> float | None:
    """This borrows a small block: one that was kept would show in the script's own figures."""
    try:
        norm: float = torch.linalg.vector_norm(values).item()
        return torch.linalg.vector_norm(values, math.inf).item() if norm in (0, math.inf) else norm
    except RuntimeError:  # the GPU is full, or a kernel has failed on it
        return None


def has_float_values(tensor: Tensor) -> bool:
    """Which can be read here."""
    is_usual = private.is_plain(tensor) and not private.in_function_transform()
    return is_usual and tensor.is_floating_point() and tensor.numel() > 0


def is_finite(tensor: Tensor) -> bool:
    # A sum takes less than half the time of a norm, and a finite one settles the question.
    scratch = _SCRATCH_FOR_SUMS.get(tensor.dtype)
    if scratch is not None and _is_directly_readable(tensor):
        values = tensor.detach() if tensor.requires_grad else tensor
        if math.isfinite(torch.sum(values, None, out=scratch).item()):
            return True
    return math.isfinite(magnitude(tensor) or 0.0)


def _is_directly_readable(tensor: Tensor) -> bool:
    return tensor.is_cpu and private.is_plain(tensor) and not private.in_function_transform()


def tensors_in(value: object, nesting: int = 0) -> Iterator[Tensor]:
    """The tensors among an operation's arguments or results."""
    if isinstance(value, Tensor):
        yield value
    elif nesting < _MAX_NESTING and isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            if not isinstance(item, int | float):
                yield from tensors_in(item, nesting + 1)


def shape_of(tensor: Tensor) -> list[int] | None:
    try:
        return [int(size) for size in tensor.shape]
    except (AttributeError, RuntimeError, TypeError):  # nested tensors have no one shape
        return None


def dtype_name(dtype: object) -> str:
    return str(dtype).removeprefix("torch.")


def device_name(tensor: Tensor) -> str:
    return label_of(tensor) or tensor.device.type


def describe_tensor(tensor: Tensor) -> Json:
    return {
        "shape": shape_of(tensor),
        "dtype": dtype_name(tensor.dtype),
        "requires_grad": tensor.requires_grad,
    }
