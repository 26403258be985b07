"""A data folder that release 5af0c5f wrote, with what its API answered about each job.

Never edit the archive. Add another when a release changes what is stored.
"""

import json
import tarfile
from pathlib import Path

import httpx

from tests.service.helpers import ended, events_in, is_within
from tests.service.running import running_service

ARCHIVE = Path(__file__).with_name("stored_jobs") / "data-5af0c5f.tar.xz"


def test_its_jobs_open_whole_and_the_waiting_one_runs(tmp_path):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="data")
    answers = json.loads((tmp_path / "answers.json").read_text())
    waiting = answers.pop("queued")

    with (
        running_service(tmp_path, env={"GRADCLINIC_PUBLIC": "1"}) as service,
        httpx.Client(base_url=service.url, timeout=120, trust_env=False) as http,
    ):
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
