"""Checks, in a confined process, that this torch's private APIs do what the probe relies on."""

import contextlib
import os
import sys
import time
import traceback
import warnings
import weakref
from collections.abc import Iterator
from typing import NoReturn

import torch
from torch.overrides import BaseTorchFunctionMode

from gradclinic_worker.probe import private, tensors
from gradclinic_worker.probe.private import distributed, gpu


def run() -> NoReturn:
    for check in (
        _allocator_events,
        _failing_node,
        _saved_tensors,
        _tensor_details,
        _modes,
        _entry_points,
        _transforms_and_compiler,
        _device_labels,
        _fake_tensors,
    ):
        try:
            check()
        except Exception:
            traceback.print_exc()
            what = check.__name__.strip("_").replace("_", " ")
            print(f"the self-test of {what} fails on torch {torch.__version__}", file=sys.stderr)
            os._exit(1)
    os._exit(0)


def _allocator_events() -> None:
    for with_addresses in (True, False):
        private.start_allocator_events(with_addresses)
        before_ns = time.time_ns()
        address = torch.empty(4096, dtype=torch.uint8).data_ptr() if with_addresses else 0
        torch.empty(0 if with_addresses else 4096, dtype=torch.uint8)
        events = private.stop_allocator_events(with_addresses)
        assert [event[1:] for event in events] == [(address, 4096), (address, -4096)]
        assert abs(events[0][0] - before_ns) < 30e9  # the same clock as the line log's


def _failing_node() -> None:
    read = []

    class Captured(list[str]):
        def __iter__(self) -> Iterator[str]:
            read.append(self)
            return super().__iter__()

    private.capture_stacks_with(Captured)
    torch.set_anomaly_enabled(True, False)
    result = torch.ones(2, requires_grad=True).exp()
    node = result.grad_fn
    result.add_(1)
    assert private.is_overwritten(node, "result")
    recording = warnings.catch_warnings(record=True, action="always")
    with recording as caught, contextlib.suppress(RuntimeError):
        result.sum().backward()
    assert len(read) == 1
    assert read[0] is private.captured_stack(node)
    assert any("Error detected in ExpBackward0. " in str(each.message) for each in caught)


def _saved_tensors() -> None:
    running = []
    result = torch.ones(2, requires_grad=True).exp()
    node = result.grad_fn
    ((name, saved),) = private.saved_tensors(node)
    assert name == "result" and saved is not None and saved.data_ptr() == result.data_ptr()
    result.register_hook(lambda _: running.append(private.current_node()))
    result.sum().backward()
    assert running == [node] and not private.in_backward()
    assert list(private.saved_tensors(node)) == [("result", None)] and private.is_freed(node, name)


def _tensor_details() -> None:
    base = torch.zeros(4)
    with private.unseen_by_modes():
        view = base[:2].add_(3)
    assert private.version(base) == 1 and private.view_base(view) is base
    assert private.is_plain(base) and not private.in_function_transform()
    assert tensors.magnitude(view[:1].to_sparse()) == 3
    assert private.sparse_indices(view.to_sparse()).tolist() == [[0, 1]]
    reference = private.weak_reference(base)
    assert not reference.expired() and private.weak_reference(base + 1).expired()
    private.fill_new_memory_with_nan(True)
    assert torch.empty(3).isnan().all()


def _modes() -> None:
    with BaseTorchFunctionMode() as function_mode, private.DispatchMode() as dispatch_mode:
        put_back = private.take_off(function_mode, dispatch_mode)
        assert put_back and torch.ones(1).item()  # this dispatch mode would raise
        assert not private.is_on_mode_stack(function_mode)
        put_back()
        assert private.is_on_mode_stack(function_mode) and private.count_dispatch_modes() == 1


def _device_labels() -> None:
    base = torch.zeros(4)
    private.storage_behind(base).label = "kept"
    assert private.storage_behind(base[1:]).label == "kept"
    assert torch.func.vmap(lambda row: row + len(private.storage_behind(row).label))(base)[0] == 4
    assert private.tensor_text(base) == repr(base) and private.is_operator(torch.ops.aten.add)
    assert private.is_factory(torch.zeros) and not private.is_on_mode_stack(object())
    with private.unseen_by_modes(), private.seen_only_by(mode := BaseTorchFunctionMode()):
        assert private.is_on_mode_stack(mode)
    gpu.hide_accelerator()
    assert torch.accelerator.current_accelerator() is None
    private.keep_modes_from_checkpoint_check()
    private.keep_default_device_from_factories("meta")
    torch.set_default_device("meta")
    assert private.default_device() == torch.device("meta") and torch.zeros(1).is_cpu
    torch.set_default_device(None)
    assert isinstance(iter(torch.utils.data.DataLoader([0])), private.LoaderIterator)  # type: ignore[arg-type]


def _fake_tensors() -> None:
    """The last check, as the kernel stays."""
    caught = []

    def kernel(operator: private.Operator, *args: object, **kwargs: object) -> object:
        caught.append((operator, private.is_view(operator), private.written_arguments(operator)))
        with private.without_fake_kernels():
            return operator(*args, **kwargs)

    tensor = torch.ones(2)
    private.catch_operations(kernel)
    private.let_through("view")
    private.use_fake_kernels()
    assert private.storage_address(tensor.view(2).neg_()) == private.storage_address(tensor)
    assert caught == [(private.operator_named("neg_"), False, [(0, "self")])]
    assert private.is_composite(dropout := private.operator_named("dropout"))
    assert private.run_body(dropout, tensor, 0.0, True) is tensor
    assert "exp" in private.operators_with_kernel("AutocastCUDA")
    assert callable(getattr(*private.MODULE_CALL))


def _entry_points() -> None:
    starts, stops = private.profiler_switches()
    for owner, name in (private.ENGINE_ENTRY, *starts, *stops, *distributed.PATCHED):
        assert callable(getattr(owner, name))
    assert callable(private.data_loader_exit_handler())
    distributed.intercept_collectives(print)


def _transforms_and_compiler() -> None:
    seen = []

    def look(row: torch.Tensor) -> torch.Tensor:
        seen.append((private.is_plain(row), tensors.magnitude(row)))
        return row

    torch.vmap(look)(torch.tensor([3.0, 4.0]))
    assert seen == [(False, 5)] and not private.is_compiling()
    private.keep_from_compiler(look.__code__, with_callees=True)
    private.compile_without_inductor(lambda: None)
    private.let_watched_tensors_be_swapped()
    watched = torch.ones(1)
    reference = weakref.ref(watched)
    torch.utils.swap_tensors(watched, torch.zeros(1))
    assert reference() is watched and not watched.any()
