"""The report's `walkthrough`: a replay that steps through the lines around the first finding."""

from gradclinic_worker.assembly.walkthrough.steps import build_walkthrough
from gradclinic_worker.investigation import Investigation
from gradclinic_worker.probe.spots import SPOTS_PER_FILE
from gradclinic_worker.report import Place, Report
from gradclinic_worker.trace.walkthrough import WalkFacts

# The findings that turn on when a graph is built, kept or freed. Others are spared the replay.
_WALKED_CODES = (
    "backward-twice",
    "inplace-modified",
    "missing-create-graph",
    "graph-retained",
    "graph-grows",
    "grad-cycle",
)
_PATIENCE_S = 1.5


def add_walkthrough(report: Report, run: Investigation) -> None:
    finding = next(iter(report.findings), None)
    if report.graph is None or finding is None or finding.code not in _WALKED_CODES:
        return
    if finding.basis == "reading" or finding.severity == "note":
        return
    fails_in_backward = run.error is not None and run.failure.origin is not None
    if fails_in_backward and run.result.spent_s > _PATIENCE_S:
        return
    cause = _spot_of(finding, run)
    marked = [cause, *(_spot_of(each, run) for each in finding.related)]
    lens = {
        "anchor": _failing_call(run) if fails_in_backward else cause,
        "marked": marked,
        "failing_backward": run.failure.backward if fails_in_backward else None,
        # Elsewhere a write to a saved tensor does no harm, and would only distract.
        "watches_writes": finding.code == "inplace-modified",
    }
    replay = run.replay("to step through the graph", {"walkthrough": lens}, _PATIENCE_S)
    facts = replay.facts("walkthrough", WalkFacts)
    if facts is None or not (facts.moments and facts.nodes):
        return
    if fails_in_backward:
        has_arrived = facts.moments[-1].failure is not None
    else:
        has_ended = not (replay.end or {}).get("stopped_early")
        has_arrived = has_ended or any(each.ends_iteration for each in facts.moments)
    if has_arrived:
        report.walkthrough = build_walkthrough(facts, set(marked) - {0}, run.program)


def _spot_of(place: Place, run: Investigation) -> int:
    if place.line is not None and place.file is not None:
        return list(run.program.files).index(place.file) * SPOTS_PER_FILE + place.line
    lines = enumerate(run.program.lines, start=1)
    return next((spot for spot, line in lines if line.origin == place.line), 0)


def _failing_call(run: Investigation) -> int:
    """The script's own call of backward, and not a checkpoint's within it."""
    spot = 0
    for frame in run.error.frames if run.error else ():
        if not frame.spot and frame.function in ("backward", "grad"):
            break
        spot = frame.spot or spot
    return spot
