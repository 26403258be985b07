"""The whole report of a script that ran."""

from gradclinic_worker import emulation, rules
from gradclinic_worker.assembly import coverage, errors, findings
from gradclinic_worker.investigation import Investigation
from gradclinic_worker.prediction import with_prediction
from gradclinic_worker.report import Environment, ForwardOrigin, Place, Report, Source
from gradclinic_worker.rules.case import Case


def build_report(run: Investigation, environment: Environment) -> Report:
    program, result = run.program, run.result
    run.memory = with_prediction(run)  # first, as the rules may use up the time for replays
    case = Case(run)
    diagnoses = rules.examine_case(case)
    was_cut_off = run.outcome != "ok" and run.error is None
    is_emulated = emulation.was_emulated(run.trace, run.card)
    if run.card.kind == "real" and run.card.gpu:
        environment = environment.model_copy(update={"device": "cuda", "gpu": run.card.gpu.name})
    return Report(
        outcome=run.outcome,
        coverage=coverage.find_gaps(case),
        summary=run.summary,
        exit_code=None if result.killed_for else result.exit_code,
        stopped_at=Place(**program.place(result.last_position[0])) if was_cut_off else None,
        duration_ms=round(result.duration_s * 1000, 1),
        source=Source(text=program.text),
        stdout=result.stdout,
        stderr=result.stderr,
        warnings=errors.build_warnings(run.failure.warnings, program),
        traceback=errors.build_traceback(run.failure.errors if run.error else [], program),
        forward_origin=_forward_origin(run),
        memory=run.memory,
        findings=[findings.build_finding(diagnosis, program) for diagnosis in diagnoses],
        graph=findings.build_graph(diagnoses, run),
        repairs=[
            *errors.build_substitutions(run.failure.compiled_at, program),
            *emulation.runtime_repairs(run.trace, program, run.card),
        ],
        missing=errors.build_missing(run.error, program),
        environment=environment.model_copy(update={"cuda_emulated": is_emulated}),
    )


def _forward_origin(run: Investigation) -> ForwardOrigin | None:
    if run.failure.origin is not None:
        return errors.build_origin(run.failure.origin, "error", run.program)
    first = run.numerics.first_gradient
    source = run.gradient_source(first.backward) if first else None
    return (
        errors.build_origin(source.origin, "non-finite-gradient", run.program) if source else None
    )
