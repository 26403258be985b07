"""What rules read: a run, the replays that several of them share, and words for its parts."""

import itertools
import math
import re
from collections.abc import Iterator
from functools import cached_property

from gradclinic_worker.investigation import Investigation, Observers, gradient_lens
from gradclinic_worker.trace.fact import Sketch
from gradclinic_worker.trace.first_pass import Climb
from gradclinic_worker.trace.lenses import Carrier, GrowingHolder, Holders
from gradclinic_worker.trace.lineage import Lineage, Step
from gradclinic_worker.trace.reader import Trace

# Of a run that was cut off, and so is never `clean`, a replay repeats no more than this.
_AUDITED_S = 4.0
_AUDITED_BACKWARDS = 3
# In these, the first pass does not see all that is allocated.
_HIDING_WORK = frozenset(("stopped", "script-profiler", "threads"))
_MAX_FUNCTION_LINES = 500
_MAX_MATCHES = 40
_MIN_RISES = 5
_MIN_CLIMB_BYTES = 1_000_000
_ASSIGNED = re.compile(r"\s*\(?([^\W\d][\w.]*),?\)?\s*(?:[-+*/]?=)(?!=)")
_NOT_FINITE = re.compile(r"(?<![A-Za-z])(nan|inf)(?![A-Za-z])")


