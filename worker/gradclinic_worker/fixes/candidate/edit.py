"""What is known about the edit that is being judged."""

from dataclasses import dataclass, field
from functools import cached_property

from gradclinic_worker.edits import GuardForBackward, Keeps, Proposal
from gradclinic_worker.fixes.candidate.parts import Parts
from gradclinic_worker.fixes.choosing import is_singled_out
from gradclinic_worker.fixes.search import Candidate, Result
from gradclinic_worker.fixes.trial import Attempt, Trial
from gradclinic_worker.model.location import NOWHERE
from gradclinic_worker.model.report import Check
from gradclinic_worker.rules.rule import Problem
from gradclinic_worker.source.project import Project
from gradclinic_worker.trace.lens import LineCountLens
from gradclinic_worker.trace.line_counts import LineCounts

_WEAKEST_FIRST: tuple[Keeps, ...] = ("nothing", "first-loss", "forward", "results")


class Doubt(Check):
    """A check that leaves the question open if it fails. Any other rejects the edit."""

    @classmethod
    def of(cls, check: Check) -> "Doubt":
        return cls(**dict(check))


@dataclass(frozen=True)
class Edit:
    before: Trial
    after: Trial
    search: Result | None
    """For gradclinic's own fixes of the script before."""
    _line_counts: dict[Trial, LineCounts | None] = field(default_factory=dict)

    @cached_property
    def parts(self) -> Parts:
        return Parts(self.before.run, self.after.run)

    def line_counts(self, trial: Trial) -> LineCounts | None:
        if trial not in self._line_counts:
            trace = trial.run.look(LineCountLens(), trial.run.limits.timeout_s)
            is_cut_short = trace.ran_out_of_time and trial.run.outcome != "timeout"
            self._line_counts[trial] = None if is_cut_short else trace.facts(LineCountLens)
        return self._line_counts[trial]

    @property
    def problem(self) -> Problem:
        """Without a code if no rule found one."""
        return next(iter(self.before.problems), Problem("note", NOWHERE, "", "", ""))

    @property
    def fixes_nothing(self) -> bool:
        return not self.before.problems and self.before.run.outcome in ("ok", "timeout")

    @property
    def own_fixes(self) -> list[Candidate]:
        return self.search.sound if self.search else []

    @cached_property
    def open_question(self) -> str | None:
        """Why none of `own_fixes` is known to be the right one."""
        if self.search is None or not self.own_fixes:
            return None
        checks = is_singled_out(self.own_fixes[0], self.search)
        return next((each.detail for each in checks if not each.passed), None)

    @cached_property
    def attempt(self) -> Attempt:
        """A person's edit has no proposal, so it is allowed whatever a rule's edit would be."""
        allowed = [each for problem in self.before.problems for each in _proposals(problem)]
        allowed += [each.proposal for fix in self.own_fixes for each in fix.attempts]
        keeps = min((each.keeps for each in allowed), key=_WEAKEST_FIRST.index, default=None)
        proposal = Proposal(
            "",
            [],
            keeps or ("nothing" if self.fixes_nothing else "first-loss"),
            may_cut=any(each.may_cut for each in allowed),
            cuts_failed_loss=any(each.cuts_failed_loss for each in allowed),
        )
        only = next((fix.attempts for fix in self.own_fixes if len(fix.attempts) == 1), ())
        exact = _exact_form(only[0]) if only else None
        return Attempt(self.problem, proposal, self.before, self.after, exact)


def _exact_form(attempt: Attempt) -> Project | None:
    """Our fix takes this form only if a plain guard would turn a NaN of the script to a number."""
    is_exact = any(isinstance(each, GuardForBackward) for each in attempt.proposal.edits)
    return attempt.after.run.project if is_exact else None


def _proposals(problem: Problem) -> list[Proposal]:
    keeps = problem.fix_rules.keeps
    return problem.proposals or [Proposal("", [], keeps, may_cut=keeps != "results")]
