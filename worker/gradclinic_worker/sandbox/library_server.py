"""The supervisor's end of a fork of the fork server that has imported heavy libraries."""

import json
import select
import socket
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from gradclinic_worker.model.errors import JobCancelledError, SandboxLostError
from gradclinic_worker.sandbox.inside.limits import MESSAGE_BYTES
from gradclinic_worker.sandbox.job import Job, Limits, RunResult, SpareJob

LOAD_PATIENCE_S = 180
_POLL_MS = 100


def libraries_in(request: Mapping[str, Any]) -> tuple[str, ...]:
    return tuple(request.get("libraries", ()))


class LibraryServer:
    """It exits when its control socket closes."""

    def __init__(self, fork_server: socket.socket, names: Sequence[str]) -> None:
        """Returns while the libraries load."""
        self._control, far_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._deadline = time.monotonic() + LOAD_PATIENCE_S
        self._is_loading = True
        self._modules: frozenset[str] | None = None
        """The top-level modules that came with the libraries. None if those failed to load."""
        self._jobs = SpareJob(lambda: Job(self._control))
        self._lock = threading.Lock()
        with far_end:
            try:
                socket.send_fds(fork_server, [" ".join(names).encode()], [far_end.fileno()])
            except OSError as error:
                self.close()
                raise SandboxLostError("The sandbox's fork server has gone.") from error

    @property
    def has_died(self) -> bool:
        """After it had loaded. One that failed to load would only fail again."""
        return self._modules is not None and self._has_spoken(0)

    def can_run(self, request: Mapping[str, Any], is_cancelled: Callable[[], bool]) -> bool:
        """Waits for the libraries. A project's own `datasets.py` must not give way to a library."""
        while self._is_loading:
            if is_cancelled():
                raise JobCancelledError
            with self._lock:
                self._listen_for_greeting()
        return self._modules is not None and self._modules.isdisjoint(_own_modules(request))

    def run(
        self,
        request: Mapping[str, object],
        limits: Limits,
        is_cancelled: Callable[[], bool],
        *,
        keeps_spare: bool,
    ) -> RunResult:
        job = self._jobs.take() if keeps_spare else Job(self._control)
        return job.run(request, limits, is_cancelled)

    def close(self) -> None:
        self._jobs.close()
        self._control.close()

    def _listen_for_greeting(self) -> None:
        if not self._is_loading:  # another run has heard it
            return
        if self._has_spoken(_POLL_MS):
            greeting = self._control.recv(MESSAGE_BYTES)
            self._modules = frozenset(json.loads(greeting)) if greeting else None
            self._is_loading = False
        elif time.monotonic() > self._deadline:
            self._is_loading = False
            self.close()

    def _has_spoken(self, timeout_ms: int) -> bool:
        """Hanging up counts too."""
        poller = select.poll()
        poller.register(self._control, select.POLLIN)
        return bool(poller.poll(timeout_ms))


def _own_modules(request: Mapping[str, Any]) -> set[str]:
    """The names that the project's Python files can be imported by."""
    paths = [name for name in request.get("files", ()) if name.endswith(".py")]
    beside_script = paths[0][: paths[0].rfind("/") + 1] if paths else ""
    return {
        path.removeprefix(folder).removesuffix(".py").partition("/")[0]
        for path in paths
        for folder in ("", beside_script)
        if path.startswith(folder)
    }
