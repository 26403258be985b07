"""The whole report of a script that ran."""

from gradclinic_worker.fixes.trial import Trial
from gradclinic_worker.model.report import Environment, ForwardOrigin, Place, Report, Source
from gradclinic_worker.pipeline.reporting import coverage, errors, findings
from gradclinic_worker.pipeline.reporting.training import build_training
from gradclinic_worker.runs import emulation
from gradclinic_worker.runs.run import Run


def build_report(trial: Trial, environment: Environment) -> Report:
    run, context, problems = trial.run, trial.context, trial.problems_and_notes
    project, result = run.project, run.result
    was_cut_off = run.outcome != "ok" and run.error is None
    is_emulated = emulation.was_emulated(run.trace, run.device)
    if run.device.kind == "real" and run.device.gpu:
        environment = environment.model_copy(update={"device": "cuda", "gpu": run.device.gpu.name})
    return Report(
        outcome="stopped" if run.was_stopped else run.outcome,
        coverage=coverage.find_gaps(context),
        summary=run.summary,
        exit_code=None if result.killed_for else result.exit_code,
        stopped_at=Place(**project.place(run.stopped_at)) if was_cut_off else None,
        duration_ms=round(result.duration_s * 1000, 1),
        source=Source(text=project.text, name=project.entry),
        stdout=result.stdout,
        stderr=result.stderr,
        warnings=errors.build_warnings(run.failure.warnings, project),
        traceback=errors.build_traceback(run.errors_as_raised if run.error else [], project),
        forward_origin=_forward_origin(run),
        memory=run.memory,
        training=build_training(context),
        findings=[findings.build_finding(problem, project) for problem in problems],
        graph=findings.build_graph(problems, run),
        repairs=[
            *errors.build_substitutions(run.compiled_at, project),
            *run.processes.repairs(),
            *emulation.runtime_repairs(run.trace, project, run.device),
        ],
        missing=errors.build_missing(run.error, project),
        environment=environment.model_copy(update={"cuda_emulated": is_emulated}),
    )


def _forward_origin(run: Run) -> ForwardOrigin | None:
    if run.failure.origin is not None:
        return errors.build_origin(run.failure.origin, "error", run.project)
    first = run.numerics.first_gradient
    source = run.gradient_source(first.backward) if first else None
    return (
        errors.build_origin(source.origin, "non-finite-gradient", run.project) if source else None
    )
