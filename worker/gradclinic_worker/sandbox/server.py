"""The supervisor's end of one fork server."""

import contextlib
import json
import os
import select
import signal
import socket
import subprocess
import tempfile
from collections.abc import Sequence
from typing import Any

from gradclinic_worker.sandbox.inside.limits import MESSAGE_BYTES
from gradclinic_worker.sandbox.job import Job
from gradclinic_worker.sandbox.library_server import LibraryServer
from gradclinic_worker.sandbox.remedies import failure_from

BOOT_PATIENCE_S = 180
EXIT_PATIENCE_S = 10


class Server:
    """It exits when its control socket closes, so it cannot outlive this process.

    bubblewrap's --die-with-parent would tie it to the launching thread instead.
    """

    def __init__(self, command: Sequence[str], settings: dict[str, object]) -> None:
        """Returns while the server boots."""
        self._greeting = b""
        self._control, far_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._parsers, far_parsers = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._printed = tempfile.TemporaryFile()  # noqa: SIM115
        with far_end, far_parsers:
            fds = {"control_fd": far_end.fileno(), "parsers_fd": far_parsers.fileno()}
            self._process = subprocess.Popen(
                [*command, json.dumps({**settings, **fds})],
                stdin=subprocess.DEVNULL,
                stdout=self._printed,
                stderr=self._printed,
                cwd="/",
                env={},
                umask=0o022,
                pass_fds=list(fds.values()),
                start_new_session=True,  # no terminal to read or to type into
            )

    @property
    def has_ended(self) -> bool:
        return _has_hung_up(self._control)

    @property
    def have_parsers_ended(self) -> bool:
        return _has_hung_up(self._parsers)

    def await_greeting(self) -> Any:
        self._greeting = self._greeting or self._receive_greeting()
        return json.loads(self._greeting)

    def _receive_greeting(self) -> bytes:
        self._control.settimeout(BOOT_PATIENCE_S)
        try:
            greeting = self._control.recv(MESSAGE_BYTES)
        except TimeoutError:
            raise failure_from(f"torch did not load within {BOOT_PATIENCE_S} s") from None
        if not greeting:
            # Python closes the socket as it unwinds, and prints the reason only after that.
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(EXIT_PATIENCE_S)
            self._printed.seek(0)
            raise failure_from(self._printed.read().decode(errors="replace"))
        return greeting

    def new_job(self) -> Job:
        return Job(self._control)

    def new_parsing_job(self) -> Job:
        return Job(self._parsers)

    def with_libraries(self, names: Sequence[str]) -> LibraryServer:
        return LibraryServer(self._control, names)

    def close(self) -> None:
        self._parsers.close()
        self._control.close()
        self._printed.close()
        try:
            # One that is still loading torch would not notice the hang-up for seconds.
            self._process.wait(EXIT_PATIENCE_S if self._greeting else 0)
        except subprocess.TimeoutExpired:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()


def _has_hung_up(connection: socket.socket) -> bool:
    poller = select.poll()
    try:
        poller.register(connection, select.POLLRDHUP)
    except ValueError:  # another thread has closed it
        return True
    return bool(poller.poll(0))
