"""Does the edit get rid of the error by catching it, or by leaving code out?"""

import keyword
import re
from collections import Counter
from collections.abc import Iterator

from gradclinic_worker.fixes.candidate.edit import Doubt, Edit
from gradclinic_worker.fixes.candidate.lines import changes, plain, statements
from gradclinic_worker.fixes.trial import Trial
from gradclinic_worker.intake.program import Program
from gradclinic_worker.report import Check
from gradclinic_worker.trace.passage import Passage
from gradclinic_worker.wording import counted

_CAUGHT, _KEPT = "errors caught", "code left out"
_HANDLER = re.compile(r"^except\b|\bsuppress\(|^finally\b")
_JUMP = re.compile(r"\b(break|continue|SystemExit)\b|\b_?(exit|quit)\(")
_BRANCH = re.compile(r"(if|elif|else|for|while|return|def)\b")
_COMPARED_CHARACTERS = 40


def checks(edit: Edit, fixed: Trial | None, is_confirmed: bool) -> Iterator[Check]:
    """`fixed` is a run with gradclinic's own fix. `is_confirmed`: the edit gives its results."""
    old, new = edit.before.run.program, edit.after.run.program
    added, removed = changes(old, new)
    gone = _deleted_failing_line(edit, added, removed)
    if gone and not (fixed and _is_deleted(gone, *changes(old, fixed.run.program))):
        kind = Doubt if is_confirmed else Check
        yield kind(name=_KEPT, passed=False, detail=f"it deletes the code that failed, `{gone}`")
        return
    if fixed and fixed.run.program.files == new.files:
        return
    passage = _passage(edit.after)
    if passage is None:
        yield Doubt(name=_KEPT, passed=False, detail="the lines that ran could not be followed")
        return
    if any(map(_HANDLER.search, statements(new))):
        yield _caught(edit, passage, has_new_handler=any(map(_HANDLER.search, added)))
    if edit.after.has_ended:
        yield _skipped(edit, passage, fixed, added, is_confirmed)


def _caught(edit: Edit, passage: Passage, has_new_handler: bool) -> Check:
    error, program = edit.before.run.error, edit.after.run.program
    raised = [each for each in passage.raised if each.type != "SystemExit"]
    if edit.after.run.error:
        raised = [each for each in raised if each.spot not in edit.after.run.error.spots]
    start = error and (error.type, error.message[:_COMPARED_CHARACTERS])
    hidden = [
        each
        for each in raised
        if (each.type, each.message[:_COMPARED_CHARACTERS]) == start
        or (error and each.type == error.type and _is_on_failing_line(edit, each.spot))
    ]
    if hidden:
        where = program.line_name(hidden[0].spot)
        detail = f"{where} still raises the {hidden[0].type}, and the script only catches it"
        return Check(name=_CAUGHT, passed=False, detail=detail)
    if raised and has_new_handler:
        earlier = _passage(edit.before)
        known = {(each.type, each.message) for each in earlier.raised} if earlier else set()
        for each in raised:
            if (each.type, each.message) not in known:
                detail = f"{program.line_name(each.spot)} raises {each.type}, which is caught"
                return Doubt(name=_CAUGHT, passed=False, detail=detail)
    return Check(name=_CAUGHT, passed=True, detail="the edit hides none")


def _skipped(
    edit: Edit, passage: Passage, fixed: Trial | None, added: Counter[str], is_confirmed: bool
) -> Check:
    program = edit.after.run.program
    ran, kept = _hits(program, passage), statements(program)
    whole = fixed or edit.before
    earlier = _passage(whole)
    if earlier is None:
        return Doubt(name=_KEPT, passed=False, detail="the lines that ran could not be followed")
    hits = _hits(whole.run.program, earlier)
    failing = _failing_lines(edit)
    # Another argument may turn a branch off. That is harmless if no result changes.
    is_harmless = is_confirmed and not any(_JUMP.search(e) or _BRANCH.match(e) for e in added)
    for line in failing if is_harmless else [*failing, *hits]:
        if line in kept and hits[line] and not ran[line]:
            # Without a fix to compare with, it may be a line that only ran because of the fault.
            kind = Check if line in failing or (fixed and not is_confirmed) else Doubt
            return kind(name=_KEPT, passed=False, detail=f"`{line}` no longer runs")
    for line in failing[-1:]:
        if line in kept and ran[line] < hits[line] and not is_confirmed:
            detail = f"`{line}`, which failed, runs {counted(ran[line], 'time')} in place of"
            return Doubt(name=_KEPT, passed=False, detail=f"{detail} {hits[line]:,}")
    jump = next((each for each in added if _JUMP.search(each) and ran[each]), None)
    if jump and fixed is None and not edit.mends_nothing:
        return Doubt(name=_KEPT, passed=False, detail=f"it adds `{jump}`, which skips code")
    return Check(name=_KEPT, passed=True, detail="the edit skips none")


def _deleted_failing_line(edit: Edit, added: Counter[str], removed: Counter[str]) -> str | None:
    return next((each for each in _failing_lines(edit) if _is_deleted(each, added, removed)), None)


def _is_deleted(line: str, added: Counter[str], removed: Counter[str]) -> bool:
    """A line that was changed, split or merged has most of its names in the new lines."""
    names, new_names = _names(line), _names(" ".join(added))
    return line in removed and 2 * len(names & new_names) < len(names)


def _failing_lines(edit: Edit) -> list[str]:
    """Outermost first."""
    run = edit.before.run
    lines = (plain(run.program.line_text(spot)) for spot in (run.error.spots if run.error else ()))
    return list(filter(None, lines))


def _is_on_failing_line(edit: Edit, spot: int) -> bool:
    return plain(edit.after.run.program.line_text(spot)) in _failing_lines(edit)[-1:]


def _passage(trial: Trial) -> Passage | None:
    run = trial.run
    trace = run.experiment({"passage": {}}, run.limits.timeout_s)
    is_cut_short = trace.ran_out_of_time and run.outcome != "timeout"
    return None if is_cut_short else trace.facts("passage", Passage)


def _hits(program: Program, passage: Passage) -> Counter[str]:
    """By the line's text, as an edit changes the numbers."""
    hits: Counter[str] = Counter()
    for spot, count in passage.hits.items():
        hits[plain(program.line_text(spot))] += count
    del hits[""]
    return hits


def _names(text: str) -> set[str]:
    names = {name.strip("_") for name in re.findall(r"[^\W\d]\w*", text)}
    return names - {"torch", "self", *keyword.kwlist}
