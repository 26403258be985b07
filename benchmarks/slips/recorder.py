"""Runs `subject.py`, and prints what it did as a last line of JSON.

It is only ever run in the sandbox. It uses nothing of gradclinic's, which it is there to judge.
"""

import json
import runpy
import sys
from collections.abc import Iterable
from types import FrameType
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

SUBJECT = "subject.py"
MAX_RECORDS = 200

losses: list[float] = []
gradients: list[tuple[float, float]] = []
parameters: dict[int, torch.Tensor] = {}
tensor_names: set[str] = set()
plain_backward = torch.autograd.backward


def fingerprint(tensors: Iterable[torch.Tensor]) -> tuple[float, float]:
    """The norm, and a weighted sum that also changes with the signs and the order."""
    parts = [each.detach().to_dense().flatten().double() for each in tensors]
    values = torch.cat(parts) if parts else torch.zeros(0)
    return values.norm().item(), (values * torch.arange(len(values)).sin()).sum().item()


def backward(tensors: Any, *arguments: Any, **keywords: Any) -> None:
    if isinstance(tensors, torch.Tensor) and len(losses) < MAX_RECORDS:
        losses.append(tensors.detach().sum().item())
    plain_backward(tensors, *arguments, **keywords)


def before_step(optimizer: torch.optim.Optimizer, *_: object) -> None:
    stepped = [each for group in optimizer.param_groups for each in group["params"]]
    parameters.update((id(each), each) for each in stepped)
    if len(gradients) < MAX_RECORDS:
        gradients.append(fingerprint(each.grad for each in stepped if each.grad is not None))


def note_tensor_names(frame: FrameType, event: str, _: object) -> Any:
    if not frame.f_code.co_filename.endswith(SUBJECT):
        return None
    frame.f_trace_lines = False
    if event == "return":
        variables = frame.f_locals.items()
        tensor_names.update(name for name, each in variables if isinstance(each, torch.Tensor))
    return note_tensor_names


def main() -> None:
    torch.autograd.backward = backward
    register_optimizer_step_pre_hook(before_step)
    error = None
    sys.settrace(note_tensor_names)
    try:
        runpy.run_path(SUBJECT, run_name="__main__")
    except Exception as raised:
        error = type(raised).__name__
    sys.settrace(None)
    record = {
        "error": error,
        "losses": losses,
        "gradients": gradients,
        "parameters": fingerprint(parameters.values()),
        "parameter_count": sum(each.numel() for each in parameters.values()),
        "tensor_names": sorted(tensor_names),
    }
    print(f"\n{json.dumps(record)}")


if __name__ == "__main__":
    main()
