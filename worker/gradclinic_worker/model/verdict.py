"""A report's `verdict`, and the part of its `coverage` that the report itself shows."""

import re

from gradclinic_worker.model.report import Outcome, Report, Verdict
from gradclinic_worker.model.wording import counted

_UNFINISHED: dict[Outcome, str] = {
    "exception": "The code after the error did not run, so it was not checked.",
    "crashed": "The code after the crash did not run, so it was not checked.",
    "timeout": "The checks covered only {part}. To check the rest, raise "
    "`timeout_s` (`--timeout-s` on the command line), or let the script do less.",
    "out-of-memory": "The checks covered only {part}. To check the rest, "
    "raise {memory_option}, or let the script use less memory.",
    "not-runnable": (
        "The code could not be run to its end, so most checks were not made. These checks need a "
        "complete script."
    ),
}
STEADY_STEPS = 3
_STILL_TRAINING = (
    "The checks covered only {part}{shown}. For a full check of the start of training, set `steps` "
    "(`--steps {steps}` on the command line) to {steps}. To check all of it, raise `timeout_s` "
    "(`--timeout-s` on the command line)."
)
_STAND_INS = (
    "gradclinic made up stand-ins for the missing parts, so bugs that depend on those parts were "
    "not checked. Add the real parts, and run it again."
)
_NOT_REPRODUCED = (
    "The error that the text quotes did not happen in this run, so its cause was not checked. Add "
    "the code and the data that raise it."
)
_EARLIER_VERSION = (
    "An earlier version of gradclinic made this report. In a long run, it checked only a part for "
    "bugs that raise no error. Run the script again for a full check."
)
_EARLIER_FULL_DEVICE = "The script ran out of GPU memory"
_EARLIER_DOUBTS = re.compile(
    r"Gradients will be None|not a leaf Tensor|Using a target size|A thread ended with|broke off"
)


def conclude(report: Report) -> None:
    """Once the report is whole. Its `coverage` already has what only the run could tell."""
    report.coverage = [*_evident_gaps(report), *report.coverage]
    report.verdict = _judge(report, is_covered=not report.coverage)


def verdict_of(report: Report) -> Verdict:
    """Also for a report that was stored without one."""
    if report.verdict is not None:
        return report.verdict
    said = [report.summary, *(warning.message for warning in report.warnings)]
    is_covered = not _evident_gaps(report) and not any(map(_EARLIER_DOUBTS.search, said))
    return _judge(report, is_covered=is_covered)


def coverage_of(report: Report) -> list[str]:
    """Also for a report that was stored without one."""
    if report.verdict is not None:
        return report.coverage
    return _evident_gaps(report) or [_EARLIER_VERSION]


def with_coverage(report: Report) -> Report:
    """So that a page or a program need not work out what a stored report left unchecked."""
    if report.verdict is None and report.summary.startswith(_EARLIER_FULL_DEVICE):
        memory = report.memory.model_copy(update={"is_device_full": True})
        report = report.model_copy(update={"memory": memory})
    return report.model_copy(update={"coverage": coverage_of(report)})


def quotes_unseen_error(report: Report) -> bool:
    """A comment that quotes an error is about the code around it. A post's title is no comment."""
    quoted = report.quoted_error
    if quoted is None or quoted.reproduced is not False:
        return False
    line = quoted.line or 1
    text = "".join(report.source.text.split("\n")[line - 1 : line])
    return not (line > 1 and "#" in text.partition(quoted.type)[0])


def suggested_steps(steps_in_time: int) -> int:
    """Few enough to leave time for the replays, which are slower."""
    return next((each for each in (100, 50, 20, 10, 5) if 2 * each <= steps_in_time), STEADY_STEPS)


def _what_the_steps_showed(report: Report) -> str:
    has_problems = any(finding.severity != "note" for finding in report.findings)
    shown = "" if has_problems else ", and found no problem in them"
    steps = report.training.steps if report.training else []
    if len(losses := [each.loss for each in steps if each.loss is not None]) < STEADY_STEPS:
        return shown
    return f"{shown}. The loss went from {losses[0]:.4g} to {losses[-1]:.4g}"


def _judge(report: Report, *, is_covered: bool) -> Verdict:
    has_failed = report.outcome in ("exception", "crashed")
    if has_failed or any(finding.severity != "note" for finding in report.findings):
        return "problems"
    return "clean" if is_covered else "inconclusive"


def _evident_gaps(report: Report) -> list[str]:
    gaps = []
    if unfinished := _UNFINISHED.get(report.outcome):
        steps = max((point.step for point in report.memory.timeline), default=0)
        steps = report.training.total_steps if report.training else steps
        if report.outcome == "timeout" and steps >= STEADY_STEPS:
            unfinished = _STILL_TRAINING
        option = "gpu_memory_mb" if report.memory.is_device_full else "memory_mb"
        gaps.append(
            unfinished.format(
                part=counted(steps, "optimizer step") if steps else "the run up to the limit",
                shown=_what_the_steps_showed(report),
                steps=suggested_steps(steps),
                memory_option=f"`{option}` (`--{option.replace('_', '-')}` on the command line)",
            )
        )
    if report.used_stand_ins:
        gaps.append(_STAND_INS)
    if report.outcome in ("ok", "stopped") and quotes_unseen_error(report):
        gaps.append(_NOT_REPRODUCED)
    return gaps
