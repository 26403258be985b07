"""The GPU's memory, from the events of torch's caching allocator."""

import bisect
from collections.abc import Sequence

import torch

from gradclinic_worker.probe.balance import Event
from gradclinic_worker.probe.device_allocations import HostAndDeviceTracker
from gradclinic_worker.probe.private import gpu
from gradclinic_worker.probe.spots import Json


class CachingAllocator:
    """No question here starts CUDA, or reaches the GPU."""

    def stop_events(self) -> list[gpu.Reading]:
        return gpu.stop_allocator_events()

    def totals_bytes(self) -> tuple[int, int]:
        """Allocated, and reserved."""
        figures = torch.cuda.memory_stats(0)
        allocated_bytes = figures.get("allocated_bytes.all.current", 0)
        return allocated_bytes, figures.get("reserved_bytes.all.current", 0)

    def live_blocks(self) -> dict[int, int]:
        """Each one's size, by its address."""
        segments = torch.cuda.memory_snapshot()
        blocks = (block for segment in segments for block in segment["blocks"])
        return {
            each["address"]: each["size"] for each in blocks if each["state"] == "active_allocated"
        }


class GpuTracker(HostAndDeviceTracker):
    """A block has the size that the allocator gave it, so totals are `memory_allocated()`."""

    def __init__(self, started_ns: int, allocator: CachingAllocator) -> None:
        super().__init__(started_ns)
        self._allocator = allocator
        self._origin_ns = started_ns
        self._reserved_after: dict[Event, int] = {}
        """Has the GPU's events among those that were last handed out."""
        self._live: dict[int, int] = {}
        self._reservations: list[tuple[int, int]] = [(0, 0)]
        """A time in microseconds, and the bytes reserved from then on."""

    def stop_events(self, _with_addresses: bool) -> list[Event]:
        events = []
        for time_ns, address, size, reserved_bytes in self._allocator.stop_events():
            events.append(event := (time_ns, address, size))
            if reserved_bytes is not None:
                self._reserved_after[event] = reserved_bytes
        return events

    def absorb(self, events: Sequence[Event]) -> None:
        for event in events:
            if event in self._reserved_after:
                self._book(event)
                self._reserve(event[0], self._reserved_after[event])
            else:
                self.host_events.append(event)
        self._reserved_after.clear()

    def chunk(self, events: Sequence[Event], log: Sequence[int], now: int) -> Json:
        self.absorb(events)
        self._catch_up(now)
        record = super().chunk((), log, now)
        reservations, self._reservations = self._reservations, self._reservations[-1:]
        if record.get("on_device"):
            times_us = [time_us for time_us, _ in reservations]
            latest = (bisect.bisect(times_us, point[0]) - 1 for point in record["points"])
            record["reserved"] = [reservations[max(index, 0)][1] for index in latest]
            record["most_reserved"] = max(size_bytes for _, size_bytes in reservations)
        return record

    def _book(self, event: Event) -> None:
        _, address, size = event
        if size > 0:
            self._live[address] = size
        else:
            self._live.pop(address, None)
        self.device_events.append(event)

    def _reserve(self, time_ns: int, size_bytes: int) -> None:
        last_us, last_bytes = self._reservations[-1]
        if size_bytes != last_bytes:
            self._reservations.append(
                (max(last_us, (time_ns - self._origin_ns) // 1000), size_bytes)
            )

    def _catch_up(self, now: int) -> None:
        """No event tells of `empty_cache`, of other threads, or of what a script's profiler saw."""
        allocated_bytes, reserved_bytes = self._allocator.totals_bytes()
        self._reserve(now, reserved_bytes)
        if allocated_bytes != sum(self._live.values()):
            known, live = set(self._live.items()), set(self._allocator.live_blocks().items())
            for address, size in known - live:
                self._book((now, address, -size))
            for address, size in live - known:
                self._book((now, address, size))
