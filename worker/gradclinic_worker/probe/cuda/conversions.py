"""The ways in which tensors come and go without an operation that a function mode would see."""

import functools
import sys
import threading
import warnings
from collections.abc import Callable
from types import FrameType, TracebackType
from typing import Any

import torch
from torch import Tensor
from torch.autograd.graph import saved_tensors_hooks
from torch.nn import DataParallel
from torch.overrides import handle_torch_function
from torch.utils.data import DataLoader

from gradclinic_worker.probe import private
from gradclinic_worker.probe.cuda import labels
from gradclinic_worker.probe.cuda.labels import CUDA, CudaEmulationLimit, label_of, mark
from gradclinic_worker.probe.cuda.operations import Function, Operations
from gradclinic_worker.probe.patching import is_ours, wrap
from gradclinic_worker.probe.tensors import tensors_in

_BEFORE_TORCHS_OWN = 1
"""A priority among the functions that save and restore a storage's device."""


def install(mode: Operations) -> None:
    _constructors()
    _files(mode)
    _data_loaders()
    _compilers(mode)
    _callbacks(mode)
    wrap(DataParallel, "__init__", _data_parallel_on_one_gpu)
    wrap(DataParallel, "scatter", lambda _, self, args, kwargs, ids: _scatter(args, kwargs))
    wrap(torch.backends.cudnn, "is_acceptable", lambda *_: False)
    wrap(warnings, "showwarning", _show_at_caller)
    wrap(sys, "excepthook", _show_without_detours)
    private.keep_default_device_from_factories("cuda")
    private.keep_default_device_from_factories("mps")
    private.keep_modes_from_checkpoint_check()


def _constructors() -> None:
    def tensor_init(tensor: Tensor, *_: object, **__: object) -> None:
        if labels.own_label(tensor) is None and type(tensor) is Tensor:
            mark(tensor, "cpu" if labels.default_label() == "cpu" else None)

    Tensor.__init__ = tensor_init  # type: ignore[method-assign,assignment]
    wrap(torch, "from_numpy", lambda make, array: mark(make(array), "cpu"))


def _files(mode: Operations) -> None:
    def tag(storage: object) -> str | None:
        return str(CUDA) if labels.storage_label(storage) == "cuda" else None

    def restore(storage: Any, location: str) -> Any:
        if not location.startswith(("cpu", "cuda", "mps")):
            return None
        label = labels.label_for(location)
        if label == "cuda":
            with private.unseen_by_function_modes():
                storage = mode.run_on(label, storage.clone)
        labels.mark_storage(storage, label)
        return storage

    torch.serialization.register_package(_BEFORE_TORCHS_OWN, tag, restore)
    wrap(torch.UntypedStorage, "cuda", lambda _, storage, *a, **k: restore(storage, str(CUDA)))
    # Rebuilding a tensor takes its device from the storage, which says `cpu`.
    wrap(torch, "load", _load)


def _load(load: Function, *args: Any, **kwargs: Any) -> Any:
    with private.unseen_by_function_modes():
        return load(*args, **kwargs)


def _data_loaders() -> None:
    def start(init: Function, iterator: Any, loader: DataLoader[Any]) -> None:
        iterator.emulates_pinning = loader.pin_memory and torch.cuda.is_available()
        wanted = loader.pin_memory
        loader.pin_memory = wanted and not iterator.emulates_pinning
        try:
            init(iterator, loader)
        finally:
            loader.pin_memory = wanted

    def fetch(get_next: Function, iterator: Any) -> Any:
        batch = get_next(iterator)
        for each in tensors_in(batch):
            if label_of(mark(each, "cpu")) == "cpu" and iterator.emulates_pinning:
                labels.pin(each)
        return batch

    wrap(private.LoaderIterator, "__init__", start)
    wrap(private.LoaderIterator, "__next__", fetch)


def _compilers(mode: Operations) -> None:
    def run_script(call: Function, *args: Any, **kwargs: Any) -> Any:
        found = {label_of(each) for each in tensors_in((args, kwargs))}
        with private.unseen_by_function_modes():
            return mode.run_on("cuda" if "cuda" in found else None, call, *args, **kwargs)

    for kind in (torch.ScriptFunction, torch.ScriptMethod):
        wrap(kind, "__call__", run_script)
    torch.compiler.set_stance("force_eager")  # it would trace the emulation along with the model


def _callbacks(mode: Operations) -> None:
    def run_thread(run: Function) -> None:
        with mode.resumed():
            run()

    def start_thread(start: Function, thread: threading.Thread) -> None:
        wrap(thread, "run", run_thread)
        start(thread)

    def set_hooks(init: Function, hooks: Any, pack_hook: Function, unpack_hook: Function) -> None:
        if getattr(pack_hook, "__module__", None) != "torch.utils.checkpoint":
            pack_hook = functools.partial(mode.call_back, pack_hook)
        init(hooks, pack_hook, unpack_hook)

    wrap(threading.Thread, "start", start_thread)
    wrap(saved_tensors_hooks, "__init__", set_hooks)
    wrap(*private.ENGINE_ENTRY, mode.run_engine)


def _data_parallel_on_one_gpu(
    init: Function, wrapper: Any, module: Any, device_ids: Any = None, *args: Any, **kwargs: Any
) -> None:
    if labels.gpus.count > 1:  # they are there for ranks, and all stand for one
        device_ids = [labels.gpus.own.index]
    if device_ids is not None and len(device_ids) > 1:
        raise CudaEmulationLimit("DataParallel over several GPUs")
    init(wrapper, module, device_ids, *args, **kwargs)


def _scatter(args: Any, kwargs: Any) -> tuple[Any, Any]:
    return (_on_gpu(args),), (_on_gpu(kwargs or {}),)


def _on_gpu(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _on_gpu(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        items = map(_on_gpu, value)
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    return value.cuda() if isinstance(value, Tensor) else value


def _show_without_detours(
    show: Function, kind: type, error: BaseException, first: TracebackType | None
) -> None:
    """Under a mode, each of torch's Python functions calls itself through a dispatcher."""
    entry = first
    while entry is not None and (caller := entry.tb_next) is not None:
        detour = caller.tb_next
        if detour is not None and detour.tb_frame.f_code is handle_torch_function.__code__:
            again = detour.tb_next
            if again is None:
                caller.tb_next = None
            elif again.tb_frame.f_code is caller.tb_frame.f_code:
                entry.tb_next = again
        entry = entry.tb_next
    show(kind, error, first)


def _show_at_caller(
    show: Callable[..., None], message: object, category: type, file: str, line: int, *rest: Any
) -> None:
    """An operation's warning names the Python that called it, which is now the emulation."""
    frame: FrameType | None = sys._getframe() if is_ours(file) else None
    while frame is not None:
        file, line = frame.f_code.co_filename, frame.f_lineno
        is_between = is_ours(file) or file.endswith(("/warnings.py", "/torch/overrides.py"))
        frame = frame.f_back if is_between else None
    show(message, category, file, line, *rest)
