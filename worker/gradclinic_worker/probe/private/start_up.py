"""What the fork server prepares."""

from collections.abc import Callable

import torch
import torch.fx.traceback


def import_what_training_imports_lazily() -> None:
    """A first optimizer pulls in 800 modules through this one."""
    import torch._dynamo  # noqa: F401


def data_loader_exit_handler() -> Callable[[], None]:
    return torch.utils.data._utils._set_python_exit_flag


def make_room_for_bound_objects() -> None:
    """pybind11 lists its objects in a table, which grows by rewriting every entry.

    In a fork that copies thousands of pages, and reading a profiler's events would set it off.
    """
    tensor = torch.empty(0)
    held = [torch._C._dispatch_keys(tensor) for _ in range(40_000)]
    held.clear()
