"""Tries edits until the script is sound, one problem after another, within a budget."""

import heapq
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, field

from gradclinic_worker.edits import Proposal, penalties
from gradclinic_worker.fixes import verifier
from gradclinic_worker.fixes.contest import Contest, Entry
from gradclinic_worker.fixes.trial import Attempt, Trial
from gradclinic_worker.model.report import Check
from gradclinic_worker.model.submission import Options
from gradclinic_worker.rules.rule import Problem
from gradclinic_worker.runs.launcher import Launcher
from gradclinic_worker.runs.parsing import rewritten
from gradclinic_worker.runs.run import Run
from gradclinic_worker.trace.lens import ScopeLens
from gradclinic_worker.trace.screening import are_close

MAX_CANDIDATES = 12
MAX_EDITS = 4
MAX_ALTERNATIVES = 3
_MIN_BUDGET_S = 30.0
_COMPARED_LOSSES = 5


def search_budget_s(options: Options) -> float:
    """Of the runs' own time. No run is started later than this."""
    return max(_MIN_BUDGET_S, 2 * options.timeout_s)


@dataclass(frozen=True)
class Candidate:
    attempts: tuple[Attempt, ...] = ()
    checks: list[Check] = field(default_factory=list)
    choices: tuple[Entry, ...] = ()
    """Those of its edits that had rivals."""
    penalty: float = 0.0

    @property
    def passes_checks(self) -> bool:
        return all(check.passed for check in self.checks)

    @property
    def objection(self) -> str:
        """The most telling reason against it: what it does to the training, if anything."""
        failed = [check for check in self.checks if not check.passed]
        harmful = [check for check in failed if "gradients" in check.name]
        return (harmful if failed[0].name != "outcome" and harmful else failed)[0].detail


@dataclass(frozen=True)
class Result:
    sound: list[Candidate]
    """They pass every check and behave differently, and the evidence cannot tell them apart."""
    partial: Candidate | None
    """It fixes its problem and leaves another behind."""
    rivals_run: int
    is_exhaustive: bool
    """Every rival that could have been as likely was run."""


@dataclass(frozen=True)
class _Move:
    """An edit to try after `earlier`, or a contest that has more of them to screen."""

    earlier: Candidate
    problem: Problem
    what: Entry | Contest
    base_penalty: float

    @property
    def choices(self) -> tuple[Entry, ...]:
        if isinstance(self.what, Entry) and self.problem.has_rivals:
            return (*self.earlier.choices, self.what)
        return self.earlier.choices


