"""Fake tensors, on which memory is predicted."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch
import torch.fx.traceback
from torch import Tensor
from torch._subclasses import fake_tensor
from torch.optim.optimizer import _foreach_supported_types

from gradclinic_worker.probe.private.emulation import is_on_mode_stack
from gradclinic_worker.probe.private.modes import enter_for_good

_C: Any = torch._C


NEEDS_VALUES = (fake_tensor.DataDependentOutputException, fake_tensor.DynamicOutputShapeException)


def enter_fake_tensor_mode(device_of: Callable[[Tensor], torch.device | None]) -> None:
    """A fake tensor names its device past all function modes, so `device_of` is asked first."""
    kind: Any = fake_tensor.FakeTensor
    own_device = kind.device.fget
    kind.device = property(lambda tensor: device_of(tensor) or own_device(tensor))
    # `Module.to` swaps fake parameters, to which the mode itself keeps weak references.
    vars(torch.utils)["weakref"] = SimpleNamespace(getweakrefs=lambda _: [])
    # On a GPU an optimizer steps all weights at once, which takes a temporary copy of them all.
    _foreach_supported_types.append(kind)
    # An operation with no fake kernel would otherwise run on real tensors of full size.
    enter_for_good(
        fake_tensor.FakeTensorMode(allow_non_fake_inputs=True, allow_fallback_kernels=False)
    )


def is_fake(tensor: Tensor) -> bool:
    return isinstance(tensor, fake_tensor.FakeTensor)


def lacks_values(tensor: Tensor) -> bool:
    """A fake tensor keeps a small constant, such as an optimizer's step count."""
    return isinstance(tensor, fake_tensor.FakeTensor) and tensor.constant is None


def is_mode_active(mode: object) -> bool:
    return bool(_C._is_torch_function_mode_enabled()) and is_on_mode_stack(mode)
