"""Starts the processes that may become ranks, as forks that go on recording.

A spawned interpreter would take seconds to load torch, and would have no probe.
"""

import contextlib
import multiprocessing.process
import multiprocessing.util
import os
import random
import re
import sys
import threading
from collections.abc import Callable
from typing import Any, NoReturn

import torch
from torch.multiprocessing.spawn import ProcessContext

from gradclinic_worker.probe import script
from gradclinic_worker.probe.cuda import labels
from gradclinic_worker.probe.distributed.board import MAX_PROCESSES, Board
from gradclinic_worker.probe.failure import chain_of
from gradclinic_worker.probe.patching import drop_our_frames, wrap
from gradclinic_worker.probe.private import distributed as private
from gradclinic_worker.probe.session import Session
from gradclinic_worker.probe.spots import Json

_HELPERS = ("multiprocessing.", "concurrent.", "torch.utils.data.")
"""The modules whose processes are workers of a pool or a loader, and never ranks."""
_PIPE_HANDLE = re.compile(r"pipe_handle=(\d+)")


class Launcher:
    def __init__(self, session: Session, seed: int, open_board: Callable[[], Board]) -> None:
        self._session = session
        self._seed = seed
        self._open_board = open_board
        self._root_pid = os.getpid()
        self._numbers: dict[int, int] = {}
        """Of the children, by their process ids."""
        self._statuses: dict[int, int] = {}
        self._is_rank_due = False
        self._shows_position = False
        self._local_rank = 0
        self._fork = os.fork

    def install(self) -> None:
        process = multiprocessing.process.BaseProcess
        wrap(os, "fork", self._on_fork)
        wrap(os, "waitpid", self._on_waitpid)
        wrap(process, "start", self._start_process)
        wrap(process, "join", self._join_process)
        wrap(ProcessContext, "join", self._join_context)
        wrap(multiprocessing.util, "spawnv_passfds", self._spawn)
        private.spawn_in_place_of_fork_server()
        wrap(*private.PROCESS_ENTRY, self._enter_process)
        wrap(*private.SPAWN_ENTRY, self._enter_spawned_function)

    def run_like_torchrun(self, count: int) -> None:
        """Returns in each rank. The script's own process only waits for them."""
        os.environ.update(
            {
                **dict.fromkeys(("WORLD_SIZE", "LOCAL_WORLD_SIZE", "ROLE_WORLD_SIZE"), str(count)),
                **dict.fromkeys(("GROUP_RANK", "TORCHELASTIC_RESTART_COUNT"), "0"),
                "GROUP_WORLD_SIZE": "1",
                "MASTER_ADDR": "127.0.0.1",
                "MASTER_PORT": "29500",
                "TORCHELASTIC_RUN_ID": "none",
            }
        )
        for rank in range(count):
            self._shows_position, self._local_rank = rank == 0, rank
            if self._fork_rank() == 0:
                os.environ.update(dict.fromkeys(("RANK", "LOCAL_RANK", "ROLE_RANK"), str(rank)))
                script.seed_everything(self._seed_of(rank))
                return
        self._session.lines.stop()
        while (left := self._running()) and not any(self._statuses.values()):
            self._open_board().post("awaits_children", left)
            os.waitpid(-1, 0)
        self._session.end(0)

    def exit_codes(self) -> Json:
        """By the children's numbers. A signal is negative."""
        for pid in self._numbers.keys() - self._statuses.keys():
            with contextlib.suppress(ChildProcessError):
                os.waitpid(pid, os.WNOHANG)
        return {str(self._numbers[pid]): code for pid, code in self._statuses.items()}

    def _running(self) -> list[int]:
        return [number for pid, number in self._numbers.items() if pid not in self._statuses]

    @property
    def _can_start_ranks(self) -> bool:
        is_root = os.getpid() == self._root_pid and self._session.is_recording
        is_main = threading.current_thread() is threading.main_thread()
        return is_root and is_main and len(self._numbers) < MAX_PROCESSES - 1

    def _seed_of(self, offset: int) -> int:
        """Real ranks start from different random numbers too."""
        return (self._seed + offset) % 2**32

    def _fork_rank(self) -> int:
        session, board = self._session, self._open_board()
        number = len(self._numbers) + 1
        session.aside(lambda: board.post("started", 0, about=number))
        session.records_next_fork = True
        try:
            pid = self._fork()
        finally:
            session.records_next_fork = False
        if pid:
            self._numbers[pid] = number
            session.aside(lambda: board.post("started", pid, about=number))
            return pid
        board.become(number)
        if not self._shows_position:  # the warden sees one position, which outlasts any kill
            session.lines.use_cells(board.position_cells(number))
        labels.gpus.count = max(labels.gpus.count, 2)
        labels.gpus.own = torch.device("cuda", self._local_rank)
        random.seed(self._seed_of(number))  # Python has drawn a new seed in the fork
        with contextlib.suppress(AttributeError):  # so that ranks do not mix within a line
            sys.stdout.reconfigure(write_through=False, line_buffering=True)  # type: ignore[union-attr]
        return 0

    # ---- What the script calls

    def _on_fork(self, fork: Callable[[], int]) -> int:
        caller = sys._getframe(2).f_code.co_filename
        is_rank = self._is_rank_due or caller in self._session.code.first_spots
        self._is_rank_due = False
        return self._fork_rank() if is_rank and self._can_start_ranks else fork()

    def _on_waitpid(self, wait: Callable[..., tuple[int, int]], *args: int) -> tuple[int, int]:
        pid, status = wait(*args)
        if pid in self._numbers:
            self._statuses[pid] = os.waitstatus_to_exitcode(status)
        return pid, status

    def _start_process(self, start: Callable[[Any], None], process: Any) -> None:
        module = private.target_module(process)
        self._is_rank_due = self._can_start_ranks and not module.startswith(_HELPERS)
        self._local_rank = len(self._running())
        self._shows_position = not self._local_rank and module == private.SPAWN_ENTRY[0].__name__
        if self._is_rank_due:
            self._open_board()  # it raises where ranks cannot run
        try:
            start(process)
        finally:
            self._is_rank_due = False

    def _spawn(self, spawn: Callable[..., int], path: str, args: list[str], fds: object) -> int:
        found = _PIPE_HANDLE.search(" ".join(map(os.fsdecode, args)))
        if found is None:  # the resource tracker, which loads no torch
            return spawn(path, args, fds)
        offset = len(self._running()) if self._is_rank_due else None
        if pid := os.fork():
            return pid
        if offset is not None:
            script.seed_everything(self._seed_of(offset))
        status = 1
        try:
            status = self._guard(private.run_spawned, int(found[1]))
        finally:
            os._exit(status)

    def _join_process(self, join: Callable[..., None], process: Any, timeout: Any = None) -> None:
        with self._awaiting([process] if timeout is None else []):
            join(process, timeout)

    def _join_context(
        self, join: Callable[..., bool], context: Any, timeout: Any = None, **options: Any
    ) -> bool:
        processes = [context.processes[index] for index in context.sentinels.values()]
        with self._awaiting(processes if timeout is None else []):
            return join(context, timeout, **options)

    @contextlib.contextmanager
    def _awaiting(self, processes: list[Any]) -> Any:
        """Meanwhile, the script's own process starts no further rank."""
        numbers = [self._numbers[each.pid] for each in processes if each.pid in self._numbers]
        if not numbers or os.getpid() != self._root_pid:
            yield
            return
        self._session.aside(self._open_board().post, "awaits_children", numbers)
        try:
            yield
        finally:
            self._session.aside(self._open_board().post, "awaits_children", [])

    # ---- In the child

    def _enter_process(
        self, enter: Callable[..., int], process: Any, *args: Any, **kwargs: Any
    ) -> int:
        wrap(process, "run", self._guard)
        return enter(process, *args, **kwargs)

    def _enter_spawned_function(
        self, enter: Callable[..., None], function: Any, *rest: Any
    ) -> None:
        enter(lambda *args: self._guard(function, *args), *rest)

    def _guard(self, function: Callable[..., Any], *args: Any) -> Any:
        """Multiprocessing would turn the error into text. Its frames are needed alive."""
        try:
            return function(*args)
        except BaseException as error:
            is_success = isinstance(error, SystemExit) and error.code in (0, None)
            if self._session.is_recording and not is_success:
                fail(self._session, error)
            raise


def fail(session: Session, error: BaseException) -> NoReturn:
    """Ends a rank as that error would."""
    for each, _ in chain_of(error):
        drop_our_frames(each)
    with contextlib.suppress(Exception):
        if not isinstance(error, SystemExit):
            sys.excepthook(type(error), error, error.__traceback__)
        elif isinstance(error.code, str):
            print(error.code, file=sys.stderr)
    session.finish(error)
    session.end(1)
