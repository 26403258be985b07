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
_TRAINERS: dict[str, tuple[str, list[str]]] = {
    "A leak of graphs": ("leaking.py", ["graph-retained"]),
    "A leak of tensors": ("keeps_tensors.py", ["tensor-retained"]),
    "A correct loop": ("correct.py", []),
    "A correct trainer with epochs": ("epochs.py", []),
}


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
        cold_s, times_s = [], []
        for _ in range(rounds):
            cold_s.append(wall_time_s(run_cold, scripts[0]))
            times_s.append([_times_s(client, file, codes) for file, codes in _TRAINERS.values()])
    print_head(f"With `timeout_s` {_TIMEOUT_S}", "First finding", "Report")
    for name, measured in zip(_TRAINERS, zip(*times_s, strict=True), strict=True):
        found_s, whole_s = map(median, zip(*measured, strict=True))
        found = f"{found_s:.1f} s, {found_s / median(cold_s):.1f} cold starts" if found_s else ""
        print_row(name, found, f"{whole_s:.1f} s, {whole_s / _TIMEOUT_S:.2f} time limits")
