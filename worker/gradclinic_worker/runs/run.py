"""One script's first run, and the seeded replays that look closer at it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

from gradclinic_worker.model.location import Location
from gradclinic_worker.model.progress import Progress
from gradclinic_worker.model.submission import Options
from gradclinic_worker.model.wording import counted
from gradclinic_worker.runs.ending import describe_ending
from gradclinic_worker.runs.experiments import Experiments, RunAndTrace
from gradclinic_worker.runs.first_pass import FirstPass
from gradclinic_worker.runs.launcher import AnyLens, Launcher, limits_of
from gradclinic_worker.runs.parsing import outline_of
from gradclinic_worker.runs.ranks import Process, Processes
from gradclinic_worker.runs.timeline import build_memory
from gradclinic_worker.sandbox import Limits, RunResult
from gradclinic_worker.source.outline import Outline
from gradclinic_worker.source.project import Changes, Project
from gradclinic_worker.trace.first_pass import (
    CycleFacts,
    ErrorFact,
    FailureFacts,
    FunctionFacts,
    MemoryFacts,
    NumericsFacts,
    TrainingFacts,
)
from gradclinic_worker.trace.lens import (
    CycleLens,
    FailureLens,
    FunctionLens,
    GradientLens,
    MemoryLens,
    NumericsLens,
    ScreeningLens,
    StepLimitLens,
    TrainingLens,
)
from gradclinic_worker.trace.reader import Trace
from gradclinic_worker.trace.replays import GradientSource

_MAX_REPLAYS = 30
_MIN_REPLAY_S = 15.0
# A script that ends within its limit needs room for several whole replays, each of them slower.
_REPLAYS_PER_RUN = 12
_MAX_SHARED_S = 0.3
# A lens keeps records and copies of its own.
_REPLAY_MEMORY_BYTES = 256 * 2**20


def replay_budget_s(options: Options) -> float:
    """The most that all the replays of a run may take together."""
    return max(_MIN_REPLAY_S, _REPLAYS_PER_RUN * options.timeout_s)


class Run:
    def __init__(
        self, launcher: Launcher, on_progress: Callable[[Progress], None] = lambda _: None
    ) -> None:
        self.project = project = launcher.project
        self.runner = launcher.runner
        self._on_progress = on_progress
        self._replays: dict[str, Trace] = {}
        self.has_made_up_values = False
        """Stand-ins made up its tensors or sizes, so what its numbers do means nothing."""

        on_progress(Progress(stage="running", message="Running the script"))
        first = FirstPass(launcher, self.announce)
        self.launcher, self.result, self.trace = first.launcher, first.result, first.trace
        self.options = options = self.launcher.options
        self.device, self.limits = self.launcher.device, limits_of(options)
        self.compiled_at, self.errors_as_raised = first.compiled_at, first.errors_as_raised
        self.spent_s = first.spent_s
        """CPU time and sleep of its runs so far, replays included. Load does not change it."""
        whole_s = _REPLAYS_PER_RUN * self.result.spent_s if self._has_ended else 0
        wanted_s = max(_MIN_REPLAY_S, 2 * options.timeout_s, whole_s)
        self._replays_end_s = self.spent_s + min(wanted_s, replay_budget_s(options))
        self.failure = self.trace.facts(FailureLens) or FailureFacts()
        self.numerics = self.trace.facts(NumericsLens) or NumericsFacts()
        self.memory_facts = self.trace.facts(MemoryLens) or MemoryFacts()
        self.training = self.trace.facts(TrainingLens) or TrainingFacts()
        self.functions = (self.trace.facts(FunctionLens) or FunctionFacts()).functions
        self.grad_cycles = (self.trace.facts(CycleLens) or CycleFacts()).sites
        self._was_only_sampled = not self.result.last_position[1]
        self._locate_sudden_end()
        self.outcome, self.summary = describe_ending(
            self.result,
            self.errors_as_raised if self.error else [],
            self.limits,
            project,
            self.device,
        )
        if self.processes.is_distributed:
            self.outcome, self.summary = self.processes.restate(
                self.process, self.error, self.outcome, self.summary
            )
        limit = self.trace.facts(StepLimitLens)
        self.was_stopped = self.outcome == "ok" and limit is not None and limit.is_reached
        """At `steps`. Its `outcome` is `ok`, as rules and fixes take that for a whole run."""
        if self.was_stopped:
            steps = counted(options.steps or 0, "training step")
            self.summary = f"The script was stopped after {steps}, as asked."
        self.memory = build_memory(self._whole_trace().chunks, self.memory_facts.gaps, project)
        if "script-profiler" in self.memory_facts.gaps:
            self._measure_within_profiler()
        self.memory.device_bytes = self.device.capacity_bytes if self.is_on_gpu else None
        self.memory.is_device_full = self.device.is_filled_by(self.error)
        if "rested" in self.memory_facts.gaps and self.failure.graph and not self.failure.origin:
            replay = self.replay("to find the forward op")
            if self.reproduces_error(replay):
                self.failure = replay.facts(FailureLens) or self.failure

    @property
    def error(self) -> ErrorFact | None:
        """The exception that ended the script."""
        errors = self.failure.errors
        return errors[0] if errors and self.result.exit_code != 0 else None

    @property
    def processes(self) -> Processes:
        return self.launcher.processes

    @property
    def process(self) -> Process:
        """Of a distributed script: the one that these facts are about."""
        return self.launcher.further_rank or self.processes.lead

    @property
    def ranks(self) -> list[Process]:
        """For a rule that compares them. Only the run of the leading process has any."""
        return [] if self.launcher.further_rank else self.processes.ranks

    @cached_property
    def other_ranks(self) -> list["Run"]:
        """After an error or at a limit, the others were only cut off."""
        others = self.processes.others if self.ranks and self.outcome == "ok" else []
        return [Run(self.launcher.for_rank(self.processes, each)) for each in others]

    def led_by(self, process: Process) -> "Run":
        """The same run, as another rank saw it. Nothing is run again."""
        return Run(self.launcher.for_rank(self.processes.led_by(process), None))

    @property
    def stopped_at(self) -> Location:
        """The line that was running at the end."""
        return self.launcher.spots.unpack(self.result.last_position[0])

    @cached_property
    def outline(self) -> Outline:
        """Of the files that ran. One whose import failed is known only from the traceback."""
        failed = {at.file for each in self.failure.errors for at in each.locations}
        ran = {each.file for each in self.failure.files_run or ()} | failed or self.project.texts
        return outline_of(self.project, self.runner, ran)

    @cached_property
    def experiments(self) -> Experiments:
        return Experiments(
            self.project, self.options, self.runner, self._run_edited, self._expect_edited
        )

    @property
    def _has_ended(self) -> bool:
        return self.result.exit_code == 0 and self.result.killed_for is None

    @property
    def has_code_left(self) -> bool:
        """It was cut off, so what it did not do may still be to come."""
        return self.was_stopped or self.outcome in ("timeout", "out-of-memory")

    @property
    def is_on_gpu(self) -> bool:
        """Whether the memory figures are the GPU's, and not the host's."""
        return self.device.is_filled_by(self.error) or any(c.on_device for c in self.trace.chunks)

    @property
    def memory_limit_bytes(self) -> int:
        """The limit that the script met, or was heading for: the GPU's or the host's."""
        gpu_bytes, host_bytes = self.device.capacity_bytes, self.limits.memory_bytes
        if gpu_bytes is None or not self.is_on_gpu:
            return host_bytes
        if self.outcome == "out-of-memory":
            return gpu_bytes if self.device.is_filled_by(self.error) else host_bytes
        # An emulated GPU's tensors take the host's memory too.
        return gpu_bytes if self.device.kind == "real" else min(gpu_bytes, host_bytes)

    def share_of(self, duration_s: float) -> float:
        """The part of the first pass that took this long."""
        return min(1.0, duration_s / max(self.result.spent_s, 0.001))

    def replay(self, purpose: str, *lenses: AnyLens, patience_s: float = math.inf) -> Trace:
        """Run again with the same seed. The trace is empty once the time for replays is spent."""
        if (key := repr(lenses)) not in self._replays:
            self._replays[key] = self._replay(purpose, lenses, patience_s)
        return self._replays[key]

    def share_replay(self, purpose: str, lenses: Sequence[AnyLens]) -> None:
        """One run for lenses that would each get their own. `replay` then finds their answers.

        Each must end by `Session.conclude`, and leave alone what the others see. For a slower
        script they run side by side instead, which ends sooner on a free core.
        """
        wanted = [each for each in lenses if repr((each,)) not in self._replays]
        if len(wanted) < 2 or self.outcome != "ok":
            return
        if self.result.spent_s > _MAX_SHARED_S:
            for each in wanted[1:]:
                self.expect_replay(each)
            return
        trace = self._replay(purpose, wanted, math.inf, awaited=[each.name for each in wanted])
        if trace.is_intact and not trace.errors:
            self._replays.update({repr((each,)): trace for each in wanted})

    def look(self, lens: AnyLens, timeout_s: float) -> Trace:
        """A run for a caller that has its own budget and tells its own progress."""
        return self._run([lens], self._replay_limits(timeout_s))[1]

    def expect_look(self, lens: AnyLens, timeout_s: float) -> None:
        self.launcher.expect([lens], self._replay_limits(timeout_s))

    def expect_replay(
        self, lens: AnyLens, edited: Launcher | None = None, patience_s: float = math.inf
    ) -> None:
        """Of this script, or of an edited form that will probably need the same lens."""
        if timeout_s := self._replay_time_s(patience_s):
            (edited or self.launcher).expect([FailureLens(), lens], self._replay_limits(timeout_s))

    def screening_lens(self, forms: Sequence[Changes], most_backwards: int) -> ScreeningLens:
        """Runs the project with each of these changes in turn, with this run's seed."""
        return ScreeningLens(forms, most_backwards, self.options.seed)

    def announce(self, message: str) -> None:
        self._on_progress(Progress(stage="replaying", message=message))

    def reproduces_error(self, replay: Trace) -> bool:
        """A script driven by the clock or by a race may fail elsewhere, or not at all."""
        errors = replay.errors
        if self.error is None or not errors:
            return False
        return (errors[0].type, errors[0].locations) == (self.error.type, self.error.locations)

    def gradient_source(self, backward: int) -> GradientSource | None:
        """The node that made a non-finite gradient in the given backward call."""
        first = self.numerics.first_gradient
        is_scaled = first is not None and first.loss_scale > 1
        lens = GradientLens(backward, unscales=is_scaled and not self.numerics.harmful_gradient)
        replay = self.replay("to follow the gradient that is not finite", lens)
        return replay.facts(GradientLens)

    def _replay(
        self,
        purpose: str,
        lenses: Sequence[AnyLens],
        patience_s: float,
        awaited: Sequence[str] = (),
    ) -> Trace:
        if not (timeout_s := self._replay_time_s(patience_s)):
            return Trace(ran_out_of_time=True)
        self.announce(f"Replaying {purpose}")
        return self._run([FailureLens(), *lenses], self._replay_limits(timeout_s), awaited)[1]

    def _replay_time_s(self, patience_s: float) -> float:
        """0 if none is left. The probe's own time can be as long again as the limit."""
        timeout_s = min(patience_s, (self._replays_end_s - self.spent_s) / 2)
        return timeout_s if timeout_s > 0.5 and len(self._replays) < _MAX_REPLAYS else 0

    def _replay_limits(self, timeout_s: float) -> Limits:
        return Limits(timeout_s, self.limits.memory_bytes + _REPLAY_MEMORY_BYTES)

    def _run_edited(self, project: Project, lens: AnyLens, timeout_s: float) -> RunAndTrace:
        """Experiments have a budget of their own, so they take no time from the replays."""
        self.announce("Running an experiment")
        result, trace = self._launcher_for(project).run(
            [FailureLens(), lens], self._replay_limits(timeout_s)
        )
        self.spent_s += result.spent_s
        self._replays_end_s += result.spent_s
        return result, trace

    def _expect_edited(self, project: Project, lens: AnyLens, timeout_s: float) -> None:
        self._launcher_for(project).expect([FailureLens(), lens], self._replay_limits(timeout_s))

    def _launcher_for(self, project: Project) -> Launcher:
        launcher = self.launcher.for_project(project)
        launcher.standing_lenses = self.launcher.standing_lenses
        return launcher

    def _measure_within_profiler(self) -> None:
        """The first pass leaves the profiler to the script. A replay can keep it."""
        replay = self.replay(
            "to measure memory while the script's profiler runs", MemoryLens(yields=False)
        )
        facts = replay.facts(MemoryLens) or MemoryFacts()
        memory = build_memory(replay.chunks, facts.gaps, self.project)
        if memory.peak_bytes > self.memory.peak_bytes:
            self.memory = memory
        if facts.byte_climbs:
            climbs = {"byte_climbs": facts.byte_climbs}
            self.memory_facts = self.memory_facts.model_copy(update=climbs)

    def _locate_sudden_end(self) -> None:
        """If lines were only sampled, the last sample came before the fatal line."""
        at, hit = self.stopped_at, self.result.last_position[1]
        if self.trace.end is not None or not at or hit or self.result.killed_for == "time":
            return
        self.announce("Replaying to find the line where the script stopped")
        limits = replace(self.limits, timeout_s=self.limits.timeout_s / 2)
        result, _ = self._run([FailureLens(), MemoryLens(may_sample_lines=False)], limits)
        if (result.signal, result.killed_for) == (self.result.signal, self.result.killed_for):
            self.result = replace(self.result, last_position=result.last_position)

    def _whole_trace(self) -> Trace:
        """A kill loses the last chunk. A replay can write it just before the fatal line."""
        if self.memory_facts.is_whole or not all(self.result.last_position):
            return self.trace
        self.announce("Replaying up to the line where the script stopped")
        last = (self.stopped_at, self.result.last_position[1])
        lens = MemoryLens(
            last, stops=self.outcome == "timeout", may_sample_lines=not self._was_only_sampled
        )
        result, trace = self._run([FailureLens(), lens], self.limits)
        if self.outcome == "timeout":  # within one long op, where the probe could not answer
            return trace if trace.end is not None and trace.chunks else self.trace
        ended_alike = (result.signal, result.killed_for) == (
            self.result.signal,
            self.result.killed_for,
        )
        return trace if ended_alike and trace.chunks else self.trace

    def _run(
        self,
        lenses: Sequence[AnyLens],
        limits: Limits,
        awaited: Sequence[str] = (),
    ) -> tuple[RunResult, Trace]:
        result, trace = self.launcher.run(lenses, limits, awaited=awaited)
        self.spent_s += result.spent_s
        return result, trace
