"""Estimates each idea, proves those that should keep the results, and ranks them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from gradclinic_worker.analysis.estimate import Estimate
from gradclinic_worker.fit.ideas import KINDS, Idea, Ideas
from gradclinic_worker.fit.largest_batch import BatchSearch
from gradclinic_worker.fixes.scaled_down import ScaledDown
from gradclinic_worker.model.report import Check, FitOption, FitOptionKind
from gradclinic_worker.runs.parsing import outline_of, rewritten
from gradclinic_worker.source.outline import Outline
from gradclinic_worker.source.project import Project

_LEAST_SAVING = 0.02
_MAX_COMBINED = 4
_PROOFS_SHARE = 0.85


@dataclass
class _Edited:
    """The script after some ideas, one on top of the other."""

    estimate: Estimate
    ideas: list[Idea] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)

    @property
    def changes_results(self) -> bool:
        return any(each.changes_results for each in self.ideas)

    @property
    def steps_to_prove(self) -> int | None:
        """An evaluation may come last. What an edit does to a step shows only in the next one."""
        kinds = {each.kind for each in self.ideas}
        if "no-grad" in kinds:
            return None
        return 2 if kinds & {"zero-grad", "optimizer-step"} else 1


class OptionSearch:
    def __init__(
        self, search: BatchSearch, outline: Outline, budget_s: float, say: Callable[[str], None]
    ) -> None:
        self.is_cut_short = False
        self._search, self._say = search, say
        self._estimator = search.estimator
        self._base = _Edited(search.base)
        self._outlines = {repr(search.base.project.texts): outline}
        self._proofs = ScaledDown(self._estimator.launcher, search.base.needs_bytes)
        # An option's run takes about as long as the script's own, and has to end in time.
        self._end_s = self._estimator.spent_s + budget_s - min(search.base.spent_s, budget_s / 2)
        # The best option is always proved. The others are not worth a long wait.
        self._proofs_end_s = budget_s * _PROOFS_SHARE

    def options(self) -> list[FitOption]:
        found = [edited for kind in KINDS if (edited := self._apply(self._base, kind))]
        if found and not any(map(self._fits, [self._base, *found])):
            combined = self._combined(found)
            found += [combined] * (len(combined.ideas) > 1)
        kept: list[_Edited] = []
        for edited in sorted([*found, *self._smaller_batch()], key=self._rank):
            is_best = self._fits(edited) and not (kept or self._fits(self._base))
            # An edit that should keep the results, and is seen to change them, is a wrong edit.
            if not edited.changes_results and (is_best or self._has_time(self._proofs_end_s)):
                self._say(f"Comparing on a scaled-down run: {edited.ideas[0].summary}")
                edited.checks = self._proofs.compare(edited.estimate.project, edited.steps_to_prove)
            kept += [edited] * all(each.passed for each in edited.checks)
        return [self._describe(each) for each in kept]

    def _has_time(self, end_s: float) -> bool:
        has_time = self._estimator.spent_s + self._proofs.spent_s <= end_s
        self.is_cut_short |= not has_time
        return has_time

    def _fits(self, edited: _Edited) -> bool:
        return bool(edited.estimate.fits(self._estimator.card_bytes))

    def _rank(self, edited: _Edited) -> tuple[bool, bool, int]:
        """Among those that fit, the order of `KINDS` stays."""
        fits = self._fits(edited)
        return not fits, fits and edited.changes_results, 0 if fits else edited.estimate.needs_bytes

    def _combined(self, singles: list[_Edited]) -> _Edited:
        """The edit that saves the most, and then the others in turn, until the script fits."""
        singles = sorted(singles, key=lambda each: each.estimate.needs_bytes)
        best = singles[0]
        helpful = [each.ideas[0].kind for each in singles[1:]]
        # Once the activations are small, the optimizer's step may set the peak.
        for kind in dict.fromkeys([*helpful[:1], "optimizer-step", *helpful, "optimizer-step"]):
            if self._fits(best) or len(best.ideas) == _MAX_COMBINED:
                break
            if kind not in [each.kind for each in best.ideas]:
                best = self._apply(best, kind) or best
        return best

    def _apply(self, earlier: _Edited, kind: FitOptionKind) -> _Edited | None:
        search = self._search
        size = search.reading.size if search.reading else 0
        parts = _parts(size, search.largest)
        edited = self._try(earlier, kind, size, parts)
        if kind == "accumulation" and edited and not self._fits(edited) and search.largest:
            smaller = self._try(earlier, kind, size, 2 * parts) if parts < size else None
            return smaller or edited
        return edited

    def _try(self, earlier: _Edited, kind: FitOptionKind, size: int, parts: int) -> _Edited | None:
        before = earlier.estimate
        for idea in Ideas(before, self._outline(before.project), size, parts).of_kind(kind):
            if not (
                self._has_time(self._end_s) and (project := self._rewritten(before.project, idea))
            ):
                continue
            self._say(f"Trying: {idea.summary}")
            after = self._estimator.variant(self._search.base, project)
            is_sound = after is not None and len(after.gaps) <= len(before.gaps)
            if after and is_sound and after.needs_bytes <= before.needs_bytes * (1 - _LEAST_SAVING):
                return _Edited(after, [*earlier.ideas, idea])
        return None

    def _outline(self, project: Project) -> Outline:
        if (key := repr(project.texts)) not in self._outlines:
            self._outlines[key] = outline_of(
                project, self._estimator.launcher.runner, project.imported
            )
        return self._outlines[key]

    def _rewritten(self, project: Project, idea: Idea) -> Project | None:
        [changes] = rewritten(project, self._estimator.launcher.runner, [idea.edits])
        return project.edited(changes) if changes else None

    def _smaller_batch(self) -> list[_Edited]:
        search, size = self._search, self._search.largest
        if not (size and search.reading and size < search.reading.size):
            return []
        cost = "Each step sees fewer samples, so the learning rate may need to change."
        idea = Idea("batch-size", f"Lower the batch size to {size:,}", [], cost, True)
        has_diff = search.estimates[size].project.texts != search.base.project.texts
        return [_Edited(search.estimates[size], [idea])] if has_diff else []

    def _describe(self, edited: _Edited) -> FitOption:
        estimate, project = edited.estimate, self._search.base.project
        advice = estimate.advice_on_fragmentation(self._estimator.card_bytes)
        before = self._base.estimate.needs_bytes
        saving = Check(
            name="estimated bytes", passed=True, before=before, after=estimate.needs_bytes
        )
        first, *rest = (each.summary for each in edited.ideas)
        return FitOption(
            kinds=[each.kind for each in edited.ideas],
            summary="; ".join([first, *(each[0].lower() + each[1:] for each in rest)]),
            cost=" ".join(dict.fromkeys([*(each.cost for each in edited.ideas), *advice])),
            diff=project.diff_to(estimate.project),
            code=estimate.project.text,
            files=project.further_changes(estimate.project),
            needs_bytes=estimate.needs_bytes,
            is_complete=estimate.is_complete,
            fits=estimate.fits(self._estimator.card_bytes),
            changes_results=edited.changes_results,
            verified=bool(edited.checks),
            checks=edited.checks and [*edited.checks, saving],
        )


def _parts(size: int, largest: int | None) -> int:
    """Enough for a part to fit beside the gradients, which now stay. Equal parts, if possible."""
    if not largest or largest >= size:
        return 2 if largest else 4
    least = math.ceil(size / max(largest * 0.8, 1))
    return next((n for n in range(least, min(2 * least, size) + 1) if size % n == 0), least)
