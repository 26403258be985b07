"""Does the edited script behave as it does with gradclinic's own fix?

The script before may have stopped at its first step. A run with a fix shows the rest.
"""

from collections.abc import Iterator

from gradclinic_worker.fixes.candidate.edit import Doubt, Edit
from gradclinic_worker.fixes.checks import results
from gradclinic_worker.fixes.edits import Proposal
from gradclinic_worker.fixes.trial import Attempt
from gradclinic_worker.report import Check

NAME = "beside gradclinic's own fix"


def checks(edit: Edit) -> Iterator[Check]:
    for fix in edit.own_fixes[:1]:
        like = Attempt(
            edit.problem, Proposal("", [], "results"), fix.attempts[-1].after, edit.after
        )
        failed = [each.detail for each in results.unchanged(like) if not each.passed]
        yield Doubt(name=NAME, passed=not failed, detail="; ".join(failed))
    if edit.open_question:
        yield Doubt(name="rival edits", passed=False, detail=edit.open_question)
