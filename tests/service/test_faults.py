"""Processes die and connections break under running jobs."""

import socket
import threading
from contextlib import ExitStack, suppress

from benchmarks import faults
from gradclinic import Client
from tests.service.helpers import ENDLESS, ended, job_of, submit
from tests.service.running import Command, running_redis, running_service, wait_until


def test_no_job_is_lost_when_each_part_is_killed(tmp_path):
    result = faults.run(tmp_path, jobs=36, kills=len(faults.TARGETS), workers=1, lease_s=2)

    assert result.kills.keys() == set(faults.TARGETS)
    assert result.complaints() == []


def test_a_job_that_kills_its_worker_or_cannot_be_read_fails_and_the_next_one_runs(
    api, store, redis_url, tmp_path
):
    damaged, later, fatal = submit(api), submit(api), submit(api, ENDLESS, timeout_s=300)
    store.hset(f"gradclinic:job:{damaged}", "options", '{"seed": "confidential"}')
    store.hset(f"gradclinic:job:{later}", "format", 999)
    env = {
        "GRADCLINIC_LEASE_S": "3",
        "GRADCLINIC_MAX_ATTEMPTS": "1",
        "GRADCLINIC_REDIS_URL": redis_url,
    }
    with running_service(tmp_path, env=env) as service:
        assert list(tmp_path.iterdir()) == []  # Given a Redis, it starts none of its own.
        wait_until(lambda: job_of(api, fatal)["state"] == "running")

        service.part("slot").kill()

        job = ended(api, fatal)
        assert job["state"] == "failed"
        assert "worker died" in job["error"]
        assert ended(api, submit(api))["state"] == "done"
        assert "ValidationError" in service.log
        assert "confidential" not in service.log

    job = ended(api, damaged)
    assert (job["state"], job["attempts"]) == ("failed", 1)
    assert "ValidationError" in job["error"]
    assert b"Upgrade" in store.hget(f"gradclinic:job:{later}", "error")


class Cable:
    """A loopback port that leads to Redis, until the first progress of a job cuts it.

    While it is cut, nothing passes and nothing closes.
    """

    def __init__(self, socket_path):
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"redis://:secret@127.0.0.1:{self.listener.getsockname()[1]}/1"
        self.whole = threading.Event()
        self.whole.set()
        self.was_cut = False
        threading.Thread(target=self._accept, args=[socket_path], daemon=True).start()

    def close(self):
        self.whole.set()
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()

    def _accept(self, socket_path):
        with suppress(OSError):
            while True:
                near, far = self.listener.accept()[0], socket.socket(socket.AF_UNIX)
                far.connect(socket_path)
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=self._carry, args=ends, daemon=True).start()

    def _carry(self, source, target):
        with suppress(OSError), source:
            while chunk := source.recv(2**16):
                if b'"stage"' in chunk and not self.was_cut:
                    self.whole.clear()
                    self.was_cut = True
                self.whole.wait()
                target.sendall(chunk)
            target.shutdown(socket.SHUT_WR)


def test_a_second_node_takes_over_from_one_that_is_cut_off():
    with ExitStack() as stack:
        path = stack.enter_context(running_redis("--requirepass", "secret"))[0].removeprefix(
            "unix://"
        )
        direct, cable = f"unix://:secret@{path}?db=1", Cable(path)
        stack.callback(cable.close)

        def start(url, *arguments):
            env = {"GRADCLINIC_REDIS_URL": url, "GRADCLINIC_LEASE_S": "3"}
            return stack.enter_context(Command(*arguments, env=env))

        first = start(cable.url, "worker", "--workers", 1)
        stack.callback(cable.whole.set)
        client = Client(start(direct, "api", "--port", 0).url)
        job_id = client.submit("print('once')").id
        wait_until(lambda: cable.was_cut)

        second = start(direct, "worker", "--workers", 1)

        job = client.get(job_id, wait_s=60)
        assert (job.state, job.attempts, job.report.stdout) == ("done", 2, "once\n")

        cable.whole.set()
        wait_until(lambda: job_id[:8] in first.log, "the first node to give the job up")
        assert client.get(job_id) == job
        assert second.stop() == 0
        assert client.diagnose("print('back')").stdout == "back\n"
