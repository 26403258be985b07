"""What the worker calls in the sandbox."""

import inspect
from typing import Any

import libcst as cst

from gradclinic_worker.edits.rewriting import (
    blocks,
    checkpointing,
    derivatives,
    devices,
    expressions,
    idioms,
    in_place,
    memory,
    modules,
    numpy_to_torch,
    statements,
    sums,
)
from gradclinic_worker.edits.rewriting.imports import add_imports
from gradclinic_worker.edits.rewriting.script import NotApplicableError, Script, require

_MODULES = (
    *(blocks, checkpointing, derivatives, expressions, idioms, in_place),
    *(memory, modules, statements, numpy_to_torch, sums),
)
ACTIONS = {
    name: function
    for module in _MODULES
    for name, function in inspect.getmembers(module, inspect.isfunction)
    if function.__module__ == module.__name__
}
"""An edit is carried out by the function of its name."""


def rewrite(texts: dict[str, str], proposals: list[list[dict[str, Any]]]) -> list[object]:
    """For each proposal, the new text of the files that it changes. None if it does not apply."""
    return [_changes(texts, edits) for edits in proposals]


def _changes(texts: dict[str, str], edits: list[dict[str, Any]]) -> dict[str, str] | None:
    try:
        require(all(e["file"] == e.get("anchor_file", e["file"]) in texts for e in edits))
        by_file = {name: [e for e in edits if e["file"] == name] for name in texts}
        changed = {name: _rewritten(texts[name], own) for name, own in by_file.items() if own}
    except (NotApplicableError, cst.ParserSyntaxError, cst.CSTValidationError, SyntaxError):
        return None
    return {name: text for name, text in changed.items() if text != texts[name]} or None


def _rewritten(text: str, edits: list[dict[str, Any]]) -> str:
    script = Script(text)
    for edit in edits:
        action = ACTIONS[edit["action"]]
        names = list(inspect.signature(action).parameters)[1:]
        given = devices.with_template(script, edit) if "gpu_tensors" in edit else edit
        action(script, *(given[name] for name in names))
    changed = add_imports(script, script.changed_text())
    compile(changed, "script.py", "exec", dont_inherit=True)
    return changed
