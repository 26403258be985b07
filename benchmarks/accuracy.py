"""How often the first finding is on a right line, and how often it comes with a right fix.

    python -m benchmarks.accuracy [--fixes] [--diffs] [SET | CASE | FOLDER ...]

Without `--fixes`, the findings stand beside what Python and torch already show.
`benchmarks/cases/README.md` describes the cases and the figures.
"""

import argparse
import json
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from gradclinic_worker.model.report import Report
from gradclinic_worker.model.submission import Options, Submission
from gradclinic_worker.pipeline.diagnosis import diagnose
from gradclinic_worker.sandbox import Sandbox

CASES = Path(__file__).parent / "cases"
SETS = sorted({each.parent.name for each in CASES.glob("*/*.json")})
# It goes on the first line, so that no line changes its number.
_ANOMALY_MODE = b"import torch; torch.autograd.set_detect_anomaly(True); "
_CAUSE_COLUMNS = ("Traceback", "With anomaly mode", "Cause", "Quiet")
_FIX_COLUMNS = ("Cause", "Quiet", "Verified", "Holds", "As reference")

Mark = tuple[str, bool]
"""A column, and whether a case met it."""


@dataclass(frozen=True)
class Case:
    script: Path
    codes: list[str]
    """Empty for a correct script."""
    lines: list[int]

    @classmethod
    def labelled_by(cls, path: Path) -> "Case":
        label = json.loads(path.read_text())
        return cls(path.with_suffix(".py"), label["codes"], label.get("lines") or [])

    @property
    def correct_script(self) -> Path:
        return self.script.with_suffix(".fixed.py") if self.codes else self.script

    def is_named_by(self, report: Report) -> bool:
        return any(
            first.code in self.codes and first.line in self.lines and first.severity != "note"
            for first in report.findings[:1]
        )


def cases_called(name: str) -> list[Case]:
    """Those of one of our sets or of any folder, or the one case of that name."""
    known = sorted(CASES.glob("*/*.json"))
    labels = [each for each in known if name in (each.stem, each.parent.name)]
    return [Case.labelled_by(each) for each in labels or sorted(Path(name).glob("*.json"))]


def is_quiet(report: Report) -> bool:
    return report.outcome == "ok" and all(each.severity == "note" for each in report.findings)


def _lines_in_anomaly_mode(report: Report) -> set[int | None]:
    """The traceback's line, and the innermost line of the forward stack that torch prints."""
    stacks = [each.message for each in report.warnings if "Error detected in" in each.message]
    forward = re.findall(r'script\.py", line (\d+)', "".join(stacks[:1]))
    return {report.traceback.line if report.traceback else None, *map(int, forward[-1:])}


def marks_of(
    case: Case, sandbox: Sandbox, *, fixes: bool, on_diff: Callable[[str], None]
) -> Iterator[Mark]:
    def run(code: bytes, *, fix: bool = False) -> Report:
        return diagnose(Submission(code, Options(fix=fix)), sandbox)

    reference = run(case.correct_script.read_bytes())
    yield "Quiet", is_quiet(reference)
    if not case.codes:
        return
    code = case.script.read_bytes()
    report = run(code, fix=fixes)
    yield "Cause", case.is_named_by(report)
    if not fixes:
        yield "Traceback", bool(report.traceback and report.traceback.line in case.lines)
        shown = _lines_in_anomaly_mode(run(_ANOMALY_MODE + code))
        yield "With anomaly mode", bool(shown & set(case.lines))
        return
    fix = report.findings[0].fix if report.findings else None
    yield "Verified", bool(fix and fix.verified)
    if fix and fix.verified:
        on_diff(fix.diff)
        again = run(fix.code.encode())
        yield "Holds", is_quiet(again)
        yield "As reference", again.stdout == reference.stdout


def measure(cases: list[Case], sandbox: Sandbox, *, fixes: bool, diffs: bool) -> Counter[Mark]:
    """Each of gradclinic's misses is told as it happens."""
    counts: Counter[Mark] = Counter()
    for case in cases:

        def show(diff: str, name: str = case.script.stem) -> None:
            if diffs:
                print(f"fix: {name}\n{diff}", file=sys.stderr)

        for column, held in marks_of(case, sandbox, fixes=fixes, on_diff=show):
            counts[column, held] += 1
            if not held and column in _FIX_COLUMNS:
                print(f"miss ({column.lower()}): {case.script.stem}", file=sys.stderr)
    return counts


def _row(name: str, counts: Counter[Mark], columns: tuple[str, ...]) -> str:
    cells = (f"{counts[c, True]} of {counts[c, True] + counts[c, False]}" for c in columns)
    return f"| {' | '.join([name, *cells])} |"


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("names", nargs="*", help="sets, cases or folders (default: every set)")
    parser.add_argument("--fixes", action="store_true", help="score the verified fixes")
    parser.add_argument("--diffs", action="store_true", help="also print each verified diff")
    options = parser.parse_args(arguments)
    by_set: dict[str, list[Case]] = defaultdict(list)
    for name in options.names or SETS:
        for case in cases_called(name) or parser.error(f"no set, case or folder of cases: {name}"):
            by_set[case.script.parent.name].append(case)
    fixes = options.fixes or options.diffs
    columns = _FIX_COLUMNS if fixes else _CAUSE_COLUMNS
    print(f"| Cases | {' | '.join(columns)} |\n{'|---' * (len(columns) + 1)}|", flush=True)
    total: Counter[Mark] = Counter()
    with Sandbox() as sandbox:
        for name, cases in by_set.items():
            total += (counts := measure(cases, sandbox, fixes=fixes, diffs=options.diffs))
            print(_row(name, counts, columns), flush=True)
    if len(by_set) > 1:
        print(_row("all", total, columns))


if __name__ == "__main__":
    main()
