from collections.abc import Iterator

from gradclinic_worker import edits
from gradclinic_worker.analysis.context import Context
from gradclinic_worker.edits import Edit
from gradclinic_worker.model.wording import format_shape
from gradclinic_worker.rules.common import hypotheses
from gradclinic_worker.rules.common.hypotheses import change, example
from gradclinic_worker.rules.rule import Problem, rule
from gradclinic_worker.source.nodes import Node

_BROKEN = example(
    "model = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 4))",
    "for weight in model.parameters():\n    nn.init.constant_(weight, 0.1)",
    "optimizer = torch.optim.SGD(model.parameters(), lr=1.0)",
)
_FIXED = _BROKEN.replace("constant_(weight, 0.1)", "normal_(weight, std=0.1)")
_FUNCTIONS = ("zeros_", "ones_", "constant_")
_METHODS = ("zero_", "fill_")
_POOR_SHARE = 0.1
_SUMMARY = "Start the weights from random values"


@rule("identical-weights", "All units start with the same weights", _BROKEN, _FIXED)
def check(context: Context) -> Iterator[Problem]:
    """Units that start with the same weights get the same gradient, so they stay the same. The
    layer then acts as one unit. If the weights are zero, no gradient passes through it at all.

    Start the weights from random values. Zeros in a bias, in a last layer or in one of the two
    matrices of a LoRA adapter are not reported, because training soon makes those units differ.
    """
    if not hypotheses.can_test(context):
        return
    filled = context.learning.signs.filled_weights
    alike = [each for each in filled if each.are_units_alike]
    if not alike or not context.learning.is_poor(_POOR_SHARE):
        return
    calls = list(dict.fromkeys(context.outline.expression_at(each.stack) for each in filled))
    # A bias has no fan-in, so the second form is for a line that fills biases too.
    forms = [
        list(filter(None, (_at_random(call, template) for call in calls)))
        for template in ("torch.nn.init.xavier_uniform_({})", "torch.nn.init.normal_({}, std=0.1)")
    ]
    suspect = Problem(
        "warning",
        alike[0].stack.at,
        "gives every weight the same value",
        "The units of a layer start with the same weights, so they always stay the same as each "
        "other.",
        "They all get the same gradient, and the layer can learn no more than one unit could.",
        [(each.at, "fills weights too") for each in calls],
        {"weight_shape": format_shape(alike[0].shape)},
        proposals=[change(_SUMMARY, *each) for each in forms if each],
    )
    yield from hypotheses.proven(context, [suspect], hypotheses.SURE_OF_TRAINING)


def _at_random(call: Node, template: str) -> Edit | None:
    if call.callee.startswith("nn."):
        template = template.removeprefix("torch.")
    if call.is_called(*_FUNCTIONS) and call.arguments:
        return edits.Replace(call, template.format(call.arguments[0].code))
    if call.is_called(*_METHODS):
        return edits.Replace(call, template.format(call.receiver.code))
    return edits.Wrap(call, template) if call.is_called("zeros*", "ones*", "full*") else None
