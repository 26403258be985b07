"""Finds what the script's variables reach, and what the script would call it.

On Python 3.11, reading a frame's variables keeps their values alive. So the first pass does it only
once the script has ended.
"""

import functools
import types
from collections import OrderedDict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from torch import Tensor
from torch.nn import Module, ModuleDict

from gradclinic_worker.probe import graph
from gradclinic_worker.probe.spots import WORK_FOLDER, is_own_class, is_submitted

_MAX_OBJECTS = 300_000
_MAX_NAME_CHARACTERS = 80
_ATOMS = (str, bytes, int, float, complex, bool, type(None), range, types.BuiltinFunctionType)
_MODULE_REGISTRIES = ("_parameters", "_buffers", "_modules")
_HOOK_REGISTRIES = frozenset(vars(Module()))


@dataclass(slots=True)
class Reference:
    """One step on a path from a variable, such as `.history` or `[3]`."""

    target: Any
    step: str
    parent: "Reference | None"
    function: str
    """Whose variable it is."""

    def chain(self) -> list["Reference"]:
        """From the variable down to this reference."""
        chain = [self]
        while chain[-1].parent is not None:
            chain.append(chain[-1].parent)
        return chain[::-1]

    @property
    def name(self) -> str:
        name = "".join(link.step for link in self.chain())
        return name if len(name) <= _MAX_NAME_CHARACTERS else f"{name[:_MAX_NAME_CHARACTERS]}..."


def references(
    frames: Iterable[types.FrameType], most_children: int | None = None
) -> Iterator[Reference]:
    """Every reference to a tensor, and the shortest to each other object, nearest frame first.

    Of an object with more than `most_children`, such as a dataset, only the last are followed.
    """
    frames = list(frames)
    scopes = [(frame.f_code.co_name, frame.f_locals) for frame in frames]
    scopes += [("<module>", frame.f_globals) for frame in frames]
    queue = deque(
        Reference(value, name, None, function)
        for function, scope in {id(scope): (name, scope) for name, scope in scopes}.values()
        for name, value in list(scope.items())
        if isinstance(name, str) and name.isidentifier() and not name.startswith("__")
    )
    seen: dict[int, object] = {}
    while queue and len(seen) < _MAX_OBJECTS:
        reference = queue.popleft()
        target = reference.target
        is_new = id(target) not in seen
        if is_new or is_tensor(target):
            yield reference
        if is_new:
            seen[id(target)] = target
            queue.extend(
                Reference(child, step, reference, reference.function)
                for step, child in deque(_children(target), most_children)
                if not issubclass(type(child), _ATOMS)
            )


def names_by_id(frames: Iterable[types.FrameType]) -> dict[int, str]:
    """A name for each tensor and module. A layer's own name beats an optimizer's list."""
    names: dict[int, str] = {}
    for reference in references(frames):
        if is_tensor(reference.target) or issubclass(type(reference.target), Module):
            known = names.get(id(reference.target))
            if known is None or ".param_groups" in known:
                names[id(reference.target)] = reference.name
    return names


def is_tensor(value: object) -> bool:
    # `isinstance` would ask a proxy for its class, and so run the script's code.
    return issubclass(type(value), Tensor)


def _children(value: Any) -> Iterator[tuple[str, object]]:
    kind = type(value)
    if str(vars(kind).get("__module__")).startswith("matplotlib."):
        return  # a figure has tens of thousands of objects, and no graph or weight among them
    if issubclass(kind, dict):
        yield from ((f"[{_key_text(key)}]", item) for key, item in list(dict.items(value)))
    elif issubclass(kind, list | tuple | deque | set | frozenset):
        base: Any = next(b for b in (list, tuple, deque, set, frozenset) if issubclass(kind, b))
        yield from ((f"[{i}]", item) for i, item in enumerate(list(base.__iter__(value))))
    elif issubclass(kind, Module):
        yield from _module_children(value)
        return
    elif kind is types.FunctionType:
        yield from _function_children(value)
        return
    elif kind is types.MethodType:
        yield ".__self__", value.__self__
    elif kind is functools.partial:
        yield from ((".func", value.func), (".args", value.args), (".keywords", value.keywords))
    elif kind is types.GeneratorType:
        yield ".gi_frame", value.gi_frame
    elif kind is types.TracebackType:
        yield from ((".tb_frame", value.tb_frame), (".tb_next", value.tb_next))
    elif kind is types.FrameType:
        if value.f_locals is not value.f_globals:
            yield from ((f".f_locals[{name!r}]", item) for name, item in value.f_locals.items())
    elif issubclass(kind, BaseException):
        yield ".__traceback__", value.__traceback__
    elif issubclass(kind, Tensor) and graph.is_leaf(value):
        yield ".grad", value.grad
    if kind is types.ModuleType:
        if not is_submitted(value):
            return
    elif issubclass(kind, type) and not is_own_class(value):
        return
    yield from ((f".{name}", item) for name, item in _attributes(value).items())


def _attributes(value: object) -> dict[str, object]:
    try:
        found = dict(object.__getattribute__(value, "__dict__"))
    except (AttributeError, TypeError):
        found = {}
    for name, slot in vars(type(value)).items():
        if type(slot) is types.MemberDescriptorType and hasattr(type(value), "__slots__"):
            found[name] = getattr(value, name, None)
    return {name: item for name, item in found.items() if not str(name).startswith("__")}


def _module_children(module: Module) -> Iterator[tuple[str, object]]:
    attributes: dict[str, Any] = _attributes(module)
    for registry in _MODULE_REGISTRIES:
        for name, item in attributes.pop(registry, {}).items():
            if name.isdigit() or isinstance(module, ModuleDict):
                yield f"[{name if name.isdigit() else repr(name)}]", item
            else:
                yield f".{name}", item
    # Every module has a dozen private registries of hooks, which are nearly always empty.
    yield from (
        (f".{name}", item)
        for name, item in attributes.items()
        if not (name in _HOOK_REGISTRIES and type(item) in (dict, OrderedDict, set) and not item)
    )


def _function_children(function: types.FunctionType) -> Iterator[tuple[str, object]]:
    code = function.__code__
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        try:
            yield f".<closure>.{name}", cell.cell_contents
        except ValueError:  # not bound yet
            continue
    if code.co_filename.startswith(WORK_FOLDER):
        defaults = function.__defaults__ or ()
        names = code.co_varnames[code.co_argcount - len(defaults) : code.co_argcount]
        yield from ((f".<default>.{n}", item) for n, item in zip(names, defaults, strict=False))
        yield from ((f".{name}", item) for name, item in vars(function).items())


def _key_text(key: object) -> str:
    return repr(key)[:30] if type(key) in (str, int) else "..."
