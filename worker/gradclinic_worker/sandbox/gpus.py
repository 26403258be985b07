"""This machine's NVIDIA GPUs, each known by its device file. Nothing here loads the driver."""

import errno
import os
from dataclasses import dataclass
from pathlib import Path

from gradclinic_worker.model.errors import DeviceUnavailableError

VARIABLE = "GRADCLINIC_GPUS"
DEVICE_FOLDER = Path("/dev")
SHARED_DEVICES = ("nvidiactl", "nvidia-uvm", "nvidia-uvm-tools")
"""CUDA opens these beside a GPU's own."""


@dataclass(frozen=True)
class Gpu:
    """As torch saw it from within the sandbox."""

    name: str
    memory_bytes: int


def find_files() -> list[Path]:
    """Those that the operator names, or else all that this process may open."""
    if numbers := os.environ.get(VARIABLE):
        gpu_files = list(dict.fromkeys(map(_named_file, numbers.split(","))))
    else:
        present = DEVICE_FOLDER.glob("nvidia[0-9]*")
        gpu_files = sorted(
            filter(_can_open, present), key=lambda gpu_file: (len(gpu_file.name), gpu_file.name)
        )
        _refuse_to_guess(gpu_files)
    if not gpu_files:
        raise DeviceUnavailableError(
            f"This machine has no NVIDIA GPU: no {DEVICE_FOLDER}/nvidia0 or the like can be "
            "opened. Without one, use the device `auto` or `cpu`, and CUDA is emulated."
        )
    if missing := [name for name in SHARED_DEVICES if not (DEVICE_FOLDER / name).exists()]:
        raise DeviceUnavailableError(
            f"CUDA needs {DEVICE_FOLDER / missing[0]}, which is missing, and the sandbox cannot "
            "make it. Run, on the host and after each boot: sudo nvidia-modprobe -u -c=0"
        )
    return gpu_files


def reserve(gpu_file: Path) -> None:
    """Keep off the GPU the workers that share this /dev, until this process and its forks end."""
    import fcntl  # Windows has none, and loads this file with the rules' pages

    fd = os.open(gpu_file, os.O_RDONLY)
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        os.close(fd)
        if error.errno != errno.EWOULDBLOCK:
            raise
        raise DeviceUnavailableError(why_taken(gpu_file)) from None


def why_taken(gpu_file: Path) -> str:
    return (
        f"Another gradclinic worker has {gpu_file}, and a GPU runs one job at a time. "
        f"Name other GPUs in {VARIABLE}."
    )


def machine_wide_name(gpu_file: Path) -> str:
    """The same in every container of a machine, though each has a device file of its own."""
    boot_id = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return f"{boot_id}:{gpu_file.stat().st_rdev or gpu_file.name}"


def _named_file(number: str) -> Path:
    gpu_file = DEVICE_FOLDER / f"nvidia{number.strip()}"
    if not (number.strip().isdecimal() and _can_open(gpu_file)):
        raise DeviceUnavailableError(
            f"{VARIABLE} names {number!r}, and there is no such GPU that this user may open. "
            f"Give the numbers of files such as {DEVICE_FOLDER}/nvidia0, with commas between them."
        )
    return gpu_file


def _refuse_to_guess(gpu_files: list[Path]) -> None:
    """CUDA numbers the GPUs in an order of its own, so its variable names no device file."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if gpu_files and visible is not None and (len(gpu_files) > 1 or visible.strip() in ("", "-1")):
        raise DeviceUnavailableError(
            f"CUDA_VISIBLE_DEVICES is set, and gradclinic does not read it. Name the GPUs in "
            f"{VARIABLE}, by the `Minor Number` that `nvidia-smi -q` shows."
        )


def _can_open(gpu_file: Path) -> bool:
    """A cgroup can refuse a device whatever its mode."""
    try:
        os.close(os.open(gpu_file, os.O_RDWR))
    except OSError:
        return False
    return True
