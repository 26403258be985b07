"""Runs the edited script, makes the checks, and says what they come to."""

from collections.abc import Iterator

from gradclinic_worker.fixes.candidate import summary
from gradclinic_worker.fixes.candidate.edit import Doubt, Edit
from gradclinic_worker.fixes.candidate.weighing import Weighed, weigh
from gradclinic_worker.fixes.search import Result
from gradclinic_worker.model.progress import Progress
from gradclinic_worker.model.report import Check, Judgement, Report
from gradclinic_worker.model.submission import EditedScript
from gradclinic_worker.pipeline.choose_run import RunChooser
from gradclinic_worker.pipeline.workbench import Workbench
from gradclinic_worker.runs.run import Run
from gradclinic_worker.source.patches import unified_diff


def judge(
    edited: EditedScript, bench: Workbench, report: Report, search: Result | None
) -> Judgement:
    """`bench`, `report` and `search` are those of the script before the edit."""
    old_run = bench.run_behind(report)
    new_bench = _bench_for(edited, bench, old_run)
    new_report = RunChooser(new_bench).report()
    new_run = new_bench.run_behind(new_report)
    edit, weighed = None, Weighed(list(_obstacles(report, old_run, new_report, new_run)), "")
    before, after = bench.trial_behind(report), new_bench.trial_behind(new_report)
    if before and after and not weighed.checks:
        new_bench.on_progress(Progress(stage="fixing", message="Comparing the runs"))
        weighed = weigh(edit := Edit(before, after, search))
        weighed.checks.extend(_as_written(report, new_report, after.run))
    verdict = summary.verdict(weighed.checks)
    return Judgement(
        verified=verdict == "verified",
        verdict=verdict,
        summary=summary.proof(edit, weighed.compared)
        if edit and verdict == "verified"
        else summary.objection(weighed.checks, edit),
        checks=[Check(**dict(each)) for each in weighed.checks],
        code=new_report.source.text,
        diff=unified_diff(report.source.text, new_report.source.text, report.source.name)
        + "".join(_notes_on_files(edited)),
        findings=new_report.findings,
    )


def _bench_for(edited: EditedScript, bench: Workbench, run: Run | None) -> Workbench:
    def announce(progress: Progress) -> None:
        bench.on_progress(Progress(stage="fixing", message=f"Your edit: {progress.message}"))

    options = bench.options.model_copy(update={"files": edited.files_over(bench.options.files)})
    device = run.device if run and run.device.kind != "none" else None
    return Workbench(edited.code, options, bench.runner, announce, device)


def _obstacles(
    old: Report, old_run: Run | None, new: Report, new_run: Run | None
) -> Iterator[Check]:
    """What keeps the two runs from being compared."""
    if not _is_whole(old, old_run):
        detail = f"the script before the edit cannot run by itself{_why(old)}"
        advice = "There is nothing to compare with, so diagnose only the edited script"
        yield Doubt(name="whole script", passed=False, detail=f"{detail}. {advice}")
    elif not _is_whole(new, new_run):
        # A script that failed early may never have come to the file or module that it lacks.
        words = (each.name.partition(".")[0] for each in new.missing if each.kind != "name")
        kind = Doubt if any(each in old.source.text for each in words) else Check
        yield kind(name="outcome", passed=False, detail=f"it cannot run by itself{_why(new)}")


def _is_whole(report: Report, run: Run | None) -> bool:
    return run is not None and not report.used_stand_ins and report.outcome != "not-runnable"


def _why(report: Report) -> str:
    if report.missing:
        return f", because the {report.missing[0].kind} `{report.missing[0].name}` is missing"
    return f" ({report.summary.removesuffix('.')})" if report.summary else ""


def _as_written(old: Report, new: Report, run: Run) -> Iterator[Check]:
    """An import that only the repairs have added is still missing from the user's file."""
    known = {each.description for each in old.repairs}
    needed = [each.description for each in new.repairs if each.description not in known]
    if needed and run.project.text.split() != run.project.source.split():
        detail = f"it ran only after a repair, which your file needs too: {needed[0].rstrip('.')}"
        yield Doubt(name="runs as written", passed=False, detail=detail)


def _notes_on_files(edited: EditedScript) -> Iterator[str]:
    """Without their content, which a link to a report must not give away."""
    for name in sorted(edited.files):
        yield f"Files a/{name} and b/{name} differ\n"
