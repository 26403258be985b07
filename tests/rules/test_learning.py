"""A model that does not learn: the record, the experiment, and what has to stay quiet."""

import textwrap

import pytest

from benchmarks.accuracy import CASES, cases_called
from gradclinic_worker.analysis.experiments import Comparison
from gradclinic_worker.rules import PAGES, RULES

WITH_A_FIX = [c for c, rule in RULES.items() if rule.group == "learning" and "not-fall" not in c]
LOOK_ALIKES = [case for case in cases_called("learning") if not case.codes]
HIGH_RATE = PAGES["learning-rate-too-high"].broken
SOFTMAX = PAGES["activation-twice"]
NEW_MODEL = "model = nn.Linear(4, 1); optimizer = torch.optim.SGD(model.parameters(), lr=0.1)"
KEEPS_BEST = f"""\
import torch
from torch import nn
x = torch.randn(64, 4)
y = 3 * x.sum(1, keepdim=True)
held_out, criterion, lowest = 0.3 * y, nn.MSELoss(), float("inf")
{NEW_MODEL}
for epoch in range(12):
    optimizer.zero_grad()
    criterion(model(x), y).backward()
    optimizer.step()
    with torch.no_grad():
        loss = criterion(model(x), held_out).item()
    if loss < lowest:
        lowest = loss
        best_model = model
with torch.no_grad():
    print(criterion(best_model(x), held_out))
"""
COUNTING = """\
import torch
w = torch.nn.Parameter(torch.tensor([3.0, 4.0]))
optimizer = torch.optim.SGD([w], lr=0.25)
for step in range({steps}):
    optimizer.zero_grad()
    w.square().sum().backward()
    optimizer.step()
"""


def test_the_record_has_the_figures_of_each_step(diagnose):
    training = diagnose(COUNTING.format(steps=3)).training
    assert (training.line, training.optimizer, training.total_steps) == (6, "SGD", 3)
    assert [tuple(dict(each).values()) for each in training.steps] == [
        (1, 25, 0.25, 10, 0.5),
        (2, 6.25, 0.25, 5, 0.5),
        (3, 1.5625, 0.25, 2.5, 0.5),
    ]


def test_a_long_record_is_thinned_evenly(recorded):
    training = recorded(COUNTING.format(steps=600)).training
    assert training.total_steps == 600
    assert [each.step for each in training.steps] == list(range(1, 600, 2))


def test_a_script_that_does_not_train_has_no_record(recorded):
    assert recorded("import torch\nprint(torch.ones(2))").training is None


def test_the_record_has_modes_and_saturated_units(recorded):
    (tanh,) = recorded(PAGES["large-inputs"].broken).training.layers
    assert tanh.saturated_share > 0.9
    (norm,) = recorded(PAGES["training-in-evaluation-mode"].broken).training.layers
    assert (norm.kind, norm.mode) == ("batch_norm", "eval")


@pytest.mark.parametrize("code", WITH_A_FIX)
def test_each_example_gets_a_verified_fix(recorded, code):
    finding = recorded(PAGES[code].broken, fix=True).findings[0]
    assert (finding.code, finding.fix.verified) == (code, True)


def test_a_split_keeps_its_random_order_and_gives_it_to_the_labels(recorded):
    code = (CASES / "learning" / "split-by-two-orders.py").read_text()
    fix = recorded(code, fix=True).findings[0].fix
    assert fix.verified
    assert fix.code == (CASES / "learning" / "split-by-two-orders.fixed.py").read_text()


def test_a_second_name_for_the_best_model_gets_a_copy(recorded):
    (finding,) = recorded(KEEPS_BEST, fix=True).findings
    assert (finding.code, finding.severity, finding.line) == (
        "state-follows-weights",
        "warning",
        15,
    )
    assert finding.fix.verified
    assert "best_model = deepcopy(model)" in finding.fix.code


def test_a_second_name_is_found_in_a_function_that_is_given_the_model(recorded):
    setup, loop = KEEPS_BEST.split(f"{NEW_MODEL}\n")
    train = "def train(model, optimizer, lowest):\n" + textwrap.indent(loop, "    ")
    main = f"def main():\n    {NEW_MODEL}\n    train(model, optimizer, lowest)\nmain()\n"
    findings = recorded(setup + train + main).findings
    assert [(each.severity, each.line) for each in findings] == [("warning", 15)]


