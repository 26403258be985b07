"""Whether this machine has a core and memory to spare, for a second run of the same job."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_CGROUPS = Path("/sys/fs/cgroup")
_AVAILABLE = re.compile(r"MemAvailable: +(\d+) kB")


def is_a_core_free() -> bool:
    cores = [len(os.sched_getaffinity(0))]
    cores += [quota_us // period_us for quota_us, period_us in _limits("cpu.max")]
    running = int(Path("/proc/loadavg").read_text().split()[3].partition("/")[0])
    return running <= min(cores)  # the caller is among them


def available_bytes() -> int:
    found = _AVAILABLE.search(Path("/proc/meminfo").read_text())
    sizes_bytes = [limit - used for limit, used in _limits("memory.max", "memory.current")]
    return min([int(found[1]) * 1024 if found else 0, *sizes_bytes])


def _limits(*files: str) -> Iterator[list[int]]:
    """The numbers in these files. A container or a systemd unit may have limits on any level."""
    own = Path(Path("/proc/self/cgroup").read_text().rpartition("0::/")[2].strip())
    for group in (own, *own.parents):
        with suppress(OSError, ValueError):  # no limit is written as `max`
            yield [int(e) for name in files for e in (_CGROUPS / group / name).read_text().split()]
