"""Edits that run and are wrong. Each is given as much leeway as any proposal can ask for."""

import functools
import math
from dataclasses import replace

import pytest

from gradclinic_worker import rules
from gradclinic_worker.edits import Proposal
from gradclinic_worker.fixes.trial import Attempt, Trial
from gradclinic_worker.fixes.verifier import verify
from gradclinic_worker.model.submission import Options
from gradclinic_worker.runs import launcher
from gradclinic_worker.runs import run as runs
from gradclinic_worker.runs.run import Run
from gradclinic_worker.runs.runner import Runner
from gradclinic_worker.source.draft import Line
from gradclinic_worker.source.project import Project
from gradclinic_worker.trace.reader import read_trace
from tests.fixes.scripts import CRITIC, CUT_LOSS, CYCLE, HIDDEN_STATE, PILE

RETAIN = ("loss.backward()", "loss.backward(retain_graph=True)")
STEP = "    optimizer.step()\n"
DETACH = (STEP, STEP + "    hidden = hidden.detach()\n")
FINDINGS, PATHS = "findings above a note", "paths from loss terms to parameters"
FED = "parameters with finite gradients"


def trial_of(sandbox, text):
    lines = [Line(number, line) for number, line in enumerate(text.split("\n"), 1)]
    project = Project(text, lines)
    return Trial(Run(launcher.Launcher(project, Options(), Runner(sandbox, math.inf))))


@pytest.fixture(scope="module")
def failed_checks(sandbox):
    trial = functools.cache(functools.partial(trial_of, sandbox))

    def judge(text, *replacements, keeps="nothing"):
        changed = text
        for old, new in replacements:
            assert changed.count(old) == 1
            changed = changed.replace(old, new)
        before, proposal = trial(text), Proposal("", [], keeps, may_cut=True)
        checks = verify([Attempt(before.problems[0], proposal, before, trial(changed))])
        return {check.name: check.detail for check in checks if not check.passed}

    return judge


@pytest.mark.parametrize("edit", [RETAIN, ("(16, 4))", "(16, 4)).detach()")])
def test_a_critic_whose_penalty_still_has_no_gradient_is_rejected(failed_checks, edit):
    assert "missing-create-graph" in failed_checks(CRITIC, edit)[FINDINGS]


def test_retaining_a_hidden_state_that_then_fails_in_place_is_rejected(failed_checks):
    assert "inplace" in failed_checks(HIDDEN_STATE, RETAIN)["outcome"]


def test_retaining_a_hidden_state_that_then_leaks_is_rejected(failed_checks):
    accumulating = HIDDEN_STATE.replace(STEP, "").replace("range(6)", "range(20)")
    accumulating = accumulating.replace("    optimizer.zero_grad()\n", "") + STEP.lstrip()
    assert "graph-grows" in failed_checks(accumulating, RETAIN)[FINDINGS]


@pytest.mark.parametrize("backward", ["loss.requires_grad_()", "(2 * loss.requires_grad_())"])
def test_making_a_cut_loss_require_grad_is_rejected(failed_checks, backward):
    failed = failed_checks(CUT_LOSS, ("loss.backward()", f"{backward}.backward()"))
    assert "no gradient" in failed[FED] or "no weight" in failed[FED]


def test_detaching_what_a_loop_saves_is_rejected(failed_checks):
    assert PATHS in failed_checks(PILE, ("+= moved @ mix", "+= (moved @ mix).detach()"))


@pytest.mark.parametrize("clean_up", ["scale.grad = None", "del x, loss; gc.collect()"])
def test_clean_ups_that_leave_a_gradient_cycle_are_rejected(failed_checks, clean_up):
    assert "bytes gained per step" in failed_checks(CYCLE, (STEP, f"{STEP}    {clean_up}\n"))


def test_the_right_edit_is_accepted(failed_checks):
    assert failed_checks(HIDDEN_STATE, DETACH, keeps="first-loss") == {}


def test_dropping_a_loss_term_is_rejected(failed_checks):
    assert PATHS in failed_checks(HIDDEN_STATE, DETACH, (" + cell.weight_ih.abs().sum()", ""))


def test_detaching_more_often_than_needed_is_rejected(failed_checks):
    edit = ("1), hidden)", "1), hidden.detach())")
    assert list(failed_checks(HIDDEN_STATE, edit, keeps="first-loss")) == ["gradient norm"]


