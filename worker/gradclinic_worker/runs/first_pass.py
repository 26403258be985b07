"""The first run of a script, which is made again in another way if that shows more of it."""

from collections.abc import Callable
from dataclasses import replace

from gradclinic_worker.catalog.details import FAILED_KERNEL
from gradclinic_worker.runs import plain_run
from gradclinic_worker.runs.launcher import FIRST_PASS, Launcher, limits_of
from gradclinic_worker.sandbox import RunResult
from gradclinic_worker.trace.first_pass import FailureFacts
from gradclinic_worker.trace.lens import (
    CompilerLens,
    FailureLens,
    MemoryLens,
    SkimmingLens,
    StepLimitLens,
)
from gradclinic_worker.trace.reader import Trace

_COMPILED_STEPS = 12


class FirstPass:
    """`launcher`, `result` and `trace` are those of the run that the rules are to look at."""

    def __init__(self, launcher: Launcher, announce: Callable[[str], None]) -> None:
        self.launcher = launcher
        self.spent_s = 0.0
        self._announce = announce
        self.result, self.trace = self._run(launcher)
        if count := launcher.processes.wanted_processes:
            self._try_as_with_torchrun(count)
        if self.launcher.device.kind == "real":
            self._look_behind_failed_kernel()
        self.compiled_at = (self.trace.facts(FailureLens) or FailureFacts()).compiled_at
        self.errors_as_raised = self.trace.errors
        """For the report. Those in `trace` may be from a plain run."""
        if plain_run.may_hide_graph_break(self.trace, launcher.project, self.launcher.device):
            self._try_with_compiler()
        else:
            self._try_as_plain_python()
        if self.launcher.further_rank is None:
            self.launcher.processes.keep_run_of(self.result)

    def _try_as_with_torchrun(self, count: int) -> None:
        alone = self.launcher
        options = alone.options.model_copy(update={"processes": count})
        launcher = Launcher(alone.project, options, alone.runner)
        launcher.processes.is_guessed = True
        result, trace = self._run(launcher)
        if launcher.processes.gets_further_than(alone.processes):
            self.launcher, self.result, self.trace = launcher, result, trace

    def _look_behind_failed_kernel(self) -> None:
        """A device-side assert names no cause. The same operation's error on the CPU does."""
        errors = self.trace.errors
        if not (errors and FAILED_KERNEL.search(errors[0].message)):
            return
        self._announce("Replaying under emulation")
        launcher = self.launcher.for_project(self.launcher.project)
        launcher.device = launcher.device.emulated()
        result, trace = self._run(launcher)
        if trace.errors and trace.errors[0].locations == errors[0].locations:
            self.launcher, self.result, self.trace = launcher, result, trace

    def _try_with_compiler(self) -> None:
        self._announce("Replaying with the compiler")
        self.launcher.standing_lenses = [CompilerLens(is_on=True), StepLimitLens(_COMPILED_STEPS)]
        result, trace = self._run(self.launcher)
        self.launcher.standing_lenses = []
        if plain_run.has_graph_break(trace):
            self.result, self.trace, self.errors_as_raised = result, trace, trace.errors

    def _try_as_plain_python(self) -> None:
        launcher, first = self.launcher, self.result
        launcher.standing_lenses = plain_run.lenses_for(self.trace, launcher.project)
        if not launcher.standing_lenses:
            return
        self._announce("Replaying as plain Python")
        result, trace = self._run(launcher)
        if not plain_run.stands_for(trace, self.trace):
            launcher.standing_lenses = []
        elif result.killed_for == first.killed_for:
            self.result = replace(result, stdout=first.stdout, stderr=first.stderr)
            self.trace = trace
        else:  # it was the compiler that used up the time
            self.result, self.trace = result, trace

    def _run(self, launcher: Launcher) -> tuple[RunResult, Trace]:
        result, trace = launcher.run(FIRST_PASS, limits_of(launcher.options))
        self.spent_s += result.spent_s
        if launcher.may_skim and _was_skimmed_in_vain(result, trace):
            self._announce("Running the script again, to record all of it")
            launcher.may_skim = False
            return self._run(launcher)
        return result, trace


def _was_skimmed_in_vain(result: RunResult, trace: Trace) -> bool:
    """Only if nothing changed up to the time limit do the first steps stand for the whole run."""
    facts = trace.facts(SkimmingLens)
    stayed_steady = result.killed_for == "time" and facts and facts.stayed_steady
    records = filter(None, (*trace.chunks[-1:], trace.facts(MemoryLens)))  # a kill loses the second
    return any("skimmed" in each.gaps for each in records) and not stayed_steady
