"""Judges someone's edit of a model that did not learn, where it differs from gradclinic's own."""

from collections.abc import Iterator

from gradclinic_worker import rules
from gradclinic_worker.fixes.candidate.edit import Doubt, Edit
from gradclinic_worker.fixes.checks.results import FIRST_LOSS_TOLERANCE, difference
from gradclinic_worker.fixes.trial import Trial
from gradclinic_worker.model.report import Check
from gradclinic_worker.model.wording import counted


def has_many_right_fixes(edit: Edit) -> bool:
    """Another rate, seed or order gives other figures, so they need not be those of our fix."""
    return edit.problem.standard is not None or edit.problem.fix_rules.may_step_less


def checks(edit: Edit, fixed: Trial) -> Iterator[Check]:
    """Beside the experiment, which the verifier makes. `fixed` has gradclinic's own fix."""
    problem = edit.problem
    if any(each.code == problem.code for each in rules.find_problems(edit.after.context)):
        detail = f"the script still has `{problem.code}`, and the edit only makes up for it"
        yield Check(name="cause", passed=False, detail=detail)
    own, given = (each.context.learning.total_steps for each in (fixed, edit.after))
    # A scaler skips a step now and then, and a stream may be shared out unevenly.
    if abs(given - own) > max(2, own // 20):
        detail = f"it makes {counted(given, 'step')}, against {own:,} with gradclinic's own fix"
        yield Doubt(name="training steps", passed=False, before=own, after=given, detail=detail)
    yield from _same_start(edit, fixed)


def _same_start(edit: Edit, fixed: Trial) -> Iterator[Check]:
    """Easier data or a hint at the label also makes a model learn, and shows in the first loss."""
    old, own, given = (next(iter(e.effects.losses), None) for e in (edit.before, fixed, edit.after))
    if old and given and difference(old, own) <= FIRST_LOSS_TOLERANCE < difference(old, given):
        detail = (
            "it changes the data, the model or the loss, which gradclinic's own fix leaves alone"
        )
        yield Doubt(name="first loss", passed=False, before=old, after=given, detail=detail)
