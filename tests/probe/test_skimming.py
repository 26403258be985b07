"""Skimming of steady training."""

import pytest

from gradclinic_worker.fragments.preparation import Prepared
from gradclinic_worker.model.submission import Options
from gradclinic_worker.runs.first_pass import FirstPass
from gradclinic_worker.runs.launcher import FIRST_PASS, Launcher, limits_of
from gradclinic_worker.runs.runner import Runner
from gradclinic_worker.source.project import Project
from gradclinic_worker.trace.lens import MemoryLens, SkimmingLens, TrainingLens
from tests.probe.marks import line_of

# It has the probe look at each early step, as to wait for the looks would make these timed tests.
TRAINER = """\
import copy, gc, time, torch
from torch import nn
session = next(o for o in gc.get_objects() if type(o).__name__ == "Session")
skimmers = [each for each in session.observers if each.name == "skimming"]
model, kept = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 1)), []
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for step in range({steps}):
    for each in skimmers:
        each._next_look_s, each._calls_to_watch = 0 if step < 50 else 99, 2
    x = torch.randn(32, 8)
    output = model(x)
    loss = (output - x[:, :1]).square().mean()
    optimizer.zero_grad(set_to_none=step < {clears_until})
    if step >= 60:
        {late}  # here
    loss.backward()
    optimizer.step()
    if step == 119:
        print("skimmed" if session.engine.skimmer else "traced")
        {ending}
"""
ONE_HIDDEN_BAD_GRADIENT = (
    "step == 70 and output.register_hook(lambda gradient: gradient / 0); "
    "step == 60 and optimizer.register_step_pre_hook("
    "lambda *_: [each.grad.nan_to_num_(0, 0, 0) for each in model.parameters()] and None)"
)


def trainer(late="pass", steps=10**9, ending="break", clears_until=10**9):
    return TRAINER.format(late=late, steps=steps, ending=ending, clears_until=clears_until)


@pytest.fixture
def launcher_for(sandbox):
    with Runner(sandbox, 600, lambda: False) as runner:

        def make(code, **options):
            project = Project(code, Prepared.untouched(code).lines)
            return Launcher(project, Options(**options), runner)

        yield make


def test_a_loop_that_will_end_in_time_is_not_skimmed(launcher_for):
    result, _ = launcher_for(trainer(steps=120)).run(FIRST_PASS, limits_of(Options()))
    assert result.stdout == "traced\n"


def test_a_skimmed_run_keeps_its_counts_and_its_curve(launcher_for):
    whole = FirstPass(launcher_for(trainer(steps=120)), print)
    result, trace = launcher_for(trainer()).run(FIRST_PASS, limits_of(Options()))
    assert result.stdout == "skimmed\n"
    assert trace.facts(MemoryLens).backwards == 120
    training = trace.facts(TrainingLens)
    assert {training.optimizers[0].steps, training.leaves[0].steps_with_gradient} == {120}
    assert trace.end["curves"] == whole.trace.end["curves"]
    assert trace.end["effects"]["optimizers"] == whole.trace.end["effects"]["optimizers"]


@pytest.mark.parametrize(
    ("change", "is_steady"),
    [
        ({"late": "kept.append(loss.item())"}, True),
        ({"late": "kept.append(loss.detach())"}, True),
        ({"late": "kept.append(loss)"}, False),
        ({"late": "kept.append(torch.ones(10_000))"}, False),
        ({"late": "loss = loss + (step == 70) * 1e30 * torch.tensor(1e30)"}, False),
        ({"late": "loss = loss + (output * 0).sqrt().sum()"}, False),
        ({"late": ONE_HIDDEN_BAD_GRADIENT}, False),
        ({"late": "model(x).sum().backward()"}, False),
        ({"late": "loss = loss.detach().requires_grad_()"}, False),
        ({"late": "best = copy.deepcopy(model)"}, True),
        ({"late": "model[2] = nn.Linear(16, 1) if step == 70 else model[2]"}, False),
        ({"clears_until": 60}, False),
    ],
)
def test_skimming_notices_what_could_lead_to_a_finding(launcher_for, change, is_steady):
    _, trace = launcher_for(trainer(**change)).run(FIRST_PASS, limits_of(Options()))
    assert "skimmed" in trace.facts(MemoryLens).gaps
    assert trace.facts(SkimmingLens).stayed_steady == is_steady


@pytest.mark.parametrize(
    ("late", "is_steady"),
    [
        ("kept.append(torch.ones(300_000))", True),
        ("step == 60 and kept.clear()", False),
    ],
)
def test_a_leak_is_skimmed_and_must_go_on(launcher_for, late, is_steady):
    # The script sets the clock, so that each step takes the same time, on any machine.
    code = trainer(late).replace(
        "    output =",
        "    step < 60 and kept.append(torch.ones(300_000, requires_grad=True).exp())\n"
        "    type(skimmers[0])._script_s = step / 8\n"
        "    skimmers[0]._is_census_due = True\n"
        "    output =",
    )
    _, trace = launcher_for(code).run(FIRST_PASS, limits_of(Options()))
    assert "skimmed" in trace.facts(MemoryLens).gaps
    assert trace.facts(SkimmingLens).stayed_steady == is_steady


def test_a_late_fault_is_found_by_a_run_in_full(diagnose):
    code = trainer("loss = loss + (output * 0).sqrt().sum()")
    report = diagnose(code)
    assert (report.findings[0].code, report.findings[0].line) == ("nan-backward", line_of(code))
    assert (report.stdout, report.memory.is_cut_short) == ("traced\n", False)
