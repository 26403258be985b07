"""Which node a job goes to."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from gradclinic_worker.jobs.model import Node, NodeGpu
from gradclinic_worker.jobs.queue import JobQueue
from gradclinic_worker.model.settings import Settings
from tests.service.helpers import TEXT, detail_of, ended, job_of, submit
from tests.service.running import wait_until
from tests.stand_in_cards import lay_out_cards

CUDA = "import torch\ntorch.ones(1).cuda()"
NOTEBOOK = {"cells": [{"source": ["# no GPU yet\n", "x = 1 # one"]}, {"source": ["x.cuda()"]}]}


def node(device):
    gpus = [NodeGpu(name="Stand-in GPU", memory_bytes=2**33)] * (device == "cuda")
    versions = dict.fromkeys(("gradclinic", "python", "torch", "sandbox"), "")
    return Node(name=device, device=device, gpus=gpus, libraries={}, **versions)


def queue_of(store, job_id):
    (found,) = (d for d in ("cpu", "cuda") if store.zscore(f"gradclinic:queue:{d}", job_id))
    return found


@pytest.mark.parametrize("is_live", [True, False])
def test_a_job_goes_to_a_gpu_if_it_asks_for_one_and_one_is_live(api, queue, store, is_live):
    if is_live:
        queue.beat("slot", node("cuda"))
    in_module = {"model.py": {"text": CUDA}}
    asking = [submit(api, CUDA), submit(api, "import model", files=in_module)]
    for body in (CUDA.encode("utf-16"), json.dumps(NOTEBOOK)):
        asking.append(api.post("/v1/jobs", content=body, headers=TEXT).json()["id"])
    others = [submit(api, "x = 1  # .cuda()"), submit(api, CUDA, device="cpu")]

    assert {queue_of(store, job_id) for job_id in asking} == {"cuda" if is_live else "cpu"}
    assert {queue_of(store, job_id) for job_id in others} == {"cpu"}


def test_a_repeated_request_finds_its_job_though_the_gpu_node_has_left(api, queue):
    queue.beat("slot", node("cuda"))
    job_id = submit(api, headers={"Idempotency-Key": "once"}, device="cuda")
    queue.leave("slot")

    assert submit(api, headers={"Idempotency-Key": "once"}, device="cuda") == job_id
    assert "none is running" in detail_of(
        api.post("/v1/jobs", json={"code": "", "device": "cuda"}), 422
    )


def test_no_job_waits_for_ever_for_a_gpu_node_that_has_left(api, queue, store):
    queue.beat("slot", node("cuda"))
    may_emulate, needs_gpu = submit(api, CUDA), submit(api, device="cuda")
    sweeper = JobQueue(store, Settings(lease_s=600, gpu_wait_s=6000))

    def sweep_after(waited_s):
        store.decrby("gradclinic:no-gpu-since", waited_s * 1000)
        sweeper.sweep()

    queue.leave("slot")
    sweeper.sweep()
    assert queue.claim("cpu") is None
    sweep_after(600)
    assert queue.claim("cpu").job_id == may_emulate
    assert job_of(api, needs_gpu)["state"] == "queued"
    sweep_after(6000)
    assert "The last GPU node left" in ended(api, needs_gpu)["error"]


def test_a_backlog_on_one_device_does_not_delay_its_client_on_the_other(make_api, queue):
    queue.beat("slot", node("cuda"))
    busy, other = (make_api(address, public=True) for address in ("192.0.2.1", "192.0.2.2"))
    for _ in range(5):
        submit(busy)
    backlog = [submit(other, device="cuda") for _ in range(3)]
    job_id = submit(busy, device="cuda")

    assert {queue.claim("cuda").job_id for _ in range(2)} == {backlog[0], job_id}


def test_a_gpu_node_alone_does_not_make_the_service_ready(api, queue):
    queue.beat("slot", node("cuda"))
    assert "No CPU worker" in detail_of(api.get("/readyz"), 503)


@pytest.fixture
def start_worker(redis_url):
    """On a machine with the GPUs 0 and 1."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp")))
        folder.chmod(0o755)
        lay_out_cards(folder, 0, 1)
        program = Path(__file__).with_name("stand_in_gpu_worker.py")
        inherited = {
            k: v for k, v in os.environ.items() if not k.startswith(("GRADCLINIC", "CUDA"))
        }

        def start(*arguments, in_a_container=False):
            cards = folder / "container" if in_a_container else folder
            if in_a_container:
                cards.mkdir()
                lay_out_cards(cards, 0, 1)
            process = subprocess.Popen(
                [sys.executable, "-P", program, cards, *arguments],
                env=inherited | {"GRADCLINIC_REDIS_URL": redis_url, "GRADCLINIC_LEASE_S": "3"},
                stderr=subprocess.PIPE,
                text=True,
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield start


def test_each_worker_takes_its_own_jobs_and_each_card_has_one_slot(api, start_worker):
    def cards():
        nodes = [each for each in api.get("/v1/nodes").json() if each["device"] == "cuda"]
        assert all(each["slots"] == len(each["gpus"]) for each in nodes)
        return sorted(gpu["name"] for each in nodes for gpu in each["gpus"])

    def card_of(job_id):
        return ended(api, job_id)["report"]["environment"]["gpu"]

    start_worker("--passing", "worker", "--device", "cuda", "--workers", "8")
    wait_until(lambda: len(cards()) == 2)
    assert cards() == ["nvidia0", "nvidia1"]
    second = start_worker("--passing", "worker", "--device", "cuda")
    third = start_worker("--passing", "worker", "--device", "cuda", in_a_container=True)
    plain = submit(api)

    assert {card_of(submit(api, CUDA)), card_of(submit(api, device="cuda"))} <= set(cards())
    assert job_of(api, plain)["state"] == "queued"
    start_worker("--passing", "worker", "--workers", "1")
    assert card_of(plain) is None
    for refused in (second, third):
        assert "a GPU runs one job at a time" in refused.communicate()[1]
        assert refused.returncode == 2


def test_a_worker_whose_card_fails_the_self_test_says_so_and_is_never_listed(api, start_worker):
    worker = start_worker("worker", "--device", "cuda", "--workers", "1")
    complaint = worker.communicate()[1]
    assert worker.returncode == 2
    assert "nvidia0 failed its self-test: driver, on torch" in complaint
    assert api.get("/v1/nodes").json() == []
