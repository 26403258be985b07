from collections.abc import Iterator

from gradclinic_worker.analysis import later_work
from gradclinic_worker.analysis.context import Context
from gradclinic_worker.analysis.learning import is_on_its_way
from gradclinic_worker.rules.common import hypotheses, learning_rates
from gradclinic_worker.rules.common.hypotheses import example
from gradclinic_worker.rules.rule import Problem, rule
from gradclinic_worker.trace.learning import Curve

_BROKEN = example(
    "model = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 4))",
    "optimizer = torch.optim.SGD(model.parameters(), lr=100.0)",
)
_FIXED = _BROKEN.replace("100.0", "1.0")
# The better the model does, the plainer the signs have to be.
_WEAK_SHARE, _POOR_SHARE, _FLAT_SHARE = 0.4, 0.5, 0.8
# A step that changes the weights by so large a share of their size is no small step.
_LARGE_UPDATE = 0.15
_RISE, _SPIKE = 1.5, 20.0
_HARM = "Each update is so large that it destroys what the earlier ones have learnt."
_SO_FAR = "The first updates are large, and a lower rate gives a better start."


@rule(
    "learning-rate-too-high",
    "The learning rate is far too high",
    _BROKEN,
    _FIXED,
    causes=["learning-rate-too-low", "loss-does-not-fall"],
    runs_last=True,
)
def check(context: Context) -> Iterator[Problem]:
    """If each step changes the weights by a large part of their size, the loss jumps up and down,
    or grows. Many units then give the same output for every input, and the model is no better than
    a guess.

    Lower the rate by a factor of 10 or more. This is reported only if the model does not learn and
    a much lower rate makes it learn. A script that learns gets no advice on its rate.

    Many models learn well after a bad start. So if the run was stopped early, the loss must have
    grown and stayed high, or the run must have at least 200 steps. Otherwise you get only a note.
    """
    learning = context.learning
    curve = learning.curve
    if not (curve and hypotheses.can_test(context) and learning.is_poor(_WEAK_SHARE)):
        return
    if learning_rates.is_only_tried(context):  # the NaN has a note of its own
        return
    rise = _RISE if learning.is_poor(_POOR_SHARE) else _SPIKE
    largest = max((each.update_size or 0.0 for each in curve.points), default=0.0)
    has_large_steps = largest > _LARGE_UPDATE and learning.is_poor(_FLAT_SHARE)
    if not (has_large_steps or _rises(curve, rise)) or is_on_its_way(curve):
        return
    if (rate := learning_rates.rate_of(context, curve)) is None:
        return
    is_open = later_work.may_recover(context)
    dead = max((e.idle_share for e in learning.signs.units if e.op == "relu"), default=0.0)
    suspect = Problem(
        "warning",
        rate.at,
        "sets the learning rate",
        f"The learning rate of {rate.value:g} is far too high, so the model does not learn.",
        (_SO_FAR if is_open else _HARM)
        + f" {dead:.0%} of one layer's ReLU units give only zeros after the first steps."
        * (dead > 0.5),
        [(rate.user.at, "uses it")],
        {"learning_rate": rate.value, "largest_update_size": round(largest, 2) or None},
        proposals=rate.lowered(),
    )
    yield from learning_rates.proven(context, suspect, rate, may_learn_later=is_open)


def _rises(curve: Curve, factor: float) -> bool:
    start, *later = (each.loss for each in curve.points)
    return bool(start) and any(e is None or e > factor * abs(start or 0) for e in later)
