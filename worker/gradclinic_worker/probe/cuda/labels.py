"""Which device a tensor is taken to be on.

The label sits on the storage, so views, `.data` and what autograd saves all share it.
"""

import threading
from typing import Any, Literal

import torch
from torch import Tensor

from gradclinic_worker.probe import private
from gradclinic_worker.probe.cuda import mps

Label = Literal["cpu", "cuda"] | None
"""None stands for a device that is not known."""

CPU = torch.device("cpu")
CUDA = torch.device("cuda", 0)
_PRESUMED_CPU = torch.device("cpu")
"""What a tensor without a label answers. Told by identity, so the doubt passes on to new ones."""


class CudaEmulationLimit(BaseException):
    """No `Exception`, so that a script's own fallback does not hide the limit behind a failure."""


class _Gpus:
    count = 1
    """With more, the script starts ranks. All that a process puts on any GPU is on its `own`."""
    own = CUDA


gpus = _Gpus()


class _Surroundings(threading.local):
    presumed: Label = None
    """For tensors that torch's C++ code hands over, such as the gradient that a hook gets."""


surroundings = _Surroundings()


def label_of(tensor: Tensor) -> Label:
    return own_label(tensor) or surroundings.presumed


def own_label(tensor: Tensor) -> Label:
    return storage_label(private.storage_behind(tensor))


def storage_label(storage: object) -> Label:
    label: Label = getattr(storage, "emulated_device", None)
    return label


def mark(tensor: Tensor, label: Label) -> Tensor:
    """A label is for life: an operation that returns a view does not move it."""
    mark_storage(private.storage_behind(tensor), label)
    return tensor


def mark_storage(storage: Any, label: Label) -> None:
    if storage is not None and label is not None and storage_label(storage) is None:
        storage.emulated_device = label


def pin(tensor: Tensor) -> Tensor:
    if (storage := private.storage_behind(tensor)) is not None:
        storage.emulated_pinning = True
    return tensor


def is_pinned(tensor: Tensor) -> bool:
    return hasattr(private.storage_behind(tensor), "emulated_pinning")


def device_for(label: Label) -> torch.device:
    return {"cuda": gpus.own, "cpu": CPU, None: _PRESUMED_CPU}[label]


def label_for(device: Any) -> Label:
    """Of a `device=` argument. None also for a device that needs no emulation, such as `meta`."""
    if device is _PRESUMED_CPU:
        return None
    with private.unseen_by_function_modes():
        parsed = torch.device("cuda", device) if type(device) is int else torch.device(device)
    if parsed.type == "mps":
        mps.is_in_use = True
    elif parsed.type != "cuda":
        return "cpu" if parsed.type == "cpu" else None
    if parsed.index and gpus.count == 1:
        raise CudaEmulationLimit(f"a second GPU ({parsed})")
    return "cuda"


def default_label() -> Label:
    default = private.default_device()
    return "cpu" if default is None else label_for(default)
