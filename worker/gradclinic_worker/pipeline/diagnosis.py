"""From a submission to its report. The Celery task and `gradclinic run` both call `diagnose`."""

from collections.abc import Callable

from gradclinic_worker.model import verdict
from gradclinic_worker.model.errors import DeviceUnavailableError
from gradclinic_worker.model.progress import Progress
from gradclinic_worker.model.report import Judgement, Report
from gradclinic_worker.model.submission import Submission
from gradclinic_worker.pipeline.choose_run import RunChooser
from gradclinic_worker.pipeline.early_findings import take_back
from gradclinic_worker.pipeline.fitting import Fitting
from gradclinic_worker.pipeline.judging import judge
from gradclinic_worker.pipeline.offer import add_fix
from gradclinic_worker.pipeline.reporting.sources import add_cells, add_sources
from gradclinic_worker.pipeline.reporting.walkthrough import add_walkthrough, expect_walkthrough
from gradclinic_worker.pipeline.workbench import Workbench
from gradclinic_worker.runs.runner import Runner, job_budget_s
from gradclinic_worker.sandbox import Sandbox
from gradclinic_worker.source.decoding import decode


def diagnose(
    submission: Submission,
    sandbox: Sandbox,
    on_progress: Callable[[Progress], None] = lambda _: None,
    is_cancelled: Callable[[], bool] = lambda: False,
) -> Report:
    with Runner(sandbox, job_budget_s(submission.options), is_cancelled) as runner:
        report = _examine(submission, runner, on_progress)
    verdict.conclude(report)
    if submission.options.candidate and report.candidate is None:  # it was refused
        report.candidate = Judgement(verified=False, verdict="undecided", summary=report.summary)
    return report


def _examine(
    submission: Submission, runner: Runner, on_progress: Callable[[Progress], None]
) -> Report:
    options, sandbox = submission.options, runner.sandbox
    if options.candidate:  # the edit is held against our own fixes
        options = options.model_copy(update={"fix": True})
    if not sandbox.is_running:
        on_progress(Progress(stage="starting", message="Starting the sandbox"))
    if options.device == "cuda" and sandbox.runtime.gpu is None:
        raise DeviceUnavailableError("This node runs scripts on the CPU only. Use device=auto.")
    text = decode(submission.code)
    bench = Workbench(text or "", options, runner, on_progress)
    if text is None:
        return bench.refusal(
            "This is binary data, or text with a NUL character. Submit the source of a script."
        )
    if not text.strip():
        return bench.refusal("The script is empty. Submit the code to diagnose.")
    fitting = Fitting(bench)
    if not options.fit:
        fitting.announce_large_need()
    elif estimated := fitting.report_without_run():
        return estimated
    report = RunChooser(bench).report()
    if correction := take_back(bench.early_findings, report):
        on_progress(correction)
    trial, run = bench.trial_behind(report), bench.run_behind(report)
    lens = expect_walkthrough(report, run) if run else None
    search = add_fix(report, trial, on_progress) if options.fix and trial else None
    if run and lens:
        add_walkthrough(report, run, lens)
    fitting.add_fit(report, run)
    if options.candidate:
        report.candidate = judge(options.candidate, bench, report, search)
    add_cells(report, text)
    if run is not None:
        add_sources(report, run.project)
    return report
