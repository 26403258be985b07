"""Ties the ranks of a job together: who starts them, where they write, and how they all end."""

import contextlib
import os
import socket
import subprocess
import sys
import time
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from gradclinic_worker.probe.cuda import labels
from gradclinic_worker.probe.cuda.emulation import emulation_of
from gradclinic_worker.probe.distributed.board import ROOT, Board
from gradclinic_worker.probe.distributed.collectives import Collectives
from gradclinic_worker.probe.distributed.launch import Launcher, fail
from gradclinic_worker.probe.distributed.stand_in import StandIn
from gradclinic_worker.probe.observer import BackwardCall, Observer
from gradclinic_worker.probe.patching import wrap
from gradclinic_worker.probe.private import distributed as private
from gradclinic_worker.probe.session import Session
from gradclinic_worker.probe.shared_status import CHILD_WENT_BACKWARD, STOP_SIGNAL
from gradclinic_worker.probe.spots import Json

_TORCHRUN_VARIABLES = frozenset(
    ("RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "TORCHELASTIC_RUN_ID")
)
_MAX_LINES = 20_000
# After one rank's error, the others may go on this long, to show whether they have it too.
_PATIENCE_S = 3.0
_LAST_WORDS_S = 20.0


class CollectiveHang(BaseException):
    """Never raised: it gives the report a traceback of where a rank waits."""


class NoLoopback(BaseException):
    """No `Exception`, so that a script's own fallback does not hide the limit."""


class Ranks(Observer):
    """Its facts are `rank` records, as they are needed of a process that is killed too."""

    name = "ranks"

    def __init__(self, session: Session, seed: int, processes: int = 1, gpus: int = 1) -> None:
        """`processes` are started as torchrun would. `gpus` is the number of emulated GPUs."""
        super().__init__(session)
        self._processes = processes
        self._board: Board | None = None
        self._stand_in = StandIn()
        self._launcher = Launcher(session, seed, self._open_board)
        self.collectives = Collectives(
            session, self._stand_in, self._open_board, self._on_join, self._on_stuck
        )
        self._ending = ""
        self._went_backward = False
        self._wants_processes = 0
        labels.gpus.count = gpus

    def start(self) -> None:
        self._launcher.install()
        self.collectives.install()
        self._stand_in.install(is_cuda_emulated=emulation_of(self.session) is not None)
        wrap(self.session, "write_line", self._write_line)
        self.session.finish_listeners.append(self._on_finish)
        if self._processes == 1:
            wrap(type(os.environ), "__getitem__", self._read_variable)
            wrap(subprocess.Popen, "__init__", self._start_program)

    def before_script(self, path: Path) -> None:
        if self._processes > 1:
            try:
                self._launcher.run_like_torchrun(self._processes)
            except NoLoopback as limit:
                fail(self.session, limit)

    def before_backward(self, call: BackwardCall) -> None:
        self._went_backward = True

    def _open_board(self) -> Board:
        if self._board is None:
            try:
                socket.socket().close()
            except OSError:
                raise NoLoopback("this sandbox gives a job no network of its own") from None
            self._board = Board()
        return self._board

    def _write_line(self, write: Callable[[bytes], None], line: bytes) -> None:
        """All share one pipe. A child's lines start with its number."""
        if self._board is None:
            write(line)
            return
        with self._board.locked():
            write(line if self._board.me == ROOT else b"\n%d %b" % (self._board.me, line))

    # ---- Signs that the script is meant to be started several times

    def _read_variable(self, read: Callable[[Any, str], str], variables: Any, name: str) -> str:
        try:
            return read(variables, name)
        except KeyError:
            if name in _TORCHRUN_VARIABLES:
                self._wants_processes = self._wants_processes or 2
            raise

    def _start_program(
        self, start: Callable[..., None], program: Any, *args: Any, **kwargs: Any
    ) -> None:
        """Lightning starts the script again for each further rank, unless torchrun has done so."""
        command, variables = args[0] if args else kwargs.get("args"), kwargs.get("env") or {}
        size = str(variables.get("WORLD_SIZE"))
        own = [sys.executable, str(Path(sys.argv[0]).absolute()), *sys.argv[1:]]
        if command == own and "LOCAL_RANK" in variables and size.isdecimal():
            self._wants_processes, self._ending = int(size), "restarted"
            self.session.stop()
        start(program, *args, **kwargs)

    # ---- The end

    def _on_join(self) -> None:
        self.session.aside(self.session.write, {"kind": "rank", **self.collectives.identity})

    def _on_stuck(self) -> NoReturn:
        endings = {each.ending for each in self._open_board().peers}
        if endings - {"", "ended", "hung"}:  # another rank has failed, or was stopped
            self._ending = "stranded"
            self.session.stop()
        handled = sys.exc_info()[1]
        if isinstance(handled, Exception) and not isinstance(handled, StopIteration):
            fail(self.session, handled)  # its clean-up waits for ranks that know of no error
        self._ending = "hung"
        function = (self.collectives.waiting or {})["function"]
        hang = CollectiveHang(f"rank {self.collectives.identity['rank']} waits in {function}")
        self.session.finish(hang.with_traceback(_traceback_to_here()))
        self.session.end(1)

    def _on_finish(self, error: BaseException | None, stopped_early: bool) -> None:
        board = self._board
        ending = self._ending or ("failed" if error else "stopped" if stopped_early else "ended")
        if board is None:
            self.session.write(self._describe(ending))
            return
        with contextlib.suppress(Exception):
            sys.stdout.flush()
        if board.me != ROOT and self._went_backward and not self.collectives.identity:
            self.session.shared_status.cells[CHILD_WENT_BACKWARD] = 1
        self.session.write(self._describe(ending))
        board.post("left", ending)
        if board.me == ROOT:
            self._end_children(board, ending)
            self.session.write(self._describe(ending) | self._describe_children(board))
        elif ending != "ended":
            self._await_peers(board, ending)
            os.kill(board.processes[ROOT].pid, STOP_SIGNAL)

    def _await_peers(self, board: Board, ending: str) -> None:
        """They reach the same step or the same error, or else a wait that this end strands."""
        patience_s = _PATIENCE_S if ending == "failed" else float("inf")
        world = board.own.world
        peers = board.peers if world and world.is_full else list(board.processes.values())[1:]
        _await(board, lambda: all(each.ending for each in peers), patience_s)

    def _end_children(self, board: Board, ending: str) -> None:
        children = [each for number, each in board.processes.items() if number != ROOT]
        if self.collectives.identity:  # this process is a rank too
            _await(board, lambda: all(each.ending for each in board.peers), _PATIENCE_S)
        for child in children:
            if child.pid and not child.ending:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(child.pid, STOP_SIGNAL)
        patience_s = _PATIENCE_S if any(e.ending == "failed" for e in children) else _LAST_WORDS_S
        _await(board, lambda: all(each.ending for each in children), patience_s)

    def _describe(self, ending: str) -> Json:
        collectives, board = self.collectives, self._board
        record = {
            "kind": "rank",
            **collectives.identity,
            "ending": ending,
            "replaced_backend": self._stand_in.replaced_backend,
            "is_sharded": self._stand_in.is_sharded,
            "wants_processes": self._wants_processes,
            "is_matched": collectives.is_matched,
            "waiting": collectives.waiting,
        }
        if board is None or board.own.world is None:
            return record
        return record | {
            "world": board.own.world.number,
            "hits": dict(list(self.session.lines.hits.items())[:_MAX_LINES]),
            "odd_pairs": list(board.odd_pairs.values()),
        }

    def _describe_children(self, board: Board) -> Json:
        positions = {str(each): list(board.position_cells(each)) for each in board.processes}
        return {"exit_codes": self._launcher.exit_codes(), "positions": positions}


def _await(board: Board, is_over: Callable[[], bool], patience_s: float) -> None:
    deadline = time.monotonic() + patience_s
    while not is_over() and time.monotonic() < deadline:
        board.catch_up(board.sleep())


def _traceback_to_here() -> types.TracebackType | None:
    """From where this process began: the frames of its parent still lie beneath."""
    entry, frame = None, sys._getframe().f_back
    while frame is not None and frame.f_code.co_name != private.PROCESS_ENTRY[1]:
        entry = types.TracebackType(entry, frame, frame.f_lasti, frame.f_lineno)
        frame = frame.f_back
    return entry
