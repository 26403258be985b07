"""Decides whether an edited script is a fix. That it runs proves nothing."""

from collections.abc import Sequence

from gradclinic_worker.fixes.checks import ending, forward, learning, memory, results, work
from gradclinic_worker.fixes.trial import Attempt
from gradclinic_worker.model.report import Check


def verify(attempts: Sequence[Attempt]) -> list[Check]:
    """Each attempt starts from the one before. They make a fix if every check is passed."""
    before, after = attempts[0].before, attempts[-1].after
    must_reach_all = any(each.problem.fix_rules.reaches_every_weight for each in attempts)
    checks = [
        ending.outcome(before, after),
        ending.findings(before, after),
        *work.reach(before, after, [each.proposal for each in attempts]),
        *_steps(attempts),
        *work.gradients(before, after, must_reach_all),
    ]
    for number, attempt in enumerate(attempts, 1):
        for check in _of_one_edit(attempt):
            suffix = f" (edit {number})" if len(attempts) > 1 else ""
            checks.append(check.model_copy(update={"name": check.name + suffix}))
    return checks


def is_step_forward(attempt: Attempt) -> bool:
    """The edit fixes its own problem and harms nothing, so the next problem may be tried."""
    before, after = attempt.before, attempt.after
    forward.expect(attempt)
    if not ending.is_progress(attempt):
        return False
    checks = _of_one_edit(attempt)
    if not attempt.proposal.uncovers:  # else `verify` judges these, once all is fixed
        checks += [*work.reach(before, after, [attempt.proposal]), *_steps([attempt])]
    return all(check.passed for check in checks)


def _steps(attempts: Sequence[Attempt]) -> list[Check]:
    if any(each.problem.fix_rules.may_step_less for each in attempts):
        return []
    # A run that was fit for an experiment has counts to compare, and its scheduler may move.
    reads_text = all(each.problem.standard is None for each in attempts)
    return list(work.steps(attempts[0].before, attempts[-1].after, reads_text))


def _of_one_edit(attempt: Attempt) -> list[Check]:
    return [
        *ending.later_lines(attempt),
        *work.continuity(attempt.before, attempt.after),
        *results.unchanged(attempt),
        *forward.unchanged(attempt),
        *memory.improved(attempt),
        *learning.improved(attempt),
    ]
