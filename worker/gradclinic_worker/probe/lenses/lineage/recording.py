"""Records a step for each tensor that an operation makes or changes."""

import math
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from numbers import Real
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from gradclinic_worker.probe import graph, private, values
from gradclinic_worker.probe.lenses.lineage import callers, escapes
from gradclinic_worker.probe.lenses.lineage.steps import History, Step, form_of
from gradclinic_worker.probe.spots import Json, Stack, SubmittedCode
from gradclinic_worker.probe.tensors import magnitude, tensors_in

LEAVES_TORCH = frozenset(("item", "tolist", "numpy", "__array__", "__float__"))
SHOWS_VALUES = LEAVES_TORCH | {"__repr__", "__format__"}
_ENTERS_TORCH = frozenset(("tensor", "as_tensor", "asarray", "new_tensor", "lift_fresh"))
# These take no values from their first argument.
_COPIES_FORM = ("_like", "new_zeros", "new_ones", "new_full", "new_empty", "new_tensor")
_TAKES_FORM_OF_SECOND = frozenset(("type_as", "view_as", "expand_as", "reshape_as", "to"))
_MAX_EVENTS = 40
_MAX_ARGUMENT_CHARACTERS = 80

Arguments = tuple[Any, ...]


class Recording:
    def __init__(self, code: SubmittedCode) -> None:
        self.history = History()
        self.layer_births: dict[int, Stack] = {}
        self.grad_switched_off_at = 0
        self.recent_escapes: deque[Step] = deque(maxlen=6)
        self.events: dict[str, dict[Hashable, Json]] = {
            "collapses": {},
            "grad_reads": {},
            "shown": {},
        }
        """What was seen along the way, once for each place and kind of shape."""
        self._code = code

    def operation(self, op: str, args: Arguments, kwargs: Json, result: Any) -> Any:
        """Returns what the script is to get."""
        operands = list(tensors_in((args, kwargs)))
        if op in SHOWS_VALUES:
            return self._leave_torch(op, operands[0], result)
        if op == "grad" and result is None:
            if not operands[0].is_leaf and not operands[0].retains_grad:
                self.note_event("grad_reads", self.history.step_of(operands[0]))
            return result
        for index, output in enumerate(outputs_of(op, operands, result)):
            is_operand = any(output is each for each in operands)
            if not is_operand or self._is_worth_a_step(op, output):
                own = operands[index : index + 1] if op == "broadcast_tensors" else operands
                self._make_step(op, own, output, args, kwargs)
        return result

    def construction(self, op: str, operands: list[Tensor], output: Tensor) -> None:
        """For constructors that function modes miss, such as `torch.from_numpy`."""
        inputs = [] if op == "lift_fresh" else [self.history.step_of(each) for each in operands]
        step = Step(op, self._code.stack(), inputs or self._guessed_sources(op), form_of(output))
        if op == "detach":  # as `Variable(x)` and `Parameter(x)` do; autograd has yet to see it
            step.form = (*step.form[:3], False, False)
        elif torch.is_grad_enabled() and output.is_floating_point():
            # Nor has it seen the result of an operation in TorchScript.
            step.form = (*step.form[:3], any(each.form[3] for each in inputs), False)
        step.details["is_guess"] = bool(step.inputs) and not inputs
        self._note_values(step, operands, output)
        self._note_broadcast(step)  # TorchScript's operations come this way too
        self.history.record_storage(output, step)

    def parameter(self, parameter: Tensor) -> None:
        source = self.history.last_in_storage(parameter)
        step = Step("Parameter", self._code.stack(), [source] if source else [], form_of(parameter))
        if layer := callers.layer_in(callers.library_frames(self._code)):
            step.details["layer"] = type(layer).__name__
        if source is not None and "values" in source.details:
            step.details["values"] = source.details["values"]
        self.history.record(parameter, step)

    def describe_layer(self, layer: Module | None) -> Json | None:
        made = self.layer_births.get(id(layer))
        if layer is None or made is None:
            return None
        return {"kind": type(layer).__name__, "text": layer.extra_repr(), "made": made.describe()}

    def note_event(self, kind: str, step: Step) -> None:
        events, stack = self.events[kind], self._code.stack()
        tables = (each.table.stack for each in step.inputs if each.table)
        key = (stack, *tables, *(len(each.form[0] or ()) for each in step.inputs[:2]))
        if key not in events and len(events) < _MAX_EVENTS:
            events[key] = {"step": self.history.export(step), "stack": stack.describe()}

    def checked_step(self, tensor: Tensor) -> Step:
        """An optimizer, or a write through an alias, changes values behind our back."""
        step = self.history.step_of(tensor)
        if _is_bad(tensor) != ("values" in step.details):
            base = private.view_base(tensor)
            whole = None if base is None else self.history.known_step(base)
            aliases = (self.history.last_in_storage(tensor), whole)
            written = [e for e in aliases if e and e is not step and "values" in e.details]
            step = Step("updated", step.stack, [step, *written[:1]], step.form)
            if _is_bad(tensor):
                step.details["values"] = values.summarize(tensor)
            self.history.record(tensor, step)
        return step

    def _is_worth_a_step(self, op: str, tensor: Tensor) -> bool:
        """The operation gave back its own operand: it did nothing, or it worked in place."""
        known = self.history.known_step(tensor)
        if known is not None and known.form != form_of(tensor):
            return True
        is_write = op in ("__setitem__", "set data") or op.startswith("__i") or op[-1] == "_"
        # A weight is known by where it was made, however often it is updated.
        is_weight = graph.is_leaf(tensor) and tensor.requires_grad and not _is_bad(tensor)
        return is_write and not is_weight

    def _make_step(
        self, op: str, operands: list[Tensor], output: Tensor, args: Arguments, kwargs: Json
    ) -> None:
        if op.endswith(_COPIES_FORM):
            operands = operands[1:]
        elif op in _TAKES_FORM_OF_SECOND:
            operands = operands[:1]
        inputs = [self._step_before(each, output) for each in operands]
        inputs += dict.fromkeys(escapes.sources_in(args))
        guessed = [] if inputs else self._guessed_sources(op)
        step = Step(op, self._code.stack(), inputs or guessed, form_of(output))
        step.details["arguments"] = describe_arguments(args, kwargs)
        if op in ("to", "cuda") and inputs and (inputs[0].form[2], step.form[2]) == ("cpu", "cuda"):
            inputs[0].details["copied_at"] = self._code.stack().spot
        if guessed:
            step.details["is_guess"] = True
        if not torch.is_grad_enabled() and any(each.form[3] for each in inputs):
            step.details["grad_off"] = callers.why_grad_is_off(
                self._code, self.grad_switched_off_at
            )
        self._note_values(step, operands, output)
        self._note_broadcast(step)
        base = private.view_base(output)
        if base is not None and any(output is each for each in operands):
            whole = Step(op, step.stack, [self._step_before(base, base), step], form_of(base))
            self._note_values(whole, [], base)
            self.history.record(base, whole)
        self.history.record(output, step)

    def _step_before(self, operand: Tensor, output: Tensor) -> Step:
        known = self.history.known_step(operand) if operand is output else None
        return known or self.history.step_of(operand)

    def _guessed_sources(self, op: str) -> list[Step]:
        return list(self.recent_escapes) if op in _ENTERS_TORCH else []

    def _leave_torch(self, op: str, tensor: Tensor, result: Any) -> Any:
        source = self.checked_step(tensor)
        if "values" in source.details:
            self.note_event("shown", source)
        if op not in LEAVES_TORCH or not source.has_history:
            return result
        step = Step(op, self._code.stack(), [source], (*source.form[:3], False, False))
        if "values" in source.details:
            step.details["values"] = source.details["values"]
        self.recent_escapes.append(step)
        return (
            escapes.Escaped.of(result, (step,))
            if op == "item" and type(result) is float
            else result
        )

    def _note_values(self, step: Step, operands: Sequence[Tensor], output: Tensor) -> None:
        if not _is_bad(output):
            return
        checked = [
            before if operand is output else self.checked_step(operand)
            for operand, before in zip(operands, step.inputs, strict=False)
        ]
        step.inputs = (*checked, *step.inputs[len(checked) :])
        step.renumber()
        step.details["values"] = summary = values.summarize(output)
        passes_on = any((each.details.get("values") or {}).get("nans") for each in step.inputs)
        index = None if passes_on or summary is None else values.first_bad_index(output)
        if index is not None:
            others = [each for each in operands[:4] if each is not output]
            step.details["operand_values"] = [
                values.value_at(t, index, output.shape) for t in others
            ]
            step.details["operand_ranges"] = [values.summarize(each) for each in others]

    def _note_broadcast(self, step: Step) -> None:
        """Two operands of as many elements each became a table, and a table became one number."""
        shape = step.form[0] or []
        shapes = [each.form[0] or [] for each in step.inputs]
        sizes = {math.prod(each) for each in shapes if math.prod(each) > 1}
        is_mixed = len(sizes) == 1 and len({tuple(each) for each in shapes if each}) > 1
        tables = [each.table for each in step.inputs if each.table is not None]
        if math.prod(shape) == 1:
            if tables or ("loss" in step.op and len(shapes) == 2 and shapes[0] != shapes[1]):
                self.note_event("collapses", step)
        elif is_mixed and math.prod(shape) > max(sizes) and _broadcasts_to(shapes, shape):
            step.table = step
        elif step.op in ("sum", "mean"):  # errors are often summed over one axis first
            step.table = next((each for each in tables if "sub" in each.op), None)
        else:
            step.table = next((each for each in tables if each.form[0] == shape), None)


