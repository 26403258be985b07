"""Trainers that never end: the time to the first finding, and to the report."""

import time
from collections.abc import Sequence
from pathlib import Path
from statistics import median

import gradclinic
from benchmarks.measuring import print_head, print_row, run_cold, served, wall_time_s
from gradclinic_worker.model.progress import Progress

_FOLDER = Path(__file__).with_name("cases") / "speed" / "endless"
_TIMEOUT_S = 20


def _times_s(client: gradclinic.Client, name: str, codes: list[str]) -> tuple[float, float]:
    started, found_s = time.perf_counter(), list[float]()

    def listen(progress: Progress) -> None:
        if progress.findings:
            found_s.append(time.perf_counter() - started)

    code = (_FOLDER / name).read_text()
    report = client.diagnose(code, timeout_s=_TIMEOUT_S, on_progress=listen)
    problems = [each for each in report.findings if each.severity != "note"]
    if [each.fix and each.fix.verified and each.code for each in problems] != codes:
        raise RuntimeError(f"{name} got an unexpected report: {report.summary}")
    return min(found_s, default=0), time.perf_counter() - started


def report(scripts: Sequence[Path], rounds: int) -> None:
    """A cold start is a run of the first of `scripts`."""
    with served() as (service, _), gradclinic.Client(service.url) as client:
        times_s = [
            (
                wall_time_s(run_cold, scripts[0]),
                *_times_s(client, "leaking.py", ["graph-retained"]),
                _times_s(client, "correct.py", [])[1],
                _times_s(client, "epochs.py", [])[1],
            )
            for _ in range(rounds)
        ]
    cold_s, found_s, *whole_s = (median(column) for column in zip(*times_s, strict=True))
    print_head(f"With `timeout_s` {_TIMEOUT_S}", "Time", "Ratio")
    print_row("A leak, first finding", f"{found_s:.1f} s", f"{found_s / cold_s:.1f} cold starts")
    names = ("A leak, with its fix", "A correct loop", "A correct trainer with epochs")
    for name, seconds in zip(names, whole_s, strict=True):
        print_row(name, f"{seconds:.1f} s", f"{seconds / _TIMEOUT_S:.2f} time limits")
