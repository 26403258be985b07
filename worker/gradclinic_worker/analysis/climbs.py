"""Plans the replay that finds who holds memory, from the lines on which memory kept rising."""

import itertools
from collections.abc import Callable
from operator import attrgetter

from gradclinic_worker.model.report import TimelinePoint
from gradclinic_worker.runs.run import Run
from gradclinic_worker.trace.first_pass import Climb
from gradclinic_worker.trace.lens import HolderLens

_MIN_RISES = 5
_MIN_CLIMB_BYTES = 1_000_000
# Of a run that timed out, the replay measures only the start.
_MEASURED_S = 4.0
_MEASURED_RISES = 400
_MIN_HITS = 4
_PARTS_OF_THE_RUN = 8
# As a share of the first pass.
_WAIT_FOR_BACKWARD = 0.05


def holder_lens(run: Run) -> HolderLens | None:
    facts = run.memory_facts
    large = [climb for climb in facts.byte_climbs if climb.most >= _MIN_CLIMB_BYTES]
    of_nodes = _distinct(facts.node_climbs, 3)
    if not (climbs := {each.at: each for each in of_nodes + _distinct(large, 2)}):
        return None
    moments = [(at, _hits_to_measure_at(run, climb)) for at, climb in climbs.items()]
    wait_s = None
    level = attrgetter("graph_nodes" if of_nodes else "bytes")
    # Then the first pass has shown that no late backward frees what piles up.
    if run.outcome == "timeout" and _only_rises(run, level):
        wait_s = run.result.spent_s * _WAIT_FOR_BACKWARD
    return HolderLens(moments, bool(large), wait_s)


def _hits_to_measure_at(run: Run, climb: Climb) -> list[int]:
    share = 1.0
    if run.outcome == "timeout":
        share = min(run.share_of(_MEASURED_S), _MEASURED_RISES / climb.rises)
    hits = climb.hits[: max(_MIN_HITS, int(len(climb.hits) * share))]
    last = [climb.last_hit] if run.outcome == "ok" else []
    return sorted({hits[len(hits) // 2], hits[(len(hits) * 3) // 4], *last, hits[-1]})


def _only_rises(run: Run, level: Callable[[TimelinePoint], int]) -> bool:
    """The lowest level in each part of the run is above that in the part before."""
    timeline = run.memory.timeline
    part_ms = max((each.t_ms for each in timeline), default=0) / _PARTS_OF_THE_RUN + 0.001
    parts = itertools.groupby(timeline, lambda each: each.t_ms // part_ms)
    lows = [min(map(level, points)) for _, points in parts]
    return len(lows) == _PARTS_OF_THE_RUN and all(a < b for a, b in itertools.pairwise(lows))


def _distinct(climbs: list[Climb], most: int) -> list[Climb]:
    """The lines of one loop climb together, and one of them stands for all."""
    chosen: list[Climb] = []
    for climb in climbs:
        is_new = all(abs(climb.rises - each.rises) > 1 + each.rises // 10 for each in chosen)
        if climb.rises >= _MIN_RISES and is_new:
            chosen.append(climb)
    return chosen[:most]
