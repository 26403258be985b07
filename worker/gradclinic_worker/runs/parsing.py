"""Parses and edits a project's files, which is done only in the sandbox."""

from collections.abc import Collection, Sequence
from typing import Any

from gradclinic_worker.edits import Edit
from gradclinic_worker.runs.runner import Runner
from gradclinic_worker.source.flattening import flatten
from gradclinic_worker.source.outline import Outline
from gradclinic_worker.source.project import Changes, Project

# By its path, so that LibCST is never loaded outside the sandbox.
_REWRITE = "gradclinic_worker.edits.rewriting.editor.rewrite"


def outline_of(project: Project, runner: Runner, names: Collection[str]) -> Outline:
    return Outline(_texts_of(project, names), lambda texts: runner.call(flatten, texts=texts))


def expect_outline(project: Project, runner: Runner) -> None:
    """Most scripts run each of the files that they import."""
    runner.expect_call(flatten, texts=list(_texts_of(project, project.imported).values()))


def rewritten(
    project: Project, runner: Runner, forms: Sequence[Sequence[Edit]]
) -> list[Changes | None]:
    """What each list of edits changes. None where the edits do not apply."""
    edits = [[each.as_json() for each in form] for form in forms]
    texts = _texts_of(project, {str(each["file"]) for form in edits for each in form})
    found: Any = edits and runner.call(_REWRITE, texts=texts, proposals=edits)
    return [each or None for each in found or [None] * len(edits)]


def _texts_of(project: Project, names: Collection[str]) -> dict[str, str]:
    return {name: text for name, text in project.texts.items() if name in names}
