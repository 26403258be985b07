"""One API and two workers, each in a network namespace with a single link, which leads to Redis.

Every link has both ends in namespaces that the test made, so the host's network is not touched.
"""

import json
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack

import pytest

from tests.service.running import Command, running_redis, wait_until

IP = shutil.which("ip", path=f"{os.environ.get('PATH', '')}:/usr/sbin:/sbin")
IS_ROOT = os.geteuid() == 0
# An ordinary user may set up a network only as the root of a user namespace.
UNSHARE = ["unshare", "--net", *([] if IS_ROOT else ["--map-root-user"])]
ENTER = ["--net", *([] if IS_ROOT else ["--user", "--preserve-credentials"])]
# That root has no `nobody` to run scripts as, so a node becomes the ordinary user again.
OWN_IDS = [f"--map-user={os.getuid()}", f"--map-group={os.getgid()}"]
AS_ONESELF = [] if IS_ROOT else ["unshare", *OWN_IDS]

API = "http://127.0.0.1:8000"
REQUEST = """
import sys, urllib.request as web
body = sys.stdin.buffer.read() or None
print(web.build_opener(web.ProxyHandler({})).open(sys.argv[1], body).read().decode())
"""
# Every run prints something else, so a report that was replaced would show.
SCRIPT = "import os, time\ntime.sleep(3)\nprint(os.urandom(8).hex())\n"


def run(*command, text=""):
    done = subprocess.run(command, input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


class Namespace:
    """Held open by a process that waits for its input to end."""

    def __init__(self, stack, unshare):
        holder = subprocess.Popen(
            [*unshare, "sh", "-c", "echo; read _"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        stack.enter_context(holder)
        assert holder.stdout.readline()
        self.pid = holder.pid
        self.enter = ["nsenter", f"--target={self.pid}", *ENTER]
        self.ip("link set lo up")

    def ip(self, *commands):
        run(*self.enter, IP, "-batch", "-", text="\n".join(commands))


class Network:
    """Redis is at the hub. A node has a route to the hub alone."""

    def __init__(self, stack):
        self._stack = stack
        self._links = 0
        self.hub = Namespace(stack, UNSHARE)
        options = ["--port", "6379", "--requirepass", "secret"]
        stack.enter_context(running_redis(*options, within=self.hub.enter))

    def start(self, link, *arguments):
        node = Namespace(self._stack, [*self.hub.enter, "unshare", "--net"])
        self._links += 1
        subnet = f"10.0.{self._links}"
        self.hub.ip(
            f"link add {link} type veth peer name uplink netns {node.pid}",
            f"address add {subnet}.1/30 dev {link}",
            f"link set {link} up",
        )
        node.ip(f"address add {subnet}.2/30 dev uplink", "link set uplink up")
        env = {"GRADCLINIC_REDIS_URL": f"redis://:secret@{subnet}.1", "GRADCLINIC_LEASE_S": "3"}
        command = Command(*arguments, env=env, within=[*node.enter, *AS_ONESELF])
        return node, self._stack.enter_context(command)


@pytest.fixture
def network():
    if not (IP and shutil.which("unshare") and shutil.which("nsenter")):
        pytest.skip("needs `ip` from iproute2, and `unshare` and `nsenter` from util-linux")
    trial = [*UNSHARE, IP, "link", "add", "near", "type", "veth", "peer", "name", "far"]
    tried = subprocess.run(trial, capture_output=True, text=True)
    if tried.returncode:
        pytest.skip(f"a network namespace with a link cannot be made: {tried.stderr.strip()}")
    with ExitStack() as stack:
        yield Network(stack)


def test_a_job_has_one_result_although_its_worker_is_cut_off(network):
    api_node, api = network.start("api", "api")
    _, cut_off = network.start("first", "worker", "--workers", 1)
    network.start("second", "worker", "--workers", 1)

    def ask(path, body=""):
        return run(*api_node.enter, sys.executable, "-ISc", REQUEST, API + path, text=body)

    def metric(name):
        lines = ask("/metrics").splitlines()
        return sum(float(each.split()[-1]) for each in lines if each.startswith(name))

    def ended(job_id):
        job = json.loads(ask(f"/v1/jobs/{job_id}?wait=60"))
        return job if job["state"] not in ("queued", "running") else None

    assert api.url == API
    wait_until(lambda: metric("gradclinic_slots") == 2, "both workers")
    # With a job for each worker, the first is in the middle of one, whichever it took.
    ids = [json.loads(ask("/v1/jobs", SCRIPT))["id"] for _ in range(2)]
    wait_until(lambda: metric("gradclinic_jobs_running") == 2, "both jobs to run")

    network.hub.ip("link set first down")
    try:
        jobs = [wait_until(lambda job_id=job_id: ended(job_id)) for job_id in ids]
    finally:
        network.hub.ip("link set first up")

    assert [(job["state"], len(job["report"]["stdout"])) for job in jobs] == [("done", 17)] * 2
    assert sorted(job["attempts"] for job in jobs) == [1, 2]
    taken_over = max(jobs, key=lambda job: job["attempts"])["id"]
    wait_until(lambda: taken_over[:8] in cut_off.log, "the first worker to offer its own result")
    assert [ended(job_id) for job_id in ids] == jobs
    assert metric("gradclinic_reports_total") == metric("gradclinic_jobs_ended_total") == 2
    wait_until(lambda: metric("gradclinic_slots") == 2, "the first worker to join again")
