"""What a script makes and never uses. The right edit often uses it, and a wrong one leaves more."""

import ast
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from gradclinic_worker.fixes.rivals.source import Splice, spliced
from gradclinic_worker.source.syntax import FUNCTIONS, LOOPS, parents_in

_FUNCTIONS = (*FUNCTIONS, ast.Lambda)


@dataclass(frozen=True)
class UnusedName:
    name: str
    kind: Literal["own", "global", "unpacked"]
    """Of a function or a class; of the top level; or one of several results, as an LSTM's state."""


@dataclass(frozen=True)
class _Part:
    """What one outermost function, or all the code around those, adds to the whole."""

    unused: list[UnusedName]
    free_names: set[str]
    read_attributes: set[str]
    own_attributes: list[ast.Attribute]


class UnusedNames:
    """An edit changes one part, and reading a whole project again for each would take too long."""

    def __init__(self, text: str) -> None:
        data = text.encode()
        starts = [0, 0, *itertools.accumulate(map(len, data.splitlines(keepends=True)))]
        self._functions: dict[tuple[int, int], str] = {}
        rest = bytearray(data)
        for node in _walk(ast.parse(text)):
            if isinstance(node, FUNCTIONS):
                start = starts[min(each.lineno for each in (node, *node.decorator_list))]
                end = starts[node.end_lineno or 0] + (node.end_col_offset or 0)
                self._functions[start, end] = data[start:end].decode()
                # Blanks take its place, so that the offsets of an edit still hold.
                rest[start + node.col_offset : end] = b"pass".ljust(end - start - node.col_offset)
        self._rest = rest.decode()
        self._parts: dict[tuple[int, int] | None, _Part] = {None: _outside_functions(self._rest)}
        self._parts |= {span: _of_function(each) for span, each in self._functions.items()}
        self.characters_read = 0

    def after(self, splices: Iterable[Splice] = ()) -> list[UnusedName]:
        by_part: dict[tuple[int, int] | None, list[Splice]] = {}
        for start, end, new in splices:
            span = next((s for s in self._functions if s[0] <= start and end <= s[1]), None)
            offset = span[0] if span else 0
            by_part.setdefault(span, []).append((start - offset, end - offset, new))
        parts = dict(self._parts)
        for span, own in by_part.items():
            text = spliced(self._functions[span] if span else self._rest, own)
            self.characters_read += len(text) - text.count(" ")
            parts[span] = _of_function(text) if span else _outside_functions(text)
        shared = set().union(*(each.free_names for each in parts.values()))
        read = set().union(*(each.read_attributes for each in parts.values()))
        attributes = (each for part in parts.values() for each in part.own_attributes)
        found = [
            UnusedName(f"self.{each.attr}", "own") for each in attributes if each.attr not in read
        ]
        for span, part in parts.items():
            found += [each for each in part.unused if span or each.name not in shared]
        return [each for each in found if not each.name.startswith("_") and each.name != "self"]


def _of_function(text: str) -> _Part:
    """`text` starts with its indentation."""
    block = ast.parse(f"if 1:\n{text}" if text[0].isspace() else text)
    function = next(each for each in ast.walk(block) if isinstance(each, _FUNCTIONS))
    return _part(function, _free_names(function))


def _outside_functions(text: str) -> _Part:
    return _part(ast.parse(text), set())


def _part(top: ast.AST, free_names: set[str]) -> _Part:
    parents = parents_in(top)
    attributes = [each for each in parents if isinstance(each, ast.Attribute)]
    scopes = [top, *(each for each in parents if isinstance(each, _FUNCTIONS))]
    return _Part(
        [each for scope in scopes for each in _in_scope(scope, parents)],
        free_names,
        {each.attr for each in attributes if isinstance(each.ctx, ast.Load)},
        [each for each in attributes if getattr(each.value, "id", "") == "self"],
    )


def _in_scope(scope: ast.AST, parents: dict[ast.AST, ast.AST]) -> Iterator[UnusedName]:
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
                yield UnusedName(node.arg, "own")
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            statement = _statement_of(node, parents)
            if node.id in shared or not isinstance(statement, ast.Assign):
                continue
            if not _is_read(statement, by_name[node.id], parents):
                is_alone = node in statement.targets or isinstance(statement.value, ast.Tuple)
                is_global = isinstance(scope, ast.Module) and parents[statement] is scope
                yield UnusedName(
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
    while node in parents and not isinstance(node, LOOPS + _FUNCTIONS):
        node = parents[node]
    return any(_reads(each, parents) for each in (uses if isinstance(node, LOOPS) else later))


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
