"""Reads the script that a command names, with what goes with it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gradclinic._errors import GradclinicError
from gradclinic.cli import terminal
from gradclinic.cli.flags import Job
from gradclinic.projects.bundle import Bundle, gather
from gradclinic.projects.folder import Folder
from gradclinic.projects.reading import read_script


def path_of(file: str, project: Path | None) -> Path:
    """With --project, the script may be named from there or from here."""
    is_in_project = project is not None and file != "-" and os.path.lexists(project / file)
    return project / file if project and is_in_project else Path(file)


def load(file: str, job: Job) -> tuple[bytes, Bundle]:
    """`file` is `-` for standard input."""
    path = path_of(file, job.project)
    code = read_script(str(path))
    if file == "-":
        return code, bundle_for(code, Folder.chosen(job.project) if job.project else None, job)
    return code, bundle_for(code, Folder.around(path, job.project), job)


def bundle_for(code: bytes, folder: Folder | None, job: Job) -> Bundle:
    named, read, args = job.files or (), job.read or (), job.args or ()
    return gather(code, folder, named=named, read=read, args=args, is_local=job.server is None)


@contextmanager
def refusing() -> Iterator[None]:
    """Ends the command with a message, and without a traceback."""
    try:
        yield
    except GradclinicError as error:
        terminal.fail(str(error))
    except KeyboardInterrupt:
        terminal.fail("Interrupted.", terminal.EXIT_INTERRUPTED)
