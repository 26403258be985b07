"""Projects in the real sandbox, through the command."""

import json
from pathlib import Path

import pytest

import gradclinic
from gradclinic.render.markdown import render_markdown
from gradclinic.render.text import render_text
from gradclinic_worker.model import verdict
from tests.render.reports import report

NET = """\
from torch import nn

class Net(nn.Module):
    def __init__(self, features, width):
        super().__init__()
        self.stem = nn.Linear(features, width)
        self.head = nn.Linear(width, 2)

    def forward(self, x):
        return self.head(self.stem(x).relu())
"""
METER = """\
class Meter:
    total = 0

    def add(self, loss):
        self.total += loss.item()
"""
TRAIN = """\
import argparse, json, os, sys
import torch
sys.path.append(os.path.join(os.path.dirname(__file__), "..", "lib"))
from meter import Meter
from nets.small import Net

parser = argparse.ArgumentParser()
parser.add_argument("--config", required=True)
settings = json.load(open(parser.parse_args().config))
model, meter = Net(**settings), Meter()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
x, y = torch.randn(8, 4), torch.randint(2, (8,))
for step in range(10**9):
    print(step)
    optimizer.zero_grad()
    loss = torch.nn.functional.cross_entropy(model(x), y)
    loss.backward()
    optimizer.step()
    meter.add(loss)
"""
PROJECT = {
    "tools/train.py": TRAIN,
    "nets/small.py": NET,
    "lib/meter.py": METER,
    "a.json": '{"features": 4, "width": 16}',
}
ARGS = ("--steps", "12", "--", "--config", "a.json")


def report_of(result):
    return json.loads(result.stdout)


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_endless_training_is_clean_at_its_steps(gradclinic_command, write):
    write(PROJECT | {"other.py": "import torch\ntorch.ones(1).cuda()"})
    result = gradclinic_command("run", "tools/train.py", "-f", "json", *ARGS)
    report = report_of(result)
    assert (result.exit_code, report["outcome"], report["verdict"]) == (0, "stopped", "clean")
    assert report["stdout"].split()[-1] == "11"
    assert not report["environment"]["cuda_emulated"]
    assert "other.py" not in report["source"]["files"]


def test_a_file_that_is_not_imported_causes_no_replay():
    files = {"other.py": {"text": "import torch\ntorch.compile(print, fullgraph=True)"}}
    code, told = "import torch\nprint(torch.ones(1).cuda())", []
    gradclinic.diagnose(code, files=files, on_progress=lambda each: told.append(each.message))
    assert "Running the script" in told and "Replaying with the compiler" not in told


def test_a_fix_is_shown_and_written_in_the_module_with_the_cause(gradclinic_command, write):
    write(PROJECT | {"lib/meter.py": METER.replace(".item()", "").replace("\n", "\r\n")})
    result = gradclinic_command("run", "tools/train.py", "--fix", *ARGS)
    assert result.exit_code == 1
    assert "--> lib/meter.py:5" in result.stdout
    assert "+++ b/lib/meter.py" in result.stdout
    assert "5 │ self.total += loss\n" in result.stdout
    fixed = METER.replace(".item()", ".detach()")  # lines that did not run may need a tensor
    assert Path("lib/meter.py").read_bytes() == fixed.replace("\n", "\r\n").encode()
    assert Path("tools/train.py").read_text() == TRAIN


def test_a_size_in_a_module_is_weighed_against_its_rivals(recorded):
    files = PROJECT | {"nets/small.py": NET.replace("Linear(width, 2)", "Linear(features, 2)")}
    options = {"entry": "tools/train.py", "args": ["--config", "a.json"], "steps": 5}
    finding = recorded(files.pop("tools/train.py"), files=files, fix=True, **options).findings[0]
    assert (finding.file, finding.line, finding.fix.verified) == ("nets/small.py", 7, True)
    assert finding.fix.files == {"nets/small.py": NET}


