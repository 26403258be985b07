"""Runs the edited script, makes the checks, and says what they come to."""

from collections.abc import Iterator
from dataclasses import dataclass

from gradclinic_worker.card import Card
from gradclinic_worker.fixes import verifier
from gradclinic_worker.fixes.candidate import likeness, telling
from gradclinic_worker.fixes.candidate.edit import Doubt, Edit
from gradclinic_worker.fixes.search import Result
from gradclinic_worker.fixes.trial import Trial
from gradclinic_worker.intake.patches import unified_diff
from gradclinic_worker.intake.program import Program
from gradclinic_worker.investigation import Investigation
from gradclinic_worker.progress import Progress
from gradclinic_worker.report import Check, Judgement, Report
from gradclinic_worker.submission import SCRIPT_NAME, EditedScript
from gradclinic_worker.triage import Triage
from gradclinic_worker.workbench import Workbench


@dataclass
class _BenchOfEdit(Workbench):
    card: Card | None = None
    """That of the script before, so that the two runs can be compared."""

    def run(self, program: Program) -> Investigation:
        return Investigation(
            program, self.options, self.sandbox, self.on_progress, self.is_cancelled, self.card
        )


def judge(
    edited: EditedScript, bench: Workbench, report: Report, search: Result | None
) -> Judgement:
    """`bench`, `report` and `search` are those of the script before the edit."""
    old_run = bench.run_behind(report)
    new_bench = _bench_for(edited, bench, old_run)
    new_report = Triage(new_bench).report()
    new_run = new_bench.run_behind(new_report)
    checks = list(_obstacles(report, old_run, new_report, new_run))
    edit = None
    if old_run and new_run and not checks:
        edit = Edit(Trial(old_run), Trial(new_run), search)
        checks = [*verifier.verify([edit.attempt]), *likeness.checks(edit)]
    verdict = telling.verdict(checks)
    return Judgement(
        verified=verdict == "verified",
        verdict=verdict,
        summary=telling.summary(checks, edit),
        checks=[Check(**dict(each)) for each in checks],
        code=new_report.source.text,
        diff=unified_diff(report.source.text, new_report.source.text, SCRIPT_NAME),
        findings=new_report.findings,
    )


def _bench_for(edited: EditedScript, bench: Workbench, run: Investigation | None) -> Workbench:
    def announce(progress: Progress) -> None:
        bench.on_progress(Progress(stage="fixing", message=f"Your edit: {progress.message}"))

    options = bench.options.model_copy(update={"files": edited.files_over(bench.options.files)})
    card = run.card if run and run.card.kind != "none" else None
    return _BenchOfEdit(
        edited.code, options, bench.sandbox, announce, bench.is_cancelled, card=card
    )


def _obstacles(
    old: Report, old_run: Investigation | None, new: Report, new_run: Investigation | None
) -> Iterator[Check]:
    """What keeps the two runs from being compared."""
    if old_run is None or old.used_stand_ins or old.outcome == "not-runnable":
        detail = "the script before the edit cannot run by itself, so there is nothing to compare"
        yield Doubt(name="whole script", passed=False, detail=detail)
    elif new_run is None or new.used_stand_ins or new.outcome == "not-runnable":
        yield Check(name="outcome", passed=False, detail="it cannot run by itself")
