"""Fixes with a value that could as well be another: a clamp's bound, or a tensor's start."""

import re

from gradclinic_worker.fixes.candidate.edit import Edit
from gradclinic_worker.fixes.candidate.lines import changes, plain
from gradclinic_worker.fixes.search import Candidate

_SMALL_CONSTANT = re.compile(r"\de-0?([4-9]|\d\d)\b|\.(eps|tiny)\b")
_FIRST_VALUES = re.compile(
    r"\binit\.|\b(reset_parameters|zeros?|randn?|uniform|normal)(_|_like)?\("
)


def is_one_of_many(edit: Edit, fix: Candidate) -> bool:
    added, _ = changes(edit.before.run.program, fix.attempts[-1].after.run.program)
    return any(map(_pattern(edit).search, added)) and edit.problem.code.startswith(
        ("nan-", "uninitialized-")
    )


def only_chooses_another(edit: Edit, fix: Candidate) -> bool:
    """Each new line sets such a value, and no line goes but those that the fault is about."""
    program, problem = edit.before.run.program, edit.problem
    added, removed = changes(program, edit.after.run.program)
    spots = (problem.spot, *(spot for spot, _ in problem.related))
    named = {plain(program.line_text(spot)) for spot in spots}
    named.update(changes(program, fix.attempts[-1].after.run.program)[1])
    is_like = bool(added) and all(map(_pattern(edit).search, added)) and set(removed) <= named
    return is_like and is_one_of_many(edit, fix)


def _pattern(edit: Edit) -> re.Pattern[str]:
    return _FIRST_VALUES if edit.problem.code == "uninitialized-tensor" else _SMALL_CONSTANT
