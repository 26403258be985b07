"""What a script makes and never uses. The right edit often uses it, and a wrong one leaves more."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_LOOPS = (ast.For, ast.While)


@dataclass(frozen=True)
class Leftover:
    name: str
    kind: Literal["own", "global", "unpacked"]
    """Of a function or a class; of the top level; or one of several results, as an LSTM's state."""


def leftovers(tree: ast.Module) -> list[Leftover]:
    parents = {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}
    attributes = [each for each in ast.walk(tree) if isinstance(each, ast.Attribute)]
    read = {each.attr for each in attributes if isinstance(each.ctx, ast.Load)}
    found = [
        Leftover(ast.unparse(each), "own")
        for each in attributes
        if each.attr not in read and ast.unparse(each.value) == "self"
    ]
    for scope in [tree, *(each for each in ast.walk(tree) if isinstance(each, _FUNCTIONS))]:
        found += _in_scope(scope, parents)
    return [each for each in found if not each.name.startswith("_") and each.name != "self"]


def _in_scope(scope: ast.AST, parents: dict[ast.AST, ast.AST]) -> Iterator[Leftover]:
    own = list(_walk(scope))
    inner = [each for each in own if isinstance(each, _FUNCTIONS)]
    shared = {name for function in inner for name in _free_names(function)}
    by_name: dict[str, list[ast.Name]] = {}
    for node in own:
        if isinstance(node, ast.Name):
            by_name.setdefault(node.id, []).append(node)
    for node in own:
        if isinstance(node, ast.arg) and node.arg not in shared:
            if not any(_reads(each, parents) for each in by_name.get(node.arg, ())):
                yield Leftover(node.arg, "own")
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            statement = _statement_of(node, parents)
            if node.id in shared or not isinstance(statement, ast.Assign):
                continue
            if not _is_read(statement, by_name[node.id], parents):
                is_alone = node in statement.targets or isinstance(statement.value, ast.Tuple)
                is_global = isinstance(scope, ast.Module) and parents[statement] is scope
                yield Leftover(
                    node.id, "unpacked" if not is_alone else "global" if is_global else "own"
                )


def _is_read(statement: ast.Assign, uses: list[ast.Name], parents: dict[ast.AST, ast.AST]) -> bool:
    """Before a later statement of the same block sets it again."""
    end = (statement.end_lineno or 0, statement.end_col_offset or 0)
    later = [each for each in uses if (each.lineno, each.col_offset) >= end]
    setters = [_statement_of(each, parents) for each in later if not _reads(each, parents)]
    siblings = getattr(parents[statement], "body", [])
    last_line = min((s.end_lineno or 0 for s in setters if s in siblings), default=None)
    if last_line is not None and statement in siblings:
        return any(_reads(each, parents) and each.lineno <= last_line for each in later)
    node: ast.AST = statement
    while node in parents and not isinstance(node, _LOOPS + _FUNCTIONS):
        node = parents[node]
    return any(_reads(each, parents) for each in (uses if isinstance(node, _LOOPS) else later))


def _reads(name: ast.Name, parents: dict[ast.AST, ast.AST]) -> bool:
    return isinstance(name.ctx, ast.Load) or isinstance(parents[name], ast.AugAssign)


def _statement_of(node: ast.AST, parents: dict[ast.AST, ast.AST]) -> ast.stmt:
    while not isinstance(node, ast.stmt):
        node = parents[node]
    return node


def _free_names(function: ast.AST) -> set[str]:
    nodes = list(ast.walk(function))
    names = [each for each in nodes if isinstance(each, ast.Name)]
    bound = {each.arg for each in nodes if isinstance(each, ast.arg)}
    bound |= {each.id for each in names if isinstance(each.ctx, ast.Store)}
    declared = {n for e in nodes if isinstance(e, ast.Global | ast.Nonlocal) for n in e.names}
    return {each.id for each in names} - bound | declared


def _walk(scope: ast.AST) -> Iterator[ast.AST]:
    """Without the inside of its functions, and without the fields of its classes."""
    for child in ast.iter_child_nodes(scope):
        if isinstance(scope, ast.ClassDef) and isinstance(child, ast.Assign):
            continue
        yield child
        if not isinstance(child, _FUNCTIONS):
            yield from _walk(child)
