"""Submit-to-report through a real `gradclinic serve`, against a cold `python script.py`."""

from collections.abc import Sequence
from pathlib import Path
from statistics import median

import httpx

from benchmarks.measuring import in_ms, print_head, print_row, run_cold, served, submit, wall_time_s


def compare(client: httpx.Client, script: Path, rounds: int) -> list[float]:
    """Median seconds: cold, served, and served with a fix. They take turns, to share any load."""
    times_s = [
        (
            wall_time_s(run_cold, script),
            wall_time_s(submit, client, script, False),
            wall_time_s(submit, client, script, True),
        )
        for _ in range(rounds)
    ]
    return [median(column) for column in zip(*times_s, strict=True)]


def _print_times(name: str, cold_s: float, *served_s: float) -> None:
    print_row(name, in_ms(cold_s), *(f"{in_ms(each)}, {cold_s / each:.1f}x" for each in served_s))


def report(scripts: Sequence[Path], rounds: int) -> None:
    rows = []
    with served() as (_, client):
        print_head("Script", "Cold Python", "Submit to report", "With a fix")
        for script in scripts:
            submit(client, script)  # fills the file cache, and loads the script's libraries
            rows.append(compare(client, script, rounds))
            _print_times(script.stem, *rows[-1])
    _print_times(f"Median of {len(rows)}", *map(median, zip(*rows, strict=True)))
