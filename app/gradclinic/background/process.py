"""The background process itself. It is given its listening socket, and does one job at a time."""

import contextlib
import gc
import logging
import os
import socket
import sys
import traceback
from multiprocessing import AuthenticationError
from multiprocessing.connection import Connection

from gradclinic._dispatch import diagnose_at
from gradclinic._errors import GradclinicError
from gradclinic.background import meeting
from gradclinic.projects.bundle import Bundle


class _ToCommand(logging.Handler):
    def __init__(self, connection: Connection) -> None:
        super().__init__(logging.WARNING)
        self._connection = connection

    def emit(self, record: logging.LogRecord) -> None:
        with contextlib.suppress(OSError):
            self._connection.send(("log", self.format(record)))


def serve(listener: socket.socket, key: str, idle_s: float) -> None:
    while True:
        listener.settimeout(idle_s)
        try:
            peer, _ = listener.accept()
        except TimeoutError:
            return
        peer.setblocking(True)
        with (
            contextlib.suppress(OSError, EOFError, AuthenticationError),
            peer,
            meeting.trusted(peer, key, is_server=True) as connection,
        ):
            request, *arguments = connection.recv()
            if request == "stop":
                listener.close()
                os._exit(0)  # the sandbox ends with its parent
            if request == "diagnose":
                idle_s, *job = arguments
                _diagnose(connection, *job)
                gc.collect()  # now, and not in the middle of the next job


def _diagnose(
    connection: Connection, folder: str, code: bytes, bundle: Bundle, options: dict[str, object]
) -> None:
    def tell(progress: object) -> None:
        with contextlib.suppress(OSError):
            connection.send(("progress", progress))

    logging.root.addHandler(handler := _ToCommand(connection))
    answer: tuple[str, object]
    try:
        with contextlib.chdir(folder):
            # A command says no more, so anything to read means that it has gone.
            report = diagnose_at(
                None, code, bundle, on_progress=tell, is_cancelled=connection.poll, **options
            )
        answer = "report", report
    except GradclinicError as error:
        answer = "refusal", str(error)
    except Exception:
        answer = "refusal", f"This is a bug in gradclinic:\n{traceback.format_exc()}"
    finally:
        logging.root.removeHandler(handler)
    connection.send(answer)


if __name__ == "__main__":
    serve(socket.socket(fileno=int(sys.argv[1])), sys.stdin.read(), float(sys.argv[2]))
