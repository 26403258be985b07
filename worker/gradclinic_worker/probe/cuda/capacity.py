"""Makes an emulated GPU run out of memory.

The CPU has served an operation by the time its allocations are known. So the error is raised as
the operation ends, and its results are dropped.
"""

import re
from collections.abc import Callable
from time import perf_counter

import torch

from gradclinic_worker.probe.cuda import mps
from gradclinic_worker.probe.cuda.allocator import DeviceTracker, Usage, in_blocks

# Reading the allocator's events is too slow to follow every operation. It is put off for as long
# as the room cannot have been used up, by results or by what kernels write on the way to them.
_FASTEST_BYTES_PER_S = 30e9
_HOST_REFUSED = re.compile(r"DefaultCPUAllocator: .*tried to allocate (\d+) bytes")


class Capacity:
    def __init__(self, usage: Usage, tracker: DeviceTracker, catch_up: Callable[[], bool]) -> None:
        """`catch_up` brings the tracker up to date, and says whether it could."""
        self._usage = usage
        self._tracker = tracker
        self._catch_up = catch_up
        self._room_bytes = usage.room_bytes
        self._checked_s = perf_counter()

    def after_operation(self, result_bytes: int) -> None:
        self._room_bytes -= in_blocks(result_bytes)
        may_be_full = (perf_counter() - self._checked_s) * _FASTEST_BYTES_PER_S > self._room_bytes
        if may_be_full or self._tracker.refusal:
            self._check()

    def after_failure(self, error: RuntimeError) -> None:
        """The GPU may have been full first, or too small for a block that the host refused."""
        self._check()
        asked = _HOST_REFUSED.search(str(error))
        if asked and int(asked[1]) > self._usage.room_bytes:
            raise self._error(int(asked[1]), self._usage.allocated_bytes) from None

    def _check(self) -> None:
        if not self._catch_up():
            return
        self._room_bytes, self._checked_s = self._usage.room_bytes, perf_counter()
        refusal, self._tracker.refusal = self._tracker.refusal, None
        if refusal:
            raise self._error(*refusal) from None

    def _error(self, asked_bytes: int, allocated_bytes: int) -> Exception:
        capacity_bytes = self._usage.capacity_bytes or 0
        device = "MPS backend" if mps.is_in_use else "CUDA"
        return torch.OutOfMemoryError(
            f"{device} out of memory. Tried to allocate {_size(in_blocks(asked_bytes))}. "
            f"GPU 0 has a total capacity of {_size(capacity_bytes)} of which "
            f"{_size(capacity_bytes - allocated_bytes)} is free. Of the allocated memory "
            f"{_size(allocated_bytes)} is allocated by PyTorch, and 0 bytes is reserved by PyTorch "
            "but unallocated."
        )


def _size(size_bytes: int) -> str:
    """As torch writes it."""
    for unit, unit_bytes in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if size_bytes > unit_bytes:
            return f"{size_bytes / unit_bytes:.2f} {unit}"
    return f"{size_bytes} bytes"
