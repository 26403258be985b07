from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations, islice

from gradclinic_worker import edits
from gradclinic_worker.analysis.context import Context
from gradclinic_worker.analysis.experiments import Standard
from gradclinic_worker.edits import Edit, Proposal
from gradclinic_worker.rules.common import hypotheses
from gradclinic_worker.rules.common.hypotheses import change, example
from gradclinic_worker.rules.rule import Problem, rule
from gradclinic_worker.source.nodes import NOTHING, Node, first

_BROKEN = example(
    "model = nn.Linear(8, 4)",
    "optimizer = torch.optim.SGD(model.parameters(), lr=1.0)",
    "inputs = inputs[torch.randperm(128)]\nlabels = labels[torch.randperm(128)]",
)
_FIXED = _BROKEN.replace("[torch.randperm(128)]", "[order]").replace(
    "inputs = inputs", "order = torch.randperm(128)\ninputs = inputs"
)
_ORDERS = ("randperm", "permutation", "randint", "choice", "integers", "sample", "argsort")
_BLENDS = ("where", "setitem")
_MOST_HOPS = 5
_POOR_SHARE, _FLAT_SHARE = 0.5, 0.85
# A model can learn a few hundred wrong pairs by heart. Then only an evaluation shows the harm.
_STANDARD = Standard(hypotheses.TRAINING.measures, 0.2, 0.5, 0.2, keeps_targets=False)
_OF_TRAINING = replace(_STANDARD, measures=("error", "loss"))
_SUMMARY = "Use one order for the inputs and the labels"

_Found = tuple[Node, Node, list[Proposal]]


@rule(
    "labels-shuffled-apart",
    "Inputs and labels are shuffled separately",
    _BROKEN,
    _FIXED,
    causes=["large-inputs"],
)
def check(context: Context) -> Iterator[Problem]:
    """If the inputs and the labels are shuffled separately, or only one of the two is shuffled,
    each sample gets another sample's label. There is then nothing to learn.

    Make one random order and use it for both, or put both into one dataset. A script that also
    trains on the right labels, to compare the two, is not reported.
    """
    learning = context.learning
    if not hypotheses.can_test(context) or learning.is_comparison:
        return
    has_two_orders = _has_two_orders(context)
    if not (learning.is_poor(_POOR_SHARE) or has_two_orders):
        return
    pairs = [*_drawn_twice(context), *_shuffled_twice(context), *_loaded_twice(context)]
    suspects = (
        Problem(
            "warning",
            later.at,
            "makes another random order" if earlier else "reorders only one of them",
            "The inputs and the labels are put in different orders, so they no longer belong "
            "together.",
            "Each sample gets the label of another, and there is nothing left to learn. Shuffle "
            "both in the same way.",
            [(earlier.at, "makes one random order")],
            proposals=proposals,
        )
        for earlier, later, proposals in [*pairs, *_shuffled_alone(context, has_two_orders)]
    )
    # Where the trace cannot follow the order, it may belong to the evaluation, as a control.
    standard = _STANDARD if has_two_orders or pairs else _OF_TRAINING
    yield from hypotheses.proven(context, suspects, standard)


def _has_two_orders(context: Context) -> bool:
    """The labels have been through a permutation that the inputs have not, or the other way."""
    for loss in context.learning.own_losses[:1]:
        given, wanted = (
            {each for each in side.ancestors() if each.verb == "randperm"}
            for side in (loss.prediction, loss.target)
        )
        blends = (each for each in loss.target.ancestors() if each.verb in _BLENDS)
        is_blended = any(wanted.intersection(each.ancestors()) for each in islice(blends, 4))
        return given != wanted and not (is_blended or context.learning.fits_noise)
    return False


def _draws(context: Context) -> list[Node]:
    """Calls whose result picks rows, at once or through a variable."""
    calls = context.outline.calls(*_ORDERS)
    return [each for each in calls if _picks(each) or each.word == "permutation"]


def _picks(order: Node, depth: int = 0) -> list[Node]:
    """Where it is an index, also after it is cut into batches or given a name."""
    index = order.parent if order.parent.kind == "tuple" else order
    parent = index.parent
    if index.role == "slice" and parent.kind == "item":
        return [] if parent.is_stored else [parent]
    if depth > _MOST_HOPS:
        return []
    if order.role == "value" and parent.kind in ("item", "attribute"):
        return _picks(parent.parent if parent.role == "func" else parent, depth + 1)
    name = parent.target.name if order.role in ("value", "iter") else ""
    uses = [e for e in order.scope.whole.uses(name) if not e.is_stored and e.at >= order.at]
    return [pick for each in uses for pick in _picks(each, depth + 1)] if name else []


def _drawn_twice(context: Context) -> Iterator[_Found]:
    order = context.outline.unused_name("order")
    for one, other in combinations(_draws(context), 2):
        if one.word != other.word or one.siblings != other.siblings:
            continue
        if abs(one.statement.number - other.statement.number) > 3:
            continue
        name = one.statement.target.name if one.statement.value is one else ""
        if name and _picks(one):
            changes: list[Edit] = [edits.Replace(other, name)]
        elif _picks(one):
            changes = [edits.Insert(one.statement.at, "before", f"{order} = {one.code}")]
            changes += [edits.Replace(each, order) for each in (one, other)]
        elif one.arguments and other.arguments:  # `permutation(x)` gives the shuffled rows
            drawing = f"{order} = {one.callee}(len({one.arguments[0].code}))"
            changes = [edits.Insert(one.statement.at, "before", drawing)]
            changes += [edits.Replace(e, f"{e.arguments[0].code}[{order}]") for e in (one, other)]
        else:
            continue
        yield one, other, [change(_SUMMARY, *changes)]


