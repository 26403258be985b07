"""Hides the frames that lie beneath the script, and around it, from a script that looks."""

import inspect
import sys
import traceback
from collections.abc import Callable
from types import FrameType
from typing import Any

from gradclinic_worker.probe.patching import is_ours, wrap

# For the calls that the tracer and the origins make on top of the script's deepest frame.
_SPARE_FRAMES = 8


def hide_our_frames() -> None:
    wrap(traceback, "extract_stack", _extract_stack)
    wrap(inspect, "getouterframes", _outer_frames)
    ours = sum(1 for _ in traceback.walk_stack(sys._getframe())) + _SPARE_FRAMES
    sys.setrecursionlimit(sys.getrecursionlimit() + ours)
    wrap(sys, "getrecursionlimit", lambda get: get() - ours)
    wrap(sys, "setrecursionlimit", lambda put, limit: put(_widened(limit, ours)))


def _widened(limit: int, frames: int) -> int:
    """What Python would refuse stays as it is, to be refused."""
    return limit + frames if isinstance(limit, int) and 0 < limit < 2**31 - frames else limit


def _is_the_scripts(filename: str) -> bool:
    return not is_ours(filename) and filename != "<frozen runpy>"


def _extract_stack(
    _: object, f: FrameType | None = None, limit: int | None = None
) -> traceback.StackSummary:
    stack = traceback.walk_stack(f or sys._getframe())
    own = (each for each in stack if _is_the_scripts(each[0].f_code.co_filename))
    frames = traceback.StackSummary.extract(own)[::-1]
    if limit is not None:
        frames = frames[max(len(frames) - limit, 0) :] if limit >= 0 else frames[:-limit]
    return traceback.StackSummary.from_list(frames)


def _outer_frames(get: Callable[..., Any], *args: Any, **kwargs: Any) -> list[inspect.FrameInfo]:
    return [each for each in get(*args, **kwargs) if _is_the_scripts(each.filename)]
