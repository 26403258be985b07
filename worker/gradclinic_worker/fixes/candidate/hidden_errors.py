"""Does the edit get rid of the error by catching it, or by leaving code out?"""

import keyword
import re
from collections import Counter
from collections.abc import Iterator

from gradclinic_worker.fixes.candidate.edit import Doubt, Edit
from gradclinic_worker.fixes.candidate.lines import changes, plain, statements
from gradclinic_worker.fixes.trial import Trial
from gradclinic_worker.model.location import Location
from gradclinic_worker.model.report import Check
from gradclinic_worker.model.wording import counted
from gradclinic_worker.source.nodes import NOTHING, Node
from gradclinic_worker.source.project import Project
from gradclinic_worker.trace.line_counts import LineCounts

_CAUGHT, _KEPT = "errors caught", "code left out"
_HANDLER = re.compile(r"^except\b|\bsuppress\(|^finally\b")
_JUMP = re.compile(r"\b(break|continue|SystemExit)\b|\b_?(exit|quit)\(")
_BRANCH = re.compile(r"(if|elif|else|for|while|return|def)\b")
_OWN_CHECK = re.compile(r"(assert|raise)\b")
_COMPARED_CHARACTERS = 40


def checks(edit: Edit, fixed: Trial | None, is_confirmed: bool) -> Iterator[Check]:
    """`fixed` is a run with gradclinic's own fix. `is_confirmed`: the edit gives its results."""
    old, new = edit.before.run.project, edit.after.run.project
    added, removed = changes(old, new)
    gone = _deleted_failing_line(edit, added, removed)
    if gone and not (fixed and _is_deleted(gone, *changes(old, fixed.run.project))):
        kind = Doubt if is_confirmed else Check
        yield kind(name=_KEPT, passed=False, detail=f"it deletes the code that failed, `{gone}`")
        return
    if fixed and fixed.run.project.files == new.files:
        return
    if not is_confirmed:
        yield from _loosened_check(edit)
    yield from _dropped_record(edit, fixed, added, removed)
    counts = edit.line_counts(edit.after)
    if counts is None:
        yield Doubt(name=_KEPT, passed=False, detail="gradclinic could not record which lines ran")
        return
    if any(map(_HANDLER.search, statements(new))):
        yield _caught(edit, counts, has_new_handler=any(map(_HANDLER.search, added)))
    if edit.after.has_ended:
        yield _skipped(edit, counts, fixed, added, is_confirmed)


def _loosened_check(edit: Edit) -> Iterator[Check]:
    changed = {piece.statement for part in edit.parts.all for piece in part.old}
    own = _own_check(edit)
    if own and (own in changed or (own.parent.kind == "if" and own.parent in changed)):
        detail = "it changes the script's own check that failed, which may only hide the cause"
        yield Doubt(name="error avoided", passed=False, detail=detail)


def _own_check(edit: Edit) -> Node:
    """The `assert` or `raise` that ended the script."""
    run = edit.before.run
    statement = run.outline.statement_at(run.error.at) if run.error else NOTHING
    return statement if _OWN_CHECK.match(statement.code) else NOTHING


def _dropped_record(
    edit: Edit, fixed: Trial | None, added: Counter[str], removed: Counter[str]
) -> Iterator[Check]:
    """What a script keeps may be meant for a plot or a file, which are not compared."""
    old = edit.before.run.project
    line = plain(old.line_text(edit.problem.at))
    is_kept_by_fix = fixed and not _is_deleted(line, *changes(old, fixed.run.project))
    if edit.problem.group == "memory" and is_kept_by_fix and _is_deleted(line, added, removed):
        detail = f"it deletes `{line}`, although the problem can be fixed without losing that"
        yield Doubt(name=_KEPT, passed=False, detail=detail)


