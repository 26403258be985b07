"""Where each autograd node came from: anomaly mode, at a fraction of its cost and unseen.

The script keeps its own view of anomaly mode. It can still turn the NaN check on, and it then gets
the stack text that it expects.
"""

import sys
import traceback
from collections.abc import Callable, Iterator
from sys import gettrace, settrace
from time import time_ns
from typing import ClassVar

import torch

from gradclinic_worker.probe import private
from gradclinic_worker.probe.line_peaks import LinePeak
from gradclinic_worker.probe.lines import LineTracer
from gradclinic_worker.probe.patching import wrap
from gradclinic_worker.probe.private import Node
from gradclinic_worker.probe.spots import Stack, SubmittedCode

_COST_PER_NODE_S = 6e-6
# Untraced code runs twice as fast. From Python 3.12 on, each switch costs more than that saves.
_IS_TRACER_CHEAP_TO_SWITCH = sys.version_info < (3, 12)


class Origin(list[str]):
    """What torch keeps on a node in place of formatted stack lines.

    It has to be a list, as AOTAutograd copies it. It dies with its node, so the reference count of
    a *tally* that origins hold is the number of live nodes, at no cost when one is freed.
    """

    __slots__ = ("born_ns", "derived_from", "serial", "spot_tally", "stack", "tally", "walked_by")
    on_read: ClassVar[Callable[["Origin"], None]]

    stack: Stack
    serial: int
    born_ns: int
    derived_from: tuple[str, Stack] | None
    """For a node that the engine made: the name and stack of the forward op behind it."""
    walked_by: int | None
    """The last backward call whose graph had this node, if the engine walks every graph."""
    tally: object
    spot_tally: object

    def __iter__(self) -> Iterator[str]:
        # The engine reads the lines of a node that fails, to word its warning, and of no other.
        Origin.on_read(self)
        return super().__iter__()


def origin_of(node: Node) -> Origin | None:
    captured = private.captured_stack(node)
    return captured if isinstance(captured, Origin) else None


def forward_stack(origin: Origin) -> Stack:
    return origin.derived_from[1] if origin.derived_from else origin.stack


class Origins:
    def __init__(self, code: SubmittedCode, lines: LineTracer, node_tally: object) -> None:
        self.made = 0
        self.line_peaks: dict[int, LinePeak] = {}
        self.backward_stack: Stack | None = None
        """Of the backward call that is running."""
        self.script_wants_anomaly_mode = False
        self._script_wants_nan_check = True
        self._is_resting = False
        self._code = code
        self._lines = lines
        self._tally = node_tally
        self._spot_tallies: dict[int, object] = {}
        self._set_anomaly_mode = torch.set_anomaly_enabled

    def install(self) -> None:
        private.capture_stacks_with(self.capture)
        self._set_anomaly_mode(True, False)
        wrap(torch, "set_anomaly_enabled", self._script_sets_anomaly_mode)
        wrap(torch, "is_anomaly_enabled", lambda _: self.script_wants_anomaly_mode)
        wrap(torch, "is_anomaly_check_nan_enabled", lambda _: self._script_wants_nan_check)

    def rest(self) -> None:
        """New nodes get no origin, unless the script asks for anomaly mode."""
        self._is_resting = True
        if not self.script_wants_anomaly_mode:
            self._set_anomaly_mode(False, False)

    @property
    def estimated_cost_s(self) -> float:
        return self.made * _COST_PER_NODE_S

    def live_nodes_at(self, spot: int) -> int:
        if spot not in self._spot_tallies:
            return 0
        return sys.getrefcount(self._spot_tallies[spot]) - 2  # the dict's, and the argument's

    def _script_sets_anomaly_mode(self, _: object, enabled: bool, check_nan: bool = True) -> None:
        self._set_anomaly_mode(enabled, check_nan)  # raises on what torch would refuse
        self._set_anomaly_mode(enabled or not self._is_resting, enabled and check_nan)
        self.script_wants_anomaly_mode, self._script_wants_nan_check = enabled, check_nan

    def capture(self) -> Origin:
        tracer = gettrace()
        if tracer is None:
            self._lines.notice_tensor_work()
        elif _IS_TRACER_CHEAP_TO_SWITCH:
            try:
                settrace(None)
                return self._new_origin()
            finally:
                settrace(tracer)
        return self._new_origin()

    def _new_origin(self) -> Origin:
        origin = Origin(_formatted_stack()) if self.script_wants_anomaly_mode else Origin()
        stack = origin.stack = self._code.stack()
        spot = stack.spot
        self.made = origin.serial = self.made + 1
        origin.born_ns = time_ns()
        origin.walked_by = None
        origin.derived_from = _running_op() if stack is self.backward_stack else None
        origin.tally = self._tally
        if spot not in self._spot_tallies:
            self._spot_tallies[spot], self.line_peaks[spot] = object(), LinePeak()
        origin.spot_tally = self._spot_tallies[spot]
        self._lines.has_tensor_work = True
        # Less the dict's reference, and the argument's.
        live, mark = sys.getrefcount(origin.spot_tally) - 2, self.line_peaks[spot]
        if live > mark.most:
            mark.rise(live, self._lines.hits.get(spot, 0))
        return origin


def _running_op() -> tuple[str, Stack] | None:
    node = private.current_node()
    origin = None if node is None else origin_of(node)
    if node is None or origin is None:
        return None
    return origin.derived_from or (node.name(), origin.stack)


def _formatted_stack() -> list[str]:
    return traceback.format_stack()  # `interpreter.py` leaves our frames out