def _shuffles(context: Context) -> list[Node]:
    calls = context.outline.calls("shuffle")
    return [each for each in calls if each.parent.kind == "expression" and _names_all(each)]


def _names_all(shuffle: Node) -> bool:
    return first(shuffle.arguments).kind in ("name", "attribute")


def _are_whole(picks: list[Node]) -> bool:
    """Label noise and mixup blend the reordered rows with the plain ones."""
    statement = picks[0].statement
    plain = [e for e in statement.uses(picks[0].value.name) if e.parent not in picks]
    is_blended = statement.has("where") or any(
        not (each.is_stored or each.parent.kind == "attribute" or each.parent.word == "len")
        for each in plain
    )
    is_of_rows = picks[0].part("slice").kind != "tuple"
    return is_of_rows and statement.target.kind != "item" and not is_blended


def _shuffled_twice(context: Context) -> Iterator[_Found]:
    for one, other in combinations(_shuffles(context), 2):
        if one.siblings == other.siblings:
            names = [each.arguments[0].code for each in (one, other)]
            order = context.outline.unused_name("order")
            changes = [
                edits.Insert(one.at, "before", f"{order} = list(range(len({names[0]})))"),
                edits.Replace(one.arguments[0], order),
                edits.Remove(other.at),
                *(
                    edits.Insert(other.at, "after", f"{e}[:] = [{e}[i] for i in {order}]")
                    for e in names
                ),
            ]
            yield one, other, [change(_SUMMARY, *changes)]


def _loaded_twice(context: Context) -> Iterator[_Found]:
    """Two loaders that are read side by side."""
    loaders = context.outline.calls("DataLoader") if context.outline.calls("zip", "iter") else []
    for one, other in combinations(loaders, 2):
        shuffling = [each for each in (one, other) if each.keyword("shuffle").word == "True"]
        if shuffling and one.siblings == other.siblings:
            changes = [edits.SetArgument(each, "shuffle", "False") for each in shuffling]
            proposal = change("Read both loaders in the same order", *changes)
            yield first(shuffling[:-1]), shuffling[-1], [proposal]


def _shuffled_alone(context: Context, has_two_orders: bool) -> Iterator[_Found]:
    summary = "Do not reorder one of them alone"
    is_flat = context.learning.is_poor(_FLAT_SHARE)
    for draw in _draws(context):
        picks = _picks(draw)
        rows = first(draw.arguments)
        if is_flat and not picks and rows.name == draw.statement.target.name != "":
            yield NOTHING, draw, [change(summary, _plain(draw, rows))]
        is_likely = has_two_orders if draw.word == "randperm" else is_flat
        is_of_one = bool(picks) and all(each.value.is_like(picks[0].value) for each in picks)
        if is_likely and is_of_one and draw.is_called("*perm*") and _are_whole(picks):
            proposals = list(_for_both(context, picks))
            # Without its random order, a split of sorted data would hold out whole classes.
            if not any(each.part("slice").kind == "item" for each in picks):
                undone: Edit = edits.RenameCallee(draw, "arange")
                if [each.part("slice") for each in picks] == [draw]:
                    undone = _plain(picks[0], picks[0].value)
                proposals.append(change(summary, undone))
            yield NOTHING, picks[0], proposals
    for call in _shuffles(context) if is_flat else ():
        yield NOTHING, call, [change(summary, edits.Remove(call.at))]


def _plain(reordered: Node, rows: Node) -> Edit:
    """A statement that only reordered a variable has nothing left to do."""
    statement = reordered.statement
    is_all = statement.value is reordered and len(statement.parts("target")) == 1
    has_own_line = sum(e.at == statement.at for e in (statement.parent, *statement.siblings)) == 1
    if is_all and has_own_line and not statement.word and statement.target.name == rows.name != "":
        return edits.Remove(statement.at)
    return edits.Replace(reordered, rows.code)


def _for_both(context: Context, picks: list[Node]) -> Iterator[Proposal]:
    """The other of the two is cut at the same rows, or is a variable beside it."""
    pick, indices = picks[0], [each.part("slice") for each in picks]
    items = [item for each in pick.siblings for item in each.find("item") if item not in indices]
    changes = [
        edits.Replace(item, f"{item.value.operand_code}[{each.code}]")
        for each in indices
        for item in items
        if each.kind == "item" and item.part("slice").is_like(each.part("slice"))
    ]
    if changes:
        yield change(_SUMMARY, *changes)
    index = indices[0]
    if index.kind == "name" and pick.statement.target.name == pick.value.name != "":
        labels = (e for loss in context.learning.own_losses for e in loss.target.ancestors())
        names = [e.name for e in labels if e.name and e.name.isidentifier() and e.size > 1]
        for name in [each for each in dict.fromkeys(names) if each != pick.value.name][:2]:
            line = f"{name} = {name}[{index.code}]"
            yield change(_SUMMARY, edits.Insert(pick.statement.at, "after", line))
