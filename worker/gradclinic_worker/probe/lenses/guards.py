"""Says where the script last looked at a loss that was not finite, if it trained no more."""

from typing import Any

from gradclinic_worker.probe.observer import BackwardCall, Observer
from gradclinic_worker.probe.operation_mode import run_operations_with
from gradclinic_worker.probe.session import Session
from gradclinic_worker.probe.spots import Json
from gradclinic_worker.probe.tensors import is_finite
from gradclinic_worker.probe.variables import is_tensor

_LOOKS = frozenset(("isnan", "isinf", "isfinite", "item", "__float__", "detach"))


class GuardLens(Observer):
    name = "guards"

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._spot = 0

    def start(self) -> None:
        run_operations_with(self._run_operation)

    def before_backward(self, call: BackwardCall) -> None:
        self._spot = 0

    def facts(self, error: BaseException | None) -> Json:
        return {"tripped_at": self._spot}

    def _run_operation(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if args and getattr(func, "__name__", "") in _LOOKS:
            self.session.aside(self._see, args[0])
        return func(*args, **kwargs)

    def _see(self, value: Any) -> None:
        if is_tensor(value) and value.requires_grad and value.numel() == 1 and not is_finite(value):
            self._spot = self._spot or self.session.code.stack().spot
