from collections.abc import Iterator
from dataclasses import replace
from statistics import median

from gradclinic_worker.analysis.context import Context
from gradclinic_worker.analysis.experiments import lens_for
from gradclinic_worker.analysis.learning import falls, late_loss
from gradclinic_worker.model.wording import counted, listed
from gradclinic_worker.rules.common import hypotheses
from gradclinic_worker.rules.common.hypotheses import example
from gradclinic_worker.rules.rule import Problem, rule
from gradclinic_worker.trace.learning import Curve, ModelChecks, Outcome

_FIXED = example(
    "model = nn.Sequential(nn.Linear(8, 4), nn.ReLU(), nn.Linear(4, 4))",
    "optimizer = torch.optim.SGD(model.parameters(), lr=0.5)",
).replace("range(20)", "range(60)")
_BROKEN = _FIXED.replace("model(inputs)", "model(inputs[:1].expand(128, 8))")
_LEAST_STEPS = 50
_LONG_RUN_STEPS = 200
# All updates together, as a share of the weights.
_LEAST_MOVE = 0.3
_CLEAR_FALL = 0.8
_ABOVE_A_GUESS = 1.5
_NOTHING_LEARNT = 0.9
_CLEAR_STANDARD_ERRORS = 3
_OVERFITTED_SHARE = 0.25


@rule("loss-does-not-fall", "The loss does not fall", _BROKEN, _FIXED, runs_last=True)
def check(context: Context) -> Iterator[Problem]:
    """The loss has stopped falling, the model predicts no better than one that ignores its input,
    and no other rule explains that. So gradclinic makes the checks that an expert would make: can
    the model overfit a few samples, does its output depend on its input, and does each layer get a
    gradient?

    This finding is only a note, because the cause is not known. But the verdict is not `clean`. It
    is not given for a run of under 50 steps, a GAN, reinforcement learning, or a test with random
    targets.
    """
    learning = context.learning
    curve = learning.curve
    if not (curve and hypotheses.can_test(context) and learning.is_poor(_NOTHING_LEARNT)):
        return
    if curve.steps < _LEAST_STEPS or not curve.trains_weights:
        return
    if falls(curve, since=0.25) or _has_fallen(curve, learning.constant_loss):
        return
    lens = lens_for(context.run, learning)
    outcome = lens and context.run.experiments.outcome(
        context.run.project, replace(lens, checks_model=True)
    )
    if outcome and _has_learnt(outcome):
        return
    checks = outcome.checks if outcome else None
    if _has_hardly_begun(curve, checks):
        return
    found = list(_results(checks))
    context.open_questions.append(
        f"The loss on {context.line(curve.backward.at)} does not fall, and no check found the "
        "cause. The note `loss-does-not-fall` says what was ruled out, and where to look next."
    )
    yield Problem(
        "note",
        curve.backward.at,
        "this loss does not fall",
        f"The loss does not fall: {_course(curve)}.",
        " ".join(found)
        or "The model could not be tested separately, because its output does not go directly into "
        "one of PyTorch's loss functions. Train it on one small batch. If the loss still does not "
        "fall, check the model and the loss function. If it falls, check the data.",
        evidence={"steps": curve.steps, "constant_loss": learning.constant_loss},
    )


def _has_fallen(curve: Curve, constant_loss: float | None) -> bool:
    """A fall to the loss of a guess does not count. A model only has to learn the mean for it."""
    start, end = curve.points[0].loss or 0.0, late_loss(curve)
    if constant_loss is None:
        return falls(curve) or end < _CLEAR_FALL * start
    return end < _CLEAR_FALL * start and end > _ABOVE_A_GUESS * constant_loss


def _has_learnt(outcome: Outcome) -> bool:
    """A noisy task has a floor just below the loss of a guess. Many samples show the gap."""
    if outcome.sample_loss is None or outcome.constant_loss is None:
        return False
    noise = _CLEAR_STANDARD_ERRORS * (outcome.lead_noise or 0.0)
    return outcome.sample_loss < outcome.constant_loss - max(noise, 0.005 * outcome.constant_loss)


def _has_hardly_begun(curve: Curve, checks: ModelChecks | None) -> bool:
    """A few small steps of a sound model do not show through the noise between batches."""
    sizes = [each.update_size for each in curve.points if each.update_size is not None]
    is_sound = checks is None or not (checks.without_gradient or checks.follows_input is False)
    moved = median(sizes) * curve.steps if sizes else 0.0
    return is_sound and moved < _LEAST_MOVE and curve.steps < _LONG_RUN_STEPS


def _course(curve: Curve) -> str:
    start = curve.points[0].loss or 0.0
    return (
        f"it is {start:.3g} at first, and about {late_loss(curve):.3g} after {curve.steps:,} steps"
    )


def _results(checks: ModelChecks | None) -> Iterator[str]:
    if checks is None:
        return
    if checks.without_gradient:
        names = listed([f"`{each}`" for each in checks.without_gradient])
        yield f"No gradient reaches {names} in the last steps. Look at what follows those layers."
    elif checks.without_gradient is not None:
        yield "Every layer gets a gradient, so the loss is connected to all of them."
    if checks.follows_input is not None:
        yield (
            "The output depends on the input."
            if checks.follows_input
            else "The output is almost the same for every sample. Check that the inputs differ, "
            "and that no activation gives the same output for all inputs."
        )
    if checks.mixes_samples:
        yield "A sample's output depends on the other samples of its batch. Check each `dim`."
    if (trial := checks.overfitting) and trial.first_loss and trial.least_loss is not None:
        samples = counted(trial.samples, "sample")
        course = f"from {trial.first_loss:.3g} to {trial.least_loss:.3g} in {trial.steps} steps"
        if trial.least_loss <= _OVERFITTED_SHARE * trial.first_loss:
            yield (
                f"A copy of the model can overfit {samples} with Adam: its loss goes {course}. "
                "So the model and the loss can work. Check that each label belongs to its input, "
                "that the inputs say something about the labels, and the optimizer's settings."
            )
        else:
            yield (
                f"A copy of the model cannot overfit even {samples}: its loss only goes "
                f"{course}. So look at the model and its inputs before the optimizer."
            )
