"""A run of the script, or of an edited form of it, with what the rules found in it."""

from dataclasses import dataclass
from functools import cached_property

from gradclinic_worker import rules
from gradclinic_worker.fixes.edits import Proposal
from gradclinic_worker.investigation import Investigation
from gradclinic_worker.rules.case import Case
from gradclinic_worker.rules.rule import Diagnosis
from gradclinic_worker.trace.effects import Effects


class Trial:
    def __init__(self, run: Investigation) -> None:
        self.run = run
        found = run.trace.facts("effects", Effects)
        self.is_recorded = found is not None
        """False if the run was killed before the probe could write."""
        self.effects = found or Effects()
        self.case = Case(run)

    @cached_property
    def problems(self) -> list[Diagnosis]:
        """Those above a note. Finding them may take replays."""
        return [each for each in rules.examine_case(self.case) if each.severity != "note"]

    @property
    def blind_spot(self) -> str | None:
        """Why finding no problem would not show that there is none."""
        if self.problems:
            return None
        lost = [] if self.is_recorded else ["its run was recorded only in part"]
        return next(iter(self.case.blind_spots + lost), None)

    @property
    def has_ended(self) -> bool:
        return self.run.outcome == "ok"


@dataclass(frozen=True)
class Attempt:
    """One proposal for one problem, tried."""

    problem: Diagnosis
    proposal: Proposal
    before: Trial
    after: Trial
    exact_text: str | None = None
    """The script after the proposal's `exact_form`."""