class Case:
    def __init__(self, run: Investigation) -> None:
        self.run = run
        self.error = run.error if run.outcome == "exception" else None
        self.error_spot = self.error.spot if self.error else 0
        self.codes_found: set[str] = set()
        """Above a note, by the rules that have run so far."""
        self.failed_rules: list[str] = []
        self._replays: dict[str, Trace] = {}

    def failed_with(self, pattern: str) -> re.Match[str] | None:
        return re.search(pattern, self.error.message) if self.error else None

    @property
    def backward_spot(self) -> int:
        """A line that goes backward, or 0."""
        return next((leaf.backward[-1] for leaf in self.run.training.leaves if leaf.backward), 0)

    @property
    def ran_through(self) -> bool:
        """It ran long enough for what did not happen to mean something."""
        return self.run.outcome in ("ok", "timeout") and self.run.trace.end is not None

    def mentions(self, word: str) -> bool:
        return any(word.encode() in data for data in self.run.program.files.values())

    # ---- Words

    def line(self, spot: int) -> str:
        return self.run.program.line_name(spot)

    def text(self, spot: int) -> str:
        return self.run.program.line_text(spot)

    def code(self, spot: int) -> str:
        """The start of a line, without its comment: short enough to match patterns against."""
        return self.text(spot)[:300].partition("#")[0]

    def lines_with(self, pattern: str) -> Iterator[tuple[int, re.Match[str]]]:
        """The first few of the script itself, without their comments. Rules nest such searches."""
        search = re.compile(pattern).search
        spots = range(1, len(self.run.program.lines) + 1)
        found = ((spot, search(self.code(spot))) for spot in spots)
        return itertools.islice(((spot, each) for spot, each in found if each), _MAX_MATCHES)

    def headers_around(self, spot: int) -> Iterator[str]:
        """The lines that open the blocks around a line, innermost first."""
        depth = _depth(self.text(spot))
        for earlier in range(spot - 1, max(spot - _MAX_FUNCTION_LINES, 0), -1):
            text = self.text(earlier)
            if text.strip()[:1] not in ("", "#", ")") and _depth(text) < depth:
                yield text
                depth = _depth(text)

    def function_around(self, spot: int) -> str:
        """Its name; empty at the top level."""
        definitions = (re.match(r"\s*def (\w+)", header) for header in self.headers_around(spot))
        return next((definition[1] for definition in definitions if definition), "")

    def assigned_on(self, spot: int) -> str | None:
        match = _ASSIGNED.match(self.text(spot))
        return match[1] if match else None

    def name_of(self, step: Step, otherwise: str = "the tensor") -> str:
        return f"`{step.name}`" if step.name else otherwise

    # ---- Replays

    def replay(self, purpose: str, lenses: Observers, patience_s: float = math.inf) -> Trace:
        self._replays[purpose] = self.run.replay(purpose, lenses, patience_s)
        return self._replays[purpose]

    @property
    def blind_spots(self) -> list[str]:
        """Why the rules that have run may have missed a fault."""
        found = [f"the rule `{code}` failed" for code in self.failed_rules]
        if not self.run.trace.is_intact:
            found.append("its run was recorded only in part")
        # A run that times out is judged on the passes that were watched, and says so.
        if "rested" in self.run.memory_facts.gaps and self.run.outcome != "timeout":
            found.append("watching it took too much time, and was stopped part-way")
        for purpose, trace in self._replays.items():
            errors = trace.errors
            # The replay of a script that has no end cannot have one either.
            if trace.ran_out_of_time and self.run.outcome != "timeout":
                found.append(f"the replay {purpose} ran out of time")
            elif not trace.is_intact or (errors and self.run.error is None):
                found.append(f"the replay {purpose} did not finish")
        return found

    @cached_property
    def failure_lineage(self) -> Lineage | None:
        """Where the tensors of the failing operation came from."""
        if self.error is None or self.run.failure.origin is not None:
            return None
        replay = self.replay("to trace the tensors of the failing line", {"lineage": {}})
        return replay.facts("lineage", Lineage) if self.run.reproduces_error(replay) else None

    @cached_property
    def lineage_to_backward(self) -> Lineage | None:
        """Where the tensors came from, for an error that was raised in backward."""
        settings = {"until_backward": self.run.failure.backward}
        replay = self.replay("to trace the tensors of the loss", {"lineage": settings})
        return replay.facts("lineage", Lineage)

    @cached_property
    def carrier(self) -> Carrier | None:
        """The tensor that led the failing backward into a freed graph."""
        lens = {"carriers": {"backward": self.run.failure.backward}}
        replay = self.replay("to find what carried the graph over", lens)
        return replay.facts("carriers", Carrier) if self.run.reproduces_error(replay) else None

    @cached_property
    def audit(self) -> Trace:
        """A look at a run that raised nothing, for what goes wrong in silence."""
        lenses: dict[str, dict[str, object]] = {"lineage": self.audit_settings}
        if self.run.functions:
            lenses["derivatives"] = {}
        if self.mentions("checkpoint"):
            lenses["checkpoints"] = {}
        if not self.ran_through or not self.run.memory.peak_bytes:
            return Trace()
        if len(lenses) == 1:
            self.run.share_replay("to look closer", {**lenses, **self._lenses_to_come})
        return self.replay("to look for silent faults", lenses, self.audit_patience_s)

    @property
    def audit_settings(self) -> dict[str, object]:
        counts = self.run.memory_facts.backwards_before_new_lines
        leading_up = {count - back for count in counts for back in range(_AUDITED_BACKWARDS)}
        return {"until_backward": self.audited_backwards, "recorded_passes": sorted(leading_up)}

    @property
    def audited_backwards(self) -> int:
        """The audit ends a few backward calls after the last work of a new kind."""
        facts = self.run.memory_facts
        is_unknown = self.run.card.kind == "real" or _HIDING_WORK.intersection(facts.gaps)
        last_new = facts.backwards if is_unknown else facts.backwards_until_routine
        if self.run.outcome == "timeout":
            last_new = min(last_new, int(facts.backwards * self._affordable_share))
        return last_new + _AUDITED_BACKWARDS

    @property
    def audit_patience_s(self) -> float:
        if self.run.outcome == "ok":
            return math.inf
        # The audit is ended by a backward. Where none came in time, the clock has to end it.
        is_endless = self.run.outcome == "timeout" and not self.run.memory_facts.backwards
        return _AUDITED_S / 2 if is_endless else 5 * _AUDITED_S

    @property
    def audit_lineage(self) -> Lineage | None:
        return self.audit.facts("lineage", Lineage)

    @property
    def first_graph(self) -> Sketch | None:
        """Of the first loss, for a finding that has no more telling part of the graph to show."""
        losses = self.audit_lineage.losses() if self.audit_lineage else ()
        return next((backward.graph for backward, _ in losses), None)

    @property
    def shows_non_finite(self) -> bool:
        return _NOT_FINITE.search(self.run.result.stdout) is not None

    @cached_property
    def growing_holders(self) -> list[GrowingHolder]:
        """Variables that held more and more as a loop went on, the heaviest first."""
        lens = self._holder_lens
        if not lens or self.run.outcome in ("exception", "not-runnable", "crashed"):
            return []
        patience_s = math.inf
        if self.run.outcome == "timeout":  # after its censuses, the lens only waits for a backward
            may_wait = self.run.memory_facts.backwards and self.run.limits.timeout_s > _AUDITED_S
            patience_s = (3 if may_wait else 1.5) * _AUDITED_S
        replay = self.replay("to see who holds the memory", lens, patience_s)
        found = replay.facts("holders", Holders)
        ranked = sorted(found.holders if found else [], key=lambda each: -each.last.weight)
        return list({(each.name, each.function): each for each in ranked[::-1]}.values())[::-1]

    @property
    def _holder_lens(self) -> Observers:
        facts = self.run.memory_facts
        large = [climb for climb in facts.byte_climbs if climb.most >= _MIN_CLIMB_BYTES]
        climbs = {c.spot: c for c in _distinct(facts.node_climbs, 3) + _distinct(large, 2)}
        moments = [[spot, self._census_hits(climb)] for spot, climb in climbs.items()]
        return {"holders": {"climbs": moments, "reads": bool(large)}} if climbs else {}

    @property
    def _lenses_to_come(self) -> Observers:
        """Those that the first pass is sure to call for."""
        first = self.run.numerics.first_gradient
        return {**self._holder_lens, **(gradient_lens(first.backward) if first else {})}

    @property
    def _affordable_share(self) -> float:
        return min(1.0, _AUDITED_S / max(self.run.result.spent_s, 0.001))

    def _census_hits(self, climb: Climb) -> list[int]:
        share = self._affordable_share if self.run.outcome == "timeout" else 1.0
        hits = climb.hits[: max(4, int(len(climb.hits) * share))]
        last = [climb.last_hit] if self.run.outcome == "ok" else []
        return sorted({hits[len(hits) // 2], hits[(len(hits) * 3) // 4], *last, hits[-1]})


def _depth(line: str) -> int:
    return len(line) - len(line.lstrip())


def _distinct(climbs: list[Climb], most: int) -> list[Climb]:
    """The lines of one loop climb together, and one of them stands for all."""
    chosen: list[Climb] = []
    for climb in climbs:
        is_new = all(abs(climb.rises - each.rises) > 1 + each.rises // 10 for each in chosen)
        if climb.rises >= _MIN_RISES and is_new:
            chosen.append(climb)
    return chosen[:most]
