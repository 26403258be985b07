"""An upgrade at its hardest: a data folder that release 5af0c5f wrote, and a store that is full.

The archive also has what that release's API answered about each job. Never edit it. Add another
when a release changes what is stored.
"""

import json
import tarfile
from pathlib import Path

import pytest

from gradclinic_worker.jobs.connection import connect
from tests.service.helpers import detail_of, ended, events_in, is_within
from tests.service.running import running_redis, running_service, wait_until

ARCHIVE = Path(__file__).with_name("stored_jobs") / "data-5af0c5f.tar.xz"
STORE_MB = 4


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    data = tmp_path_factory.mktemp("released")
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(data, filter="data")
    options = ("--dir", str(data / "redis"), "--appendonly", "yes", "--appendfsync", "always")
    with running_redis(*options) as (url, _), connect(url) as store:
        store.set("ballast", bytes(STORE_MB * 2**20))
    return data


@pytest.fixture(scope="module")
def service(data):
    env = {"GRADCLINIC_PUBLIC": "1", "GRADCLINIC_STORE_MEMORY_MB": str(STORE_MB)}
    with running_service(data, env=env) as service:
        yield service


def test_jobs_open_whole_and_the_waiting_one_runs_and_is_deleted(data, service, http):
    answers = json.loads((data / "answers.json").read_text())
    waiting = answers.pop("queued")

    assert events_in(http.get(f"/v1/jobs/{waiting['id']}/events").text)[-1]["state"] == "done"
    assert ended(http, waiting["id"])["report"]["stdout"] == "3,4\n"
    for name, then in answers.items():
        path = f"/v1/jobs/{then['id']}"
        assert is_within(then["job"], http.get(path).json()), name
        assert is_within(then["events"], events_in(http.get(f"{path}/events").text)), name
        if then["job"]["report"]:
            codes = [finding["code"] for finding in then["job"]["report"]["findings"]]
            for page in (http.get(f"{path}/report.{kind}") for kind in ("md", "html")):
                assert page.status_code == 200, name
                assert all(code in page.text for code in codes), name
    assert http.get(f"/v1/jobs/{answers['leak']['id']}/timeline.png").status_code == 200

    path, proof = f"/v1/jobs/{waiting['id']}", {"Job-Token": waiting["token"]}
    assert http.delete(path).status_code == 403
    assert http.delete(path, headers=proof).status_code == 204
    assert waiting["id"][:8] in service.log
    assert waiting["id"] not in service.log


def test_the_service_says_that_it_is_full(service, http):
    assert "gradclinic_store_up 1.0" in http.get("/metrics").text
    for refused in (http.post("/v1/jobs", json={"code": ""}), http.get("/readyz")):
        assert "GRADCLINIC_STORE_MEMORY_MB" in detail_of(refused, 503)
        assert int(refused.headers["retry-after"]) >= 60
    wait_until(lambda: "the job store is full" in service.log)