class Search:
    def __init__(self, start: Trial, announce: Callable[[str], None]) -> None:
        """`announce` is given the summary of each edit that is tried."""
        self._start = start
        self._announce = announce
        self._popular: Entry | None = None
        self._runs = [start.run]
        self._end_s = start.run.spent_s + search_budget_s(start.run.options)
        self._moves: list[tuple[float, int, _Move]] = []
        self._order = itertools.count()
        self._contests: list[tuple[float, Contest]] = []
        self._sound: list[Candidate] = []
        self._partial: Candidate | None = None

    def best_fixes(self, problem: Problem) -> Result:
        """The least penalty first, so that one edit which is right beats two which also run."""
        self._add_moves(Candidate(), problem)
        is_exhaustive = True
        while self._moves and self._moves[0][0] < self._bound:
            move = heapq.heappop(self._moves)[2]
            if any(_is_same_explanation(move, each) for each in self._sound):
                continue
            if self._time_left_s <= 0 or len(self._runs) > MAX_CANDIDATES:
                is_exhaustive = False
                break
            if isinstance(move.what, Contest):
                self._screen(move, move.what)
            else:
                self._try(move, move.what)
            if len(self._sound) == MAX_ALTERNATIVES:
                break
        is_exhaustive &= not self._start.run.runner.has_run_out
        untried = (base + each.untried_penalty for base, each in self._contests)
        return Result(
            sorted((e for e in self._sound if e.penalty < self._bound), key=lambda e: e.penalty),
            self._partial,
            sum(each.screened_count for _, each in self._contests),
            is_exhaustive and min(untried, default=math.inf) >= self._bound,
        )

    def rejected_popular_edit(self, problem: Problem) -> Candidate | None:
        """After `best_fixes`."""
        has_room = self._time_left_s > 0 and len(self._runs) <= MAX_CANDIDATES
        attempt = has_room and self._popular and self._attempt(self._start, problem, self._popular)
        if not attempt:
            return None
        candidate = Candidate((attempt,), verifier.verify([attempt]))
        return None if candidate.passes_checks or self._start.run.runner.has_run_out else candidate

    @property
    def _bound(self) -> float:
        return min((each.penalty for each in self._sound), default=math.inf) + penalties.MARGIN

    @property
    def _time_left_s(self) -> float:
        return self._end_s - sum(each.spent_s for each in self._runs)

    def _after(self, candidate: Candidate) -> Trial:
        return candidate.attempts[-1].after if candidate.attempts else self._start

    def _push(self, penalty: float, move: _Move) -> None:
        heapq.heappush(self._moves, (penalty, next(self._order), move))

    def _add_moves(self, earlier: Candidate, problem: Problem) -> None:
        before = self._after(earlier)
        base = earlier.penalty + sum(_of_going_on(each.proposal) for each in earlier.attempts[-1:])
        if self._time_left_s <= 0:
            return
        if problem.rival_kinds:
            before.run.expect_look(ScopeLens(), before.run.limits.timeout_s)
        popular = [] if earlier.attempts else [*filter(None, [problem.popular_edit])]
        entries = self._entries(before, [*problem.proposals, *popular])
        if entries and popular and entries[-1].proposal is popular[0]:
            self._popular = entries.pop()
            self._launcher_for(before, self._popular).expect_first_pass()
        if problem.has_rivals:
            contest = Contest(before, problem, entries)
            self._contests.append((base, contest))
            self._push(base + contest.next_penalty, _Move(earlier, problem, contest, base))
        else:
            for entry in entries:
                self._push(base, _Move(earlier, problem, entry, base))

    def _screen(self, move: _Move, contest: Contest) -> None:
        base = move.base_penalty
        for entry in contest.screen(self._bound - base, self._time_left_s):
            fails_later = entry.screened is not None and entry.screened.error is not None
            penalty = base + entry.penalty + fails_later * _of_going_on(entry.proposal)
            self._push(penalty, _Move(move.earlier, move.problem, entry, base))
        self._push(base + contest.next_penalty, move)

    def _try(self, move: _Move, entry: Entry) -> None:
        guesses = [each.penalty for each in move.choices]
        if len(guesses) > 1 and sum(guesses) >= penalties.CEILING_OF_SEVERAL:
            return
        attempt = self._attempt(self._after(move.earlier), move.problem, entry)
        if attempt is None or not verifier.is_step_forward(attempt):
            return
        attempts, penalty = (*move.earlier.attempts, attempt), move.base_penalty + entry.penalty
        candidate = Candidate(attempts, verifier.verify(attempts), move.choices, penalty)
        if candidate.passes_checks:
            if not any(self._end_alike(candidate, each) for each in self._sound):
                self._sound.append(candidate)
            return
        if len(attempts) < MAX_EDITS and _may_build_on(attempt):
            self._add_moves(candidate, attempt.after.problems[0])
        is_longer = self._partial is None or len(attempts) > len(self._partial.attempts)
        if is_longer and _leaves_an_older_problem(attempt) and not entry.is_far_fetched:
            self._partial = candidate

    def _end_alike(self, one: Candidate, other: Candidate) -> bool:
        """For edits that the screening could not compare, as a second problem stopped them."""
        first, second = self._after(one), self._after(other)
        losses = first.effects.losses[:_COMPARED_LOSSES], second.effects.losses[:_COMPARED_LOSSES]
        prints_alike = first.run.result.stdout == second.run.result.stdout
        return any(losses) and are_close(*losses) and prints_alike

    def _entries(self, before: Trial, proposals: list[Proposal]) -> list[Entry]:
        forms = [form or [] for each in proposals for form in (each.edits, each.exact_form)]
        changes = rewritten(before.run.project, before.run.runner, forms)
        found = zip(proposals, changes[::2], changes[1::2], strict=True)
        return [Entry(each, new, exact_changes=exact) for each, new, exact in found if new]

    def _launcher_for(self, before: Trial, entry: Entry) -> Launcher:
        return self._start.run.launcher.for_edit(before.run.project.edited(entry.changes))

    def _attempt(self, before: Trial, problem: Problem, entry: Entry) -> Attempt | None:
        project = before.run.project
        if any(each.project.texts == {**project.texts, **entry.changes} for each in self._runs):
            return None
        self._announce(entry.proposal.summary)
        launcher = self._launcher_for(before, entry)
        before.context.expect_audit_of(launcher)
        run = Run(launcher)
        self._runs.append(run)
        exact = project.edited(entry.exact_changes) if entry.exact_changes else None
        return Attempt(problem, entry.proposal, before, Trial(run), exact)


def _of_going_on(proposal: Proposal) -> float:
    """What an edit uncovers is the same fault, and no second one."""
    return 0.0 if proposal.uncovers else penalties.FURTHER_EDIT


def _is_same_explanation(move: _Move, known: Candidate) -> bool:
    if isinstance(move.what, Contest) and len(known.choices) > len(move.choices):
        return False
    return all(
        one is other or not (one.stands_alone or other.stands_alone) or one.behaves_like(other)
        for one, other in zip(move.choices, known.choices, strict=False)
    )


def _may_build_on(attempt: Attempt) -> bool:
    """Shapes that still do not fit after a change of shape say that the change was a wrong one."""
    following = [each.code for each in attempt.after.problems[:1]]
    is_moved = any(each in attempt.problem.fix_rules.signs_of_a_wrong_edit for each in following)
    return bool(following) and (attempt.proposal.uncovers or not is_moved)


def _leaves_an_older_problem(attempt: Attempt) -> bool:
    """It runs, and only the clock, a blind spot or a problem on an old line is against it."""
    before, after = attempt.before.run, attempt.after.run
    if after.outcome not in ("ok", "timeout"):
        return False
    if attempt.after.has_ended and not (attempt.after.problems or attempt.after.blind_spot):
        return False
    old_lines = {line.strip() for line in before.project.imported_text.split("\n")}
    return all(after.project.line_text(p.at).strip() in old_lines for p in attempt.after.problems)