def outputs_of(op: str, operands: list[Tensor], result: Any) -> list[Tensor]:
    is_assignment = op == "__setitem__" or op.startswith("set ")
    return operands[:1] if is_assignment else list(tensors_in(result))


def _broadcasts_to(shapes: list[list[int]], shape: list[int]) -> bool:
    try:
        return list(torch.broadcast_shapes(*shapes)) == shape
    except RuntimeError:
        return False


def _is_bad(tensor: Tensor) -> bool:
    return not math.isfinite(magnitude(tensor) or 0.0)


def describe_arguments(args: Arguments, kwargs: Json) -> str:
    """Those that are plain values, such as a dimension or a shape."""
    plain = [repr(each) for each in args if _is_plain_value(each)]
    plain += [f"{name}={each!r}" for name, each in kwargs.items() if _is_plain_value(each)]
    return ", ".join(plain)[:_MAX_ARGUMENT_CHARACTERS]


def _is_plain_value(value: object) -> bool:
    if isinstance(value, tuple | list):
        return len(value) <= 8 and all(each is None or _is_plain_value(each) for each in value)
    return isinstance(value, Real | str | slice | torch.dtype | torch.device)


def name_of(function: Callable[..., Any]) -> str:
    name: str = getattr(function, "__name__", "unknown")
    if name in ("__get__", "__set__"):
        attribute = getattr(getattr(function, "__self__", None), "__name__", "attribute")
        return attribute if name == "__get__" else f"set {attribute}"
    return "autograd.grad" if function is torch.autograd.grad else name
