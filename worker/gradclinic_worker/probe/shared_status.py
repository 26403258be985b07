"""A page of memory that the probe shares with the warden, and that outlasts any kill."""

import mmap
import signal

STOP_SIGNAL = signal.SIGRTMIN + 7
"""Tells the probe that the time is up."""

SPOT, HIT, PROBE_TIME_US, CHILD_WENT_BACKWARD, EXITS, EXIT_CODE = range(6)


class SharedStatus:
    def __init__(self) -> None:
        self.cells = memoryview(mmap.mmap(-1, mmap.PAGESIZE)).cast("q")

    @property
    def position(self) -> tuple[int, int]:
        """The spot that is running, and how many times it has been entered: 0 if only sampled."""
        return self.cells[SPOT], self.cells[HIT]

    @property
    def probe_time_s(self) -> float:
        """Time that the probe has taken, which the script's own limit does not count."""
        return self.cells[PROBE_TIME_US] / 1e6

    def claim_time(self, probe_time_s: float) -> None:
        self.cells[PROBE_TIME_US] = max(self.cells[PROBE_TIME_US], int(probe_time_s * 1e6))

    @property
    def exit_code(self) -> int | None:
        """Of a script that has begun to exit."""
        return self.cells[EXIT_CODE] & 0xFF if self.cells[EXITS] else None

    def announce_exit(self, status: int) -> None:
        self.cells[EXIT_CODE], self.cells[EXITS] = status & 0xFF, True
