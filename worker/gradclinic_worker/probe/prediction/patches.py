"""Replaces what would be slow or wrong on fake tensors, such as saving them to a file."""

import contextlib
import os
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import BatchSampler

from gradclinic_worker.probe import private
from gradclinic_worker.probe.cuda.labels import label_of
from gradclinic_worker.probe.patching import wrap
from gradclinic_worker.probe.prediction.ledger import ABSENT
from gradclinic_worker.probe.prediction.storages import Storages


class _Saved:
    """A tensor in a file."""

    def __init__(self, tensor: Tensor) -> None:
        self._shape, self._dtype, self._device = tensor.shape, tensor.dtype, label_of(tensor)

    def load(self, place: object) -> Tensor:
        device = place if isinstance(place, str | torch.device) else self._device
        return torch.empty(self._shape, dtype=self._dtype, device=device)


def keep_files_in_memory(storages: Storages) -> None:
    """A checkpoint of fake weights would fill the disk with zeros."""
    saved: dict[str, object] = {}

    def is_fake(tensor: Tensor) -> bool:
        block = storages.block_of(tensor)
        return block is not None and block.values == ABSENT

    def save(real: Callable[..., None], obj: Any, f: Any, *args: Any, **kwargs: Any) -> None:
        if not isinstance(f, str | os.PathLike):
            emptied = _mapped(obj, Tensor, lambda t: torch.empty(0) if is_fake(t) else t)
            return real(emptied, f, *args, **kwargs)
        saved[os.fspath(f)] = _mapped(obj, Tensor, lambda t: _Saved(t) if is_fake(t) else t)
        with contextlib.suppress(OSError):
            Path(f).touch()
        return None

    def load(real: Callable[..., Any], f: Any, map_location: Any = None, **kwargs: Any) -> Any:
        if isinstance(f, str | os.PathLike) and os.fspath(f) in saved:
            return _mapped(saved[os.fspath(f)], _Saved, lambda each: each.load(map_location))
        return real(f, map_location, **kwargs)

    wrap(torch, "save", save)
    wrap(torch, "load", load)


def _mapped(value: Any, kind: type, change: Callable[[Any], object]) -> Any:
    if isinstance(value, dict):
        return {key: _mapped(each, kind, change) for key, each in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_mapped(each, kind, change) for each in value)
    return change(value) if isinstance(value, kind) else value


def fill_batches(size: int) -> None:
    """A loader with this batch size repeats its samples, if it has too few for two batches."""

    def too_few(sampler: Any) -> bool:
        is_sized = sampler.batch_size == size and hasattr(sampler.sampler, "__len__")
        return bool(is_sized and 0 < len(sampler.sampler) < 2 * size)

    def batches(real: Callable[..., Any], sampler: Any) -> Any:
        if not too_few(sampler):
            return real(sampler)
        order = list(sampler.sampler)
        return iter([(order * (size // len(order) + 1))[:size]] * 2)

    wrap(BatchSampler, "__iter__", batches)
    wrap(BatchSampler, "__len__", lambda real, sampler: 2 if too_few(sampler) else real(sampler))


def simplify(note: Callable[[str], None]) -> None:
    def compile_nothing(_: object, model: object = None, **options: object) -> object:
        note("compile")
        return (lambda later: later) if model is None else model

    def run_thread(run: Callable[[], None]) -> None:
        private.use_fake_kernels()
        run()

    def start_thread(start: Callable[..., None], thread: threading.Thread) -> None:
        wrap(thread, "run", run_thread)
        start(thread)

    wrap(Tensor, "__repr__", lambda *_, **__: "tensor(...)")
    wrap(torch, "compile", compile_nothing)
    wrap(threading.Thread, "start", start_thread)
    wrap(time, "sleep", lambda sleep, seconds: sleep(0))
    torch.distributions.Distribution.set_default_validate_args(False)
    # Its fused kernels keep workspaces whose size a meta kernel cannot tell.
    torch.backends.mkldnn.enabled = False  # type: ignore[assignment]
