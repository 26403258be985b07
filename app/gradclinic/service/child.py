"""A process that `serve` starts, restarts and stops."""

import ctypes
import logging
import os
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

PR_SET_PDEATHSIG = 1
SHORTEST_PAUSE_S = 0.25
LONGEST_PAUSE_S = 8.0
STEADY_AFTER_S = 10.0

log = logging.getLogger(__name__)


@dataclass
class Child:
    name: str
    command: Sequence[str]
    environment: Mapping[str, str]
    inherited_fds: Sequence[int] = ()
    directory: Path | None = None
    may_print: bool = False
    """Standard output is otherwise for the address alone."""
    leftovers: str | None = None
    """A pattern for files in `directory` that a killed run leaves, to remove before each start."""

    _process: subprocess.Popen[bytes] = field(init=False)
    _started_at: float = field(init=False, default=0)
    _restart_at: float | None = field(init=False, default=None)
    _pause_s: float = field(init=False, default=SHORTEST_PAUSE_S)

    def start(self) -> None:
        if self.directory and self.leftovers:
            for path in self.directory.glob(self.leftovers):
                path.unlink(missing_ok=True)
        parent, prctl = os.getpid(), ctypes.CDLL(None).prctl

        def die_with_parent() -> None:
            prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
            if os.getppid() != parent:
                os._exit(1)

        self._process = subprocess.Popen(
            self.command,
            env=self.environment,
            cwd=self.directory,
            pass_fds=self.inherited_fds,
            stdin=subprocess.DEVNULL,
            stdout=None if self.may_print else subprocess.DEVNULL,
            # Out of reach of Ctrl-C, so that `serve` decides the order in which they stop.
            start_new_session=True,
            preexec_fn=die_with_parent,
        )
        self._started_at, self._restart_at = time.monotonic(), None

    @property
    def exit_status(self) -> int | None:
        return self._process.poll()

    def keep_alive(self) -> None:
        """Start it again if it has ended: at once, or after longer pauses if it keeps ending."""
        if self.exit_status is None:
            return
        now = time.monotonic()
        if self._restart_at is None:
            log.warning("restarting", extra={"child": self.name, "status": self.exit_status})
            if now - self._started_at > STEADY_AFTER_S:
                self._pause_s = SHORTEST_PAUSE_S
            self._restart_at = now + self._pause_s
            self._pause_s = min(2 * self._pause_s, LONGEST_PAUSE_S)
        elif now >= self._restart_at:
            self.start()

    def ask_to_stop(self) -> None:
        self._process.terminate()

    def kill(self) -> None:
        if self.exit_status is None:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
