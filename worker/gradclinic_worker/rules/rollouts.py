"""A second backward that leads into the record of a policy's earlier actions.

Computing such a record again would be wrong: the update compares the policy with what it was.
"""

from gradclinic_worker.fixes import edits
from gradclinic_worker.fixes.edits import Proposal
from gradclinic_worker.rules import holding
from gradclinic_worker.rules.case import Case
from gradclinic_worker.rules.rule import Diagnosis
from gradclinic_worker.trace.fact import StackFact
from gradclinic_worker.trace.lenses import Carrier
from gradclinic_worker.trace.lineage import Step

_DRAWS = r"\.log_prob\(|multinomial\("
_GATHERS = ("stack", "cat", "__setitem__")
_MAX_LOOP_LINES = 500


def explain(case: Case, carrier: Carrier) -> Diagnosis | None:
    if not any(case.lines_with(_DRAWS)) or (lineage := case.lineage_to_backward) is None:
        return None
    backward = carrier.second.stack
    losses = [loss for call, loss in lineage.losses() if call.stack.spots == backward.spots]
    if len(losses) < 2:
        return None
    first, second = map(_graph_of, losses[:2])
    sources = _sources(recorded=first & second, fresh=second - first)
    blocks: dict[int, int] = {}
    for stack in {tuple(each.stack.spots): each.stack for each in sources}.values():
        blocks.setdefault(*_block(case, stack, backward))
    if not blocks:
        return None
    changes = [edits.without_grad(spot, start != spot) for start, spot in blocks.items()]
    spot, *others = blocks.values()
    return Diagnosis(
        "error",
        spot,
        "collected with a graph",
        "The rollout is collected with its graph, and every update goes backward through it.",
        "The first update frees that graph, and the second finds it gone. Old log-probabilities "
        "and values are data for the update, which runs the policy afresh. Collect them under "
        "`torch.no_grad()`, or detach them as you store them.",
        related=[(each, "this too") for each in others[:2]],
        proposals=[
            Proposal("Collect the rollout without a graph", changes, "nothing", may_cut=True)
        ],
    )


def _graph_of(loss: Step) -> set[Step]:
    steps = loss.ancestors(lambda each: each.requires_grad)
    return {each for each in steps if each.requires_grad and not each.is_parameter}


def _sources(recorded: set[Step], fresh: set[Step]) -> list[Step]:
    """Where the record gets its graph, if the update runs the same layers again."""
    users = [step for step in recorded if _weights(step)]
    uses_now = {(step.op, weight) for step in fresh for weight in _weights(step)}
    if not users and uses_now:  # of a long rollout, the trace holds only the last steps
        gathered = [each for step in recorded if step.op in _GATHERS for each in step.inputs]
        users = [each for each in gathered if each in recorded]
    elif uses_now.isdisjoint((step.op, weight) for step in users for weight in _weights(step)):
        return []
    return sorted(users, key=lambda step: step.number)


def _weights(step: Step) -> list[Step]:
    return [each for each in step.inputs if each.is_parameter and each.requires_grad]


def _block(case: Case, source: StackFact, backward: StackFact) -> tuple[int, int]:
    """The first line of what is to go under `no_grad`, and the source's own line. That is the loop
    around it, unless the update is in that loop too."""
    spot, update = source.spot_beside(backward), backward.spot_beside(source)
    if not holding.is_in_loop(case, spot):
        return spot, spot
    loop = next(e for e in case.headers_around(spot) if e.lstrip().startswith(("for", "while")))
    start = next(each for each in range(spot, 0, -1) if case.text(each) == loop)
    inside = loop[: len(loop) - len(loop.lstrip())]
    between = (case.text(each) for each in range(start + 1, update + 1)[:_MAX_LOOP_LINES])
    has_update = start < update and all(
        text.startswith((inside + " ", inside + "\t")) or text.strip()[:1] in ("", "#")
        for text in between
    )
    return (spot if has_update else start), spot
