"""Each client, without torch, Celery or Redis, against a real server."""

import os
import subprocess

import anyio
import httpx
import pytest
from mcp import Client, StdioServerParameters

from tests.clients.assistant import cancel_a_running_script
from tests.clients.kernel import running_kernel
from tests.clients.light import PROJECT, make_environment, needed_by
from tests.service.running import running_service

START = "import torch\nx = torch.ones(3, requires_grad=True)\n"
BROKEN = f"{START}y = x.exp()\ny += 1\ny.sum().backward()\n"


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    return make_environment(tmp_path_factory.mktemp("light"), "ipykernel")


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with running_service(tmp_path_factory.mktemp("data")) as service:
        yield service.url


@pytest.fixture
def command(python, tmp_path):
    def run(*arguments):
        line = [python, "-m", "gradclinic", *arguments]
        return subprocess.run(line, cwd=tmp_path, input="pass", capture_output=True, text=True)

    return run


def test_the_plain_install_is_light_and_the_documented_one_is_whole():
    heavy = {"torch", "numpy", "celery", "redis", "fastapi", "libcst"}
    assert not heavy & needed_by(PROJECT["dependencies"]).keys()
    extras = PROJECT["optional-dependencies"]
    assert heavy <= needed_by(extras["full"]).keys()
    assert "gradclinic[full]" in extras["libraries"]


def test_the_command_line_mends_a_script_through_a_server(command, url, tmp_path):
    (tmp_path / "train.py").write_text(BROKEN)
    result = command("run", "train.py", "--server", url, "--fix", "--format", "html")
    assert result.returncode == 1, result.stderr
    assert "inplace-modified" in result.stdout
    assert "y = y + 1" in (tmp_path / "train.py").read_text()


@pytest.mark.parametrize(("arguments", "status"), [("run -", 2), ("serve", 2), ("doctor", 1)])
def test_what_needs_the_full_install_says_so(command, arguments, status):
    result = command(*arguments.split())
    assert result.returncode == status
    assert 'pip install ".[full]"' in result.stderr
    assert "Traceback" not in result.stderr


def test_an_assistant_uses_the_server_and_can_cancel_there(python, url, tmp_path):
    arguments = ["-m", "gradclinic", "mcp", "--server", url]
    server = StdioServerParameters(command=str(python), args=arguments, cwd=tmp_path)

    async def talk():
        async with Client(server) as client:
            await cancel_a_running_script(client, timeout_s=60)
            edit = {"before_code": BROKEN, "after_code": BROKEN.replace("y += 1", "y = y + 1")}
            assert (await client.call_tool("verify", edit)).structured_content["verified"]
            (tmp_path / "data.txt").write_text("1")
            (tmp_path / "reads.py").write_text("open('data.txt')")
            edit = {"before_path": "reads.py", "after_code": "print(open('data.txt'))"}
            got = (await client.call_tool("verify", edit)).structured_content
            assert got["verdict"] == "undecided"
            assert got["summary"].endswith("To send it, add `file_paths` with `data.txt`.")
            assert not (await client.call_tool("explain", {"code": "inplace-modified"})).is_error

    anyio.run(talk)
    assert 'state="cancelled"} 1' in httpx.get(f"{url}/metrics", trust_env=False).text


def test_a_notebook_uses_a_server_only_when_it_is_named(python, url, tmp_path):
    with running_kernel(tmp_path, python) as run:
        assert "No module named 'torch'" in run("%load_ext gradclinic", "import torch").error
        assert "--server URL" in run(f"%%gradclinic\n{BROKEN}").stderr
        shown = run(f"%%gradclinic --no-fix --server {url}\n{BROKEN}")
        assert "--> In [4]:5" in shown.text
        assert "--server URL" in run(f"%%gradclinic\n{BROKEN}").stderr
        asked = f"import gradclinic\nprint(gradclinic.Client({url!r}).diagnose('pass').verdict)"
        assert run(asked).stdout == "clean\n"


def test_a_terminal_gets_the_report_as_text(python, url, tmp_path):
    printed = subprocess.check_output(
        [python, "-m", "IPython", "--simple-prompt", "--no-banner"],
        input=f"a = 0\n1 / a\n%load_ext gradclinic\n%gradclinic --server {url}\n",
        cwd=tmp_path,
        env=os.environ | {"IPYTHONDIR": str(tmp_path)},
        text=True,
    )
    assert "The script raised ZeroDivisionError on In [2]:1." in printed
