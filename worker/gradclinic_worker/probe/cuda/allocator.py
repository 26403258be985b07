"""Tells the emulated GPU's memory from the host's, among the CPU allocator's events."""

import math
import threading
from array import array
from collections.abc import Sequence
from time import time_ns

from gradclinic_worker.probe.balance import Event
from gradclinic_worker.probe.device_allocations import HostAndDeviceTracker

BLOCK_BYTES = 512
SCALAR_BYTES = 8
"""Of the tensor that torch wraps a Python number in. It stays on the host."""
HOST, DEVICE, DEVICE_WITH_SCALARS = range(3)


def in_blocks(size_bytes: int) -> int:
    return -(-size_bytes // BLOCK_BYTES) * BLOCK_BYTES


class Usage:
    """What the caching allocator would report."""

    def __init__(self, capacity_bytes: int | None) -> None:
        self.capacity_bytes = capacity_bytes
        self.allocated_bytes = self.peak_bytes = self.reserved_bytes = self.peak_reserved_bytes = 0

    @property
    def room_bytes(self) -> float:
        return (self.capacity_bytes or math.inf) - self.allocated_bytes

    def change(self, size_bytes: int) -> None:
        self.allocated_bytes += in_blocks(size_bytes) if size_bytes > 0 else -in_blocks(-size_bytes)
        if size_bytes > 0:
            self.peak_bytes = max(self.peak_bytes, self.allocated_bytes)
            self.reserved_bytes = max(self.reserved_bytes, self.allocated_bytes)
            self.peak_reserved_bytes = max(self.peak_reserved_bytes, self.reserved_bytes)


class Whereabouts:
    """Where the running operation allocates. Whatever it allocates belongs there."""

    def __init__(self) -> None:
        self.place = HOST
        self.switches: array[int] | None = None
        """Pairs of a time and a place; None while nobody reads them."""
        self._main_thread = threading.get_ident()

    def switch(self, place: int) -> int:
        """Returns the place to switch back to."""
        previous = self.place
        if place != previous and threading.get_ident() == self._main_thread:
            self.place = place
            if self.switches is not None:
                self.switches.extend((time_ns(), place))
        return previous

    def claim_scalars(self) -> None:
        """The running operation's own result has the size of a wrapped number."""
        if self.switches and self.switches[-1] == DEVICE:
            self.switches[-1] = DEVICE_WITH_SCALARS


class DeviceTracker(HostAndDeviceTracker):
    def __init__(self, started_ns: int, whereabouts: Whereabouts, usage: Usage) -> None:
        super().__init__(started_ns)
        self.refusal: tuple[int, int] | None = None
        """The first block that did not fit, and the bytes that were allocated then."""
        self._usage = usage
        self._switches = whereabouts.switches = array("q")
        self._place = HOST
        self._on_device: dict[int, int] = {}

    def absorb(self, events: Sequence[Event]) -> None:
        """Bring the usage up to date, and keep the events for the next chunk."""
        switches, position = self._switches, 0
        for event in events:
            when_ns, address, size = event
            while position < len(switches) and switches[position] <= when_ns:
                self._place = switches[position + 1]
                position += 2
            # An address that is taken again was freed on another thread.
            if freed := self._on_device.pop(address, 0):
                self._book((when_ns, address, -freed))
            is_number = size == SCALAR_BYTES and self._place == DEVICE
            if size > 0 and self._place != HOST and not is_number:
                self._allocate_if_it_fits(event)
            elif size > 0 or not freed:
                self.host_events.append(event)
        self._place = switches[-1] if switches else self._place
        del switches[:]

    def _allocate_if_it_fits(self, event: Event) -> None:
        _, address, size = event
        # On a GPU the operation would have ended at the first block that it did not get.
        if self.refusal is None and in_blocks(size) <= self._usage.room_bytes:
            self._on_device[address] = size
            self._book(event)
        else:
            self.refusal = self.refusal or (size, self._usage.allocated_bytes)

    def _book(self, event: Event) -> None:
        self._usage.change(event[2])
        self.device_events.append(event)
