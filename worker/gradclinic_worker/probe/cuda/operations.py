"""Runs each torch operation on the CPU, and labels its results as a GPU would place them."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from gradclinic_worker.probe import private
from gradclinic_worker.probe.cuda import allocator, autocast, labels, legacy_types, mixing, mps
from gradclinic_worker.probe.cuda.capacity import Capacity
from gradclinic_worker.probe.cuda.labels import CPU, Label, label_for, label_of, mark, surroundings
from gradclinic_worker.probe.cuda.mixing import Arguments
from gradclinic_worker.probe.cuda.names import names
from gradclinic_worker.probe.patching import drop_our_frames
from gradclinic_worker.probe.spots import Json
from gradclinic_worker.probe.tensors import tensors_in

Function = Callable[..., Any]
Handler = Callable[[Function, Arguments, Json], Any]

# They only look at a tensor, and most calls are of this kind.
_INSPECTIONS = names(
    "shape dtype requires_grad is_leaf grad_fn ndim layout is_sparse is_nested is_meta data size "
    "dim numel stride __len__ is_floating_point is_complex is_contiguous item tolist "
    "_set_grad_enabled __bool__ __hash__ data_ptr untyped_storage"
)
# The result is where the first operand is, wherever the others are.
_FOLLOW_FIRST = names(
    "copy_ view_as expand_as reshape_as resize_as_ new new_tensor new_zeros new_ones new_full "
    "new_empty ctc_loss tensor_split module_load"
)
_TAKE_DEVICE_OF_DATA = names("tensor as_tensor asarray sparse_coo_tensor")
_PACKING = ("_pack_padded_sequence", "_pad_packed_sequence")


class Operations(TorchFunctionMode):
    def __init__(self, on_use: Callable[[], None]) -> None:
        super().__init__()
        self.whereabouts = allocator.Whereabouts()
        self.capacity: Capacity | None = None
        self.run_in_autocast = autocast.run
        self._on_use = on_use
        self._refuses_mixing = True
        self._has_graph_across_devices = False
        self._running_on: Label = None
        self._handlers: dict[object, Handler] = {}
        self._by_name: dict[str, Handler] = {
            "to": self._to,
            "cuda": self._cuda,
            "cpu": lambda _, args, kwargs: self.move(args[0], "cpu", **kwargs),
            "type": self._type,
            "type_as": self._type_as,
            "pin_memory": self._pin_memory,
            "is_pinned": lambda _, args, kwargs: labels.is_pinned(args[0]),
            "record_stream": lambda *_: None,
            "device": self._device,
            "_parse_to": self._parse_to,
            "is_cuda": lambda _, args, kwargs: label_of(args[0]) == "cuda",
            "is_mps": lambda _, args, kwargs: mps.is_in_use and label_of(args[0]) == "cuda",
            "is_cpu": lambda get, args, kwargs: get(*args) and label_of(args[0]) != "cuda",
            "get_device": lambda _, args, kwargs: (
                labels.gpus.own.index if label_of(args[0]) == "cuda" else -1
            ),
            "grad": self._grad,
            "numpy": self._numpy,
            "__array__": self._numpy,
            "__repr__": self._repr,
            "__format__": self._format,
            "backward": _run_unchanged,
        }

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        try:
            handler = self._handlers.get(func) or self._choose_handler(func)
            return handler(func, args, kwargs or {})
        except BaseException as error:
            drop_our_frames(error)
            raise

    @contextlib.contextmanager
    def resumed(self, presumed: Label = None) -> Iterator[None]:
        """torch turns a mode off within an operation, also for the Python that it calls back."""
        earlier, surroundings.presumed = surroundings.presumed, presumed
        try:
            with contextlib.nullcontext() if private.is_on_mode_stack(self) else self:
                yield
        finally:
            surroundings.presumed = earlier

    @contextlib.contextmanager
    def on_trial(self) -> Iterator[None]:
        """A lens feeds the script's code tensors of its own, wherever those are."""
        self._refuses_mixing = False
        try:
            with private.seen_only_by(self):
                yield
        finally:
            self._refuses_mixing = True

    def call_back(self, hook: Function, *args: Any) -> Any:
        """For a hook that the running operation calls with a tensor it has just made."""
        with self.resumed(self._running_on):
            return hook(*args)

    def run_engine(self, run: Function, outputs: Any, *args: Any, **kwargs: Any) -> Any:
        roots = {label_of(each) for each in tensors_in(outputs)}
        is_uniform = len(roots) == 1 and not self._has_graph_across_devices
        with self.resumed(next(iter(roots)) if is_uniform else None):
            on_device = "cuda" in roots or self._has_graph_across_devices
            capacity = self.capacity if on_device else None
            previous = self.whereabouts.switch(allocator.DEVICE if on_device else allocator.HOST)
            try:
                results = run(outputs, *args, **kwargs)
            except RuntimeError as error:
                if capacity:
                    capacity.after_failure(error)
                raise
            finally:
                self.whereabouts.switch(previous)
        if capacity:
            capacity.after_operation(0)
        return results

    def run_on(self, label: Label, function: Function, /, *args: Any, **kwargs: Any) -> Any:
        """What it allocates, and the tensors that it returns, belong to that device."""
        if label == "cuda":
            self._on_use()
        previous = self.whereabouts.switch(allocator.DEVICE if label == "cuda" else allocator.HOST)
        self._running_on = label
        capacity, new_bytes = self.capacity if label == "cuda" else None, 0
        try:
            result = function(*args, **kwargs)
            for each in tensors_in(result):
                storage = private.storage_behind(each)
                size_bytes = 0 if storage is None else storage.nbytes()
                if capacity and labels.storage_label(storage) is None:
                    new_bytes += size_bytes
                labels.mark_storage(storage, label)
                if label == "cuda" and size_bytes == allocator.SCALAR_BYTES:
                    self.whereabouts.claim_scalars()
        except RuntimeError as error:
            if capacity:
                capacity.after_failure(error)
            raise
        finally:
            self.whereabouts.switch(previous)
        if capacity:
            capacity.after_operation(new_bytes)
        return result

    def move(self, tensor: Tensor, target: Label, **options: Any) -> Tensor:
        source = label_of(tensor)
        is_move = source != target and "cuda" in (source, target)
        options = {**options, "copy": is_move or options.get("copy", False)}
        moved: Tensor = self.run_on(target if is_move else source, tensor.to, CPU, **options)
        if is_move and moved.grad_fn is not None and not private.in_function_transform():
            self._has_graph_across_devices = True
            moved.grad_fn.register_hook(functools.partial(self._move_gradient_back, source))
        return moved

    def _move_gradient_back(self, source: Label, gradients: Any, _: object) -> Any:
        """Autograd sees no move, and would hand on one storage for both devices."""
        if gradients[0] is None:
            return None
        with private.unseen_by_function_modes():
            return (self.run_on(source, gradients[0].clone),)

    def _choose_handler(self, function: Any) -> Handler:
        name = getattr(function, "__name__", "")
        if name == "__get__":
            name = getattr(function.__self__, "__name__", "")
        handler: Handler
        if name in _INSPECTIONS or name in ("__set__", "__delete__"):
            handler = _run_unchanged
        elif function is torch.autograd.grad:
            handler = self._gradients
        elif name in self._by_name and not private.is_operator(function):
            handler = self._by_name[name]
        else:
            handler = functools.partial(self._compute, name, private.is_factory(function))
        self._handlers[function] = handler
        return handler

    # ---- Operations in general

    def _compute(
        self, name: str, is_factory: bool, function: Function, args: Arguments, kwargs: Json
    ) -> Any:
        if kwargs.get("pin_memory"):
            unpinned = {**kwargs, "pin_memory": False}
            return labels.pin(self._compute(name, is_factory, function, args, unpinned))
        operands = list(tensors_in((args, kwargs) if kwargs else args))
        if is_factory or kwargs.get("device") is not None or not operands:
            return self._make(name, function, args, kwargs)
        if name in _PACKING:
            return self._pack(name, function, args, kwargs)
        with private.unseen_by_function_modes():
            label = self._place(name, function, args, kwargs, operands)
        self._check_generator(kwargs.get("generator"), label)
        if label == "cuda" and torch.is_autocast_enabled("cuda"):
            return self.run_on(label, self.run_in_autocast, function, name, args, kwargs)
        return self.run_on(label, function, *args, **kwargs)

    def _place(
        self, name: str, function: Function, args: Arguments, kwargs: Json, operands: list[Tensor]
    ) -> Label:
        """Where the results go. Raises if the operands do not belong together."""
        found = [label_of(each) for each in operands]
        if name in _FOLLOW_FIRST or len(set(found)) == 1:
            return found[0]
        is_mixed = self._refuses_mixing and "cpu" in found and "cuda" in found
        if is_mixed and (message := mixing.objection(function, name, args, kwargs)):
            raise RuntimeError(mps.renamed(message))
        if name in ("__getitem__", "__setitem__"):
            return found[0]
        on_host = [each for each, label in zip(operands, found, strict=True) if label == "cpu"]
        # Integers on the host are indices or lengths.
        is_sure = all(each.dim() == 0 or not each.is_floating_point() for each in on_host)
        is_led_from_host = found[0] == "cpu" and operands[0].dim() > 0
        return "cuda" if "cuda" in found and is_sure and not is_led_from_host else None

    def _make(self, name: str, function: Function, args: Arguments, kwargs: Json) -> Any:
        device, default = kwargs.get("device"), private.default_device()
        if device is None and isinstance(kwargs.get("out"), Tensor):
            return function(*args, **kwargs)
        data = next((each for each in args[:2] if isinstance(each, Tensor)), None)
        if device is not None:
            label = label_for(device)
        elif data is not None and name in _TAKE_DEVICE_OF_DATA and default is None:
            label = label_of(data)
        else:
            label = labels.default_label()
        self._check_generator(kwargs.get("generator"), label)
        if device is not None and label == "cuda":
            kwargs = {**kwargs, "device": CPU}
        if name in ("as_tensor", "asarray") and label == "cuda":  # it may share the data's memory
            source = "cpu" if data is None else label_of(data)
            return self.move(mark(function(*args, **kwargs), source), label)
        made = self.run_on(label, function, *args, **kwargs)
        is_elsewhere = isinstance(made, Tensor) and label and label_of(made) not in (label, None)
        return self.move(made, label) if is_elsewhere else made

    def _check_generator(self, generator: Any, label: Label) -> None:
        found = label if generator is None else generator.device.type
        if self._refuses_mixing and label not in (None, found):
            message = f"Expected a '{label}' device type for generator but found '{found}'"
            raise RuntimeError(mps.renamed(message))

    def _pack(self, name: str, function: Function, args: Arguments, kwargs: Json) -> Any:
        """The lengths of packed sequences stay on the host."""
        if name == _PACKING[0] and label_of(args[1]) == "cuda":
            raise RuntimeError(
                "'lengths' argument should be a 1D CPU int64 tensor, "
                f"but got {args[1].dim()}D {mps.renamed('cuda:0')} Long tensor"
            )

        def pack() -> Any:
            data, lengths = function(*args, **kwargs)
            return data, mark(lengths, "cpu")

        return self.run_on(label_of(args[0]), pack)

    # ---- Moves

    def _to(self, function: Function, args: Arguments, kwargs: Json) -> Any:
        tensor, *rest = args
        options = dict(kwargs)
        first = rest[0] if rest else options.pop("other", options.pop("tensor", None))
        if isinstance(first, Tensor) and not first.is_meta:
            options |= dict(zip(("non_blocking", "copy"), rest[1:], strict=False))
            return self.move(tensor, label_of(first), dtype=first.dtype, **options)
        device = options.pop("device", first)
        if not isinstance(device, str | int | torch.device) or not _is_emulated(device):
            return self.run_on(label_of(tensor), function, *args, **kwargs)
        options |= dict(zip(("dtype", "non_blocking", "copy"), rest[1:], strict=False))
        return self.move(tensor, label_for(device), **options)

    def _cuda(self, _: Function, args: Arguments, kwargs: Json) -> Tensor:
        options = {**dict(zip(("device", "non_blocking"), args[1:], strict=False)), **kwargs}
        device = options.pop("device", None)
        if device is not None and label_for(device) == "cpu":
            raise RuntimeError("Invalid device, must be cuda device")
        return self.move(args[0], "cuda", **options)

    def _type(self, function: Function, args: Arguments, kwargs: Json) -> Any:
        wanted = args[1] if len(args) > 1 else kwargs.get("dtype")
        if wanted is None:
            return legacy_types.type_name(args[0])
        if kind := legacy_types.parse(wanted):
            return self.move(args[0], kind.label, dtype=kind.real.dtype)
        return self.run_on(label_of(args[0]), function, *args, **kwargs)

    def _type_as(self, _: Function, args: Arguments, kwargs: Json) -> Any:
        return self._to(Tensor.to, (*args, *kwargs.values()), {})

    def _pin_memory(self, _: Function, args: Arguments, kwargs: Json) -> Tensor:
        tensor: Tensor = args[0]
        if label_of(tensor) == "cuda":
            kind = legacy_types.type_name(tensor)
            raise RuntimeError(f"cannot pin '{kind}' only dense CPU tensors can be pinned")
        return tensor if labels.is_pinned(tensor) else labels.pin(self.run_on("cpu", tensor.clone))

    # ---- Questions about a tensor

    def _device(self, function: Function, args: Arguments, kwargs: Json) -> Any:
        """Both `tensor.device` and `torch.device(...)`."""
        if function is torch.device:
            is_index = len(args) == 1 and type(args[0]) is int
            return function("cuda", *args) if is_index else function(*args, **kwargs)
        real = function(*args)
        if mps.is_in_use and label_of(args[0]) == "cuda" and mps.is_asked_by_script():
            return mps.MPS
        return labels.device_for(label_of(args[0])) if real == CPU else real

    def _parse_to(self, function: Function, args: Arguments, kwargs: Json) -> Any:
        """How `Module.to` reads its arguments."""
        first = args[0] if args else kwargs.get("device")
        if type(first) is int:
            args = (f"cuda:{first}", *args[1:])
            kwargs = {key: value for key, value in kwargs.items() if key != "device"}
        device, *rest = function(*args, **kwargs)
        if isinstance(first, Tensor) and device == CPU:
            device = labels.device_for(label_of(first))
        return (first if isinstance(first, torch.device) else device), *rest

    def _numpy(self, function: Function, args: Arguments, kwargs: Json) -> Any:
        if labels.own_label(args[0]) != "cuda":
            return function(*args, **kwargs)
        if kwargs.get("force"):
            return self.move(args[0].detach(), "cpu").numpy(force=True)
        raise TypeError(
            f"can't convert {mps.renamed('cuda:0')} device type tensor to numpy. "
            "Use Tensor.cpu() to copy the tensor to host memory first."
        )

    def _repr(self, function: Function, args: Arguments, kwargs: Json) -> Any:
        if label_of(args[0]) != "cuda":
            return function(*args, **kwargs)
        with self.resumed("cuda"):
            return mps.renamed(private.tensor_text(*args, **kwargs))

    def _format(self, function: Function, args: Arguments, kwargs: Json) -> Any:
        if args[0].dim() == 0 and type(args[0]) is Tensor:
            return function(*args, **kwargs)
        with self.resumed(surroundings.presumed):
            return object.__format__(*args)

    # ---- Gradients, which the engine makes out of sight

    def _grad(self, function: Function, args: Arguments, kwargs: Json) -> Any:
        gradient = function(*args, **kwargs)
        return gradient if gradient is None else mark(gradient, label_of(args[0]))

    def _gradients(self, function: Function, args: Arguments, kwargs: Json) -> Any:
        gradients = function(*args, **kwargs)
        inputs = args[1].values() if isinstance(args[1], dict) else args[1]
        results = gradients.values() if isinstance(gradients, dict) else gradients
        for each, gradient in zip(inputs, results, strict=False):
            if isinstance(each, Tensor) and gradient is not None:
                mark(gradient, label_of(each))
        return gradients


def _run_unchanged(function: Function, args: Arguments, kwargs: Json) -> Any:
    return function(*args, **kwargs)


def _is_emulated(device: str | int | torch.device) -> bool:
    return isinstance(device, int) or torch.device(device).type in ("cpu", "cuda", "mps")
