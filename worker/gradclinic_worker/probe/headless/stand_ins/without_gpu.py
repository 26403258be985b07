"""Keeps everything on the CPU, as a fragment does not show what its author moved to the GPU."""

from typing import Any

import torch

from gradclinic_worker.probe.operation_mode import run_operations_with
from gradclinic_worker.probe.patching import wrap


def _run_on_the_cpu(func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    name = getattr(func, "__name__", "")
    if name in ("cuda", "pin_memory"):
        return args[0]
    if name in ("to", "_parse_to"):
        args = ["cpu" if _is_gpu(each) else each for each in args[:2]] + list(args[2:])
    if _is_gpu(kwargs.get("device")):
        kwargs = {**kwargs, "device": "cpu"}
    return func(*args, **kwargs)


def _is_gpu(value: object) -> bool:
    is_named = isinstance(value, str | torch.device) and str(value).startswith(("cuda", "mps"))
    return is_named or type(value) is int


def install() -> None:
    types = {name: getattr(torch, name) for name in dir(torch.cuda) if name.endswith("Tensor")}
    vars(torch.cuda).update(types)
    for name in ("is_available", "synchronize", "set_device"):
        wrap(torch.cuda, name, lambda *_, **__: False)
    run_operations_with(_run_on_the_cpu)
