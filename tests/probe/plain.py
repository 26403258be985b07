"""Plain Python, with the sandbox's settings and no probe. For the project's own scripts only."""

import os
import subprocess
import sys
import tempfile
import textwrap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from gradclinic_worker.probe.spots import WORK_FOLDER
from gradclinic_worker.sandbox.installation import Installation


class PlainRun(NamedTuple):
    exit_code: int
    stdout: str
    stderr: str


@contextmanager
def plain_python(stock_malloc: bool = False) -> Iterator[Callable[[str], PlainRun]]:
    """Gives a function that runs a script. torch is loaded once, for all of the runs."""
    environment = {**os.environ, **Installation.find().environment()}
    environment["PYTHONPATH"] = str(Path(__file__).with_name("plain_python"))
    del environment["PYTHONHOME"]
    if stock_malloc:
        del environment["GLIBC_TUNABLES"]

    def run(code: str) -> PlainRun:
        assert server.stdin and server.stdout
        Path(folder, "script.py").write_text(textwrap.dedent(code).lstrip("\n"))
        print(file=server.stdin, flush=True)
        exit_code = int(server.stdout.readline())
        streams = (Path(folder, name).read_text() for name in ("stdout", "stderr"))
        return PlainRun(exit_code, *(text.replace(folder, WORK_FOLDER) for text in streams))

    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(
            [sys.executable, "script.py"],
            cwd=folder,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as server,
    ):
        yield run
