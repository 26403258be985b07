"""The time to a first result, and the memory of an idle service."""

import contextlib
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median

import psutil  # type: ignore[import-untyped, unused-ignore]

from benchmarks.measuring import in_mb, print_head, print_row, run_cold, served, submit, wall_time_s
from tests.service.running import Command

_PARTS = {
    "The API": "api",
    "A worker with one slot, and its sandbox": "worker",
    "Redis": "redis",
}


def memory_bytes(process: psutil.Process) -> int:
    """With its descendants. A shared page is divided among those that share it."""
    return sum(each.memory_full_info().pss for each in (process, *process.children(recursive=True)))


def first_served(script: Path) -> tuple[float, list[int]]:
    """Seconds from the command to the first report, and the bytes of each part afterwards."""
    started = time.perf_counter()
    with served() as (service, client):
        submit(client, script, fix=True)
        elapsed_s = time.perf_counter() - started
        time.sleep(1)  # for the job's processes to be gone
        return elapsed_s, [memory_bytes(service.part(name)) for name in _PARTS.values()]


def run_command(script: Path, env: Mapping[str, str] | None = None) -> None:
    """In the script's folder, which is then its project."""
    with contextlib.chdir(script.parent), Command("run", script.name, env=env) as command:
        command.wait()


def second_runs_s(scripts: Sequence[Path]) -> float:
    """The median, with the background process that a first command has left."""
    with tempfile.TemporaryDirectory() as folder:
        env = {"GRADCLINIC_KEEP_WARM_S": "60", "XDG_RUNTIME_DIR": folder}
        run_command(scripts[0], env)
        elapsed_s = median(wall_time_s(run_command, each, env) for each in scripts)
        with Command("stop", env=env) as command:
            command.wait()
    return elapsed_s


def report(scripts: Sequence[Path], rounds: int) -> None:
    script, times_s, sizes_bytes = scripts[0], [], []
    for _ in range(rounds):
        served_s, parts_bytes = first_served(script)
        first_s = wall_time_s(run_command, script)
        times_s.append((wall_time_s(run_cold, script), first_s, second_runs_s(scripts), served_s))
        sizes_bytes.append(parts_bytes)
    names = (
        "Cold Python",
        "`gradclinic run`",
        f"A second `gradclinic run`, median of {len(scripts)} scripts",
        "`gradclinic serve`, then a job",
    )
    medians_s = [median(column) for column in zip(*times_s, strict=True)]
    print_head(f"First result for {script.name}", "Time", "Ratio")
    for name, seconds in zip(names, medians_s, strict=True):
        print_row(name, f"{seconds:.2f} s", f"{medians_s[0] / seconds:.1f}x as fast")
    print_head("Idle", "Memory")
    for name, column in zip(_PARTS, zip(*sizes_bytes, strict=True), strict=True):
        print_row(name, in_mb(median(column)))
