"""A warm-up that is longer than the whole training keeps the learning rate near zero."""

from gradclinic_worker import edits
from gradclinic_worker.analysis.context import Context
from gradclinic_worker.rules.common import hypotheses, settings
from gradclinic_worker.rules.rule import Problem
from gradclinic_worker.source.nodes import first

_TIMES_TOO_LONG = 4
_USUAL_SHARE = 0.1


def warm_up_never_ends(context: Context) -> Problem | None:
    run, outline = context.run, context.outline
    if run.outcome != "ok" or run.was_stopped or not outline.mentions("*warmup*"):
        return None
    value = first(settings.values_of(outline, "warmup_steps", "num_warmup_steps"))
    value = value or first(e for c in outline.calls("get_*_with_warmup") for e in c.arguments[1:])
    steps = max((each.steps for each in run.training.optimizers), default=0)
    length = settings.number_of(outline, value) or 0
    if not (0 < _TIMES_TOO_LONG * steps <= length and hypotheses.can_test(context)):
        return None
    place = settings.place_to_edit(outline, value)
    edit = edits.Replace(place, str(round(_USUAL_SHARE * steps)))
    suspect = Problem(
        "warning",
        place.at,
        "sets the warm-up",
        f"The warm-up takes {length:,} steps, but the whole training has only {steps:,}.",
        "So the learning rate stays near zero. Warm up for about a tenth of the steps.",
        proposals=[hypotheses.change("Shorten the warm-up", edit)],
    )
    return next(hypotheses.proven(context, [suspect], hypotheses.SURE_OF_TRAINING), None)
