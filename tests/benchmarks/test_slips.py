import json
from itertools import islice

import pytest

from benchmarks.slips.__main__ import main
from benchmarks.slips.behaviour import Behaviour, observe
from benchmarks.slips.kinds import KINDS
from benchmarks.slips.planted import Planted
from benchmarks.slips.planter import ORIGINALS, Planter, slips_in
from benchmarks.slips.scoring import judge, summary

FLOWERS = (ORIGINALS / "flower-mlp.py").read_text()
HEAD = "nn.Linear(12, 3)"


@pytest.mark.parametrize(
    ("kind", "original", "planted"),
    [
        ("swapped-sizes", "fc = nn.Linear(n, 2 * k)", ["fc = nn.Linear(2 * k, n)"]),
        ("swapped-sizes", "x = torch.randn(8, 3)", []),
        ("swapped-arguments", "é = criterion(x, y)", ["é = criterion(y, x)"]),
        ("wrong-variable", "x = y = n = 0\nf(y, n)", ["x = y = n = 0\nf(x, n)"]),
        (
            "wrong-layer",
            "a = nn.GRU()\nb = nn.GRU()\nc = nn.ReLU()\nb(x)",
            ["a = nn.GRU()\nb = nn.GRU()\nc = nn.ReLU()\na(x)"],
        ),
        ("wrong-size", "nn.Linear(2 * k, 1)", ["nn.Linear(k, 1)"]),
        ("dropped-keyword", "nn.GRU(a, b, batch_first=True)", ["nn.GRU(a, b)"]),
        ("dropped-call", "y = (a == b).float() * 2", ["y = (a == b) * 2"]),
        ("dropped-call", "x = x.flatten(1)", []),
        ("dropped-call", "print(x.mean())", []),
        ("dropped-statement", "f()\nx = x.flatten(1)\ng()", ["f()\ng()"]),
        ("dropped-statement", "if a:\n    x = x.flatten(1)", []),
        ("wrong-dim", "torch.cat([a, b], 0)", ["torch.cat([a, b], 1)"]),
        ("lossy-cast", "y = x.float()", ["y = x.long()"]),
        ("lossy-cast", "model(x)", ["model(x.long())"]),
        ("in-place", "y = self.relu(x)", []),
        ("in-place", "x = x * (a + b)", ["x *= a + b"]),
        ("in-place", "y = F.relu(x)", ["y = F.relu(x, inplace=True)"]),
    ],
)
def test_the_slips_of_a_kind(kind, original, planted):
    assert [slip.code for slip in slips_in(original, kind, ["x", "y"])] == planted


def test_a_slip_knows_its_line():
    (swapped,) = slips_in("nn.Sequential(\n    nn.Linear(4, 2),\n)", "swapped-sizes", [])
    (dropped,) = slips_in("f()\n\nx = x.t()\ng()\nh()", "dropped-statement", [])
    assert (swapped.lines, dropped.lines) == ((2,), (1, 3))


def test_a_seed_decides_the_slips_and_a_folder_keeps_them(sandbox, tmp_path):
    def plant(seed):
        planter = Planter([[ORIGINALS / "flower-mlp.py"]], seed, sandbox)
        return list(islice(planter.plant(list(KINDS)), 3))

    slips = plant(1)
    assert slips == plant(1) != plant(2)
    slips[0].keep_in(tmp_path)
    assert [Planted.labelled_by(each) for each in tmp_path.glob("*.json")] == slips[:1]


@pytest.mark.parametrize(
    ("before", "after", "difference"),
    [
        ("criterion(outputs, y)", "F.nll_loss(outputs.double().log_softmax(1), y)", None),
        ("criterion(outputs, y)", "criterion(outputs, y.flip(0))", "the losses differ"),
        ("self.fc3(x)", "self.fc3(x.detach())", "the losses differ"),
        (HEAD, "nn.Linear(12, 12)", "it trains 576 values, not 459"),
        (HEAD, "nn.Linear(3, 12)", "it raises RuntimeError"),
        ("argmax(dim=1)", "argmin(dim=1)", "the printed numbers differ"),
    ],
)
def test_an_edit_is_held_against_the_original(sandbox, before, after, difference):
    edited = observe(FLOWERS.replace(before, after), sandbox)
    assert edited.difference_from(observe(FLOWERS, sandbox)) == difference


def test_a_gradient_of_the_same_norm_may_differ():
    first, second = (Behaviour(None, gradients=[(1.0, each)]) for each in (0.5, -0.5))
    assert first.difference_from(second) == "the gradients differ"


def test_printed_numbers_may_differ_by_their_rounding():
    original = Behaviour(None, printed="tensor(0.12, grad_fn=<MeanBackward0>) 7")
    assert Behaviour(None, printed="tensor(0.13) 7").difference_from(original) is None
    assert Behaviour(None, printed="tensor(0.12) 8").difference_from(original)
    assert Behaviour(None, printed="tensor(nan) 7").difference_from(original)


def test_right_fixes_wrong_fixes_and_alternatives_are_counted(sandbox):
    code = FLOWERS.replace(HEAD, "nn.Linear(3, 12)")
    planted = Planted("head", "swapped-sizes", code, FLOWERS, [20], "RuntimeError")
    right = {"code": FLOWERS, "verified": True}
    wrong = {"code": FLOWERS.replace(HEAD, "nn.Linear(12, 12)"), "verified": True}
    finding = {"code": "shape-mismatch", "title": "", "severity": "error", "line": 20}
    offers = [
        {"fix": right},
        {"fix": wrong, "line": 19},
        {"fix": {**right, "verified": False}, "alternatives": [wrong, right]},
    ]
    text = "\n".join(summary([judge(planted, [finding | each], sandbox) for each in offers]))
    assert "| all | 3 | 3 | 1 | 1 | 1 | 1 | 2 |" in text
    assert "unlike the original: 1 of 2 (50.0%)" in text
    assert "a right verified fix: 1 of 3 (33.3%)" in text
    assert "fix  + self.fc3 = nn.Linear(12, 12)" in text


def test_the_command_scores_a_kept_script(tmp_path, capsys):
    code = FLOWERS.replace("measures, dtype=torch.float32", "measures")
    Planted("doubles", "dropped-keyword", code, FLOWERS, [11], "RuntimeError").keep_in(tmp_path)
    main([str(tmp_path), "--keep", str(tmp_path)])
    assert "| dropped-keyword | 1 | 1 | 1 | 0 |" in capsys.readouterr().out
    result = json.loads((tmp_path / "results" / "doubles.json").read_text())
    assert result["verified"]["difference"] is None


def test_a_folder_without_slips_is_refused(tmp_path, capsys):
    with pytest.raises(SystemExit):
        main([str(tmp_path)])
    assert "no planted script at" in capsys.readouterr().err
