"""Places in the submitted code.

A *spot* is one integer for a file and a line. In the script itself it is the line number, and 0
means nowhere.
"""

import itertools
import linecache
import os
import re
import sys
from collections.abc import Iterator, Sequence
from types import CodeType, FrameType, ModuleType
from typing import Any

# The Landlock tier has no /tmp of its own, and names another folder.
WORK_FOLDER = os.environ.get("GRADCLINIC_WORK_FOLDER", "/tmp/job")
SPOTS_PER_FILE = 1 << 24
MAX_STACK_DEPTH = 24
_MAX_CODE_CHARACTERS = 400
_LIBRARY_FOLDER = re.compile(r"^.*/(site-packages|lib(64)?/python3[.\d]*t?)/")

Json = dict[str, Any]


class Stack:
    """The frames of submitted code at some moment. Equal stacks are one object."""

    __slots__ = ("calls", "spot", "spots")

    def __init__(self, calls: Sequence[tuple[CodeType, int, int]], spots: Sequence[int]) -> None:
        self.calls = calls
        """Each frame's code, line and instruction offset, outermost first."""
        self.spots = list(spots)
        self.spot = spots[-1] if spots else 0

    def describe(self) -> Json:
        """With the expression that each frame is running: line, column, end line, end column."""
        spans = [_position(code, offset) for code, _, offset in self.calls]
        return {"spots": self.spots, "spans": [[part or 0 for part in span] for span in spans]}


class SubmittedCode:
    def __init__(self, names: Sequence[str]) -> None:
        self.first_spots = {
            f"{WORK_FOLDER}/{name}": index * SPOTS_PER_FILE for index, name in enumerate(names)
        }
        self._outermost: CodeType | None = None
        """The script's own code, once it is known. Only our frames lie beneath it."""
        self._stacks: dict[tuple[int, ...], Stack] = {}

    def spot_at(self, filename: str, line: int | None) -> int:
        first = self.first_spots.get(filename)
        return 0 if first is None else first + (line or 0)

    def files_run(self) -> list[int]:
        """The first line of the script, and of each submitted file that was imported."""
        names = {vars(each)["__file__"] for each in submitted_modules().values()}
        return [first + 1 for name, first in self.first_spots.items() if not first or name in names]

    def spot_of(self, frame: FrameType | None) -> int:
        """The innermost submitted line at or around a frame."""
        found = next(self.frames(frame), None) if frame else None
        return self.spot_at(found.f_code.co_filename, found.f_lineno) if found else 0

    def frames(self, frame: FrameType | None = None) -> Iterator[FrameType]:
        """The running frames of submitted code, innermost first."""
        frame = frame or sys._getframe().f_back
        while frame is not None:
            if frame.f_code.co_filename in self.first_spots:
                yield frame
            frame = frame.f_back

    def stack(self) -> Stack:
        """This runs for every autograd node. It keeps no frame, which would pin its tensors."""
        key: tuple[int, ...] = ()
        submitted, outermost = self.first_spots, self._outermost
        frame = sys._getframe().f_back
        while frame is not None:
            code = frame.f_code
            if code.co_filename in submitted:
                key += (id(code), frame.f_lasti)
                if code is outermost or len(key) == 2 * MAX_STACK_DEPTH:
                    break
            frame = frame.f_back
        known = self._stacks.get(key)
        if known is None:
            frames = list(itertools.islice(self.frames(), MAX_STACK_DEPTH))[::-1]
            calls = [(each.f_code, each.f_lineno, each.f_lasti) for each in frames]
            spots = [self.spot_at(code.co_filename, line) for code, line, _ in calls]
            known = self._stacks[key] = Stack(calls, spots)
            if calls and calls[0][0].co_name == "<module>" and len(calls) < MAX_STACK_DEPTH:
                self._outermost = self._outermost or calls[0][0]
        return known

    def describe_frame(self, code: CodeType, line: int, offset: int) -> Json:
        text = linecache.getline(code.co_filename, line).rstrip("\n")
        spot = self.spot_at(code.co_filename, line)
        column, end_column = _columns(code, offset, line, text)
        return {
            "file": short_filename(code.co_filename),
            "line": line,
            "spot": spot,
            "function": code.co_name,
            "code": text.strip()[:_MAX_CODE_CHARACTERS],
            "column": column,
            "end_column": end_column,
        }

    def describe_stack(self, stack: Stack) -> list[Json]:
        return [self.describe_frame(*call) for call in stack.calls]


def is_submitted(module: object) -> bool:
    return type(module) is ModuleType and str(vars(module).get("__file__")).startswith(WORK_FOLDER)


def submitted_modules() -> dict[str, ModuleType]:
    """In the order of import. To read the modules before `__main__` would copy their pages."""
    # No Python code runs from `reversed` to the end of `list`, so no thread can import meanwhile.
    latest_first = itertools.chain.from_iterable(map(reversed, [sys.modules]))
    newer = itertools.takewhile("__main__".__ne__, latest_first)
    names = ["__main__", *list(newer)[::-1]]
    return {name: sys.modules[name] for name in names if is_submitted(sys.modules.get(name))}


def is_own_class(kind: type) -> bool:
    """Whether the script or one of its modules defines it."""
    name = getattr(kind, "__module__", None)
    return isinstance(name, str) and (name == "__main__" or is_submitted(sys.modules.get(name)))


def short_filename(filename: str) -> str:
    return _LIBRARY_FOLDER.sub("", filename.removeprefix(f"{WORK_FOLDER}/"))


def _position(code: CodeType, offset: int) -> tuple[int | None, ...]:
    positions = itertools.islice(code.co_positions(), max(offset, 0) // 2, None)
    line, end_line, column, end_column = next(positions, (None,) * 4)
    return line, column, end_line, end_column


def _columns(code: CodeType, offset: int, line: int, text: str) -> tuple[int | None, int | None]:
    """The characters of the line that the instruction covers. Python counts them in bytes."""
    start_line, start, end_line, end = _position(code, offset)
    if start_line != line or start is None or not text:
        return None, None
    encoded = text.encode(errors="replace")
    start_column = len(encoded[:start].decode(errors="replace"))
    end_column = len(encoded[:end].decode(errors="replace")) if end_line == line else len(text)
    return start_column, end_column
