"""Where the time of a job with a fix goes, by the kind of run."""

import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from benchmarks.measuring import in_ms, print_head, print_row
from gradclinic_worker.model.submission import Submission
from gradclinic_worker.pipeline.diagnosis import diagnose
from gradclinic_worker.sandbox import Limits, RunResult, Sandbox
from gradclinic_worker.trace.lens import ScreeningLens

_FIRST_PASS, _FIRST_REPLAY = "The first pass", "The first replay"
# A fork just before the failing step needs one replay to get there, and cannot run an edit.
_FURTHER_REPLAYS = "Further replays, which is the most that a fork could save"


class _TimedSandbox(Sandbox):
    def __init__(self) -> None:
        super().__init__()
        self.times_s: defaultdict[str, float] = defaultdict(float)
        self.kinds: list[str] = []
        """Of the current job's runs."""
        self._files: object = None

    def has_room_for(self, limits: Limits) -> bool:
        """So that the times add up."""
        return False

    def run(
        self, request: Mapping[str, Any], limits: Limits, is_cancelled: Callable[[], bool] = bool
    ) -> RunResult:
        started = time.perf_counter()
        result = super().run(request, limits, is_cancelled)
        self.kinds.append(self._kind_of(request))
        self.times_s[self.kinds[-1]] += time.perf_counter() - started
        return result

    def _kind_of(self, request: Mapping[str, Any]) -> str:
        if "observers" not in request:
            return "Parsing and editing the code"
        if _FIRST_PASS not in self.kinds:
            self._files = request["files"]
            return _FIRST_PASS
        if ScreeningLens.name in request["observers"]:
            return "Short runs of rival edits"
        if request["files"] != self._files:
            return "Whole runs of edits, with their replays"
        return _FURTHER_REPLAYS if _FIRST_REPLAY in self.kinds else _FIRST_REPLAY


def report(scripts: Sequence[Path], rounds: int) -> None:
    with _TimedSandbox() as sandbox:
        diagnose(Submission(scripts[0].read_bytes()), sandbox)
        sandbox.times_s.clear()
        started = time.perf_counter()
        for script in [*scripts] * rounds:
            sandbox.kinds.clear()
            diagnose(Submission(script.read_bytes()), sandbox)
        whole_s = time.perf_counter() - started
    rest = ("Reading traces, rules and the report", whole_s - sum(sandbox.times_s.values()))
    print_head(f"Mean of {len(scripts)} jobs, on one core", "Time", "Share")
    for kind, seconds in (*sandbox.times_s.items(), rest):
        print_row(kind, in_ms(seconds / len(scripts) / rounds), f"{seconds / whole_s:.0%}")
