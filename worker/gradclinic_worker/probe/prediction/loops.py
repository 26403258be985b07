"""The script's loops: which pass each is in, how many it is to make, and the memory at each."""

import ast
import contextlib
from array import array
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from time import process_time
from types import CodeType, FrameType

from gradclinic_worker.probe.spots import Json, SubmittedCode

_MIN_THIRD = 8
_LOOPS = (ast.For, ast.While)
_KEEP_LENGTH = ("enumerate", "tqdm", "reversed", "zip", "sorted", "list")
_ALLOCATE_NOTHING = ("print", "len", "format", "item", "round", "float", "int", "str")
_HARMLESS_CALLS = ("range", "len", "int", "min", "max", "size", "split", "chunk")


class Loop:
    def __init__(self, node: ast.For | ast.While, first_spot: int) -> None:
        self.spot = first_spot + node.lineno
        self.body = range(node.body[0].lineno, (node.body[-1].end_lineno or 0) + 1)
        self.header = range(node.lineno, self.body.start)
        self.iterable = node.iter if isinstance(node, ast.For) else None
        self.levels_bytes = array("q")
        """As each pass began, since the loop was last entered."""
        self.entered_s = 0.0

    @property
    def grows_evenly(self) -> bool:
        """To a percent, by as much in the last third of its passes as in the second."""
        levels, third = self.levels_bytes, len(self.levels_bytes) // 3
        if third < _MIN_THIRD:
            return False
        early, late = levels[-1 - third] - levels[-1 - 2 * third], levels[-1] - levels[-1 - third]
        return early >= third and abs(late - early) <= early / 100

    def covers(self, line: int) -> bool:
        return self.header.start <= line < self.body.stop


class Loops:
    def __init__(self, code: SubmittedCode, read_level_bytes: Callable[[], int]) -> None:
        self._read_level_bytes = read_level_bytes
        self._nodes = {name: _nodes_in(name) for name in code.first_spots}
        self._by_file = {
            name: [Loop(node, first) for node in self._nodes[name] if isinstance(node, _LOOPS)]
            for name, first in code.first_spots.items()
        }
        self._last_lines: dict[CodeType, int] = {}

    def on_line(self, _ran: int, _next: int, frame: FrameType) -> None:
        line, previous = frame.f_lineno, self._last_lines.get(frame.f_code, 0)
        self._last_lines[frame.f_code] = line
        for loop in self._by_file[frame.f_code.co_filename]:
            if line in loop.header and not loop.covers(previous) and _is_own(frame):
                del loop.levels_bytes[:]
                loop.entered_s = process_time()
            elif line in loop.body and previous in loop.header:
                loop.levels_bytes.append(self._read_level_bytes())

    def around(self, frames: Sequence[FrameType]) -> Iterator[tuple[Loop, FrameType]]:
        """Outermost first, for frames that come innermost first."""
        for frame in filter(_is_own, reversed(frames)):
            loops = self._by_file[frame.f_code.co_filename]
            yield from ((loop, frame) for loop in loops if loop.covers(frame.f_lineno or 0))

    def foregone_s(self, frames: Sequence[FrameType]) -> float:
        """How long the outermost loop has still to run, if its growth can be told by now."""
        loop, frame = next(self.around(frames), (None, None))
        if not (loop and frame and loop.iterable and loop.grows_evenly):
            return 0.0
        passes = len(loop.levels_bytes)
        to_come = (_length(loop.iterable, frame) or passes) - passes
        return (process_time() - loop.entered_s) / passes * to_come

    def describe(self, frames: Sequence[FrameType]) -> list[Json]:
        return [
            {
                "spot": loop.spot,
                "passes": passes,
                "length": _length(loop.iterable, frame) if loop.iterable else None,
                "is_last": self._is_last(loop, frame, frames),
                "levels": [
                    (index + 1, loop.levels_bytes[index])
                    for index in (passes // 3, passes * 2 // 3, passes - 1)
                ],
            }
            for loop, frame in self.around(frames)
            if (passes := len(loop.levels_bytes))
        ]

    def _is_last(self, loop: Loop, frame: FrameType, frames: Sequence[FrameType]) -> bool:
        """Nothing that could allocate is left to run once the loop ends."""
        if next(self.around(frames))[0] is not loop:
            return False
        callers = frames[frames.index(frame) + 1 :]
        return self._is_idle_from(frame, loop.body.stop, running=0) and all(
            self._is_idle_from(each, each.f_lineno, running=1) for each in callers
        )

    def _is_idle_from(self, frame: FrameType, line: int, running: int) -> bool:
        """`running` is how many calls from that line on are already under way."""
        last = max(each or 0 for _, _, each in frame.f_code.co_lines())
        work = [
            node
            for node in self._nodes[frame.f_code.co_filename]
            if isinstance(node, ast.Call | ast.BinOp) and line <= node.lineno <= last
            if not (isinstance(node, ast.Call) and _callee(node) in _ALLOCATE_NOTHING)
        ]
        return len(work) <= running


def _is_own(frame: FrameType) -> bool:
    """A comprehension has a frame of its own on a line of the loop."""
    return frame.f_code.co_name == "<module>" or not frame.f_code.co_name.startswith("<")


def _nodes_in(filename: str) -> list[ast.AST]:
    nodes: list[ast.AST] = []
    if filename.endswith(".py"):
        with contextlib.suppress(SyntaxError, ValueError):
            nodes = list(ast.walk(ast.parse(Path(filename).read_bytes())))
    return nodes


def _length(iterable: ast.expr, frame: FrameType) -> int | None:
    """Evaluates the loop's header once more, if that is plainly harmless."""
    while isinstance(iterable, ast.Call) and _callee(iterable) in _KEEP_LENGTH and iterable.args:
        iterable = iterable.args[0]
    if isinstance(iterable, ast.Call) and _callee(iterable) == "trange":
        iterable = ast.Call(ast.Name("range", ast.Load()), iterable.args, [])
    calls = [each for each in ast.walk(iterable) if isinstance(each, ast.Call)]
    if any(_callee(each) not in _HARMLESS_CALLS for each in calls):
        return None
    try:
        expression = ast.fix_missing_locations(ast.Expression(iterable))
        return len(eval(compile(expression, "<loop>", "eval"), frame.f_globals, frame.f_locals))
    except Exception:
        return None


def _callee(call: ast.Call) -> str:
    return getattr(call.func, "id", None) or getattr(call.func, "attr", "")
