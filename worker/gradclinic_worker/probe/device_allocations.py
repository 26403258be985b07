"""The tracker of a script that has a GPU, real or emulated, beside the host."""

import abc
from collections.abc import Sequence

from gradclinic_worker.probe.allocations import AllocationTracker
from gradclinic_worker.probe.balance import Event
from gradclinic_worker.probe.spots import Json


class HostAndDeviceTracker(AllocationTracker, abc.ABC):
    """Reports the host until something is on the device, and from then on the device alone."""

    needs_addresses = True  # a tensor and its copy on the device have the same size

    def __init__(self, started_ns: int) -> None:
        super().__init__(started_ns)
        self.device_events: list[Event] = []
        self.host_events: list[Event] = []
        self._host = AllocationTracker(started_ns)
        self._host.needs_addresses = True
        # A leak on the host is still a leak.
        self._host.balance.line_peaks = self.balance.line_peaks
        self._host.balance.collected_bytes = self.balance.collected_bytes
        self._is_used = False

    @abc.abstractmethod
    def absorb(self, events: Sequence[Event]) -> None:
        """Keep each event for the next chunk, as the device's or as the host's."""

    def chunk(self, events: Sequence[Event], log: Sequence[int], now: int) -> Json:
        self.absorb(events)
        self._is_used |= bool(self.device_events)
        on_host = self._host.chunk(self.host_events, log, now)
        on_device = super().chunk(self.device_events, log, now)
        self.host_events, self.device_events = [], []
        balances = (self.balance, self._host.balance)
        self.balance.last_new_work_ns = max(each.last_new_work_ns for each in balances)
        if self._is_used:
            return {**on_device, "on_device": True}
        self.balance.discard_points()
        return on_host
