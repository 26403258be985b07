"""The private torch APIs for a CUDA build. `gpu/self_test.py` exercises those for a real GPU."""

from collections.abc import Callable

import torch

from gradclinic_worker.probe.private import allocator

Reading = tuple[int, int, int, int | None]
"""An allocator's event, and the bytes that are reserved after it: None if it is the host's."""


def when_cuda_starts(action: Callable[[], None]) -> None:
    torch.cuda._lazy_call(action)


def hide_accelerator() -> None:
    """Told that CUDA is available, a CUDA build's optimizers and loaders would go to the driver."""
    vars(torch._C)["_accelerator_getAccelerator"] = lambda: None


def stop_allocator_events() -> list[Reading]:
    """Ends `start_allocator_events`, with addresses. The GPU's allocator reports to it too."""
    return [
        (time_ns, f.ptr, f.alloc_size, f.total_reserved if f.device.type == "cuda" else None)
        for time_ns, f in allocator.stop_kineto()
    ]
