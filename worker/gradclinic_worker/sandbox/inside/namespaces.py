"""The two tiers within bubblewrap. In both, the warden is process 1 of the job's namespaces."""

import contextlib
import math
import os
import resource
import signal
from collections.abc import Sequence
from pathlib import Path

from gradclinic_worker.sandbox.inside import linux, loopback, memory_use, refusals, rlimits, seccomp
from gradclinic_worker.sandbox.inside.limits import (
    MAX_PROCESSES,
    MAX_PROCESSES_WITH_LOOPBACK,
    SOCKET_BYTES,
    TMPFS_BYTES,
    TMPFS_FILES,
    TMPFS_FOLDERS,
)


class SingleUseNamespaces:
    """bubblewrap has made them for one job, so the server itself becomes the warden."""

    def __init__(self, has_gpu: bool) -> None:
        self.may_outlast_report = not has_gpu
        self._has_gpu = has_gpu
        self._filter = seccomp.Filter(refusals.WITH_A_GPU if has_gpu else refusals.ON_EVERY_TIER)
        self._without_loopback = seccomp.Filter(refusals.WITHOUT_LOOPBACK)
        self._has_loopback = False

    def fork_warden(self) -> int:
        return 0

    def furnish(self) -> None:
        pass

    def confine_early(self) -> None:
        linux.drop_capabilities()
        rlimits.lower(resource.RLIMIT_NPROC, MAX_PROCESSES_WITH_LOOPBACK)
        self._filter.install()

    def set_up(self) -> None:
        pass

    def confine_late(self) -> None:
        pass

    def open_loopback(self) -> None:
        """bubblewrap has brought it up."""
        self._has_loopback = True

    def confine_network(self, has_loopback: bool) -> None:
        if not has_loopback:
            rlimits.lower(resource.RLIMIT_NPROC, MAX_PROCESSES)
            self._without_loopback.install()

    def processes(self, script_pid: int) -> Sequence[int]:
        return [pid for pid in linux.visible_processes() if pid != 1]

    def stored_bytes(self, pids: Sequence[int]) -> float:
        usages = [os.statvfs(folder) for folder in TMPFS_FOLDERS]
        # bubblewrap has no option that limits them.
        if any(usage.f_files - usage.f_ffree > TMPFS_FILES for usage in usages):
            return math.inf
        file_bytes = sum((usage.f_blocks - usage.f_bfree) * usage.f_frsize for usage in usages)
        sockets = int(Path("/proc/net/sockstat").read_text().split()[2])  # "sockets: used 3"
        shared_bytes = memory_use.mapped_shared_bytes(pids) if self._has_gpu else 0
        queued_bytes = loopback.queued_bytes() if self._has_loopback else 0
        return file_bytes + sockets * SOCKET_BYTES + shared_bytes + queued_bytes

    def kill(self, script_pid: int) -> None:
        # To process 1, -1 is every other process of its own pid namespace.
        if os.getpid() != 1:
            raise RuntimeError("the warden is not in a pid namespace of its own")
        with contextlib.suppress(ProcessLookupError):
            os.kill(-1, signal.SIGKILL)

    def clean_up(self) -> None:
        pass


class NestedNamespaces(SingleUseNamespaces):
    """Each warden is forked into new ones, and mounts what bubblewrap would have."""

    def __init__(self, has_gpu: bool) -> None:
        super().__init__(has_gpu)
        self._owner = os.getuid(), os.getgid()
        self._rehearse()

    def fork_warden(self) -> int:
        return linux.fork_into_new_namespaces(seccomp.number_of("clone"))

    def furnish(self) -> None:
        uid, gid = self._owner
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{uid} {uid} 1")
        Path("/proc/self/gid_map").write_text(f"{gid} {gid} 1")
        plain = linux.MS_NOSUID | linux.MS_NODEV
        linux.mount("proc", "/proc", plain | linux.MS_NOEXEC)
        for folder in TMPFS_FOLDERS:
            linux.mount("tmpfs", folder, plain, f"size={TMPFS_BYTES},nr_inodes={TMPFS_FILES}")

    def open_loopback(self) -> None:
        super().open_loopback()
        loopback.bring_up()

    def _rehearse(self) -> None:
        """A refusal then shows before the seconds that torch takes to load."""
        pid = self.fork_warden()
        if pid == 0:
            try:
                self.furnish()
            except OSError as error:
                os._exit(error.errno or 1)
            os._exit(0)
        number = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        if number > 0:
            raise OSError(number, f"mount in nested namespaces: {os.strerror(number)}")
