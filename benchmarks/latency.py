"""Submit-to-report through a real `gradclinic serve`, against a cold `python script.py`."""

from collections.abc import Sequence
from pathlib import Path
from statistics import median

import httpx

from benchmarks.measuring import in_ms, print_head, print_row, run_cold, served, submit, wall_time_s


def _times_s(client: httpx.Client, script: Path) -> tuple[float, float, float]:
    """Cold, served, and served with a fix."""
    return (
        wall_time_s(run_cold, script),
        wall_time_s(submit, client, script, False),
        wall_time_s(submit, client, script, True),
    )


def _print_times(name: str, cold_s: float, *served_s: float) -> None:
    print_row(name, in_ms(cold_s), *(f"{in_ms(each)}, {cold_s / each:.1f}x" for each in served_s))


def report(scripts: Sequence[Path], rounds: int) -> None:
    with served() as (_, client):
        for script in scripts:
            submit(client, script)  # fills the file cache, and loads the script's libraries
        # The scripts take turns too, as the machine's speed changes during the run.
        by_round = [[_times_s(client, script) for script in scripts] for _ in range(rounds)]
    rows = [list(map(median, zip(*each, strict=True))) for each in zip(*by_round, strict=True)]
    print_head("Script", "Cold Python", "Submit to report", "With a fix")
    for script, row in zip(scripts, rows, strict=True):
        _print_times(script.stem, *row)
    _print_times(f"Median of {len(rows)}", *map(median, zip(*rows, strict=True)))
