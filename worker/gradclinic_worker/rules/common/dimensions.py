"""Which dimension an operation works along, and the edit that changes it."""

import re

from gradclinic_worker import edits
from gradclinic_worker.analysis.context import Context
from gradclinic_worker.source.nodes import Node, first
from gradclinic_worker.trace.lineage import Step

_DIM = re.compile(r"(?:^|\b(?:dim|axis)=)(-?\d+)(?=,|$)")


def dim_of(step: Step) -> int | None:
    """Counted from the front. None if the call names none, or several."""
    rank = len(step.inputs[0].shape or ()) if step.inputs else 0
    found = _DIM.findall(step.arguments)
    return int(found[-1]) % rank if found and rank else None


def call_of(context: Context, step: Step) -> Node:
    """The call that has its settings: the operation's own, or the one that made its layer."""
    return context.outline.expression_at(step.module.made if step.module else step.stack)


def with_dim(call: Node, dim: int) -> edits.Edit:
    numbers = (e for e in call.arguments if e.integer is not None)
    given = call.keyword("dim") or call.keyword("axis") or first(numbers)
    return edits.Replace(given, str(dim)) if given else edits.SetArgument(call, "dim", str(dim))
