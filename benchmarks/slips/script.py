"""A correct script, and the edits that put a slip in it. All other text stays as it is."""

import ast
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import TypeVar

Node = ast.expr | ast.stmt | ast.keyword
_N = TypeVar("_N", bound=ast.AST)


@dataclass(frozen=True)
class Slip:
    code: str
    """The whole script, with the slip in it."""
    lines: tuple[int, ...]
    """The lines of `code` that count as the cause."""


def called(node: ast.AST) -> str:
    """`Linear` for `nn.Linear(4, 2)`, and nothing for what is no call."""
    match node:
        case ast.Call(func=ast.Attribute(attr=name) | ast.Name(id=name)):
            return name
    return ""


def integer(node: ast.AST) -> int | None:
    match node:
        case ast.Constant(value=int(value)) if not isinstance(value, bool):
            return value
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int(value))):
            return -value
    return None


def receiver(call: ast.Call) -> ast.expr | None:
    """`x` for `x.sum()`, and None for `torch.sum(x)` or a layer such as `self.relu(x)`."""
    if not isinstance(call.func, ast.Attribute) or ast.unparse(call.func.value) == "self":
        return None
    root = ast.unparse(call.func.value).partition(".")[0]
    is_library = root in ("torch", "nn", "F", "np", "math")
    return None if is_library and "(" not in ast.unparse(call.func.value) else call.func.value


class Script:
    def __init__(self, code: str, tensor_names: Collection[str]) -> None:
        self.tensor_names = tensor_names
        self._tree = ast.parse(code)
        self._bytes = code.encode()  # `ast` counts columns in bytes
        self._line_starts = [0, *accumulate(map(len, self._bytes.splitlines(keepends=True)))]
        self._parents = {
            child: node for node in ast.walk(self._tree) for child in ast.iter_child_nodes(node)
        }

    def all(self, kind: type[_N]) -> Iterator[_N]:
        """What is only printed or asserted is left alone."""
        for node in ast.walk(self._tree):
            if isinstance(node, kind) and not any(
                called(each) == "print" or isinstance(each, ast.Assert)
                for each in self.around(node)
            ):
                yield node

    def parent(self, node: ast.AST) -> ast.AST:
        return self._parents[node]

    def around(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self._parents:
            yield (node := self._parents[node])

    def scope(self, node: ast.AST) -> ast.AST:
        scopes = ast.FunctionDef | ast.Lambda | ast.ClassDef | ast.Module
        return next(each for each in self.around(node) if isinstance(each, scopes))

    def text(self, node: Node) -> str:
        return self._bytes[slice(*self._span(node))].decode()

    def replace(self, node: Node, text: str) -> Slip:
        return self._edit(*self._span(node), text)

    def swap(self, first: Node, second: Node) -> Slip:
        (start, gap_start), (gap_end, end) = self._span(first), self._span(second)
        gap = self._bytes[gap_start:gap_end].decode()
        return self._edit(start, end, self.text(second) + gap + self.text(first))

    def drop_suffix(self, node: ast.expr, kept: ast.expr) -> Slip:
        """From `(a + b).t()` to `(a + b)`. The brackets are no part of `kept`."""
        start, end = self._span(kept)[1], self._span(node)[1]
        while self._bytes[start] not in b".[":
            start += 1
        return self._edit(start, end, "")

    def drop_argument(self, call: ast.Call, argument: Node) -> Slip:
        arguments: list[Node] = [*call.args, *call.keywords]
        spans = sorted(map(self._span, arguments))
        start, end = self._span(argument)
        if (place := spans.index((start, end))) + 1 < len(spans):
            end = spans[place + 1][0]
        elif place:
            start = spans[place - 1][1]
        slip = self._edit(start, end, "")
        return Slip(slip.code, tuple(sorted({call.lineno, *slip.lines})))

    def drop_statement(self, statement: ast.stmt) -> Slip:
        """The line that is missing has no number, so those on both sides of the gap count."""
        lines = self._bytes.decode().splitlines(keepends=True)
        del lines[statement.lineno - 1 : statement.end_lineno]
        filled = [number for number, line in enumerate(lines, 1) if line.strip()]
        before = [number for number in filled if number < statement.lineno]
        return Slip("".join(lines), (*before[-1:], *filled[len(before) :][:1]))

    def _span(self, node: Node) -> tuple[int, int]:
        assert node.end_lineno is not None and node.end_col_offset is not None
        return (
            self._line_starts[node.lineno - 1] + node.col_offset,
            self._line_starts[node.end_lineno - 1] + node.end_col_offset,
        )

    def _edit(self, start: int, end: int, text: str) -> Slip:
        first = self._bytes.count(b"\n", 0, start) + 1
        code = self._bytes[:start].decode() + text + self._bytes[end:].decode()
        return Slip(code, tuple(range(first, first + text.count("\n") + 1)))
