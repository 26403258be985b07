"""Apple's GPU, as another name for the emulated GPU.

Only the script hears of it. torch and other libraries would go on to use Metal itself.
"""

import re
import sys
from collections.abc import Callable
from typing import Any

import torch

from gradclinic_worker.probe.patching import is_ours, wrap
from gradclinic_worker.probe.spots import WORK_FOLDER

MPS = torch.device("mps", 0)
_CUDA_KERNEL = re.compile(r" \(when checking argument in method \w+\)")
is_in_use = False
"""The script has named it."""


def install(is_available: bool) -> None:
    """After `torch.cuda` has been emulated."""
    cuda = torch.cuda
    answers: dict[str, Callable[..., Any]] = {
        "is_available": lambda: is_available,
        "device_count": lambda: int(is_available),
        "synchronize": lambda: None,
        "empty_cache": lambda: None,
        "set_per_process_memory_fraction": lambda fraction: None,
        "manual_seed": cuda.manual_seed,
        "current_allocated_memory": cuda.memory_allocated,
        "driver_allocated_memory": cuda.memory_reserved,
        "recommended_max_memory": lambda: cuda.get_device_properties(0).total_memory,
    }
    for name, answer in answers.items():
        wrap(torch.mps, name, _for_the_script(answer))
    for name in ("is_available", "is_built"):
        wrap(torch.backends.mps, name, _for_the_script(lambda: is_available))


def renamed(text: str) -> str:
    """A message about the emulated GPU, with the name that the script gave it."""
    return re.sub(r"\bcuda\b", "mps", _CUDA_KERNEL.sub("", text)) if is_in_use else text


def is_asked_by_script() -> bool:
    caller = sys._getframe()
    while is_ours(caller.f_code.co_filename) and caller.f_back:
        caller = caller.f_back
    return caller.f_code.co_filename.startswith(WORK_FOLDER)


def _for_the_script(answer: Callable[..., Any]) -> Callable[..., Any]:
    return lambda real, *args, **kwargs: (answer if is_asked_by_script() else real)(*args, **kwargs)
