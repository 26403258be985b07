"""The functions of `torch.cuda`, answered for one GPU on which all work is done at once."""

import contextlib
import sys
import time
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, Self

import torch

from gradclinic_worker.probe import private
from gradclinic_worker.probe.cuda.allocator import Usage
from gradclinic_worker.probe.cuda.labels import CUDA, CudaEmulationLimit, gpus, label_for
from gradclinic_worker.probe.patching import is_ours, wrap
from gradclinic_worker.probe.private import gpu

_USUAL_GPU_BYTES = 24 * 2**30
_SEGMENT_BYTES = 2 * 2**20


class _CudaDeviceProperties(SimpleNamespace):
    pass


class _Statistics(dict[str, int]):
    def __missing__(self, key: str) -> int:
        raise CudaEmulationLimit(f"the allocator's figure `{key}`")


_RealGenerator = torch.Generator

_DO_NOTHING = (
    "init ipc_collect set_stream set_sync_debug_mode set_per_process_memory_fraction "
    "reset_accumulated_memory_stats"
)
_BEYOND_EMULATION = {
    "CUDAGraph": "CUDA graphs",
    "make_graphed_callables": "CUDA graphs",
    "memory_snapshot": "the allocator's snapshots",
    "caching_allocator_alloc": "raw memory on the GPU",
    "cudart": "the CUDA runtime's own functions",
    **dict.fromkeys(("utilization", "memory_usage", "temperature"), "the GPU's sensors"),
}


class Stream(contextlib.nullcontext[None]):
    device = CUDA

    def __init__(self, *_: object, **__: object) -> None:
        super().__init__()

    def query(self) -> bool:
        return True

    def synchronize(self, *_: object) -> None:
        pass

    wait_stream = wait_event = synchronize

    def record_event(self, event: "Event | None" = None) -> "Event":
        event = event or Event()
        event.record()
        return event


class Event:
    def __init__(self, *_: object, **__: object) -> None:
        self._recorded_s = 0.0

    def record(self, stream: object = None) -> None:
        self._recorded_s = time.perf_counter()

    def elapsed_time(self, end_event: Self) -> float:
        return (end_event._recorded_s - self._recorded_s) * 1000

    def query(self) -> bool:
        return True

    def synchronize(self, stream: object = None) -> None:
        pass

    wait = synchronize


class _CudaGenerator(_RealGenerator):
    device = torch.device("cuda")


class _AnyGenerator(type):
    def __call__(cls, device: Any = "cpu") -> torch.Generator:
        return _CudaGenerator() if label_for(device) == "cuda" else _RealGenerator(device)

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, _RealGenerator)


class _DeviceScope(contextlib.nullcontext[None]):
    def __init__(self, device: object) -> None:
        super().__init__()
        self.idx = 0
        _on_the_gpu(None)(device)


def install(
    is_available: bool, capacity_bytes: int | None, read_usage: Callable[[], Usage]
) -> None:
    """`is_available` is what a script hears that asks first. One that insists gets the GPU."""
    gpu_bytes = capacity_bytes or _USUAL_GPU_BYTES
    properties = _CudaDeviceProperties(
        name="Emulated GPU", total_memory=gpu_bytes, major=8, minor=0, multi_processor_count=1
    )
    stream = Stream()
    generator = torch.default_generator
    answers: dict[str, object] = {
        **dict.fromkeys(_DO_NOTHING.split(), lambda *_, **__: None),
        **{name: _refusing(what) for name, what in _BEYOND_EMULATION.items()},
        **_memory_functions(gpu_bytes, read_usage),
        "is_available": lambda: is_available,
        "device_count": lambda: gpus.count * is_available,
        "current_device": lambda: gpus.own.index,
        "set_device": _on_the_gpu(None),
        "synchronize": _on_the_gpu(None),
        "get_device_properties": _on_the_gpu(properties),
        "get_device_name": _on_the_gpu(properties.name),
        "get_device_capability": _on_the_gpu((properties.major, properties.minor)),
        "is_bf16_supported": lambda including_emulation=True: is_available,
        "is_current_stream_capturing": lambda: False,
        "current_stream": _on_the_gpu(stream),
        "default_stream": _on_the_gpu(stream),
        "stream": lambda stream: contextlib.nullcontext(),
        "Stream": Stream,
        "Event": Event,
        "device": _DeviceScope,
        "device_of": lambda obj: contextlib.nullcontext(),
        "initial_seed": generator.initial_seed,
        "get_rng_state": lambda device=None: generator.get_state(),
        "set_rng_state": lambda new_state, device=None: generator.set_state(new_state),
        "default_generators": (_CudaGenerator(),),
    }
    gpu.hide_accelerator()
    if is_available:
        # Both devices draw from one generator.
        seeders = ("manual_seed", "manual_seed_all")
        answers |= dict.fromkeys(seeders, lambda seed: (generator.manual_seed(int(seed)), None)[1])
        _install_accelerator(answers)
    for module in (torch.cuda, torch.cuda.memory, torch.cuda.random):
        vars(module).update({name: each for name, each in answers.items() if name in vars(module)})
    for name in ("range_push", "range_pop", "mark"):
        setattr(torch.cuda.nvtx, name, lambda *_: 0)
    vars(torch)["Generator"] = _AnyGenerator("Generator", (), {})
    private.replace_memory_history(_refusing("the allocator's snapshots"))


