"""A finding does not depend on layout, on comments and strings, or on which file has the code."""

import pytest

from benchmarks.spellings import findings_in, respelled
from gradclinic_worker.rules import PAGES

STEP_AFTER_LOOP = """\
import torch
w = torch.zeros(1, requires_grad=True); opt = torch.optim.SGD([w], lr=0.1)
for epoch in range(5):
    for x in torch.randn(8):
        opt.zero_grad()
        (w - x).square().sum().backward()
    opt.step()
"""


def problems(report):
    return [(f.code, f.file, f.line) for f in report.findings if f.severity != "note"]


@pytest.mark.parametrize("page", PAGES.values(), ids=PAGES)
def test_an_example_gets_its_finding_when_it_is_reprinted_decorated_and_imported(recorded, page):
    module = respelled(page.broken)
    report = recorded("import train", files={"train.py": module})
    assert report.findings[0].file == "train.py"
    assert findings_in(report, module) == findings_in(recorded(page.broken), page.broken)


def test_a_docstring_hides_no_finding(recorded):
    report = recorded('"""Calls loss.backward() for each batch."""\n' + STEP_AFTER_LOOP)
    assert problems(report) == [("param-not-trained", None, 8)]


def test_an_imported_file_gets_the_finding_and_its_fix(recorded):
    report = recorded("import train", files={"train.py": STEP_AFTER_LOOP}, fix=True)
    fix = report.findings[0].fix
    assert problems(report) == [("param-not-trained", "train.py", 7)]
    assert fix.verified
    assert fix.code == "import train"
    assert fix.files == {"train.py": STEP_AFTER_LOOP.replace("    opt.step", "        opt.step")}
    assert fix.diff.startswith("--- a/train.py\n")


def test_helpers_in_another_file_that_collect_the_gradients_are_no_fault(recorded):
    helpers = (
        "def collect(w, total):\n    total += w.grad.clamp(-1, 1) / 8\n"
        "def hand_over(w, total):\n    w.grad = total\n"
    )
    script = "from utils import collect, hand_over\n" + (
        STEP_AFTER_LOOP.replace("    for x", "    total = torch.zeros(1)\n    for x")
        .replace("backward()\n", "backward()\n        collect(w, total)\n")
        .replace("    opt.step", "    hand_over(w, total)\n    opt.step")
    )
    assert recorded(script, files={"utils.py": helpers}).verdict == "clean"


def test_a_file_that_never_ran_hides_no_finding(recorded):
    other = {"evaluate.py": "print(w.grad)\nloss.backward()\n"}
    assert problems(recorded(STEP_AFTER_LOOP, files=other)) == [("param-not-trained", None, 7)]


def test_a_file_whose_import_fails_is_read_too(recorded):
    module = "import torch\nx = torch.ones(2)\nx.cuda()\nprint(x + torch.ones(2).cuda())\n"
    report = recorded("import train", files={"train.py": module})
    assert problems(report) == [("device-mismatch", "train.py", 3)]


def test_a_hash_in_a_string_does_not_hide_a_use_of_cuda(recorded):
    report = recorded('import torch\nprint("run #1", torch.ones(2).cuda())')
    assert (report.outcome, report.environment.cuda_emulated) == ("ok", True)


def test_two_faults_on_one_line_are_both_found(recorded):
    report = recorded("""
        import torch
        net, x, y = torch.nn.Linear(3, 1), torch.randn(8, 3), torch.randn(8)
        opt = torch.optim.SGD(net.parameters(), lr=0.01)
        for _ in range(10):
            (net(x) - y).square().mean().backward()
            opt.step()
    """)
    assert problems(report) == [("missing-zero-grad", None, 5), ("silent-broadcast", None, 5)]


def test_an_error_that_no_rule_explains_gets_what_its_paste_would_get(recorded):
    code = "import torch\ntorch.mul(torch.ones(3, requires_grad=True), 2, out=torch.empty(3))"
    report = recorded(code)
    assert problems(report) == [("no-grad-path", None, 2)]
    pasted = recorded(f"I get\n```\nRuntimeError: {report.traceback.message}\n```")
    assert pasted.findings[0].title == report.findings[0].title


def test_a_comment_gives_no_meaning_to_a_plain_python_error(recorded):
    code = "import torch\nw = None\nw.zero_()"
    assert problems(recorded(f"{code}  # like w.grad.zero_()")) == problems(recorded(code)) == []
