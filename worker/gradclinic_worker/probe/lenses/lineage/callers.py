"""What lies on the stack between the script's line and a torch operation."""

import sys
from collections.abc import Iterable, Iterator
from types import FrameType

from torch.nn import Module

from gradclinic_worker.probe.patching import is_ours
from gradclinic_worker.probe.spots import SubmittedCode


def library_frames(code: SubmittedCode) -> Iterator[FrameType]:
    """Innermost first."""
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code.co_filename not in code.first_spots:
        if not is_ours(frame.f_code.co_filename):
            yield frame
        frame = frame.f_back


def layer_in(frames: Iterable[FrameType]) -> Module | None:
    """The innermost of torch's own layers that is running."""
    for frame in frames:
        if "/torch/nn/modules/" in frame.f_code.co_filename:
            layer = frame.f_locals.get("self")
            if isinstance(layer, Module) and type(layer).__module__.startswith("torch."):
                return layer
    return None


def why_grad_is_off(code: SubmittedCode, switched_off_at: int) -> tuple[str, int]:
    """`checkpoint`, `function` (a custom Function's forward) or `no_grad`, and the line.

    Within a distribution's `sample`, it is `sample` if there is an `rsample`, or else `choice`.
    """
    is_switched_here = code.stack().spot == switched_off_at
    for each in reversed(list(library_frames(code))) if is_switched_here else ():
        if each.f_code.co_name == "sample" and "/torch/distributions/" in each.f_code.co_filename:
            is_smooth = getattr(each.f_locals.get("self"), "has_rsample", False)
            return "sample" if is_smooth else "choice", switched_off_at
    callee: FrameType | None = None
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        filename, name = frame.f_code.co_filename, frame.f_code.co_name
        if filename.endswith("/torch/utils/checkpoint.py") and name == "forward":
            return "checkpoint", code.spot_of(frame)
        if filename.endswith("/torch/autograd/function.py") and name == "apply":
            return "function", code.spot_of(frame)
        if name == "decorate_context" and callee and code.spot_of(frame) == switched_off_at:
            # A decorated function's first line is that of its decorator.
            decorator = code.spot_at(callee.f_code.co_filename, callee.f_code.co_firstlineno)
            return "no_grad", decorator or switched_off_at
        callee, frame = frame, frame.f_back
    return "no_grad", switched_off_at
