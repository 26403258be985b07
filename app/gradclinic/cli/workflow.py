"""`gradclinic run --format github`: finds where the submitted files lie in the repository."""

import os
from collections.abc import Iterable
from pathlib import Path

from gradclinic.cli import inputs, terminal
from gradclinic.render.github import render_github
from gradclinic_worker.intake.decoding import decode
from gradclinic_worker.report import Report


def show(report: Report, file: str, code: bytes, further: Iterable[Path]) -> None:
    # A step may run in another folder, and GitHub still wants paths from the top.
    top = Path(os.environ.get("GITHUB_WORKSPACE", ".")).resolve()
    files: dict[str | None, Path] = {} if file == "-" else {None: Path(file)}
    files |= {inputs.name_in_job(path, Path(file).parent): path for path in further}
    paths = {
        name: path.resolve().relative_to(top).as_posix()
        for name, path in files.items()
        if path.resolve().is_relative_to(top)
    }
    terminal.write(render_github(report, paths, has_lines=report.source.text == decode(code)))
