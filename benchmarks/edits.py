"""What `gradclinic verify` says about the mended script of each case.

    python -m benchmarks.edits [SET | CASE | FOLDER ...]

It fails if a verdict is not the expected one, which is `verified` for all but `NOT_VERIFIED`.
"""

import argparse
import json
import sys
from collections import Counter
from pathlib import Path
from typing import Any, get_args

from benchmarks.accuracy import SETS, Case, cases_called
from gradclinic.projects.bundle import encoded
from gradclinic_worker.model.report import EditVerdict, Judgement
from gradclinic_worker.model.submission import Options, Submission
from gradclinic_worker.pipeline.diagnosis import diagnose
from gradclinic_worker.sandbox import Sandbox

NOT_VERIFIED: dict[str, EditVerdict] = {
    "coin-grading": "undecided",
    "ones-in-constructor": "undecided",
    "rare-class-overlap": "undecided",
    "running-prototypes": "undecided",
    "worker-own-generator": "undecided",
}
"""docs/verify.md gives the reasons."""
_VERDICTS = get_args(EditVerdict)


def is_mended(case: Case) -> bool:
    return (
        case.script.with_suffix(".fixed.py").exists() or case.script.with_suffix(".fixed").exists()
    )


def judge_fixed(case: Case, sandbox: Sandbox) -> Judgement:
    label = json.loads(case.script.with_suffix(".json").read_text())
    options = {name: label[name] for name in ("entry", "args", "processes") if name in label}
    code, files = _version(case.script.with_name(label.get("file", case.script.name)), label)
    edited, edited_files = _version(case.correct_script, label)
    options |= {"files": files, "candidate": {"code": edited.decode(), "files": edited_files}}
    judgement = diagnose(Submission(code, Options(**options)), sandbox).candidate
    assert judgement is not None
    return judgement


def _version(script: Path, label: dict[str, Any]) -> tuple[bytes, dict[str, Any]]:
    """A project's case is a folder."""
    if "entry" not in label:
        return script.read_bytes(), {}
    top = script.with_suffix("")
    files = {str(e.relative_to(top)): e.read_bytes() for e in top.rglob("*") if e.is_file()}
    return files.pop(label["entry"]), encoded(files)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("names", nargs="*", help="sets, cases or folders (default: every set)")
    names = parser.parse_args(arguments).names or SETS
    print(f"| Cases | {' | '.join(_VERDICTS)} |\n{'|---' * (len(_VERDICTS) + 1)}|", flush=True)
    unexpected = []
    with Sandbox() as sandbox:
        for name in names:
            counts: Counter[str] = Counter()
            cases = cases_called(name) or parser.error(f"no such set, case or folder: {name}")
            for case in filter(is_mended, cases):
                judgement = judge_fixed(case, sandbox)
                counts[judgement.verdict] += 1
                if judgement.verdict != NOT_VERIFIED.get(case.script.stem, "verified"):
                    unexpected.append(case.script.stem)
                failed = [f"{e.name}: {e.detail}" for e in judgement.checks if not e.passed]
                print(judgement.verdict, case.script.stem, *failed, sep="; ", file=sys.stderr)
            print(f"| {name} | {' | '.join(str(counts[e]) for e in _VERDICTS)} |", flush=True)
    if unexpected:
        sys.exit(f"Not as expected: {', '.join(unexpected)}")


if __name__ == "__main__":
    main()
