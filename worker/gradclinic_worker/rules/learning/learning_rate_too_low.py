from collections.abc import Iterator

from gradclinic_worker.analysis import later_work
from gradclinic_worker.analysis.context import Context
from gradclinic_worker.analysis.learning import falls, late_loss
from gradclinic_worker.rules.common import hypotheses, learning_rates
from gradclinic_worker.rules.common.hypotheses import example
from gradclinic_worker.rules.libraries import warm_up
from gradclinic_worker.rules.rule import Problem, rule

_BROKEN = example(
    "model = nn.Linear(8, 4)", "optimizer = torch.optim.SGD(model.parameters(), 1e-7)"
)
_FIXED = _BROKEN.replace("1e-7", "1.0")
_LEAST_STEPS = 20
_LOW_RATE = {True: 1e-5, False: 1e-4}
# Pretrained models are tuned with rates above these, for many thousands of steps.
_LOW_FOR_ANY_LENGTH = {True: 1e-7, False: 1e-6}
_USUAL_RATES = {True: (1e-3, 1e-2), False: (1e-2, 1e-1, 1.0)}
_TINY_UPDATE = 2e-4
_LEAST_FALL = 0.1


@rule(
    "learning-rate-too-low",
    "The learning rate is far too low",
    _BROKEN,
    _FIXED,
    causes=["loss-does-not-fall"],
    runs_last=True,
    finders=[warm_up.warm_up_never_ends],
)
def check(context: Context) -> Iterator[Problem]:
    """With a tiny rate, the weights end almost where they started, and the loss stays flat.

    Raise the rate. This is reported only for a rate of at most 1e-4 with SGD or 1e-5 with an
    adaptive optimizer such as Adam. The loss must also hardly change, and a rate that is 100 times
    as high must make the model learn. A script that learns slowly gets no advice on its rate.

    If the run was stopped early, the rate must be 100 times lower still, and the script must have
    no scheduler. Otherwise you get only a note.
    """
    learning = context.learning
    curve = learning.curve
    if not (curve and hypotheses.can_test(context) and learning.is_poor(1 - _LEAST_FALL)):
        return
    largest = max((each.update_size or 0.0 for each in curve.points), default=0.0)
    has_fallen = falls(curve) and late_loss(curve) < (1 - _LEAST_FALL) * (curve.points[0].loss or 0)
    highest = max((each.learning_rate or 0.0 for each in curve.points), default=0.0)
    if curve.steps < _LEAST_STEPS or largest > _TINY_UPDATE or has_fallen or highest > 1e-4:
        return
    rate = learning_rates.rate_of(context, curve)
    if rate is None or rate.value > _LOW_RATE[rate.is_adaptive]:
        return
    suspect = Problem(
        "warning",
        rate.at,
        "sets the learning rate",
        f"The learning rate of {rate.value:g} is far too low, so the model does not learn.",
        "The weights end almost where they started.",
        [(rate.user.at, "uses it")],
        {"learning_rate": rate.value, "largest_update_size": float(f"{largest:.2g}") or None},
        proposals=rate.changed_to(_USUAL_RATES[rate.is_adaptive]),
    )
    may_suffice = context.run.has_code_left and rate.value > _LOW_FOR_ANY_LENGTH[rate.is_adaptive]
    is_open = may_suffice or later_work.may_change_rate(context)
    yield from learning_rates.proven(context, suspect, rate, may_learn_later=is_open)
