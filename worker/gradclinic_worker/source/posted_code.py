"""All the code that a post shows, and which of it leads to the failing line."""

import ast
import copy
import operator
import re
from collections.abc import Iterable, Iterator
from functools import cached_property

from gradclinic_worker.source.draft import Draft, Line, parse
from gradclinic_worker.source.syntax import (
    DEFINITIONS,
    FUNCTIONS,
    called_name,
    constant,
    dotted,
    parents_in,
)

Place = ast.stmt | ast.expr
_ARITHMETIC = {ast.Mult: operator.mul, ast.Add: operator.add, ast.FloorDiv: operator.floordiv}
_MAX_STATEMENTS = 2000
_MAX_STATEMENT_CHARACTERS = 3000


class PostedCode:
    def __init__(self, code: Draft, quoted: list[Line], frames: list[Line], message: str) -> None:
        """`quoted` is code in sentences and tracebacks. `frames` failed, outermost first."""
        self.message = message
        self.draft = Draft(list(code.lines) if code.tree.body else [])
        shown = {_squeezed(line.text) for line in self.draft.lines}
        added = []
        for line in sorted({*quoted, *frames}):
            if _squeezed(line.text) not in shown and (text := _completed(line.text.strip())):
                added.append(line.holding(text))
        own_lines = len(self.draft.lines)
        self.draft.lines += added
        self.tree = self.draft.tree
        nodes = (each for each in ast.walk(self.tree) if isinstance(each, ast.stmt))
        self.statements = sorted(nodes, key=lambda each: each.lineno)[:_MAX_STATEMENTS]
        self.parents = parents_in(self.tree)
        found = [each for frame in frames[::-1] if (each := self._statement_like(frame.text))]
        self.failing = sorted(found, key=lambda each: each.lineno > own_lines)
        """Innermost first, but the author's own code before what only the traceback shows."""

    def text_of(self, node: ast.AST) -> str:
        """Without the body, with known sizes worked out, and with each loss called `criterion`."""
        node = copy.copy(node)
        if isinstance(getattr(node, "body", None), list):
            vars(node).update(body=[ast.Pass()], orelse=[], handlers=[], decorator_list=[])
        text = ast.unparse(_Known(self._sizes, self._losses).visit(copy.deepcopy(node)))
        return text.strip().partition("\n")[0][:_MAX_STATEMENT_CHARACTERS]

    @cached_property
    def texts(self) -> dict[ast.stmt, str]:
        return {each: self.text_of(each) for each in self.statements}

    def matching(self, pattern: str, among: Iterable[ast.stmt] | None = None) -> Iterator[Place]:
        """In a statement of several lines, it is the innermost call that matches."""
        for statement in self.statements if among is None else among:
            if re.search(pattern, self.texts[statement]):
                calls = [each for each in parts_of(statement) if isinstance(each, ast.Call)]
                inner = (each for each in calls[::-1] if re.search(pattern, self.text_of(each)))
                yield next(inner, statement)

    def around(self, node: ast.AST, *kinds: type) -> ast.AST | None:
        outer = self.parents.get(node)
        return outer if outer is None or isinstance(outer, kinds) else self.around(outer, *kinds)

    def function_of(self, node: ast.AST) -> str:
        return str(getattr(self.around(node, *FUNCTIONS), "name", ""))

    @cached_property
    def leading(self) -> list[ast.stmt]:
        """What the failing line depends on, nearest first. All, if that line is not known."""
        return self.leading_to(self.failing) if self.failing else self.statements

    def leading_to(self, ends: list[ast.stmt]) -> list[ast.stmt]:
        """It goes by names alone. Any class may be the model's, so classes come last."""
        writers: dict[str, list[ast.stmt]] = {}
        for each in self.statements[::-1]:
            for name in written_by(each):
                writers.setdefault(name, []).append(each)
        order = list(ends)
        for statement in order:
            parts = ast.walk(statement) if isinstance(statement, FUNCTIONS) else parts_of(statement)
            for part in parts:
                found = writers.pop(dotted(part), [])
                order += found + writers.pop(f"{called_name(part)}()", [])
                order += [part] if isinstance(part, ast.Return) and part not in order else []
        in_classes = (each for each in self.statements if self.around(each, ast.ClassDef))
        known = (each for each in order if each in self.texts)
        return list(dict.fromkeys([*known, *in_classes]))

    @cached_property
    def _losses(self) -> set[str]:
        assignments = (each for each in self.statements if isinstance(each, ast.Assign))
        made = (each for each in assignments if called_name(each.value).endswith("Loss"))
        return {name for each in made for name in written_by(each)}

    @cached_property
    def _sizes(self) -> dict[str, int]:
        values: dict[str, set[object]] = {}
        for each in self.statements:
            for name in written_by(each):
                value = constant(each.value) if isinstance(each, ast.Assign) else None
                values.setdefault(name, set()).add(value)
        only = {name: found.pop() for name, found in values.items() if len(found) == 1}
        return {name: value for name, value in only.items() if type(value) is int}

    def _statement_like(self, text: str) -> ast.stmt | None:
        wanted = {_squeezed(text), _squeezed(_completed(text.strip()))} - {""}
        numbers = (
            n for n, line in enumerate(self.draft.lines, 1) if _squeezed(line.text) in wanted
        )
        number = next(numbers, 0)
        return next((each for each in self.statements[::-1] if each.lineno <= number), None)


def parts_of(statement: ast.stmt) -> list[ast.AST]:
    """Outermost first, without the statements in its body."""
    parts: list[ast.AST] = [statement]
    for part in parts:
        parts += (each for each in ast.iter_child_nodes(part) if not isinstance(each, ast.stmt))
    return parts


def written_by(statement: ast.stmt) -> list[str]:
    """The variables that it assigns, or calls a method of. A function's name ends in `()`."""
    if isinstance(statement, DEFINITIONS):
        return [f"{statement.name}()"]
    if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
        return [name] if (name := dotted(getattr(statement.value.func, "value", None))) else []
    stored = (n for n in parts_of(statement) if isinstance(getattr(n, "ctx", None), ast.Store))
    names = (dotted(each.value if isinstance(each, ast.Subscript) else each) for each in stored)
    return [name for name in names if name]


class _Known(ast.NodeTransformer):
    def __init__(self, sizes: dict[str, int], losses: set[str]) -> None:
        self._sizes, self._losses = sizes, losses

    def visit(self, node: ast.AST) -> ast.AST:
        if isinstance(getattr(node, "ctx", None), ast.Load) and dotted(node) in self._sizes:
            return ast.Constant(self._sizes[dotted(node)])
        if isinstance(node, ast.Call) and dotted(node.func) in self._losses:
            node.func = ast.Name("criterion")
        node = self.generic_visit(node)
        if isinstance(node, ast.BinOp) and type(node.op) in _ARITHMETIC:
            left, right = constant(node.left), constant(node.right)
            if type(left) is int and type(right) is int and right and max(left, right) < 2**40:
                return ast.Constant(_ARITHMETIC[type(node.op)](left, right))
        return node


def _squeezed(text: str) -> str:
    return "".join(text.partition("#")[0].split())


def _completed(text: str) -> str:
    """A frame shows one line, which may only be the start of a statement."""
    code = text.partition("  #")[0]
    endings = ("", " pass", ")", "))", "])", ")))")
    return next((code + each for each in endings if code and parse(code + each)), "")