def _install_accelerator(answers: dict[str, Any]) -> None:
    """For the script only: torch's own modules would go on to ask its C++ side."""
    renamed = {
        "current_accelerator": lambda check_available=False: torch.device("cuda"),
        "current_device_index": answers["current_device"],
        "set_device_index": answers["set_device"],
        "get_memory_info": answers["mem_get_info"],
    }

    def choosing(answer: Callable[..., Any]) -> Callable[..., Any]:
        def choose(real: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            caller = sys._getframe()
            while is_ours(caller.f_code.co_filename) and caller.f_back:
                caller = caller.f_back
            is_torch = caller.f_globals.get("__name__", "").startswith("torch.")
            return (real if is_torch else answer)(*args, **kwargs)

        return choose

    for name, answer in (answers | renamed).items():
        if hasattr(torch.accelerator, name):
            wrap(torch.accelerator, name, choosing(answer))


def _memory_functions(gpu_bytes: int, read_usage: Callable[[], Usage]) -> dict[str, object]:
    def read(device: object = None) -> dict[str, int]:
        _on_the_gpu(None)(device)
        usage = read_usage()
        figures = {
            "allocated_bytes": (usage.allocated_bytes, usage.peak_bytes),
            "active_bytes": (usage.allocated_bytes, usage.peak_bytes),
            "reserved_bytes": (
                _segments(usage.reserved_bytes),
                _segments(usage.peak_reserved_bytes),
            ),
        }
        return {
            f"{name}.all.{moment}": size_bytes
            for name, pair in figures.items()
            for moment, size_bytes in zip(("current", "peak"), pair, strict=True)
        } | {"num_alloc_retries": 0, "num_ooms": 0}

    def figure(key: str) -> Callable[..., int]:
        return lambda device=None: read(device)[key]

    def reset_peaks(device: object = None) -> None:
        usage = read_usage()
        usage.peak_bytes, usage.peak_reserved_bytes = usage.allocated_bytes, usage.reserved_bytes

    def empty_cache() -> None:
        usage = read_usage()
        usage.reserved_bytes = usage.allocated_bytes

    def summary(device: object = None, abbreviated: bool = False) -> str:
        rows = (f"{key:<28}{value:>16,}" for key, value in read(device).items())
        return "\n".join(("Emulated CUDA memory summary", *rows))

    reserved, most_reserved = (
        figure("reserved_bytes.all.current"),
        figure("reserved_bytes.all.peak"),
    )
    resets = ("reset_peak_memory_stats", "reset_max_memory_allocated", "reset_max_memory_cached")
    return {
        "memory_allocated": figure("allocated_bytes.all.current"),
        "max_memory_allocated": figure("allocated_bytes.all.peak"),
        **dict.fromkeys(("memory_reserved", "memory_cached", "device_memory_used"), reserved),
        **dict.fromkeys(("max_memory_reserved", "max_memory_cached"), most_reserved),
        **dict.fromkeys(resets, reset_peaks),
        "mem_get_info": lambda device=None: (max(0, gpu_bytes - reserved(device)), gpu_bytes),
        "memory_stats": lambda device=None: _Statistics(read(device)),
        "memory_summary": summary,
        "empty_cache": empty_cache,
    }


def _segments(size_bytes: int) -> int:
    return -(-size_bytes // _SEGMENT_BYTES) * _SEGMENT_BYTES


def _on_the_gpu(answer: object) -> Callable[..., object]:
    def function(device: object = None) -> object:
        if device is not None and device != -1:
            label_for(device)
        return answer

    return function


def _refusing(what: str) -> Callable[..., None]:
    def refuse(*_: object, **__: object) -> None:
        raise CudaEmulationLimit(what)

    return refuse
