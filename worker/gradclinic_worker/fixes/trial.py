"""A run of the script, or of an edited form of it, with what the rules found in it."""

from dataclasses import dataclass
from functools import cached_property

from gradclinic_worker import rules
from gradclinic_worker.analysis.context import Context
from gradclinic_worker.edits import Proposal
from gradclinic_worker.rules.rule import Problem
from gradclinic_worker.runs.run import Run
from gradclinic_worker.source.project import Project
from gradclinic_worker.trace.effects import Effects
from gradclinic_worker.trace.lens import EffectsLens


class Trial:
    def __init__(self, run: Run) -> None:
        self.run = run
        found = run.trace.facts(EffectsLens)
        self.is_recorded = found is not None
        """False if the run was killed before the probe could write."""
        self.effects = found or Effects()
        self.context = Context(run)

    @cached_property
    def problems_and_notes(self) -> list[Problem]:
        """Finding them may take replays."""
        return rules.find_problems(self.context)

    @property
    def problems(self) -> list[Problem]:
        return [each for each in self.problems_and_notes if each.severity != "note"]

    @property
    def blind_spot(self) -> str | None:
        """Why finding no problem would not show that there is none."""
        if self.problems:
            return None
        lost = [] if self.is_recorded else ["its run was recorded only in part"]
        return next(iter(self.context.blind_spots + lost), None)

    @property
    def has_ended(self) -> bool:
        return self.run.outcome == "ok"


@dataclass(frozen=True)
class Attempt:
    """One proposal for one problem, tried."""

    problem: Problem
    proposal: Proposal
    before: Trial
    after: Trial
    exact: Project | None = None
    """The project after the proposal's `exact_form`."""
