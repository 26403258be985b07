"""Answers "will it fit?": for the option `fit`, and for a script that was too large for its GPU."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from gradclinic_worker.analysis import prediction
from gradclinic_worker.analysis.estimate import Estimate, Estimator
from gradclinic_worker.catalog.nan_and_memory import OUT_OF_MEMORY
from gradclinic_worker.fit.answer import build_fit
from gradclinic_worker.fragments.preparation import Prepared, looks_like_script
from gradclinic_worker.model.progress import Progress
from gradclinic_worker.model.report import Finding, Fit, Fix, Report
from gradclinic_worker.model.wording import fit_headline, format_bytes
from gradclinic_worker.pipeline.reporting.sources import add_sources
from gradclinic_worker.pipeline.workbench import Workbench
from gradclinic_worker.runs.launcher import Launcher
from gradclinic_worker.runs.run import Run
from gradclinic_worker.source.project import Project

# In the elements that it computes. A script with less work runs for real in a few seconds.
_LITTLE_WORK = 3 * 10**8
_SHARE_OF_LIMIT = 0.25
_INTEGER = re.compile(r"(?<![\w.])\d[\d_]{2,12}(?![\w.])")
# The product of a script's three largest numbers, from which it may well be too large.
_LARGE_SIZES = 8 * 10**9
_GLANCE_S = 1.5
_NOT_RUN = (
    "The script ran only on fake tensors, so it was not checked for faults. To check it, run it "
    "without `fit`, at a smaller size."
)
_MADE_UP = "Stand-ins took the place of missing parts, and their sizes are made up."


@dataclass
class Fitting:
    bench: Workbench
    _estimator: Estimator | None = None
    _estimate: Estimate | None = None

    def report_without_run(self) -> Report | None:
        """None for a script that can be diagnosed as usual, and then goes to `add_fit`."""
        bench = self.bench
        is_script = looks_like_script(bench.text)
        prepared = Prepared.untouched(bench.text) if is_script else bench.prepare(in_full=False)
        if prepared.refusal or not prepared.lines:
            return None
        self._say("Running the script on fake tensors")
        self._estimate_for(bench.project(prepared))
        if self._estimator is None or self._estimate is None or self._is_small(self._estimate):
            return None
        estimate, spent_s = self._estimate, self._estimator.spent_s
        report = bench.refusal(next(iter(estimate.gaps), ""))
        if not estimate.facts.is_cut_off:
            report.outcome, report.summary = "ok", "The script ran to its end on fake tensors."
        report.source.text, report.duration_ms = prepared.source, round(spent_s * 1000, 1)
        report.environment.cuda_emulated = estimate.placement == "as-written"
        report.coverage = [_NOT_RUN]
        report.fit = build_fit(self._estimator, estimate, self._say)
        if report.fit.fits is False:
            report.findings = [_finding(report.fit)]
        add_sources(report, estimate.project)
        return report

    def add_fit(self, report: Report, run: Run | None) -> None:
        """After a diagnosis."""
        is_asked = self.bench.options.fit
        known = self.bench.estimates.get(run) if run else None
        if run and known and known.is_on_gpu and self._estimate is None:
            self._estimator, self._estimate = prediction.estimator_for(run), known
        elif not is_asked:
            return
        elif run and (self._estimate is None or run.project != self._estimate.project):
            self._estimate_for(run.project)  # as it was repaired
        estimator = self._estimator or self._estimator_for(self._untouched())
        report.fit = build_fit(estimator, self._estimate, self._say)
        if report.used_stand_ins:
            _doubt(report.fit, _MADE_UP)
        first = next(iter(report.findings), None)
        if first and first.group == "memory" and first.severity != "note" and first.fix is None:
            first.fix = None if report.fit.fits else _verified_fix(report.fit)

    def announce_large_need(self) -> None:
        """A real run of a large script takes long to fail, so its figure is given before that."""
        found = {int(each.replace("_", "")) for each in _INTEGER.findall(self.bench.text)}
        *_, third, second, first = 0, 0, 0, *sorted(found)
        if first * second * third < _LARGE_SIZES or not looks_like_script(self.bench.text):
            return
        launcher = self._estimator_for(self._untouched()).launcher
        estimate = Estimator(launcher, _GLANCE_S).estimate(prediction.placement_on(launcher.device))
        if estimate and estimate.is_complete and estimate.needs_bytes > self._limit_bytes:
            size = format_bytes(estimate.needs_bytes)
            self._say(f"To finish, the script would need about {size}")

    @property
    def _limit_bytes(self) -> int:
        return self.bench.options.memory_mb * 2**20

    def _untouched(self) -> Project:
        return self.bench.project(Prepared.untouched(self.bench.text))

    def _estimator_for(self, project: Project) -> Estimator:
        bench = self.bench
        launcher = Launcher(project, bench.options, bench.runner)
        return Estimator(launcher, prediction.patience_s(bench.options))

    def _estimate_for(self, project: Project) -> None:
        self._estimator = self._estimator_for(project)
        self._estimate = self._estimator.on_gpu()

    def _is_small(self, estimate: Estimate) -> bool:
        facts = estimate.facts
        held_bytes = facts.host.peak_bytes + facts.gpu.peak_bytes
        is_light = facts.work <= _LITTLE_WORK and held_bytes <= self._limit_bytes * _SHARE_OF_LIMIT
        return is_light or self.bench.options.candidate is not None

    @property
    def _say(self) -> Callable[[str], None]:
        return lambda message: self.bench.on_progress(Progress(stage="replaying", message=message))


def _doubt(fit: Fit, reason: str) -> None:
    fit.gaps.append(reason)
    fit.largest_batch, fit.is_complete = None, False
    for each in (fit, *fit.cards, *fit.options):
        each.fits = None  # type: ignore[attr-defined]
    for option in fit.options:
        option.is_complete = option.verified = False


def _verified_fix(fit: Fit) -> Fix | None:
    best = next((each for each in fit.options if each.verified and each.fits), None)
    return best and Fix.model_validate(best.model_dump())


def _finding(fit: Fit) -> Finding:
    largest = fit.lines[0]
    return Finding(
        line=largest.line,
        file=largest.file,
        code=OUT_OF_MEMORY.code,
        group="memory",
        severity="error",
        title=fit_headline(fit),
        explanation="This line allocates the most of the peak. The figure is an estimate.",
        label=f"allocates {format_bytes(largest.bytes)} of the peak",
        evidence={"predicted_peak_bytes": fit.needs_bytes, "limit_bytes": fit.card_bytes},
        fix=_verified_fix(fit),
    )
