import os
import subprocess
import sys

import pytest

from gradclinic.notebook.history import Cell, Failure
from gradclinic.notebook.replay import replay_of, to_python
from gradclinic.render.cells import by_cell
from gradclinic_worker.model.report import Fix
from gradclinic_worker.source.patches import unified_diff
from tests.clients.kernel import running_kernel
from tests.render.reports import FINDING, report

STATE = (
    "print(sorted(name for name in globals() if name[0] != '_'), len(Out), repr(sys.last_value), "
    "x.grad, torch.get_rng_state().sum(), random.getstate()[1][-1], os.getcwd())"
)


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("notebook")
    (folder / "helper.py").write_text("def shift(y):\n    y += 1\n    return y\n")
    with running_kernel(folder) as run:
        run(
            "%env TOKEN=private\nimport os, random, sys, torch",
            "\nx = torch.ones(3, requires_grad=True)\nprnt(x)\nx = None",
            "%%time\nloss = x.exp().sum()",
            "loss.backward()",
            "loss.backward()",
            "ls",
            "x.shap",
            "x.sum?",
            "x.shape",
            "%load_ext gradclinic",
        )
        yield run


def next_number(kernel):
    return int(kernel("print(len(In))").stdout)


def test_a_cell_that_ran_twice_is_the_cause_and_the_kernel_is_left_alone(kernel):
    before = kernel(STATE).stdout
    shown = kernel("%gradclinic")
    assert kernel(STATE).stdout == before != ""
    assert "error[backward-twice]" in shown.text
    assert "In [5] ran the code of In [4] again." in shown.text
    assert "In [2] ended with NameError, so from its line 3 on it is left out." in shown.text
    assert "--> In [5]:1 in <module>\n  1 │ loss.backward()" in shown.text
    assert "--> In [3]:2 in <module>" in shown.text
    assert "In [4] and In [5] are runs of the same code." in shown.text
    assert "fix (verified)" not in shown.text
    assert "backward-twice" in shown.html


def test_the_cells_get_arguments_and_a_limit_on_steps(kernel):
    cell = """import sys, torch
weight = torch.ones(1, requires_grad=True)
optimizer = torch.optim.SGD([weight], lr=float(sys.argv[2]))
while True:
    optimizer.zero_grad()
    weight.square().sum().backward()
    optimizer.step()"""
    shown = kernel(f"%%gradclinic --since {next_number(kernel)} --steps 4 -- --lr 0.1\n{cell}")
    assert "stopped after 4 training steps" in shown.text


def test_the_cell_magic_runs_its_cell_in_the_sandbox_alone_and_shows_the_fix_by_cell(kernel):
    first = next_number(kernel)
    kernel("import torch\nw = torch.ones(3, requires_grad=True)", "h = w.exp()\nh += 1")
    cell = "print('<script>alert(1)</script>')\nlast = h.sum()\nlast.backward()"
    shown = kernel(f"%%gradclinic --since {first}\n{cell}")
    assert f"which In [{first + 1}]:1 saved for backward" in shown.text
    assert f"@@ In [{first + 1}] @@\n   h = w.exp()\n  -h += 1\n  +h = h + 1\n\n" in shown.text
    assert f"--> In [{first + 2}]:4 in <module>" in shown.text
    assert "&lt;script&gt;" in shown.html
    assert "<script>" not in shown.html
    assert kernel("print('last' in globals(), w.grad)").stdout == "False None\n"


def test_a_module_beside_the_notebook_comes_with_it(kernel):
    first = next_number(kernel)
    kernel(
        "import helper, torch\nhelper.shift(torch.ones(2).requires_grad_().exp()).sum().backward()"
    )
    assert "--> helper.py:2" in kernel(f"%gradclinic --no-fix --since {first}").text


def test_a_lone_value_in_a_cell_is_run(kernel):
    first = next_number(kernel)
    shown = kernel("a = 1\na", "1 / 0", f"%gradclinic --since {first}")
    assert f"raised ZeroDivisionError on In [{first + 1}]:1" in shown.text
    assert "Left out" not in shown.text


