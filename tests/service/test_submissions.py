"""What a request's body and options turn into, and what is refused."""

import base64
import json

import pytest

import gradclinic
from tests.service.helpers import TEXT, detail_of, submit

JSON = {"Content-Type": "application/json"}
FORM = {"Content-Type": "application/x-www-form-urlencoded"}
NOTEBOOK = json.dumps({"cells": [], "nbformat": 4}).encode()
LATIN_1 = "# coding: latin-1\nprint('é')\n".encode("latin-1")


@pytest.mark.parametrize(
    ("headers", "body", "code"),
    [
        (JSON, b'{"code": "print(1)"}', b"print(1)"),
        (JSON, b'\xef\xbb\xbf{"code": "print(1)"}', b"print(1)"),
        (JSON, json.dumps({"code_base64": base64.b64encode(LATIN_1).decode()}), LATIN_1),
        (JSON, NOTEBOOK, NOTEBOOK),
        (TEXT, LATIN_1, LATIN_1),
        (TEXT, b"", b""),
        (TEXT, b'{"code": "a dict literal"}', b'{"code": "a dict literal"}'),
        (FORM, b"x = 1 + 2 % 3 & 4", b"x = 1 + 2 % 3 & 4"),
        (FORM, b'{"code": "print(1)"}', b"print(1)"),
        (FORM, NOTEBOOK, NOTEBOOK),
        ({}, b"1", b"1"),
        ({"Content-Type": "application/octet-stream"}, b"\0\xff", b"\0\xff"),
    ],
)
def test_code_reaches_the_worker_unchanged(api, queue, headers, body, code):
    response = api.post("/v1/jobs", content=body, headers=headers)

    assert response.status_code == 202
    assert response.headers["location"] == f"/v1/jobs/{response.json()['id']}"
    assert queue.claim("cpu").submission().code == code


def test_options_come_from_the_query_and_the_body_wins(api, queue):
    files = {"data/x.csv": {"text": "1,2"}}
    api.post("/v1/jobs?seed=3&fix=false", json={"code": "", "seed": 4, "files": files})

    options = queue.claim("cpu").submission().options
    assert (options.seed, options.fix, options.timeout_s) == (4, False, 20)
    assert options.files["data/x.csv"].content() == b"1,2"


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ({}, "`code`"),
        ({"code": 5}, "`code`"),
        ({"code": "", "code_base64": ""}, "not in both"),
        ({"code_base64": "é!"}, "`code_base64`"),
        ({"code": "", "timeout": 5}, "choose from device, timeout_s"),
        ({"code": "", "timeout_s": 0}, "`timeout_s`"),
        ({"code": "", "timeout_s": 301}, "at most 300"),
        ({"code": "", "memory_mb": 9000}, "at most 8192"),
        ({"code": "", "device": "tpu"}, "'auto', 'cpu' or 'cuda'"),
        ({"code": "", "device": "cuda"}, "needs a GPU node"),
        ({"code": "", "files": {"../x": {"text": ""}}}, "relative path"),
        ({"code": "\ud800"}, "not valid JSON"),
        (["print(1)"], "JSON object"),
    ],
)
def test_a_bad_json_request_is_told_its_fault(api, queue, body, named):
    response = api.post("/v1/jobs", content=json.dumps(body), headers=JSON)

    assert named in detail_of(response, 422)
    assert queue.claim("cpu") is None


@pytest.mark.parametrize(
    "query", ["wait=-1", "wait=nan", "seed=x", "timeout_s=inf", "files=a", "x=1"]
)
def test_a_bad_query_is_told_its_fault(api, query):
    response = api.post(f"/v1/jobs?{query}", content="print(1)", headers=TEXT)
    assert f"`{query.partition('=')[0]}`" in detail_of(response, 422)


@pytest.mark.parametrize(
    ("headers", "body"), [(JSON, "print(1)"), (JSON, "[" * 100_000), (FORM, '{"code": print(1)}')]
)
def test_broken_json_is_not_run_as_a_script(api, headers, body):
    assert "not valid JSON" in detail_of(api.post("/v1/jobs", content=body, headers=headers), 422)


def test_an_upload_form_is_told_how_to_send_the_file(api):
    assert "--data-binary" in detail_of(api.post("/v1/jobs", files={"file": b"print(1)"}), 415)


def test_code_is_limited_to_256_kib(api):
    assert api.post("/v1/jobs", content=b"#" * 2**18, headers=TEXT).status_code == 202
    assert "256 KiB" in detail_of(api.post("/v1/jobs", json={"code": "é" * (2**17 + 1)}), 413)


def test_a_default_above_the_operators_maximum_is_lowered(make_api, queue):
    submit(make_api(max_timeout_s=5, max_memory_mb=512))

    options = queue.claim("cpu").submission().options
    assert (options.timeout_s, options.memory_mb) == (5, 512)


def test_unknown_routes_and_jobs_are_problems_too(api):
    assert "/openapi.json" in detail_of(api.get("/v2/jobs"), 404)
    assert "PUT /v1/jobs" in detail_of(api.put("/v1/jobs"), 405)
    assert "30 days" in detail_of(api.get("/v1/jobs/" + "0" * 32), 404)


def plotting_notebook(size_bytes):
    outputs = [{"output_type": "display_data", "data": {"image/png": "A" * size_bytes}}]
    return json.dumps({"cells": [{"cell_type": "code", "source": "x = 1", "outputs": outputs}]})


def test_a_notebooks_outputs_do_not_count_as_code(api):
    text = plotting_notebook(2_500_000)
    encoded = base64.b64encode(text.encode()).decode()

    for body in ({"content": text}, {"json": {"code": text}}, {"json": {"code_base64": encoded}}):
        assert api.post("/v1/jobs", **body).json()["submission"]["code"] == "x = 1\n"


def test_the_client_sends_a_notebook_that_is_larger_than_a_request(service):
    with gradclinic.Client(service.url) as client:
        assert client.submit(plotting_notebook(10_000_000)).submission.code == "x = 1\n"


@pytest.mark.parametrize(
    ("options", "members"),
    [
        ({"timeout_s": 301}, {"option": "timeout_s", "maximum": 300}),
        ({"memory_mb": 9000}, {"option": "memory_mb", "maximum": 8192}),
        ({"device": "cuda"}, {"option": "device"}),
        ({"files": {"a": {"text": "x" * 2**23}}}, {"option": "files"}),
        ({"seed": -1}, {}),
    ],
)
def test_an_option_that_the_server_cannot_grant_is_named_for_programs(api, options, members):
    problem = api.post("/v1/jobs", json={"code": "", **options}).json()
    assert {name: problem[name] for name in ("option", "maximum") if problem[name]} == members
