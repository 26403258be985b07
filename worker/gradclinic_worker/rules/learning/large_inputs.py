from collections.abc import Iterator

from gradclinic_worker import edits
from gradclinic_worker.analysis import later_work
from gradclinic_worker.analysis.context import Context
from gradclinic_worker.analysis.learning import is_on_its_way
from gradclinic_worker.analysis.tracing import source_of
from gradclinic_worker.edits import Edit
from gradclinic_worker.model.location import NOWHERE, Location
from gradclinic_worker.rules.common import hypotheses
from gradclinic_worker.rules.common.hypotheses import change, example
from gradclinic_worker.rules.rule import FixRules, Problem, rule
from gradclinic_worker.source.nodes import first
from gradclinic_worker.trace.learning import LargeInput
from gradclinic_worker.trace.lineage import Step

_FIXED = example(
    "model = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 4))",
    "optimizer = torch.optim.SGD(model.parameters(), lr=0.5)",
)
_BROKEN = _FIXED.replace("model =", "inputs = 100 * inputs + 1000\nmodel =")
# A layer with fewer idle values still gets enough gradient to come back.
_STUCK_SHARE = 0.99
_POOR_SHARE = 0.3
_FLAT_SHARE = 0.8
_SUMMARY = "Standardise the inputs"


def _left_unscaled(context: Context) -> Location:
    """A model that has trained on scaled inputs gives nonsense for any others."""
    large = context.learning.signs.large_inputs
    return next((each.stack.up_to(each.call_depth or 64).at for each in large), NOWHERE)


@rule(
    "large-inputs",
    "The inputs are far too large",
    _BROKEN,
    _FIXED,
    fix=FixRules(remains=_left_unscaled),
)
def check(context: Context) -> Iterator[Problem]:
    """PyTorch's initial weights are made for input values of about 1. With values in the hundreds,
    such as raw pixels or prices, `tanh` and `sigmoid` give their smallest or largest output, where
    the gradient is zero. With ReLU, such inputs make the updates far too large.

    Subtract the mean and divide by the standard deviation. Do the same in training and in
    evaluation.

    If the run was stopped early and its bad start may still pass, you get only a note.
    """
    learning = context.learning
    large = learning.signs.large_inputs
    if not (large and learning.lineage and hypotheses.can_test(context)):
        return
    units = [each for each in learning.signs.units if each.op != "relu" and each.idle_share > 0.5]
    if not learning.is_poor(_POOR_SHARE if units else _FLAT_SHARE):
        return
    if not units and learning.curve and is_on_its_way(learning.curve):
        return
    steps = [step for each in large for step in learning.lineage.find([each.step])]
    sources = list({each.stack.span: each for each in map(source_of, steps)}.values())
    scaled = _scaled(large[0])
    calls = dict.fromkeys(
        context.outline.expression_at(e.stack.up_to(e.call_depth or 64)) for e in large
    )
    forms = [
        [_by_feature(context, each) for each in sources] if len(sources) == 1 else [None],
        [edits.Wrap(each.stack, scaled) if each.at else None for each in sources],
        [edits.Wrap(each.arguments[0], scaled) if each.arguments else None for each in calls],
    ]
    effect = (
        "The first layer's outputs and gradients are then very large too, so training is unstable."
    )
    if units:
        effect = (
            f"{units[0].idle_share:.0%} of the values of the `{units[0].op}` on "
            f"{context.line(units[0].at)} are at its smallest or largest output, where the "
            "gradient is zero."
        )
    suspect = Problem(
        "warning",
        sources[0].at or large[0].stack.at,
        "makes the large inputs",
        f"The inputs have a mean of {large[0].mean:.3g} and a standard deviation of "
        f"{large[0].deviation:.3g}, which is far too large for the model.",
        f"{effect} Scale the inputs to about 1, in the same way for training and evaluation.",
        [(large[0].stack.at, "gets them")],
        proposals=[change(_SUMMARY, *filter(None, each)) for each in forms if all(each)],
    )
    is_stuck = any(each.idle_share >= _STUCK_SHARE for each in units)
    is_open = not is_stuck and later_work.may_recover(context)
    title = "The inputs are large, and the model has not learnt so far."
    for problem in hypotheses.proven(context, [suspect], hypotheses.TRAINING):
        yield hypotheses.as_slow_start(context, problem, title) if is_open else problem


def _scaled(inputs: LargeInput) -> str:
    mean, deviation = (f"{float(f'{e:.3g}'):g}" for e in (abs(inputs.mean), inputs.deviation or 1))
    if abs(inputs.mean) < inputs.deviation / 5:
        return f"{{}} / {deviation}"
    return f"({{}} {'-' if inputs.mean > 0 else '+'} {mean}) / {deviation}"


def _by_feature(context: Context, source: Step) -> Edit | None:
    """The columns of a table may differ in size. It comes after the labels are computed."""
    statement = context.outline.statement_at(source.at)
    target = statement.target
    name = (target.value if target.kind == "item" else target).name or source.name
    if not name or len(source.shape or ()) != 2 or statement.loop:
        return None
    labels = (each.target for each in context.learning.own_losses)
    lines = {at for each in labels for at in source_of(each).stack.locations}
    after = [e for e in statement.siblings if e.at >= statement.at and any(map(e.covers, lines))]
    line = f"{name} = ({name} - {name}.mean(0)) / ({name}.std(0) + 1e-6)"
    return edits.Insert(first(after[::-1] or [statement]).at, "after", line)
