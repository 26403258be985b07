"""The Landlock tier: a job among the host's own files and processes, kept from touching them."""

import contextlib
import os
import resource
import signal
from collections.abc import Sequence
from pathlib import Path

from gradclinic_worker.probe import data_loading
from gradclinic_worker.sandbox.inside import (
    landlock,
    linux,
    refusals,
    rlimits,
    scratch,
    seccomp,
)
from gradclinic_worker.sandbox.inside.limits import MAX_PROCESSES, TMPFS_BYTES

_ALSO_READABLE = (
    "/dev/random",
    "/dev/urandom",
    "/proc/cpuinfo",
    "/proc/meminfo",
    "/proc/self",
    "/proc/stat",
    "/proc/vmstat",
)
# They need /dev/shm and named sockets, which here lead to other jobs and to the user's programs.
_NO_WORKERS = "gradclinic: this sandbox has no DataLoader workers, so num_workers is taken as 0."


class SharedHost:
    """A job's processes are its process group, which seccomp lets none of them leave."""

    may_outlast_report = False  # the next run needs its folder

    def __init__(self, readable: Sequence[str], listable: Sequence[str] = ()) -> None:
        landlock.require()
        self._filter = seccomp.Filter(refusals.ON_EVERY_TIER)
        self._folder = Path(os.environ["TMPDIR"])
        self._has_folder = False
        self._rights = {
            **dict.fromkeys(listable, landlock.LIST),
            **dict.fromkeys([*readable, *_ALSO_READABLE], landlock.READ),
            **dict.fromkeys([os.devnull, str(self._folder)], landlock.WRITE),
        }

    def fork_warden(self) -> int:
        return os.fork()

    def furnish(self) -> None:
        linux.prctl(linux.PR_SET_CHILD_SUBREAPER, 1)

    def confine_early(self) -> None:
        linux.prctl(linux.PR_SET_PDEATHSIG, signal.SIGKILL)
        linux.drop_capabilities(but=linux.CAP_DAC_READ_SEARCH)
        rlimits.lower(resource.RLIMIT_FSIZE, TMPFS_BYTES)
        self._filter.install()
        seccomp.Filter(refusals.on_a_shared_host(os.getpid())).install()
        data_loading.do_without_workers(_NO_WORKERS)

    def set_up(self) -> None:
        self._folder.mkdir(mode=0o700)
        self._has_folder = True

    def confine_late(self) -> None:
        rlimits.lower(resource.RLIMIT_NPROC, _count_this_users_threads() + MAX_PROCESSES)
        # /proc forgets a folder that nobody holds, and Landlock's rule for it goes too.
        os.open("/proc/self", os.O_PATH)
        landlock.restrict_to(self._rights)

    def open_loopback(self) -> None:
        """The only loopback here is the host's, so no job gets one."""

    def confine_network(self, has_loopback: bool) -> None:
        """`confine_early` has refused every socket."""

    def processes(self, script_pid: int) -> Sequence[int]:
        found = []
        for pid in linux.visible_processes():
            with contextlib.suppress(OSError):
                if os.getpgid(pid) == script_pid:
                    found.append(pid)
        return found

    def stored_bytes(self, pids: Sequence[int]) -> float:
        return scratch.used_bytes(self._folder, pids)

    def kill(self, script_pid: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(script_pid, signal.SIGKILL)

    def clean_up(self) -> None:
        if self._has_folder:
            self._has_folder = False
            scratch.remove(self._folder)


def _count_this_users_threads() -> int:
    """Without a user namespace, the process limit counts them all."""
    uid, count = os.getuid(), 0
    for pid in linux.visible_processes():
        with contextlib.suppress(OSError):
            threads = os.stat(f"/proc/{pid}/task")  # noqa: PTH116
            count += threads.st_nlink - 2 if threads.st_uid == uid else 0
    return count
