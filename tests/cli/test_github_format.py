import json
from pathlib import Path

import pytest

from gradclinic.render.github import render_github
from tests.render.reports import DIFF, FINDING, full_report, report, report_saying

PATHS = {None: "src/train.py"}
HELPER = "def scale(x):\n    y = x.exp()\n    y += 1\n    return y\n"
MAIN = "import torch, helper\nhelper.scale(torch.ones(3, requires_grad=True)).sum().backward()\n"


@pytest.fixture(autouse=True)
def outside_a_workflow(monkeypatch):
    monkeypatch.delenv("GITHUB_WORKSPACE", raising=False)


def test_the_cause_is_marked_in_its_own_file_from_the_top_of_the_repository(
    gradclinic_command, tmp_path
):
    Path("helper.py").write_text(HELPER)
    Path("train.py").write_text(MAIN)
    result = gradclinic_command(
        "run", "train.py", "-f", "github", "--no-fix", GITHUB_WORKSPACE=str(tmp_path.parent)
    )
    assert result.exit_code == 1
    start = f"::error file={tmp_path.name}/helper.py,line=3,title=gradclinic%3A inplace-modified::"
    assert result.stdout.startswith(start)


def test_a_notebook_is_marked_without_a_line(gradclinic_command):
    cells = [{"cell_type": "code", "source": source} for source in ("x = 0", "1 / x")]
    Path("a.ipynb").write_text(json.dumps({"cells": cells}, indent=1))
    result = gradclinic_command("run", "a.ipynb", "-f", "github")
    assert result.stdout.startswith(
        "::error file=a.ipynb,title=gradclinic%3A the script failed (cell 2%3A1 of the code)"
        "::ZeroDivisionError"
    )


def test_a_rejected_edit_is_marked_on_the_edited_file(gradclinic_command):
    Path("old.py").write_text("1 / 0")
    Path("new.py").write_text("2 / 0")
    result = gradclinic_command("verify", "old.py", "new.py", "-f", "github")
    assert result.exit_code == 1
    assert result.stdout.startswith("::error file=new.py,title=gradclinic%3A rejected::")
    assert result.stdout.split("\n")[0].count("ZeroDivisionError") == 1


def test_only_a_clean_run_is_called_clean():
    assert render_github(report(verdict="clean"), PATHS) == "No problems found.\n"
    cut = report(outcome="timeout", verdict="inconclusive", coverage=["Only 5% ran."])
    assert render_github(cut, PATHS) == (
        "::warning file=src/train.py,title=gradclinic%3A inconclusive"
        "::The script ran out of time.%0A%0AOnly 5%25 ran.\n"
    )


def test_alternatives_are_not_called_verified():
    assert "Fix (verified by running it)" in render_github(full_report(), PATHS)
    edit = {"summary": "Copy it", "diff": DIFF, "code": "", "verified": False}
    finding = FINDING | {"fix": None, "alternatives": [edit, edit], "question": "Which is meant?"}
    printed = render_github(report(findings=[finding]), PATHS)
    assert "so none is verified. Which is meant?%0A%0APossible edit 1: Copy it" in printed
    assert "Fix (" not in printed


def test_a_script_cannot_give_the_runner_a_command():
    text = "a\n::add-mask::x\r::stop-commands::y %0A ##[error]z \u2028 \x1b[2J"
    lines = render_github(report_saying(text), {None: "a,b::c\n.py"}).splitlines()
    assert lines
    for line in lines:
        assert line.isprintable()
        assert line.startswith(("::error file=a%2Cb%3A%3Ac\\n.py,", "::notice file=a%2Cb"))
    assert "%250A" in lines[0]
