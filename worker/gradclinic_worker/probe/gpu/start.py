"""Makes the GPU the script's, as late as torch would have: a fork cannot use a started CUDA."""

import os
from collections.abc import Callable
from typing import Any

import torch

from gradclinic_worker.probe import private
from gradclinic_worker.probe.patching import wrap
from gradclinic_worker.probe.private import gpu

_VISIBLE = "CUDA_VISIBLE_DEVICES"


def reveal() -> None:
    os.environ[_VISIBLE] = "0"
    os.environ.pop("PYTORCH_NVML_BASED_CUDA_CHECK", None)
    wrap(type(os.environ), "__setitem__", _set_variable)


def cap(size_bytes: int) -> None:
    """This holds torch's allocator and nothing else, and a script can undo it."""

    def apply() -> None:
        share = min(1.0, size_bytes / torch.cuda.mem_get_info(0)[1])
        torch.cuda.set_per_process_memory_fraction(share, 0)

    gpu.when_cuda_starts(apply)


def keep_backward_on_its_thread() -> None:
    """torch gives a GPU's part of a graph to a thread of its own.

    The line tracer, the stacks of submitted code and the watch for a failing node all belong to
    the calling thread. With one GPU, that thread only waits, so it can do the work instead.
    """

    def run_here(run: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        with torch.autograd.set_multithreading_enabled(False):
            return run(*args, **kwargs)

    wrap(*private.ENGINE_ENTRY, run_here)


def _set_variable(put: Callable[..., None], variables: object, name: str, value: str) -> None:
    """Whichever GPU the script picks on its author's machine, here it is the only one."""
    picks_a_gpu = name == _VISIBLE and isinstance(value, str) and value.strip() not in ("", "-1")
    put(variables, name, "0" if picks_a_gpu else value)
