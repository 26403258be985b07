"""What the checks of an edit come to, in words."""

from collections.abc import Sequence

from gradclinic_worker.fixes.candidate import further_changes
from gradclinic_worker.fixes.candidate.edit import Doubt, Edit
from gradclinic_worker.model.report import Check, EditVerdict
from gradclinic_worker.model.wording import counted, sentence_case

# What an edit does to the script says more than the findings that follow from it.
_MOST_TELLING = (
    "errors caught",
    "outcome",
    "code left out",
    "parameters with finite gradients",
    "runs as written",
)


def verdict(checks: Sequence[Check]) -> EditVerdict:
    failed = [each for each in checks if not each.passed]
    if any(not isinstance(each, Doubt) for each in failed):
        return "rejected"
    return "undecided" if failed else "verified"


def objection(checks: Sequence[Check], edit: Edit | None) -> str:
    order = {name: number for number, name in enumerate(_MOST_TELLING)}
    failed = [each for each in checks if not each.passed]
    check = min(failed, key=lambda e: (isinstance(e, Doubt), order.get(e.name, len(order))))
    reason = f"{sentence_case(check.detail)}."
    is_change = check.name in ("results", "optimizer steps")
    if edit and edit.fixes_nothing and is_change:
        return (
            f"{reason} No problem was found in the script before the edit, so the edit had to "
            "keep its results. Only you can say whether this change is intended."
        )
    if edit is None or not isinstance(check, Doubt):
        return reason
    if check.name == "results":
        return f"{reason} The runs do not show that your edit is as correct as that fix."
    if check.name == further_changes.NAME and not edit.fixes_nothing:
        return f"{reason} Judge the fix alone."
    if check.name == "rival edits" and len(edit.own_fixes) > 1:
        return f"{reason} Only you know which one is right."
    if check.name in ("outcome", "findings above a note") and edit.after.run.outcome == "timeout":
        return f"{reason} Raise `timeout_s`, or let both scripts do less."
    return reason


def proof(edit: Edit, compared: str) -> str:
    """Exactly what the pass shows, and what it does not."""
    after = edit.after
    if after.run.was_stopped:
        extent = f"runs its first {counted(after.run.options.steps or 0, 'training step')}"
    elif after.has_ended:
        extent = "runs to its end"
    else:
        extent = f"runs until the time limit, for {after.effects.backwards:,} backward passes,"
    runs = f"With seed {after.run.options.seed}, the edited script {extent} and has no finding"
    if edit.fixes_nothing:
        return (
            "No problem was found in the script before the edit, so this does not show that the "
            f"edit fixes anything. {runs}. These are the same as before: {compared}."
        )
    gone = f"`{edit.problem.code}`" if edit.problem.code else "The failure"
    start = f"{gone} is gone. {runs} that is an error or a warning."
    standard = edit.problem.standard
    if standard and (found := edit.before.context.experiment(after.run.project, standard)):
        return f"{start} With the edit, {found.in_words}. Other data was not tried."
    if edit.own_fixes and not compared:
        return (
            f"{start} It uses a different value than gradclinic's own fix, so their results "
            "differ. This does not show which value is better."
        )
    if edit.own_fixes:
        return (
            f"{start} These are the same as with gradclinic's own verified fix: {compared}. "
            "This does not show that the model learns well, or that it works on other data."
        )
    if compared:
        return f"{start} These are the same as before: {compared}. Other data was not tried."
    return (
        f"{start} gradclinic has no fix of its own to compare it with, so this does not show that "
        "it computes what you meant."
    )
