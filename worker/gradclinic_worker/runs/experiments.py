"""Runs edited forms of a script, within a budget, and keeps what each run achieved."""

from collections.abc import Callable, Sequence

from gradclinic_worker.edits import Edit
from gradclinic_worker.model.submission import Options
from gradclinic_worker.runs.parsing import rewritten
from gradclinic_worker.runs.runner import Runner
from gradclinic_worker.sandbox import RunResult
from gradclinic_worker.source.project import Project
from gradclinic_worker.trace.learning import Outcome
from gradclinic_worker.trace.lens import OutcomeLens
from gradclinic_worker.trace.reader import Trace

BUDGET_S = 90.0
MAX_RUNS = 40


RunAndTrace = tuple[RunResult, Trace]


class Experiments:
    def __init__(
        self,
        project: Project,
        options: Options,
        runner: Runner,
        run: Callable[[Project, OutcomeLens, float], RunAndTrace],
        expect: Callable[[Project, OutcomeLens, float], None],
    ) -> None:
        self.ran_out_of_time = False
        self._project = project
        self._timeout_s = 2 * options.timeout_s  # the lens makes each operation slower
        self._runner = runner
        self._run = run
        self._expect = expect
        self._spent_s = 0.0
        self._edited: dict[str, list[Project | None]] = {}
        self._outcomes: dict[tuple[object, ...], Outcome | None] = {}

    def edited(self, forms: Sequence[Sequence[Edit]]) -> list[Project | None]:
        """The project after each list of edits. None where they do not apply."""
        if (key := repr(forms)) not in self._edited:
            changes = rewritten(self._project, self._runner, forms)
            self._edited[key] = [self._project.edited(each) if each else None for each in changes]
        return self._edited[key]

    def expect(self, project: Project, lens: OutcomeLens) -> None:
        if (lens, *project.files.items()) not in self._outcomes and self._time_s:
            self._expect(project, lens, self._time_s)

    def outcome(self, project: Project, lens: OutcomeLens) -> Outcome | None:
        """None if the script fails, or the time is spent."""
        key = (lens, *project.files.items())
        if key not in self._outcomes:
            if not self._time_s:
                self.ran_out_of_time = True
                return None
            result, trace = self._run(project, lens, self._time_s)
            self._spent_s += result.spent_s
            self.ran_out_of_time |= trace.ran_out_of_time
            is_whole = not (trace.errors or trace.ran_out_of_time)
            self._outcomes[key] = trace.facts(OutcomeLens) if is_whole else None
        return self._outcomes[key]

    @property
    def _time_s(self) -> float:
        """For the next run. 0 if none is left."""
        left_s = (BUDGET_S - self._spent_s) / 2  # the probe's time can be as long again
        return min(left_s, self._timeout_s) if left_s >= 1 and len(self._outcomes) < MAX_RUNS else 0
