"""Says where the script last looked at a loss that was not finite, if it trained no more."""

from collections.abc import Callable
from typing import Any

from torch.overrides import TorchFunctionMode

from gradclinic_worker.probe import private
from gradclinic_worker.probe.observer import BackwardCall, Observer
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
        private.enter_for_good(_Looks(self))

    def before_backward(self, call: BackwardCall) -> None:
        self._spot = 0

    def facts(self, error: BaseException | None) -> Json:
        return {"tripped_at": self._spot}

    def see(self, value: Any) -> None:
        if is_tensor(value) and value.requires_grad and value.numel() == 1 and not is_finite(value):
            self._spot = self._spot or self.session.code.stack().spot


class _Looks(TorchFunctionMode):
    def __init__(self, lens: GuardLens) -> None:
        super().__init__()
        self._lens = lens

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if args and getattr(func, "__name__", "") in _LOOKS:
            self._lens.session.aside(self._lens.see, args[0])
        return func(*args, **(kwargs or {}))
