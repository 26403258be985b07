"""Compares a script that is too large to run with its edited form, by making both smaller.

Every large integer in the code is divided by the same number, so sizes that agreed still do.
"""

import math
import re
from dataclasses import dataclass, replace

from gradclinic_worker.fixes.checks import results
from gradclinic_worker.model.report import Check
from gradclinic_worker.model.wording import counted
from gradclinic_worker.runs.launcher import Launcher
from gradclinic_worker.sandbox import Limits
from gradclinic_worker.source.project import Project
from gradclinic_worker.trace.effects import Effects
from gradclinic_worker.trace.lens import EffectsLens, FailureLens

NAME = "scaled-down run"
LIMITS = Limits(timeout_s=3, memory_bytes=2**30)
_SMALL_BYTES = 20_000_000
# Room for another order of summation, in float32 and in half precision.
_TOLERANCE, _HALF_TOLERANCE = 1e-3, 5e-2
_INTEGER = re.compile(r"(?<![\w.])(?:(2|10) ?\*\* ?(\d\d?)|(\d[\d_]{0,18}))(?![\w.])")
_HALF = re.compile(r"autocast|float16|\.half\(")
_MEASURES_ITSELF = re.compile(r"\btime\b|memory_|perf_counter|psutil|mem_get_info")
_SETTINGS_FILES = (".yaml", ".yml", ".json", ".toml")


@dataclass(frozen=True)
class _Scale:
    least: int
    """Smaller integers stay, as they count heads, layers and axes."""
    divisor: int

    def of_text(self, text: str) -> str:
        def smaller(found: re.Match[str]) -> str:
            value = int(found[3].replace("_", "")) if found[3] else int(found[1]) ** int(found[2])
            return str(max(value // self.divisor, 2)) if value >= self.least else found[0]

        return _INTEGER.sub(smaller, text) if self.divisor > 1 else text

    def of_project(self, project: Project) -> Project:
        edited = project.edited({name: self.of_text(text) for name, text in project.texts.items()})
        settings = {
            name: self.of_text(data.decode("latin-1")).encode("latin-1")
            for name, data in project.further_files.items()
            if name.endswith(_SETTINGS_FILES)
        }
        return replace(edited, further_files=edited.further_files | settings)


@dataclass(frozen=True)
class _Result:
    effects: Effects
    printed: list[float]


class ScaledDown:
    def __init__(self, launcher: Launcher, needs_bytes: int) -> None:
        self.spent_s = 0.0
        self._launcher = launcher
        divisor = min(2 ** math.ceil(math.log2(max(needs_bytes / _SMALL_BYTES, 1)) / 2), 32)
        scales = [(64, divisor), (16, 4), (256, divisor), (64, max(divisor // 4, 1)), (1000, 64)]
        self._scales = [_Scale(*each) for each in dict.fromkeys(scales)]
        self._originals: dict[int | None, tuple[_Scale, _Result] | None] = {}

    def compare(self, edited: Project, steps: int | None) -> list[Check]:
        """Empty if no smaller form of the script runs, or if it leaves nothing to compare.

        The runs stop after so many optimizer steps. With None, they go to the end.
        """
        if steps not in self._originals:
            runs = ((e, self._run(self._launcher.project, e, steps)) for e in self._scales)
            self._originals[steps] = next(((e, found) for e, found in runs if found), None)
        if (original := self._originals[steps]) is None:
            return []
        scale, before = original
        how = "at full size"
        if scale.divisor > 1:
            how = f"with each integer from {scale.least} up divided by {scale.divisor}"
        if (after := self._run(edited, scale, steps)) is None:
            return [Check(name=NAME, passed=False, detail=f"the edited script fails, {how}")]
        code = edited.imported_text
        tolerance = _HALF_TOLERANCE if _HALF.search(code) else _TOLERANCE
        checks = _gradients(before.effects, after.effects, tolerance)
        if before.printed and not _MEASURES_ITSELF.search(code):
            checks.append(_printed(before.printed, after.printed, tolerance))
        return checks and [Check(name=NAME, passed=True, detail=f"both scripts ran {how}"), *checks]

    def _run(self, project: Project, scale: _Scale, steps: int | None) -> _Result | None:
        args = [scale.of_text(each) for each in self._launcher.options.args]
        launcher = self._launcher.for_project(scale.of_project(project), args=args, steps=steps)
        device = replace(launcher.device.emulated(), cap_bytes=None)
        result, trace = launcher.run([FailureLens(), EffectsLens()], LIMITS, device)
        self.spent_s += result.spent_s
        effects = trace.facts(EffectsLens)
        if effects is None or result.exit_code != 0 or result.killed_for:
            return None
        return _Result(effects, results.numbers_in(result.stdout))


def _gradients(before: Effects, after: Effects, tolerance: float) -> list[Check]:
    """At each optimizer step, as an edit may split one backward into several."""
    moments = [each for each in before.gradients if each.startswith("step")] or [*before.gradients]
    if not moments:
        return []
    worst, norms = 0.0, [0.0, 0.0]
    for moment in moments:
        old, new = before.gradients[moment], after.gradients.get(moment, {})
        norms = [math.hypot(*(each[0] or 0 for each in one.values())) for one in (old, new)]
        gaps = (results.distance(old[key], new.get(key, [None]), norms[0] / 100) for key in old)
        worst = max(worst, *gaps)
    if not (worst or norms[0]):  # zeros and NaNs prove nothing
        return []
    passed = worst <= tolerance
    detail = f"the gradients are the same at {counted(len(moments), 'moment')}"
    detail = detail if passed else "the gradients differ"
    return [
        Check(name="gradient norm", passed=passed, before=norms[0], after=norms[1], detail=detail)
    ]


def _printed(old: list[float], new: list[float], tolerance: float) -> Check:
    passed = len(old) == len(new) and all(
        repr(a) == repr(b) or math.isclose(a, b, rel_tol=tolerance, abs_tol=tolerance)
        for a, b in zip(old, new, strict=True)
    )
    detail = "they are the same" if passed else "it prints other numbers"
    return Check(name="printed numbers", passed=passed, detail=detail)
