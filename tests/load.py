"""A busy machine, for as long as a test needs one."""

import contextlib
import os
import subprocess
import sys

from tests.sandbox.helpers import descendants


@contextlib.contextmanager
def crowded_core(rivals=3):
    """Every child of this process, and so every sandbox, shares one core with busy processes."""
    cores = os.sched_getaffinity(0)
    # Each in its own session, as the kernel may share a core out among sessions.
    busy = [
        subprocess.Popen([sys.executable, "-c", "while True: pass"], start_new_session=True)
        for _ in range(rivals)
    ]
    try:
        _move_children_to({max(cores)})
        yield
    finally:
        for process in busy:
            process.kill()
            process.wait()
        _move_children_to(cores)


def _move_children_to(cores):
    for pid in descendants(os.getpid()):
        with contextlib.suppress(OSError):
            os.sched_setaffinity(pid, cores)
