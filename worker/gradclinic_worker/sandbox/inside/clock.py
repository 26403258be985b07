"""A job's own time: what it would have taken on this machine with nothing else running."""

import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from gradclinic_worker.sandbox.inside.limits import MAX_SLOWDOWN

_TICK_S = 1 / os.sysconf("SC_CLK_TCK")
# Threads that work within one window are taken to work side by side, as they would on free cores.
_WINDOW_S = 0.5
# Running, waiting for a core, or waiting for the disk.
_BUSY_STATES = (b"R", b"D")


class JobClock:
    """Counts CPU time, and the time in which every thread sleeps. Waiting for a core is free."""

    def __init__(self, pids: Sequence[int]) -> None:
        self._cores = len(os.sched_getaffinity(0))
        self._started = self._read_at = time.monotonic()
        self._cpu_s = {thread: cpu_s for thread, cpu_s, _ in _threads(pids)}
        self._window: dict[str, float] = {}
        self._settled_s = 0.0

    @property
    def wall_s(self) -> float:
        return self._read_at - self._started

    @property
    def spent_s(self) -> float:
        """It never stands still, so that every limit also bounds the wall time."""
        return max(min(self._own_s, self.wall_s), self.wall_s / MAX_SLOWDOWN)

    @property
    def is_starved(self) -> bool:
        return self._own_s < self.wall_s / MAX_SLOWDOWN

    def read(self, pids: Sequence[int]) -> None:
        now, before_s, threads = time.monotonic(), self._window_s, list(_threads(pids))
        for thread, cpu_s, _ in threads:
            used_s = max(cpu_s - self._cpu_s.get(thread, 0), 0)
            self._window[thread] = self._window.get(thread, 0) + used_s
        # Earlier readings stay, as a thread may be missed once while another ends.
        self._cpu_s.update((thread, cpu_s) for thread, cpu_s, _ in threads)
        states = {state for _, _, state in threads} - {b"Z"}
        if states and states.isdisjoint(_BUSY_STATES):
            self._settled_s += max(now - self._read_at - (self._window_s - before_s), 0)
        if self._window_s > _WINDOW_S:
            self._settled_s += self._window_s
            self._window.clear()
        self._read_at = now

    @property
    def _own_s(self) -> float:
        return self._settled_s + self._window_s

    @property
    def _window_s(self) -> float:
        used_s = self._window.values()
        return max(max(used_s, default=0), sum(used_s) / self._cores)


def _threads(pids: Sequence[int]) -> Iterator[tuple[str, float, bytes]]:
    """Each one's id, CPU time and state."""
    for pid in pids:
        try:
            for thread in Path(f"/proc/{pid}/task").iterdir():
                # A thread chooses its own name, which ends at the last bracket.
                state, *figures = (thread / "stat").read_bytes().rpartition(b")")[2].split()
                yield thread.name, (int(figures[10]) + int(figures[11])) * _TICK_S, state
        except (FileNotFoundError, ProcessLookupError):
            continue  # it has just ended
