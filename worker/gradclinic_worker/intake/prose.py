"""Tells words and pasted output that happen to parse as Python from code."""

import ast
import builtins
import re
from collections.abc import Set

from gradclinic_worker.intake.names import CONVENTIONAL_IMPORTS
from gradclinic_worker.source.syntax import calls_in, constant, dotted, names_read

# How tensors and their parts print.
_REPRESENTATIONS = frozenset({"tensor", "array", "device", "dtype", "OrderedDict", "Size"})
_BUILTINS = frozenset(dir(builtins))
_BUILD_FLAGS = re.compile(r"[A-Z_\d]++=[\w.]++, ?[A-Z_\d]++=")
_WORD_BEFORE_BRACKET = re.compile(r"[A-Za-z]+ +[(\[]|[A-Z]\w*\(\s*\)$")


def is_prose(node: ast.stmt, text: str, bound: Set[str]) -> bool:
    """`Thanks in advance`, `Output: 3` or `tensor([1.])`. Running it could only raise an error."""
    if not isinstance(node, ast.Expr | ast.AnnAssign | ast.Assign):
        return False
    unknown = names_read(ast.walk(node)) - bound - _BUILTINS
    called = {dotted(call.func) for call in calls_in(node)}
    if called and called <= _REPRESENTATIONS and called & unknown - {"OrderedDict"}:
        return isinstance(node, ast.Expr | ast.AnnAssign) or bool(
            re.search(r"\d\.(?:\d{4}|[,\])])|\bnan\b|\binf\b", text)
        )
    if isinstance(node, ast.AnnAssign):
        return node.value is None and bool(unknown - CONVENTIONAL_IMPORTS.keys())
    if isinstance(node, ast.Assign):
        return bool(_BUILD_FLAGS.match(text))
    if called:
        return bool(called & unknown and _WORD_BEFORE_BRACKET.match(text) and " " in text)
    is_lone_name = isinstance(node.value, ast.Name)
    words = unknown if is_lone_name else unknown - CONVENTIONAL_IMPORTS.keys()
    return any("_" not in word for word in words)


def is_idle(node: ast.stmt, *, is_indented: bool) -> bool:
    """A number, a lone name or `label: value`. Beside code in a post, these are not part of it."""
    if isinstance(node, ast.AnnAssign):
        is_field = (
            is_indented and node.simple and not isinstance(constant(node.annotation), int | float)
        )
        return node.value is None and not is_field
    if not isinstance(node, ast.Expr) or constant(node.value) is ...:
        return False
    if isinstance(constant(node.value), str):
        return False
    if isinstance(node.value, ast.Name):
        return True
    calls = calls_in(node)
    if calls:
        return all(dotted(call.func) == "torch.Size" for call in calls)
    return names_read(ast.walk(node)) <= _BUILTINS
