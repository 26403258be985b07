"""How often a verified fix for a planted slip behaves like the original script.

docs/benchmarks.md has the method.
"""

import argparse
import json
import sys
from collections.abc import Iterable
from dataclasses import asdict
from itertools import islice
from pathlib import Path

from benchmarks.slips.kinds import KINDS
from benchmarks.slips.planted import Planted
from benchmarks.slips.planter import Planter, correct_scripts
from benchmarks.slips.scoring import Result, score, summary
from gradclinic_worker.sandbox import Sandbox


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.slips", description=__doc__)
    add = parser.add_argument
    add("kept", nargs="*", type=Path, help="score these kept folders or scripts, and plant none")
    add("--seed", type=int, default=0)
    add("--count", type=int, default=120, help="how many to plant (default: %(default)s)")
    add("--kind", action="append", choices=KINDS, help="only this kind; may be repeated")
    add("--keep", type=Path, metavar="FOLDER", help="keep each script, its original and its result")
    add("--plant-only", action="store_true", help="with --keep: do not run gradclinic")
    return parser


def _labels(path: Path) -> list[Path]:
    labels = sorted(path.glob("*.json")) if path.is_dir() else [path.with_suffix(".json")]
    return [each for each in labels if each.is_file()]


def _keep_result(result: Result, folder: Path) -> None:
    (folder / "results").mkdir(exist_ok=True)
    (folder / "results" / f"{result.name}.json").write_text(json.dumps(asdict(result), indent=1))


def _in_a_word(result: Result) -> str:
    if result.verified:
        return "right" if result.is_right else "WRONG"
    return "alternatives" if result.alternatives else "no fix"


def main(arguments: list[str] | None = None) -> None:
    parser = _parser()
    options = parser.parse_args(arguments)
    if options.count < 1:
        parser.error("--count must be 1 or more")
    if options.plant_only and not options.keep:
        parser.error("--plant-only needs --keep")
    kinds = list(dict.fromkeys(options.kind or KINDS))
    kept = [
        Planted.labelled_by(label)
        for path in options.kept
        for label in _labels(path) or parser.error(f"no planted script at {path}")
    ]
    if options.keep and not kept and _labels(options.keep):
        parser.error(f"{options.keep} holds planted scripts already")
    results = []
    with Sandbox() as sandbox:
        slips: Iterable[Planted] = [each for each in kept if each.kind in kinds]
        if not kept:
            planter = Planter(correct_scripts(), options.seed, sandbox)
            slips = islice(planter.plant(kinds), options.count)
        for planted in slips:
            if options.keep:
                planted.keep_in(options.keep)
            if options.plant_only:
                continue
            results.append(result := score(planted, sandbox))
            print(f"{planted.name}: {_in_a_word(result)}", file=sys.stderr)
            if options.keep:
                _keep_result(result, options.keep)
    if not options.plant_only:
        print(*summary(results), sep="\n")


if __name__ == "__main__":
    main()