def test_a_second_name_is_only_a_note_if_the_last_epoch_is_the_best(recorded):
    findings = recorded(KEEPS_BEST.replace("0.3 * y", "y")).findings
    assert [(each.code, each.severity) for each in findings] == [("state-follows-weights", "note")]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("best_model = model", "best_model = __import__('copy').deepcopy(model)"),
        ("best_model = model", "best_model = model; torch.save(best_model, 'best.pt')"),
        ("best_model = model", "best_model = model; break"),
        ("range(12):\n", f"range(12):\n    {NEW_MODEL}\n"),
        ("lowest = loss", "pass"),
    ],
    ids=["copied", "saved at once", "training ends", "a search", "no record"],
)
def test_a_second_name_that_does_no_harm_gets_no_finding(recorded, old, new):
    assert recorded(KEEPS_BEST.replace(old, new)).findings == []


def test_the_experiment_is_the_evidence_and_the_fix(recorded):
    report = recorded(SOFTMAX.broken, fix=True)
    (finding,) = report.findings
    check = next(each for each in finding.fix.checks if each.name == "experiment")
    assert finding.fix.code == SOFTMAX.mended
    assert check.after == finding.evidence["accuracy_after"] > finding.evidence["accuracy_before"]
    assert f"goes from {check.before} to {check.after} in the same 20 steps" in finding.explanation
    assert report.training_after_fix.steps[-1].loss < report.training.steps[-1].loss


def test_a_rate_that_is_set_in_another_file_is_changed_there(recorded):
    script = "import settings\n" + HIGH_RATE.replace("100.0", "settings.RATE")
    finding = recorded(script, files={"settings.py": "RATE = 100.0\n"}, fix=True).findings[0]
    assert (finding.file, finding.line) == ("settings.py", 1)
    assert finding.fix.verified
    assert finding.fix.files == {"settings.py": "RATE = 1.0\n"}


def test_a_pattern_without_harm_is_only_a_note(recorded):
    report = recorded(SOFTMAX.broken.replace("range(20)", "range(3)"))
    assert [(each.code, each.severity) for each in report.findings] == [(SOFTMAX.code, "note")]


def test_a_flat_loss_without_a_cause_says_what_was_ruled_out(recorded):
    report = recorded(PAGES["loss-does-not-fall"].broken)
    assert report.verdict == "inconclusive"
    for result in ("Every layer gets a gradient", "same for every sample", "cannot overfit even"):
        assert result in report.findings[0].explanation


@pytest.mark.parametrize("case", LOOK_ALIKES, ids=lambda case: case.script.stem)
def test_a_correct_script_that_looks_suspicious_is_clean(recorded, case):
    assert recorded(case.script.read_bytes()).verdict == "clean"


@pytest.mark.parametrize(
    ("gains", "helps"),
    [
        ((3.0, 2.5, 3.5), True),
        ((3.0,), False),
        ((0.9, 3.0, 3.0), False),
        ((5.0, 0.1, 0.1), False),
        ((3.0, 3.0, -0.1), False),
    ],
)
def test_a_gain_has_to_be_beyond_the_noise_between_seeds(gains, helps):
    assert Comparison("loss", 2.0, 0.1, 20, gains, is_surely_wrong=False).helps == helps


@pytest.mark.parametrize(
    ("gains", "helps"), [((4, -0.03, 4), True), ((4, -1, 4), False), ((4, -0.03, 0.5), False)]
)
def test_code_that_is_never_right_may_be_lucky_with_one_seed(gains, helps):
    assert Comparison("loss", 2.0, 0.1, 20, gains, is_surely_wrong=True).helps == helps


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        (HIGH_RATE, HIGH_RATE.replace("100.0", "0.7"), "verified"),
        (HIGH_RATE, HIGH_RATE.replace("100.0", "1e-3"), "rejected"),
        (HIGH_RATE, HIGH_RATE.replace("100.0", "0.7").replace("(20)", "(40)"), "undecided"),
        (HIGH_RATE, HIGH_RATE.replace("argmax(1)", "argmax(1) * 0"), "rejected"),
        (SOFTMAX.broken, SOFTMAX.broken.replace("lr=0.5", "lr=8.0"), "rejected"),
    ],
    ids=["another rate", "no gain", "more steps", "an easier task", "makes up for it"],
)
def test_a_persons_edit_is_judged_by_the_same_experiment(recorded, before, after, verdict):
    assert recorded(before, candidate={"code": after}).candidate.verdict == verdict
