"""Lets a lens stand between the script and each of its tensor operations."""

from collections.abc import Callable
from typing import Any

from torch.overrides import TorchFunctionMode

from gradclinic_worker.probe import private

RunOperation = Callable[[Any, Any, dict[str, Any]], Any]
"""Is given the function, its arguments and its keywords, and returns its result."""


class OperationMode(TorchFunctionMode):
    def __init__(self, run: RunOperation) -> None:
        super().__init__()
        self._run = run

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self._run(func, args, kwargs or {})


def run_operations_with(run: RunOperation) -> None:
    """For the rest of the script."""
    private.enter_for_good(OperationMode(run))
