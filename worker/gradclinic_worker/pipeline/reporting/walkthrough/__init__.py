"""The report's `walkthrough`: a replay that steps through the lines around the first finding."""

from gradclinic_worker.model.location import NOWHERE, Location
from gradclinic_worker.model.report import Report
from gradclinic_worker.pipeline.reporting.walkthrough.steps import build_walkthrough
from gradclinic_worker.rules import RULES
from gradclinic_worker.runs.run import Run
from gradclinic_worker.trace.lens import WalkthroughLens

_PATIENCE_S = 1.5


def expect_walkthrough(report: Report, run: Run) -> WalkthroughLens | None:
    """Its lens. On a free core, the replay then runs during the search for a fix."""
    finding = next(iter(report.findings), None)
    rule = RULES.get(finding.code) if finding else None
    if report.graph is None or finding is None or rule is None or not rule.walkthrough:
        return None
    if finding.basis == "reading" or finding.severity == "note":
        return None
    fails_in_backward = run.error is not None and run.failure.origin is not None
    if fails_in_backward and run.result.spent_s > _PATIENCE_S:
        return None
    cause = run.project.location_of(finding)
    marked = [cause, *map(run.project.location_of, finding.related)]
    lens = WalkthroughLens(
        anchor=_failing_call(run) if fails_in_backward else cause,
        marked=marked,
        failing_backward=run.failure.backward if fails_in_backward else None,
        watches_writes=rule.walkthrough == "writes",
    )
    run.expect_look(lens, _PATIENCE_S)
    return lens


def add_walkthrough(report: Report, run: Run, lens: WalkthroughLens) -> None:
    replay = run.look(lens, _PATIENCE_S)
    facts = replay.facts(WalkthroughLens)
    if facts is None or not (facts.moments and facts.nodes):
        return
    if lens.failing_backward is not None:
        has_arrived = facts.moments[-1].failure is not None
    else:
        has_ended = not (replay.end or {}).get("stopped_early")
        has_arrived = has_ended or any(each.ends_iteration for each in facts.moments)
    if has_arrived:
        report.walkthrough = build_walkthrough(facts, set(lens.marked) - {NOWHERE}, run.project)


def _failing_call(run: Run) -> Location:
    """The script's own call of backward, and not a checkpoint's within it."""
    at = NOWHERE
    for frame in run.error.frames if run.error else ():
        if not frame.at and frame.function in ("backward", "grad"):
            break
        at = frame.at or at
    return at
