"""The history itself, and its export."""

import itertools
from collections import deque
from collections.abc import Iterable
from typing import Any

from torch import Tensor
from torch.nn import Parameter
from torch.utils.weak import WeakIdKeyDictionary

from gradclinic_worker.probe import private
from gradclinic_worker.probe.spots import Json, Stack
from gradclinic_worker.probe.tensors import device_name, dtype_name, shape_of

_MAX_STEPS_PER_EXPORT = 2500
_MAX_STEPS = 6000
# Past that, what is seen late in the run still gets its nearest ancestors.
_NEAREST_STEPS = 120
_MAX_STEPS_WITH_NEAREST = 14_000
_numbers = itertools.count()


def next_number() -> int:
    """Every step so far has a lower one."""
    return next(_numbers)


class Step:
    """One tensor as one operation left it."""

    __slots__ = ("details", "form", "has_history", "inputs", "number", "op", "stack", "table")

    def __init__(
        self, op: str, stack: Stack | None, inputs: Iterable["Step"], form: "Form"
    ) -> None:
        self.number = next(_numbers)
        self.op, self.stack, self.inputs, self.form = op, stack, tuple(inputs), form
        self.has_history: bool = form[3] or any(each.has_history for each in self.inputs)
        """Whether it derives from something that requires grad."""
        self.table: Step | None = None
        """The broadcast that it is an elementwise function of."""
        self.details: Json = {}

    def renumber(self) -> None:
        """A step's number has to stay above those of its inputs."""
        self.number = next(_numbers)


Form = tuple[list[int] | None, str, str, bool, bool]
"""Shape, dtype, device, whether it requires grad, and whether it is a parameter."""


def form_of(tensor: Tensor) -> Form:
    kind = dtype_name(tensor.dtype)
    is_parameter = isinstance(tensor, Parameter)
    return shape_of(tensor), kind, device_name(tensor), tensor.requires_grad, is_parameter


class History:
    def __init__(self) -> None:
        self._by_tensor: Any = WeakIdKeyDictionary()
        self._by_storage: Any = WeakIdKeyDictionary()
        self._exported: dict[int, Step] = {}

    def known_step(self, tensor: Tensor) -> Step | None:
        step: Step | None = self._by_tensor.get(tensor)
        return step

    def step_of(self, tensor: Tensor) -> Step:
        """Not every change passes through an operation that we see, so this checks."""
        step = self.known_step(tensor) or self.last_in_storage(tensor)
        form = form_of(tensor)
        if step is None:
            step = Step("unknown", None, (), form)
        elif step.form != form:
            kept = {key: step.details[key] for key in ("values",) if key in step.details}
            step = Step("same", step.stack, [step], form)
            step.details = kept
        self._by_tensor[tensor] = step
        return step

    def last_in_storage(self, tensor: Tensor) -> Step | None:
        if not private.is_plain(tensor):
            return None
        step: Step | None = self._by_storage.get(tensor.untyped_storage())
        return step

    def record(self, tensor: Tensor, step: Step) -> None:
        self._by_tensor[tensor] = step
        self.record_storage(tensor, step)

    def record_storage(self, tensor: Tensor, step: Step) -> None:
        if private.is_plain(tensor):
            self._by_storage[tensor.untyped_storage()] = step

    def export(self, step: Step) -> int:
        """Have the trace carry a step and its nearest ancestors. Returns its number."""
        self._exported[step.number] = step
        room = min(_MAX_STEPS_PER_EXPORT, _MAX_STEPS - len(self._exported))
        if len(self._exported) < _MAX_STEPS_WITH_NEAREST:
            room = max(room, _NEAREST_STEPS)
        queue = deque(step.inputs)
        while queue and room > 0:
            ancestor = queue.popleft()
            if ancestor.number not in self._exported:
                self._exported[ancestor.number] = ancestor
                queue.extend(ancestor.inputs)
                room -= 1
        return step.number

    def describe(self) -> Json:
        steps = self._exported.values()
        stacks = {stack: None for step in steps if (stack := step.stack) is not None}
        indices = {stack: index for index, stack in enumerate(stacks)}
        fields = ("shape", "dtype", "device", "requires_grad", "is_parameter")
        return {
            "stacks": [stack.describe() for stack in stacks],
            "steps": [
                {
                    "number": step.number,
                    "op": step.op,
                    "stack_index": None if step.stack is None else indices[step.stack],
                    "input_numbers": [each.number for each in step.inputs[:200]],
                    "has_history": step.has_history,
                    **dict(zip(fields, step.form, strict=True)),
                    **step.details,
                }
                for step in steps
            ],
        }
