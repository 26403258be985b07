"""Says which lines ran, and which sizes, tensors and layers each of them had at hand."""

import itertools
from collections.abc import Mapping
from types import FrameType, ModuleType

from torch.nn import Module

from gradclinic_worker.probe.observer import Observer
from gradclinic_worker.probe.session import Session
from gradclinic_worker.probe.spots import Json, is_own_class, is_submitted, submitted_modules
from gradclinic_worker.probe.tensors import dtype_name, shape_of
from gradclinic_worker.probe.variables import is_tensor

_HITS_SEEN = 4
_MAX_LINES = 1500
_MAX_NAMES = 120
_MAX_SIZE = 2**40


class ScopeLens(Observer):
    name = "scopes"

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._hits: dict[int, int] = {}
        self._locals: dict[int, list[Json]] = {}

    def start(self) -> None:
        self.session.lines.listeners.append(self._on_line)

    def facts(self, error: BaseException | None) -> Json:
        frames = self.session.frames(error)
        for frame in frames:
            self._record(self.session.code.spot_of(frame), frame)
        # Where modules share a name, the script's variable counts, and then that of a caller.
        scopes = [frame.f_globals for frame in frames[::-1]]
        scopes += [vars(each) for each in submitted_modules().values() if frames]
        variables: dict[str, object] = {}
        for name, value in (pair for scope in scopes for pair in scope.items()):
            variables.setdefault(name, value)
        return {
            "lines": sorted(self._hits),
            "locals": self._locals,
            "globals": _described(variables),
        }

    def _on_line(self, _ran: int, spot: int, frame: FrameType) -> None:
        self._hits[spot] = self._hits.get(spot, 0) + 1
        # After a return, the spot is the caller's and the frame is still the callee's.
        if self._hits[spot] <= _HITS_SEEN and self.session.code.spot_of(frame) == spot:
            self.session.aside(self._record, spot, frame)

    def _record(self, spot: int, frame: FrameType) -> None:
        if frame.f_code.co_name != "<module>" and len(self._locals) < _MAX_LINES:
            known = self._locals.setdefault(spot, [])
            if (scope := _described(frame.f_locals)) not in known:
                known.insert(0, scope)


def _described(variables: Mapping[str, object]) -> Json:
    """By the text that reads each: `width`, `self.width` or `config["width"]`."""
    found: Json = {}
    for name, value in list(variables.items()):
        if isinstance(name, str) and name.isidentifier() and not name.startswith("_"):
            parts = {name + step: part for step, part in _parts(name, value).items()}
            for text, each in {name: value, **parts}.items():
                if (described := _value(each)) is not None:
                    found[text] = described
    return dict(itertools.islice(found.items(), _MAX_NAMES))


def _parts(name: str, value: object) -> dict[str, object]:
    kind = type(value)
    if isinstance(value, dict) and kind is dict:
        keys = itertools.islice(value, _MAX_NAMES)
        return {f"[{key!r}]": value[key] for key in keys if isinstance(key, str)}
    is_layer = issubclass(kind, Module)
    if (
        is_tensor(value)
        or (kind is ModuleType and not is_submitted(value))
        or (is_layer and name != "self")
    ):
        return {}
    try:
        attributes = dict(object.__getattribute__(value, "__dict__"))
    except AttributeError:
        return {}
    if is_own_class(kind):
        attributes = {**vars(kind), **attributes}
    if isinstance(value, Module) and "_modules" in attributes:  # else it is still being made
        attributes |= dict(value.named_children()) | dict(value.named_parameters(recurse=False))
    return {f".{key}": each for key, each in attributes.items() if not str(key).startswith("_")}


def _value(value: object) -> Json | None:
    kind = type(value)
    if isinstance(value, int) and kind is int:
        return {"number": value} if 0 <= value < _MAX_SIZE else None
    if is_tensor(value) or kind.__name__ == "ndarray":
        shape = shape_of(value)  # type: ignore[arg-type]
        return {"shape": shape, "dtype": dtype_name(value.dtype)}  # type: ignore[attr-defined]
    return {"layer": kind.__name__} if issubclass(kind, Module) else None