def test_blocks_in_a_plain_list_are_blamed_on_the_list(recorded):
    stack = """
class Stack(nn.Module):
    def __init__(self, features, width):
        super().__init__()
        self.first = Net(features, width)
        self.rest = [Net(2, width)]

    def forward(self, x):
        return self.rest[0](self.first(x))
"""
    files = PROJECT | {"nets/small.py": NET + stack}
    script = files.pop("tools/train.py").replace("Net", "Stack")
    options = {"entry": "tools/train.py", "args": ["--config", "a.json"], "steps": 5}
    finding = recorded(script, files=files, **options).findings[0]
    assert (finding.code, finding.file, finding.line) == ("param-not-trained", "nets/small.py", 16)


def test_a_time_limit_in_steady_training_suggests_steps():
    steps = [{"step": n, "loss": 1 / n, "learning_rate": 1, "gradient_norm": 1} for n in (1, 2, 50)]
    point = {"t_ms": 1, "phase": "forward", "step": 50, "bytes": 0, "by_category": {}}
    cut_off = report(
        outcome="timeout",
        memory={"timeline": [point]},
        training={"steps": steps, "total_steps": 50},
    )
    verdict.conclude(cut_off)
    assert cut_off.verdict == "inconclusive"
    assert "found no problem in them. The loss went from 1 to 0.02." in cut_off.coverage[0]
    assert "`--steps 20`" in cut_off.coverage[0]


MPS = """\
import torch
device = torch.device("mps" if torch.backends.mps.is_available() else "cpu")
model = torch.nn.Linear(2, 1).to(device)
optimizer = torch.optim.Adam(model.parameters())
x = torch.ones(4, 2, device="mps")
print(x.device, x.is_mps, model.weight.device.type)
model(x).sum().backward()
optimizer.step()
torch.mps.synchronize()
y = torch.ones(4, 1)
(model(x) - y).sum().backward()
"""


def test_mps_is_emulated(recorded):
    found = recorded(MPS, fix=True)
    assert found.stdout == "mps:0 True mps\n"
    assert (found.findings[0].code, found.findings[0].fix.verified) == ("device-mismatch", True)
    assert "cuda" not in found.findings[0].fix.code


def test_a_logger_that_is_not_installed_does_nothing(recorded):
    script = """
        import wandb
        from torch.utils.tensorboard import SummaryWriter
        with wandb.init(project="x", config={"lr": 3}) as run:
            run.log({"a": 1})
            print(wandb.config.lr, run.config["lr"])
        SummaryWriter("runs").add_scalar("a", 1)
    """
    found = recorded(script)
    assert (found.outcome, found.stdout) == ("ok", "3 3\n")


def test_the_places_of_a_notebook_are_given_by_cell(recorded):
    code = ["import torch\nw = torch.ones(3, requires_grad=True)", "h = w.exp()\nh += 1"]
    cells = [{"cell_type": "code", "source": each} for each in [*code, "h.sum().backward()"]]
    cells.insert(1, {"cell_type": "markdown", "source": "# Title"})
    found = recorded(json.dumps({"nbformat": 4, "cells": cells}), fix=True)
    assert [(each.number, each.first_line) for each in found.source.cells] == [
        (1, 1),
        (3, 3),
        (4, 5),
    ]
    for shown in (render_text(found).plain, render_markdown(found)):
        assert "cell 3:2" in shown
        assert "@@ cell 3 @@" in shown


def test_two_folders_are_compared_with_arguments(gradclinic_command, write):
    write({f"{copy}/{name}": text for copy in "ab" for name, text in PROJECT.items()})
    write({"a/lib/meter.py": METER.replace(".item()", "")})
    result = gradclinic_command("verify", "a", "b", "--entry", "tools/train.py", *ARGS)
    assert (result.exit_code, result.stdout[:21]) == (0, "The edit is verified.")


def test_arguments_that_the_script_refuses_are_no_fault_of_the_model(gradclinic_command, write):
    write(PROJECT)
    result = gradclinic_command("run", "tools/train.py", "-f", "json", "--", "--confg", "a.json")
    report = report_of(result)
    assert (result.exit_code, report["outcome"], report["findings"]) == (2, "not-runnable", [])
    assert report["summary"].startswith("The script refused its arguments: the following")


