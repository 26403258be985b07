"""Makes every check of an edit, and decides which of them only raise a doubt."""

from collections.abc import Iterator
from dataclasses import dataclass

from gradclinic_worker.fixes import verifier
from gradclinic_worker.fixes.candidate import (
    alone,
    constants,
    further_changes,
    hidden_errors,
    learning,
    same_results,
    unreached_lines,
)
from gradclinic_worker.fixes.candidate.edit import Doubt, Edit
from gradclinic_worker.fixes.candidate.lines import changes, only_reorders
from gradclinic_worker.fixes.checks import work
from gradclinic_worker.fixes.search import Candidate
from gradclinic_worker.model.report import Check

# For a fix with a small constant of our choice, such as that of a clamp.
_LOOSE_TOLERANCE = 0.02
_OF_FIGURES = ("first loss", "losses", "gradient norm")


@dataclass(frozen=True)
class Weighed:
    checks: list[Check]
    compared: str
    """What is the same as with gradclinic's own fix; or as before, if there was no problem."""


def weigh(edit: Edit) -> Weighed:
    fixed = None
    if edit.own_fixes:
        pairs = [(each, _compare(edit, each)) for each in edit.own_fixes]
        fix, found = min(pairs, key=lambda pair: pair[1].difference is not None)
        fixed, beside = fix.attempts[-1].after, list(_beside_own_fix(edit, fix, found))
        is_in_figures = found.difference is not None and found.difference.kind != "work"
        if found.difference and learning.has_many_right_fixes(edit):
            found, beside = same_results.Comparison(None, ""), list(learning.checks(edit, fixed))
        elif is_in_figures and not edit.open_question and constants.only_chooses_another(edit, fix):
            found, beside = same_results.Comparison(None, ""), []
    elif edit.fixes_nothing:
        found = same_results.compare(edit.before, edit.after)
        beside = list(_beside("results", found, "before", ("work", "gradient")))
    elif edit.attempt.proposal.keeps == "results":
        found = same_results.compare(edit.before, edit.after)
        beside = list(_beside("results", found, "before", ("work", "gradient", "loss")))
    else:
        found, beside = same_results.Comparison(None, ""), list(alone.checks(edit))
    is_confirmed = bool(found.compared) and found.difference is None
    checks = [*_usual(edit, is_confirmed), *hidden_errors.checks(edit, fixed, is_confirmed)]
    if edit.after.run.outcome in ("ok", "timeout"):  # the figures of one that broke off say nothing
        checks += beside
    if all(each.passed for each in checks):  # these take further runs
        checks += unreached_lines.checks(edit, fixed)
    if all(each.passed for each in checks):
        checks += further_changes.checks(edit, fixed, is_confirmed)
    return Weighed(checks, found.compared)


def _usual(edit: Edit, is_confirmed: bool) -> Iterator[Check]:
    """Those of a rule's edit. A person may also rename things, and print more."""
    before, after = edit.before, edit.after
    for check in verifier.verify([edit.attempt]):
        if check.name == "printed numbers":
            continue
        if check.passed:
            yield check
        elif check.name in _OF_FIGURES and is_confirmed and edit.own_fixes:
            continue  # as when two backward calls are merged
        elif check.name in _OF_FIGURES and _may_change_first_loss(edit):
            yield Doubt.of(check)
        elif check.name == "optimizer steps":
            counted = list(work.steps(before, after, reads_text=False))
            is_idle = any(not each.steps for each in after.effects.optimizers)
            if fewer := next((each for each in counted if not each.passed), None):
                yield fewer.model_copy(update={"detail": "an optimizer makes fewer steps"})
            elif is_confirmed or not (is_idle or _touches_a_step(edit)):
                yield from counted
            else:
                yield check if is_idle else Doubt.of(check)
        elif check.name == "forward values" and is_confirmed:
            detail = "the forward values that it does not print could not be shown to be the same"
            yield Doubt(name=check.name, passed=False, detail=detail)
        elif check.name == "outcome":
            yield Doubt.of(check) if after.run.outcome == "timeout" else check
        elif check.name == "findings above a note":
            yield check if after.problems else Doubt.of(check)
        else:
            yield check if before.is_recorded and after.is_recorded else Doubt.of(check)


def _touches_a_step(edit: Edit) -> bool:
    pieces = (each for part in edit.parts.all for each in (*part.old, *part.new))
    return any(each.statement.calls("step") for each in pieces)


def _may_change_first_loss(edit: Edit) -> bool:
    """Two losses may be merged, and an in-place write may be moved before the read."""
    only_moves = not any(changes(edit.before.run.project, edit.after.run.project))
    allowed = edit.problem.fix_rules.may_change_first_loss
    return allowed == "always" or (allowed == "by-moving-lines" and only_moves)


def _is_about_a_buffer(edit: Edit) -> bool:
    """Only the author knows whether a gradient is meant to pass through a running statistic."""
    name = str(edit.problem.evidence.get("carried_by")).rpartition(".")[2]
    calls = edit.before.run.outline.calls("register_buffer")
    return any(each.part("args").text == name for each in calls)


def _compare(edit: Edit, fix: Candidate) -> same_results.Comparison:
    tolerance = _LOOSE_TOLERANCE if constants.is_one_of_many(edit, fix) else same_results.TOLERANCE
    return same_results.compare(fix.attempts[-1].after, edit.after, tolerance, edit.before)


def _beside_own_fix(edit: Edit, fix: Candidate, found: same_results.Comparison) -> Iterator[Check]:
    # The same loss with other gradients is a wrong backward. Another loss is another model, and
    # that is known to be wrong only if the rival explanations have lost, or two arguments were
    # in the wrong order.
    rejecting: tuple[str, ...] = ("work", "gradient")
    if edit.open_question or constants.is_one_of_many(edit, fix) or _is_about_a_buffer(edit):
        rejecting = ("work",)
    elif fix.choices or only_reorders(edit.before.run.project, fix.attempts[-1].after.run.project):
        rejecting += ("loss", "result")
    yield from _beside("results", found, "with gradclinic's own fix", rejecting)
    if edit.open_question:
        yield Doubt(name="rival edits", passed=False, detail=_rivals(edit))


def _rivals(edit: Edit) -> str:
    if len(edit.own_fixes) > 1:
        return f"{len(edit.own_fixes)} edits pass the checks, and give different results"
    return f"gradclinic's own best edit is not verified: {edit.open_question}"


def _beside(
    name: str, found: same_results.Comparison, whose: str, rejecting: tuple[str, ...]
) -> Iterator[Check]:
    if found.difference:
        kind = Check if found.difference.kind in rejecting else Doubt
        yield kind(name=name, passed=False, detail=f"{found.difference.detail} {whose}")
    elif found.compared:
        yield Check(name=name, passed=True, detail=f"the same as {whose}: {found.compared}")
    else:
        yield Doubt(name=name, passed=False, detail="the script has no result to compare")