@pytest.mark.parametrize("step", ["optimizer.step()\n", f"    if step % 2 == 0:\n    {STEP}"])
def test_stepping_less_often_is_rejected(failed_checks, step):
    edit = (STEP, "    hidden = hidden.detach()\n" + step)
    assert "optimizer steps" in failed_checks(HIDDEN_STATE, edit)


def test_making_the_model_anew_for_each_step_is_rejected(failed_checks):
    set_up = "".join(f"    {line}\n" for line in HIDDEN_STATE.split("\n")[2:5])
    failed = failed_checks(HIDDEN_STATE, (STEP, STEP + set_up))
    assert "parameters and optimizers made while training" in failed


def test_a_fix_for_memory_that_changes_the_losses_is_rejected(failed_checks):
    edit = (STEP, STEP + "    x.grad = None\n")
    assert failed_checks(CYCLE, edit, keeps="results") == {}
    failed = failed_checks(CYCLE, edit, ("lr=0.01", "lr=0.02"), keeps="results")
    assert set(failed) == {"losses", "gradient norm"}


def test_a_fix_for_memory_that_changes_what_is_printed_is_rejected(failed_checks):
    text = (
        "import torch\nmodel, scores = torch.nn.Linear(64, 64), []\nfor _ in range(100):\n"
        "    scores.append(model(torch.randn(32, 64)).square().mean())\nprint(scores[0])\n"
    )
    assert failed_checks(text, ("mean())", "mean().item())"), keeps="results") == {}
    assert list(failed_checks(text, ("mean())", "sum().item())"), keeps="results")) == [
        "printed numbers"
    ]


# A comment makes each candidate new to the cache of trials.
def test_a_rule_that_crashes_is_no_clean_result(failed_checks, monkeypatch):
    failed_checks(HIDDEN_STATE, DETACH)
    monkeypatch.setattr(
        rules,
        "RULES",
        {c: replace(r, check=lambda _: [1 / 0]) for c, r in list(rules.RULES.items())[:1]},
    )
    failed = failed_checks(HIDDEN_STATE, (STEP, DETACH[1] + "# crashes\n"))
    assert f"the rule `{next(iter(rules.RULES))}` failed" in failed[FINDINGS]


def test_a_replay_for_which_no_time_is_left_is_no_clean_result(failed_checks, monkeypatch):
    failed_checks(HIDDEN_STATE, DETACH)
    monkeypatch.setattr(runs, "replay_budget_s", lambda _: 0)
    failed = failed_checks(HIDDEN_STATE, (STEP, DETACH[1] + "# no time\n"))
    assert "to look for bugs that raise no error ran out of time" in failed[FINDINGS]


@pytest.mark.parametrize(
    "loss",
    [{"faults": ["Traceback"]}, {"numerics": {"first_loss": "?"}}, {"effects": None}],
    ids=["a fault of the probe", "dropped facts", "no effects"],
)
def test_a_trace_with_a_gap_is_no_clean_result(failed_checks, monkeypatch, loss):
    def read_damaged(data, spots):
        trace = read_trace(data, spots)
        trace.end |= loss
        return trace

    failed_checks(HIDDEN_STATE, DETACH)
    monkeypatch.setattr(launcher, "read_trace", read_damaged)
    failed = failed_checks(HIDDEN_STATE, (STEP, f"{DETACH[1]}# {loss}\n"))
    assert "recorded only in part" in failed[FINDINGS]


def test_memory_that_was_not_measured_has_not_been_saved(failed_checks, monkeypatch):
    edit = (STEP, STEP + "    x.grad = None\n")
    failed_checks(CYCLE, edit)
    monkeypatch.setattr(launcher, "read_trace", lambda *a: replace(read_trace(*a), chunks=[]))
    failed = failed_checks(CYCLE, (STEP, edit[1] + "# unmeasured\n"))
    assert failed == {"peak bytes": "its memory could not be measured"}


@pytest.mark.parametrize(
    ("in_a_replay", "reason"),
    [("while True: pass", "ran out of time"), ("raise ValueError", "did not finish")],
)
def test_a_replay_that_stops_short_is_no_clean_result(sandbox, monkeypatch, in_a_replay, reason):
    # Only a replay has a function mode.
    text = "import torch\nif torch.overrides.has_torch_function([torch.ones(1)]):\n    "
    if "True" in in_a_replay:
        monkeypatch.setattr(runs, "replay_budget_s", lambda _: 2.0)
    assert reason in trial_of(sandbox, text + in_a_replay).blind_spot