def test_a_link_that_leaves_the_project_is_named(gradclinic_command, write):
    script = "import glob\nprint(open(glob.glob('data/*.csv')[0]).read())"
    write({"job/train.py": script, "elsewhere/x.csv": "rows"})
    Path("job/data").symlink_to("../elsewhere")
    result = gradclinic_command("run", "train.py", "--project", "job")
    assert result.exit_code == 2
    assert "`data` is a link to" in result.stdout


def test_a_script_with_relative_imports_runs_as_a_module(write):
    write({"pkg/net.py": "WIDTH = 3"})
    code = "from .net import WIDTH\nprint(WIDTH)"
    assert gradclinic.diagnose(code, project=".", entry="pkg/train.py").stdout == "3\n"


WRITER = """\
import os, pathlib, shutil, sys, torch

def seen(path):
    try:
        return len(open(path, "rb").read())
    except OSError:
        return None

outside = sys.argv[1]
print(seen("out/best.pt"), seen(f"{outside}/x.csv"), seen("../more/x.csv"), seen("shared/x.csv"))
print(len(list(pathlib.Path("data").rglob("*.txt"))))
print([seen(f"{each}/.env") for each in (".", "data", outside, "/opt/read" + outside)])
torch.save(torch.ones(1), "out/best.pt")
with open("out/log.bin", "ab") as log:
    log.write(b"x")
os.makedirs("data/a/cache")
pathlib.Path("data/a/0.txt").write_text("new")
os.remove("data/a/1.txt")
torch.save(torch.ones(1), "checkpoints/run/last.pt")
print(seen("out/best.pt") < 9999, seen("out/log.bin"), seen("data/a/0.txt"), seen("data/a/1.txt"))
shutil.rmtree("data")
open(f"{outside}/x.csv", "w")
try:
    open(f"/opt/read{outside}/x.csv", "w")
except OSError:
    print("refused")
"""


def test_large_data_is_read_in_place_and_no_write_reaches_the_user(gradclinic_command, write):
    large = {f"job/out/{name}": bytes(2_000_000) for name in ("best.pt", "log.bin")}
    many = {f"job/data/a/{number}.txt": "old data" for number in range(1100)}
    secrets = dict.fromkeys(["job/.env", "job/data/.env", "more/.env"], "KEY=1")
    write(large | many | secrets | {"job/train.py": WRITER, "more/x.csv": "rows"})
    Path("job/shared").symlink_to("../more")
    before, more = contents(), str(Path("more").absolute())
    flags = ["--project", "job", "--read", "more", "-f", "json"]
    report = report_of(gradclinic_command("run", "train.py", *flags, "--", more))
    assert report["stdout"].splitlines() == [
        "2000000 4 4 4",
        "1100",
        "[None, None, None, None]",
        "True 2000001 3 None",
        "refused",
    ], report["stderr"]
    assert "`checkpoints/run`" in report["repairs"][0]["description"]
    assert contents() == before
    later = gradclinic.diagnose(f"import os\nprint(os.path.exists({more!r}), os.listdir('/opt'))")
    assert later.stdout.startswith("False")
    assert "read" not in later.stdout


STAGED = """
    import torch
    from torch import nn
    body, head = nn.Linear(4, 4), nn.Linear(4, 1)
    model = nn.Sequential(body, head)
    head_opt = torch.optim.SGD(head.parameters(), lr=0.1)
    {before}
    x = torch.randn(16, 4)
    for step in range(1000):
        model.zero_grad()
        nn.functional.mse_loss(model(x), x[:, :1]).backward()
        head_opt.step()
        {later}
"""
BODY_OPTIMIZER = "body_opt = torch.optim.SGD(body.parameters(), lr=0.1)"


@pytest.mark.parametrize(
    ("before", "later", "expected"),
    [
        (BODY_OPTIMIZER, "if step > 500: body_opt.step()", "clean"),
        ("", "if step == 500: head_opt.add_param_group({'params': body.parameters()})", "clean"),
        (BODY_OPTIMIZER, "", "problems"),
    ],
)
def test_a_stage_of_training_that_comes_after_the_steps_is_no_fault(
    recorded, before, later, expected
):
    assert recorded(STAGED.format(before=before, later=later), steps=10).verdict == expected
