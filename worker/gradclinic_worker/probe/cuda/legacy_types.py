"""`torch.FloatTensor`, `torch.cuda.FloatTensor` and their kin: types that also name a device."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from gradclinic_worker.probe import private
from gradclinic_worker.probe.cuda import mps
from gradclinic_worker.probe.cuda.labels import CPU, Label, label_of, mark
from gradclinic_worker.probe.patching import wrap

_KINDS = ("Float", "Double", "Half", "BFloat16", "Long", "Int", "Short", "Char", "Byte", "Bool")
_ON_CPU: dict[str, Any] = {f"{kind}Tensor": getattr(torch, f"{kind}Tensor") for kind in _KINDS}


class LegacyType(type):
    label: Label
    real: Any

    def __call__(cls, *args: Any, **kwargs: Any) -> Tensor:
        kwargs.pop("device", None)
        made = mark(cls.real(*args, **kwargs), "cpu")
        return made.cuda() if cls.label == "cuda" else made

    def __instancecheck__(cls, instance: object) -> bool:
        if not isinstance(instance, Tensor) or not isinstance(instance, cls.real):
            return False
        return (label_of(instance) or "cpu") == cls.label


def install() -> None:
    for name, real in _ON_CPU.items():
        for module, label in ((torch, "cpu"), (torch.cuda, "cuda")):
            members = {"label": label, "real": real, "__module__": module.__name__}
            members |= {"dtype": real.dtype, "layout": real.layout, "is_cuda": label == "cuda"}
            setattr(module, name, LegacyType(name, (), members))
    wrap(torch, "set_default_tensor_type", _set_default_type)


def parse(kind: object) -> LegacyType | None:
    """What `Tensor.type` takes: a class, or its name."""
    if kind is Tensor:
        kind = torch.empty(0, device=CPU).type()
    if isinstance(kind, str):
        module, _, name = kind.replace("torch.mps.", "torch.cuda.").rpartition(".")
        kind = getattr({"torch": torch, "torch.cuda": torch.cuda}.get(module), name, None)
    return kind if isinstance(kind, LegacyType) else None


def type_name(tensor: Tensor) -> str:
    with private.unseen_by_function_modes():
        name: str = tensor.type()
    prefix = mps.renamed("torch.cuda.") if label_of(tensor) == "cuda" else "torch."
    return name.replace("torch.", prefix)


def _set_default_type(set_type: Callable[[object], None], kind: object) -> None:
    parsed = parse(kind)
    set_type(parsed.real if parsed else kind)
    if parsed:
        torch.set_default_device("cuda" if parsed.label == "cuda" else None)
