"""How `serve`, `api` and `worker` start, refuse and stop."""

import os
import shutil
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from gradclinic import Client
from tests.service.helpers import ENDLESS, is_on_disk
from tests.service.running import Command, running_service, still_alive, wait_until


def refusal(*arguments, env=None):
    with Command(*arguments, env=env) as command:
        assert command.wait() == 2, command.log
        assert "Traceback" not in command.log
        return command.log


def start_job(client, code):
    job_id = client.submit(code, timeout_s=300, fix=False).id
    wait_until(lambda: client.get(job_id).state != "queued", "the job to start")
    return job_id


def test_a_taken_port_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"Port {port} on 127.0.0.1 is in use" in refusal(
            "serve", "--port", port, "--data", tmp_path
        )


def test_a_second_serve_leaves_the_firsts_data_alone(service, http):
    data = service.process.args[service.process.args.index("--data") + 1]

    assert "Another `gradclinic serve`" in refusal("serve", "--port", 0, "--data", data)
    assert http.get("/readyz").status_code == 200


def test_a_data_path_that_is_a_file_is_named(tmp_path):
    (tmp_path / "file").touch()
    assert "Cannot keep data" in refusal("serve", "--port", 0, "--data", tmp_path / "file")


def test_listening_beyond_loopback_needs_keys_or_the_public_flag(tmp_path):
    log = refusal("serve", "--host", "0.0.0.0", "--port", 0, "--data", tmp_path)
    assert "GRADCLINIC_API_KEYS" in log
    assert "--public" in log


@pytest.mark.parametrize(
    ("env", "named"),
    [
        ({}, "Set GRADCLINIC_REDIS_URL"),
        ({"GRADCLINIC_REDIS_URL": "localhost:6379"}, "GRADCLINIC_REDIS_URL: must start with"),
        ({"GRADCLINIC_MAX_QUEUED": "many"}, "GRADCLINIC_MAX_QUEUED"),
    ],
)
def test_a_bad_setting_is_named(env, named):
    assert named in refusal("api", "--port", 0, env=env)


def test_without_redis_serve_says_what_to_install(tmp_path):
    log = refusal("serve", "--port", 0, "--data", tmp_path, env={"PATH": str(tmp_path)})
    assert "apt install redis-server" in log


def test_without_a_sandbox_serve_gives_the_remedy_and_is_never_ready(tmp_path):
    program = shutil.which("redis-server") or shutil.which("valkey-server")
    (tmp_path / "redis-server").symlink_to(program)

    log = refusal("serve", "--port", 0, "--data", tmp_path, env={"PATH": str(tmp_path)})

    assert "bubblewrap" in log
    assert "is ready" not in log


def test_jobs_outlive_kills_and_stops_and_no_process_does(tmp_path):
    """One data directory through three lives, since each start has to load torch."""
    data = tmp_path / ("a long path, with é and ?" + "x" * 120)
    env = {"GRADCLINIC_LEASE_S": "2", "GRADCLINIC_MAX_ATTEMPTS": "10"}

    with running_service(data, env=env) as service:
        killed = start_job(Client(service.url), "import time\ntime.sleep(1)")
        processes = service.descendants()
        service.process.kill()
        wait_until(lambda: not still_alive(processes), "its processes to end")

    # SIGTERM lets a running job finish, and its waiting client hear of it. No deleted text stays.
    (data / "redis/temp-rewriteaof-7.aof").write_text("secret")
    with running_service(data, env=env) as service, ThreadPoolExecutor() as pool:
        client = Client(service.url)
        assert client.get(killed, wait_s=60).state == "done"
        client.delete(client.submit("secret = 1").id)
        drained = start_job(client, "import time\ntime.sleep(1)")
        with httpx.stream("GET", f"{service.url}/v1/jobs/{drained}/events", timeout=60) as events:
            processes = service.descendants()
            stopping = pool.submit(service.stop)
            assert b'"done"' in events.read()
        assert stopping.result() == 0
        wait_until(lambda: not still_alive(processes), "its processes to end")
    assert not is_on_disk(data, "secret")

    # A second Ctrl-C does not wait.
    with running_service(data, env=env | {"GRADCLINIC_DRAIN_S": "600"}) as service:
        client = Client(service.url)
        assert client.get(drained).attempts == 1
        start_job(client, ENDLESS)
        processes = service.descendants()
        os.killpg(service.process.pid, signal.SIGINT)
        wait_until(lambda: "second Ctrl-C" in service.log)
        os.killpg(service.process.pid, signal.SIGINT)
        assert service.wait() == 0
        wait_until(lambda: not still_alive(processes), "its processes to end")


def test_a_stopping_api_releases_those_who_wait(redis_url):
    with Command("api", "--port", 0, env={"GRADCLINIC_REDIS_URL": redis_url}) as api:
        job_id = Client(api.url).submit("pass").id
        with httpx.stream("GET", f"{api.url}/v1/jobs/{job_id}/events", timeout=60) as events:
            api.stop()
            assert b'"queued"' in events.read()  # A cut stream would raise instead.
