"""Names the GPU as the script does, so that a fix still runs where the script did."""

import re
from collections.abc import Iterator
from typing import Any

import libcst as cst

from gradclinic_worker.edits.rewriting.script import (
    NotApplicableError,
    Script,
    code_of,
    descendants,
    plain_code,
)
from gradclinic_worker.source.cuda_use import asks_for_cuda, asks_for_mps

_DOTTED = re.compile(r"[^\W\d][\w.]*(\[['\"]\w+['\"]\])?")
_NAMES_GPU = re.compile(r"""(torch\.)?device\(|(.* else )?f?['"](cuda|mps)""", re.DOTALL)
_CPU_ALONE = re.compile(r"""((torch\.)?device\()?['"]cpu['"]\)?""")
_CHOOSES_DEVICE = re.compile(r"(\w+\.)*(Accelerator|Fabric)\(")
_WITHIN_SUBCLASS = {"LightningModule": "self.device", "Trainer": "self.args.device"}
_IF_AVAILABLE = '{}.to("cuda" if torch.cuda.is_available() else "cpu")'
_IF_MPS_IS_AVAILABLE = '{}.to("mps" if torch.backends.mps.is_available() else "cpu")'


def with_template(script: Script, edit: dict[str, Any]) -> dict[str, Any]:
    """See `edits.ToGpu`."""
    place = script.statement_at(edit["line"])
    if name := _device_of_library(script, place):
        return {**edit, "template": f"{{}}.to({name})"}
    devices = list(dict.fromkeys(_devices(script)))
    has_fallback = any(isinstance(e, cst.Name) and e.value == "is_available" for e in script.nodes)
    files = {"script.py": script.module.bytes}
    is_mps = asks_for_mps(files) and not asks_for_cuda(files)
    if not devices and not has_fallback:
        return {**edit, "template": '{}.to("mps")' if is_mps else "{}.cuda()"}
    for name in (*devices, *(f"{tensor}.device" for tensor in edit["gpu_tensors"])):
        if _is_bound(script, name, place):
            return {**edit, "template": f"{{}}.to({name})"}
    if devices and not has_fallback:
        raise NotApplicableError
    return {**edit, "template": _IF_MPS_IS_AVAILABLE if is_mps else _IF_AVAILABLE}


def _device_of_library(script: Script, place: cst.CSTNode) -> str | None:
    """Where a library chooses the device, the script asks it."""
    classes = (each for each in script.ancestors(place) if isinstance(each, cst.ClassDef))
    for base in (code_of(base.value) for each in classes for base in each.bases):
        if name := _WITHIN_SUBCLASS.get(base.rpartition(".")[2]):
            return name
    for node in script.nodes:
        if isinstance(node, cst.Assign) and _CHOOSES_DEVICE.match(code_of(node.value)):
            name = f"{code_of(node.targets[0].target)}.device"
            return name if _is_bound(script, name, place) else None
    return None


def _devices(script: Script) -> Iterator[str]:
    """What the script assigns a GPU to, or else moves things to."""
    values: dict[str, list[str]] = {}
    used = []
    for node in script.nodes:
        match node:
            case cst.AssignTarget(target=target) | cst.AnnAssign(target=target):
                owner = node if isinstance(node, cst.AnnAssign) else script.parent(node)
                if value := getattr(owner, "value", None):
                    values.setdefault(code_of(target), []).append(plain_code(value))
            case cst.Arg(keyword=cst.Name(value="device")):
                used.append(code_of(node.value))
            case cst.Call(func=cst.Attribute(attr=cst.Name(value="to")), args=[first, *_]):
                if first.keyword is None and re.search("(?i)dev|gpu|rank", code_of(first.value)):
                    used.append(code_of(first.value))
    assigned = [name for name, codes in values.items() if any(map(_NAMES_GPU.match, codes))]
    for name in (*used, *assigned):
        is_cpu = name in values and all(map(_CPU_ALONE.fullmatch, values[name]))
        # The device of a tensor may be the CPU, where that tensor is the stray one.
        is_tensors = name.endswith(".device") and not _is_settings(script, name.rpartition(".")[0])
        if _DOTTED.fullmatch(name) and name != "None" and not (is_cpu or is_tensors):
            yield name


def _is_settings(script: Script, name: str) -> bool:
    """Such as `args` or `self`: the script reads nothing of it that only a tensor has."""
    return not any(
        isinstance(node, cst.Attribute)
        and code_of(node.value) == name
        and node.attr.value in ("shape", "size", "to", "cuda", "view", "dtype")
        and name != "self"
        for node in script.nodes
    )


def _is_bound(script: Script, name: str, place: cst.CSTNode) -> bool:
    root = re.split(r"[.\[]", name)[0]
    scope, line = script.scope_of(place), script.lines_of(place)[0]
    if root == "self":
        owner, attribute = script.class_around(place), ".".join(name.split(".")[:2])
        return owner is not None and any(
            isinstance(node, cst.AssignTarget | cst.AnnAssign)
            and code_of(node.target) == attribute
            and (script.scope_of(node) is not scope or script.lines_of(node)[0] < line)
            for node in descendants(owner)
        )
    functions = [each for each in script.ancestors(place) if isinstance(each, cst.FunctionDef)]
    for outer in (*functions, script.module):
        lines = [
            script.lines_of(node)[0]
            for node in script.nodes
            if _binds(script, node, root) and script.scope_of(node) is outer
        ]
        if lines:
            return outer is not scope or min(lines) < line
    return False


def _binds(script: Script, node: cst.CSTNode, name: str) -> bool:
    match node:
        case cst.Param() | cst.ClassDef():
            return node.name.value == name
        case cst.ImportAlias():
            return (node.evaluated_alias or node.evaluated_name) == name
        case cst.AssignTarget(target=t) | cst.AnnAssign(target=t) | cst.For(target=t):
            return not isinstance(t, cst.Attribute | cst.Subscript) and name in script.names_in(t)
    return False
