"""`gradclinic verify`: reads the two versions, and prints what the checks say."""

from pathlib import Path
from typing import Any

from gradclinic._errors import GradclinicError
from gradclinic.cli import diagnosis, submitting, terminal, workflow
from gradclinic.cli.flags import Job
from gradclinic.projects import versions
from gradclinic.projects.bundle import Bundle
from gradclinic.projects.folder import Folder, real
from gradclinic.projects.reading import read_script
from gradclinic.render.text.judgement import render_judgement
from gradclinic_worker.model.report import Report

_STANDARD_INPUT = Path("-")
_EXIT_STATUSES = {"verified": 0, "rejected": 1, "undecided": terminal.EXIT_NOT_DIAGNOSED}


def project_of(before: Path, after: Path, entry: str | None, project: Path | None) -> Path | None:
    if before == after == _STANDARD_INPUT:
        raise GradclinicError("Only one of the two scripts can come from standard input.")
    for path in (before, after):
        if entry is None and path.is_dir():
            raise GradclinicError(f"{path} is a folder. Name the script in it with --entry.")
        if entry is not None and not path.is_dir():
            raise GradclinicError(f"{path} is not a folder. With --entry, name two folders.")
    if entry is not None and project is not None:
        raise GradclinicError(
            "With --entry, the two folders are the projects. Leave out --project."
        )
    return project if entry is None else before


def scripts(
    before: Path, after: Path, entry: str | None, project: Path | None
) -> tuple[Path, Path]:
    if entry is not None:
        return before / entry, after / entry
    return submitting.path_of(str(before), project), submitting.path_of(str(after), project)


def load(before: Path, after: Path, project: Path | None, job: Job) -> tuple[bytes, Bundle]:
    """A script from standard input, or from outside the project, runs in the other's place."""
    code = read_script(str(before))
    root = real(project or Path.cwd())
    is_inside = [
        each != _STANDARD_INPUT and real(each).is_relative_to(root) for each in (before, after)
    ]
    is_moved = before == _STANDARD_INPUT or (
        is_inside == [False, True] and not _has_modules(before, code)
    )
    folder = Folder.around(after if is_moved else before, project)
    return code, submitting.bundle_for(code, folder, job)


def _has_modules(script: Path, code: bytes) -> bool:
    return bool(Folder.around(script).modules_imported_by(code))


def candidate(bundle: Bundle, after: Path, copy: Path | None) -> dict[str, Any]:
    """`copy` is the folder of the edited project, if there is one."""
    code = read_script(str(after))
    if copy is not None:
        files = versions.files_in_copy(bundle, code, Folder.around(after, copy))
    else:
        saved = None if after == _STANDARD_INPUT else Folder.around(after)
        files = versions.modules_of_script(bundle, code, saved)
    return versions.candidate(bundle, code, str(after), files)


def show(
    report: Report, report_format: str, before: Path, after: Path, copy: Path | None, bundle: Bundle
) -> None:
    if report_format == "github" and report.candidate:
        workflow.show_judgement(report.candidate, after, copy, bundle)
        return
    if report_format != "text":
        diagnosis.show(report, report_format, script_name=str(before))
        return
    name = "<stdin>" if after == _STANDARD_INPUT else str(after)
    columns, glyphs = terminal.columns(), terminal.glyphs()
    terminal.show(render_judgement(report, columns=columns, glyphs=glyphs, edited_name=name))


def exit_status(report: Report) -> int:
    return _EXIT_STATUSES[report.candidate.verdict if report.candidate else "undecided"]
