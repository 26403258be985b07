"""However a job or its sandbox ends, nothing is left."""

import contextlib
import json
import os
import signal
from pathlib import Path

import pytest

from gradclinic_worker.model.errors import JobCancelledError, SandboxLostError
from gradclinic_worker.sandbox import Sandbox
from tests.sandbox.helpers import (
    descendants,
    limits,
    live_processes,
    named,
    said,
    snippet,
    start_owner,
    wait_until,
)

START_A_DAEMON = """
reader, writer = os.pipe()
if os.fork() == 0:
    attempt(os.setsid), attempt(os.setpgid, 0, 0)
    if os.fork() == 0:
        name_this_process(marker)
        os.closerange(0, 64)
        signal.pause()
    os._exit(0)
os.close(writer)
os.read(reader, 1)
"""
ENDLESS = START_A_DAEMON + "signal.pause()"


def count_open_files(pid):
    return len(list(Path(f"/proc/{pid}/fd").iterdir()))


def test_a_detached_daemon_ends_with_its_job(run, marker):
    assert run(START_A_DAEMON, marker=marker).exit_code == 0
    assert named(marker) == []


def test_a_script_that_only_claims_to_exit_is_ended(run, marker, in_namespaces):
    if not in_namespaces:
        pytest.skip("this tier waits for the real exit")
    code = """
        name_this_process(marker)
        say("before")
        sys.stdout.flush()
        announce_and_exit = os._exit.__closure__[0].cell_contents
        announce_and_exit(lambda status: signal.pause(), 3)
    """
    result = run(code, marker=marker)
    assert (result.exit_code, result.killed_for, result.stdout) == (3, None, '"before"\n')
    wait_until(lambda: not named(marker))


def test_a_script_that_closes_its_files_runs_on(run):
    assert run("os.closerange(0, 1024); time.sleep(0.1); os._exit(5)").exit_code == 5


def test_cancelling_ends_every_process_and_spares_the_sandbox(bare_sandbox, run, marker):
    with pytest.raises(JobCancelledError):
        bare_sandbox.run(snippet(ENDLESS, marker=marker), limits(), lambda: bool(named(marker)))
    assert named(marker) == []
    assert bare_sandbox.is_running
    assert said(run("say(1)")) == 1


def test_killing_the_owner_leaves_no_process(tier, marker):
    request = snippet(ENDLESS, marker=marker)
    with start_owner(
        f"Sandbox({tier!r}, preload=False).run({request!r}, Limits(300, 2**30))"
    ) as owner:
        try:
            wait_until(lambda: named(marker))
            family = descendants(owner.pid)
        finally:
            owner.kill()
    wait_until(lambda: not named(marker) and not family & live_processes().keys())


@pytest.mark.parametrize("as_parser", [False, True])
def test_killing_the_fork_server_loses_the_job_and_the_next_one_runs(tier, marker, as_parser):
    killed = []

    def kill_the_fork_server():
        for daemon in named(marker)[len(killed) :]:
            processes = live_processes()
            warden = processes[daemon][1]
            killed.append(warden if tier == "single-use" else processes[warden][1])
            assert killed[0] in descendants(os.getpid())
            os.kill(killed[0], signal.SIGKILL)
        return False

    # The daemon takes its name once it is an orphan, and so a child of the warden.
    code = """
        if os.fork() == 0:
            parent = os.getpid()
            if os.fork() == 0:
                while os.getppid() == parent:
                    time.sleep(0.001)
                name_this_process(marker)
                signal.pause()
            os._exit(0)
        signal.pause()
    """
    with Sandbox(tier, preload=False) as sandbox:
        with pytest.raises(SandboxLostError):
            request = snippet(code, as_parser=as_parser, marker=marker)
            sandbox.run(request, limits(), kill_the_fork_server)
        wait_until(lambda: not named(marker))
        assert said(sandbox.run(snippet("say(1)"), limits())) == 1


def test_a_job_cannot_keep_its_folder_from_being_removed(run):
    code = """
        os.chdir(tempfile.gettempdir())
        say(os.getcwd())
        os.mkdir("shut", 0o300)
        open("shut/file", "x").close()
        for _ in range(1500):
            os.mkdir("deep")
            os.chdir("deep")
    """
    folder = json.loads(run(code).stdout)
    assert not Path(folder, "shut").exists()
    assert said(run("say(os.listdir(tempfile.gettempdir()))")) == []


def test_a_sandbox_that_died_while_idle_restarts_unnoticed(tier):
    before = descendants(os.getpid())
    with Sandbox(tier, preload=False) as sandbox:
        sandbox._supply.await_greeting()  # a server that is booting could fork past the kills
        for pid in descendants(os.getpid()) - before:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        wait_until(lambda: not sandbox.is_running)
        assert said(sandbox.run(snippet("say(1)"), limits())) == 1


def test_many_runs_leak_no_descriptor_and_no_process(tier):
    runs = 10 if tier == "single-use" else 100
    before, files_before = descendants(os.getpid()), count_open_files("self")
    with Sandbox(tier, preload=False) as sandbox:
        files_at_start = count_open_files("self")
        # A descriptor that the fork server kept would raise the number that the trace gets.
        code = "say([fd for fd in range(256) if attempt(os.fstat, fd) == 'allowed'])"
        held = {sandbox.run(snippet(code), limits()).stdout for _ in range(runs)}
        assert len(held) == 1
        assert count_open_files("self") == files_at_start
        # Three of bubblewrap, the two fork servers, and the next job's two.
        wait_until(lambda: len(descendants(os.getpid()) - before) <= 7)
        family = descendants(os.getpid()) - before
    assert count_open_files("self") == files_before
    wait_until(lambda: not family & live_processes().keys())
