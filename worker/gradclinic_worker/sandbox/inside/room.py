"""Whether this machine has a core and memory to spare, for a second run of the same job."""

import os
import re
from contextlib import suppress
from pathlib import Path

_CGROUP = Path("/sys/fs/cgroup")
_AVAILABLE = re.compile(r"MemAvailable: +(\d+) kB")


def is_a_core_free() -> bool:
    running = int(Path("/proc/loadavg").read_text().split()[3].partition("/")[0])
    return running <= len(os.sched_getaffinity(0))  # the caller is among them


def available_bytes() -> int:
    found = _AVAILABLE.search(Path("/proc/meminfo").read_text())
    sizes_bytes = [int(found[1]) * 1024 if found else 0]
    # A container or a systemd unit may have a limit of its own, on any level.
    own = Path("/proc/self/cgroup").read_text().rpartition("0::/")[2].strip()
    for group in (Path(own), *Path(own).parents):
        with suppress(OSError, ValueError):  # no limit is written as `max`
            limit, used = ((_CGROUP / group / f"memory.{each}") for each in ("max", "current"))
            sizes_bytes.append(int(limit.read_text()) - int(used.read_text()))
    return min(sizes_bytes)