def _caught(edit: Edit, counts: LineCounts, has_new_handler: bool) -> Check:
    error, project = edit.before.run.error, edit.after.run.project
    raised = [each for each in counts.raised if each.type != "SystemExit"]
    if edit.after.run.error:
        raised = [each for each in raised if each.at not in edit.after.run.error.locations]
    start = error and (error.type, error.message[:_COMPARED_CHARACTERS])
    hidden = [
        each
        for each in raised
        if (each.type, each.message[:_COMPARED_CHARACTERS]) == start
        or (error and each.type == error.type and _is_on_failing_line(edit, each.at))
    ]
    if hidden:
        where = project.line_name(hidden[0].at)
        detail = f"{where} still raises the {hidden[0].type}, and the script only catches it"
        return Check(name=_CAUGHT, passed=False, detail=detail)
    if raised and has_new_handler:
        earlier = edit.line_counts(edit.before)
        known = {(each.type, each.message) for each in earlier.raised} if earlier else set()
        for each in raised:
            if (each.type, each.message) not in known:
                detail = f"{project.line_name(each.at)} raises {each.type}, which is caught"
                return Doubt(name=_CAUGHT, passed=False, detail=detail)
    return Check(name=_CAUGHT, passed=True, detail="the edit hides no error")


def _skipped(
    edit: Edit, counts: LineCounts, fixed: Trial | None, added: Counter[str], is_confirmed: bool
) -> Check:
    project = edit.after.run.project
    ran, kept = _hits(project, counts), statements(project)
    whole = fixed or edit.before
    earlier = edit.line_counts(whole)
    if earlier is None:
        return Doubt(name=_KEPT, passed=False, detail="gradclinic could not record which lines ran")
    hits = _hits(whole.run.project, earlier)
    failing = _failing_lines(edit)
    if (own := _own_check(edit)).code.startswith("raise"):  # a right edit no longer comes there
        for statement in own.siblings if own.parent.kind in ("if", "except") else [own]:
            kept -= Counter(map(plain, statement.code.split("\n")))
    # Another argument may turn a branch off. That is harmless if no result changes.
    is_harmless = is_confirmed and not any(_JUMP.search(e) or _BRANCH.match(e) for e in added)
    for line in failing if is_harmless else [*failing, *hits]:
        if line in kept and hits[line] and not ran[line]:
            # Without a fix to compare with, it may be a line that only ran because of the fault.
            kind = Check if line in failing or (fixed and not is_confirmed) else Doubt
            return kind(name=_KEPT, passed=False, detail=f"`{line}` no longer runs")
    for line in failing[-1:]:
        if line in kept and ran[line] < hits[line] and not is_confirmed:
            detail = f"`{line}`, which failed, runs {counted(ran[line], 'time')} instead of"
            return Doubt(name=_KEPT, passed=False, detail=f"{detail} {hits[line]:,}")
    jump = next((each for each in added if _JUMP.search(each) and ran[each]), None)
    if jump and fixed is None and not edit.fixes_nothing:
        return Doubt(name=_KEPT, passed=False, detail=f"it adds `{jump}`, which skips code")
    return Check(name=_KEPT, passed=True, detail="the edit skips no code")


def _deleted_failing_line(edit: Edit, added: Counter[str], removed: Counter[str]) -> str | None:
    return next((each for each in _failing_lines(edit) if _is_deleted(each, added, removed)), None)


def _is_deleted(line: str, added: Counter[str], removed: Counter[str]) -> bool:
    """A line that was changed, split or merged has most of its names in the new lines."""
    names, new_names = _names(line), _names(" ".join(added))
    return line in removed and 2 * len(names & new_names) < len(names)


def _failing_lines(edit: Edit) -> list[str]:
    """Outermost first."""
    run = edit.before.run
    lines = (plain(run.project.line_text(at)) for at in (run.error.locations if run.error else ()))
    return list(filter(None, lines))


def _is_on_failing_line(edit: Edit, at: Location) -> bool:
    return plain(edit.after.run.project.line_text(at)) in _failing_lines(edit)[-1:]


def _hits(project: Project, counts: LineCounts) -> Counter[str]:
    """By the line's text, as an edit changes the numbers."""
    hits: Counter[str] = Counter()
    for at, count in counts.hits.items():
        hits[plain(project.line_text(at))] += count
    del hits[""]
    return hits


def _names(text: str) -> set[str]:
    names = {name.strip("_") for name in re.findall(r"[^\W\d]\w*", text)}
    return names - {"torch", "self", *keyword.kwlist}