def test_code_that_never_ran_is_not_called_clean(kernel):
    first = next_number(kernel)
    kernel("a = 1\nprnt(a)\nb = 2\nc = 3", "print(a)")
    shown = kernel(f"%gradclinic --since {first}\n1 / 0")
    assert "Inconclusive." in shown.text
    assert f"In [{first}] ended with NameError, so from its line 2 on" in shown.text


@pytest.mark.parametrize(
    ("flags", "message"),
    [("--since 999", "No cell with Python code"), ("--server 'a b'", "'a b' is not an address")],
)
def test_a_refusal_is_a_message_and_no_exception(kernel, flags, message):
    shown = kernel(f"%gradclinic {flags}")
    assert message in shown.stderr
    assert not shown.error


def history(*cells):
    """Each a text, or a text with its error's type and line."""
    cells = [(cell, None, 0) if isinstance(cell, str) else cell for cell in cells]
    return [
        Cell(number, text, to_python(text), error and Failure(error, "", line))
        for number, (text, error, line) in enumerate(cells, 1)
    ]


STEP = "out = model(x)\nloss = out.sum()\nloss.backward()"


@pytest.mark.parametrize(
    ("cells", "kept", "error"),
    [
        ([(STEP, "RuntimeError", 3), "print(x)"], {1: 3, 2: 1}, "RuntimeError"),
        ([(STEP, "RuntimeError", 3), STEP.replace("sum", "mean")], {1: 2, 2: 3}, None),
        ([(STEP, "RuntimeError", 1), (STEP, "ValueError", 2)], {2: 3}, "ValueError"),
        ([("def f(:", "SyntaxError", 1), "x = 1"], {2: 1}, None),
        ([("x = 1\nwhile x:\n    pass", "KeyboardInterrupt", 3)], {1: 3}, None),
        ([("x = 1\nwhile x:\n    f()", "NameError", 3), "x"], {1: 1, 2: 1}, None),
    ],
    ids=["looked at", "mended", "another error", "mistyped", "interrupted", "within a loop"],
)
def test_only_the_failure_in_question_is_run_again(cells, kept, error):
    replay = replay_of(history(*cells))
    assert {number: len(lines) for number, lines in replay.cells.items()} == kept
    assert (replay.failure and replay.failure.type) == error


def test_an_edit_of_a_repeated_line_is_shown_in_its_own_cell():
    cells = {"In [1]": ["start"], "In [2]": ["again"], "In [3]": ["again"]}
    diff = unified_diff("start\nagain\nagain\n", "start\nedited\nagain\n", report().source.name)
    finding = FINDING | {"fix": Fix(summary="Edit", diff=diff, code="", verified=False, checks=[])}
    shown = by_cell(report(findings=[finding]), cells)
    assert shown.findings[0].fix.diff == "@@ In [2] @@\n-again\n+edited"


def test_magics_and_shell_lines_are_not_sent():
    cell = "%env KEY=private\nif True:\n    !echo private\nx = !echo private\n%time y = f('a')"
    replay = replay_of(history(cell, "%%bash\necho private", "%%gradclinic\nprivate = 1"))
    assert replay.cells == {1: ["", "if True:", "    pass", "", "y = f('a')"]}


def test_without_a_sandbox_nothing_runs(tmp_path):
    typed = "open('runs', 'a').write('x')\n%load_ext gradclinic\n%gradclinic\n"
    result = subprocess.run(
        [sys.executable, "-m", "IPython", "--simple-prompt", "--no-banner"],
        input=typed,
        cwd=tmp_path,
        env=os.environ
        | {"IPYTHONDIR": str(tmp_path), "GRADCLINIC_SANDBOX": "namespaces", "PATH": ""},
        capture_output=True,
        text=True,
    )
    assert "The sandbox cannot start" in result.stderr
    assert "--server URL" in result.stderr
    assert (tmp_path / "runs").read_text() == "x"
