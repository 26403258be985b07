"""The parent of a job. It runs no submitted code, so its times and kills can be trusted."""

import contextlib
import json
import os
import select
import signal
import socket
from collections.abc import Sequence

from gradclinic_worker.probe.shared_status import STOP_SIGNAL, SharedStatus
from gradclinic_worker.sandbox.inside import linux, memory_use
from gradclinic_worker.sandbox.inside.clock import JobClock
from gradclinic_worker.sandbox.inside.enclosure import Enclosure
from gradclinic_worker.sandbox.inside.limits import (
    GRACE_S,
    MAX_PROCESSES,
    MESSAGE_BYTES,
    Limits,
)

_POLL_S = 0.02
# More busy processes than this would leave the warden too little of the CPU to count them in time.
_CROWD = 10
_LOWEST_PRIORITY = 19


class Warden:
    def __init__(
        self,
        supervisor: socket.socket,
        enclosure: Enclosure,
        script_pid: int,
        shared_status: SharedStatus,
    ) -> None:
        self._supervisor = supervisor
        self._enclosure = enclosure
        self._script_pid = script_pid
        self._shared_status = shared_status
        self._killed_for: str | None = None
        self._is_exiting = False
        """The script says so. It is then killed, and it could have chosen any exit code anyway."""

    def serve(self, start_fd: int) -> None:
        """Wait for the limits, start the script by passing them on, hold it to them, and report."""
        try:
            message = self._supervisor.recv(MESSAGE_BYTES)
            if not message:
                return
            limits, clock = Limits.from_json(message), JobClock([self._script_pid])
            self._enclosure.set_up()
            if limits.has_loopback:
                self._enclosure.open_loopback()
            with contextlib.suppress(BrokenPipeError):
                os.write(start_fd, message)
            if not self._watch(limits, clock, start_fd):
                return
            if self._is_exiting:
                self._enclosure.kill(self._script_pid)
                self._report(self._shared_status.exit_code, None, clock)
                return
        finally:
            status = self._end_every_process()
            self._enclosure.clean_up()
        code = os.waitstatus_to_exitcode(status)
        self._report(code if code >= 0 else None, -code if code < 0 else None, clock)

    def _report(self, exit_code: int | None, signal_number: int | None, clock: JobClock) -> None:
        verdict = {
            "exit_code": exit_code,
            "signal": signal_number,
            "killed_for": self._killed_for,
            "duration_s": clock.wall_s,
            "spent_s": clock.spent_s,
            "was_starved": clock.is_starved,
            "last_position": self._shared_status.position,
        }
        self._supervisor.send(json.dumps(verdict).encode())
        os.close(2)  # the supervisor then need not wait for this process to end

    def _watch(self, limits: Limits, clock: JobClock, start_fd: int) -> bool:
        """True once the script is over; False if nobody is left to tell."""
        script = linux.pidfd_open(self._script_pid)
        inherited_bytes = memory_use.own_bytes(b"RssAnon", b"VmSwap", b"VmPTE")
        allowed_bytes = inherited_bytes + limits.whole_memory_bytes
        kill_at = float("inf")
        supervisor = self._supervisor.fileno()
        watched = [script, supervisor]
        if self._enclosure.may_outlast_report:
            watched.append(start_fd)
        while True:
            ready, _, _ = select.select(watched, [], [], _POLL_S)
            pids = self._enclosure.processes(self._script_pid)
            clock.read(pids)
            if script in ready or supervisor in ready:
                return supervisor not in ready
            if ready:  # the script has closed its end
                watched.remove(start_fd)
                is_alone = list(pids) == [self._script_pid]
                self._is_exiting = is_alone and self._shared_status.exit_code is not None
                if self._is_exiting:
                    return True
            self._reap_orphans()
            if self._holds_more_than(allowed_bytes, pids):
                self._killed_for = self._killed_for or "memory"
                return True
            credit_s = min(max(self._shared_status.probe_time_s, 0), limits.max_credit_s)
            if clock.spent_s >= kill_at:
                return True
            if self._killed_for is None and clock.spent_s > limits.timeout_s + credit_s:
                self._killed_for = "time"
                kill_at = clock.spent_s + GRACE_S
                os.kill(self._script_pid, STOP_SIGNAL)

    def _holds_more_than(self, allowed_bytes: int, pids: Sequence[int]) -> bool:
        if len(pids) > _CROWD:
            with contextlib.suppress(ProcessLookupError):
                os.setpriority(os.PRIO_PGRP, self._script_pid, _LOWEST_PRIORITY)
        return memory_use.exceeds(allowed_bytes - self._enclosure.stored_bytes(pids), pids)

    def _reap_orphans(self) -> None:
        """The script is reaped last of all, so that its id cannot pass to another process."""
        for _ in range(MAX_PROCESSES):
            ended = os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
            if ended is None or ended.si_pid == self._script_pid:
                return
            os.waitpid(ended.si_pid, 0)

    def _end_every_process(self) -> int:
        """Returns the script's status."""
        os.kill(self._script_pid, signal.SIGKILL)
        self._enclosure.kill(self._script_pid)
        _, status = os.waitpid(self._script_pid, 0)
        with contextlib.suppress(ChildProcessError):
            while True:
                os.wait()
        return status
