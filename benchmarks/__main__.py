"""Measures gradclinic's speed beside its peers, and prints Markdown tables.

The cold runs are not sandboxed, so name only a folder whose scripts you trust.
"""

import argparse
from pathlib import Path

from benchmarks import endless, footprint, latency, overhead, runs, scale, throughput, waiting
from benchmarks.measuring import EXAMPLES, scripts_in

PARTS = {
    "latency": latency.report,
    "runs": runs.report,
    "endless": endless.report,
    "throughput": throughput.report,
    "overhead": overhead.report,
    "scale": scale.report,
    "waiting": waiting.report,
    "footprint": footprint.report,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--scripts", type=Path, default=EXAMPLES, metavar="FOLDER")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    scripts = scripts_in(options.scripts)
    if not scripts:
        parser.error(f"{options.scripts} holds no scripts")
    for name in options.only:
        print(f"\n## {name.capitalize()}")
        PARTS[name](scripts, options.rounds)


if __name__ == "__main__":
    main()
