"""Reads from the script's text how far its running loops have got.

A wrong answer about their length costs time, and never a finding.
"""

import ast
import functools
import inspect
import linecache
from collections.abc import Iterator
from types import FrameType

from gradclinic_worker.probe.session import Session

_WRAPPERS = ("enumerate", "reversed", "tqdm")
_FOR_LOGGING = ("print", "item", "float", "round", "len", "format", "append", "time")


class RunningLoops:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._loops = [
            (loop, frame) for frame in session.frames()[::-1] for loop in _loops_around(frame)
        ]
        """Outermost first."""

    @property
    def share_done(self) -> float:
        """At most. 0 if the outermost loop has no known length."""
        share, iterations = 0.0, 1
        for loop, frame in self._loops:
            length = _length(loop.iter, frame) if isinstance(loop, ast.For) else None
            if not length:
                break
            iterations *= length
            share = self._hits(loop, frame) / iterations
        return share

    @property
    def may_bring_new_work(self) -> bool:
        """A loop has not yet begun again, or has a call that has not yet run."""
        return any(
            self._hits(loop, frame) < 2 or not all(self._hits(e, frame) for e in _calls_in(loop))
            for loop, frame in self._loops
        )

    @property
    def spots(self) -> set[int]:
        return {
            self._session.code.spot_at(frame.f_code.co_filename, line)
            for loop, frame in self._loops
            for line in range(loop.lineno, (loop.end_lineno or 0) + 1)
        }

    def _hits(self, node: ast.stmt | ast.expr, frame: FrameType) -> int:
        spot = self._session.code.spot_at(frame.f_code.co_filename, node.lineno)
        return self._session.lines.hits.get(spot, 0)


@functools.cache
def _nodes_of(filename: str) -> list[ast.AST]:
    return list(ast.walk(ast.parse("".join(linecache.getlines(filename)))))


def _loops_around(frame: FrameType) -> Iterator[ast.For | ast.While]:
    for node in _nodes_of(frame.f_code.co_filename):
        if isinstance(node, ast.For | ast.While) and (
            frame.f_code.co_firstlineno <= node.lineno <= frame.f_lineno <= (node.end_lineno or 0)
        ):
            yield node


def _calls_in(loop: ast.For | ast.While) -> Iterator[ast.Call]:
    calls = (each for each in ast.walk(loop) if isinstance(each, ast.Call))
    return (each for each in calls if _last_name(each.func) not in _FOR_LOGGING)


def _length(iterable: ast.expr, frame: FrameType) -> int | None:
    match iterable:
        case ast.List(items) | ast.Tuple(items):
            return len(items)
        case ast.Call(function, [first, *_]) if _last_name(function) in _WRAPPERS:
            return _length(first, frame)
        case ast.Call(function, args) if _last_name(function) in ("range", "trange"):
            bounds = [_value(each, frame) for each in args]
            numbers = [each for each in bounds if type(each) is int]
            return len(range(*numbers)[: 2**62]) if numbers == bounds and numbers else None
    value = _value(iterable, frame)
    return len(value) if isinstance(value, list | tuple | dict | range) else None


def _value(node: ast.expr, frame: FrameType) -> object:
    """It runs none of the script's code, and reads no local variable, which would keep it alive."""
    match node:
        case ast.Constant(value):
            return value
        case ast.BinOp(left, ast.Add(), ast.Constant(int(more))):
            return number + more if type(number := _value(left, frame)) is int else None
        case ast.Name(name) if name not in frame.f_code.co_varnames and name in frame.f_globals:
            return frame.f_globals[name]
        case ast.Attribute(owner, name) if (known := _value(owner, frame)) is not None:
            return inspect.getattr_static(known, name, None)
    given = _given_to(_last_name(node), frame.f_code.co_filename)
    numbers = (each.value for each in given if isinstance(each, ast.Constant))
    return max((each for each in numbers if type(each) is int), default=None)


def _given_to(name: str | None, filename: str) -> Iterator[ast.expr | None]:
    """By an assignment, a keyword or a default, anywhere in the file."""
    for node in _nodes_of(filename) if name else ():
        match node:
            case ast.Assign([target], value) | ast.AnnAssign(target, _, value):
                yield value if _last_name(target) == name else None
            case ast.keyword(keyword, value) if keyword == name:
                yield value
            case ast.arguments(args=parameters, defaults=defaults):
                pairs = zip(parameters[::-1], defaults[::-1], strict=False)
                yield from (value for each, value in pairs if each.arg == name)


def _last_name(node: ast.expr) -> str | None:
    return getattr(node, "id", None) or getattr(node, "attr", None)
