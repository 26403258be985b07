"""What the checks of an edit come to, in words."""

from collections.abc import Sequence

from gradclinic_worker.fixes.candidate.edit import Doubt, Edit
from gradclinic_worker.report import Check, EditVerdict
from gradclinic_worker.wording import sentence_case


def verdict(checks: Sequence[Check]) -> EditVerdict:
    failed = [each for each in checks if not each.passed]
    if any(not isinstance(each, Doubt) for each in failed):
        return "rejected"
    return "undecided" if failed else "verified"


def summary(checks: Sequence[Check], edit: Edit | None) -> str:
    failed = sorted((e for e in checks if not e.passed), key=lambda e: isinstance(e, Doubt))
    if failed or edit is None:
        return f"{sentence_case(failed[0].detail)}."
    return "It passes every check. No check can show what the author meant."
