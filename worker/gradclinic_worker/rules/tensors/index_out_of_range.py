from collections.abc import Iterator

from gradclinic_worker import edits
from gradclinic_worker.analysis import tracing
from gradclinic_worker.analysis.context import Context
from gradclinic_worker.catalog.details import ABOUT_INDICES
from gradclinic_worker.edits import Proposal, identities
from gradclinic_worker.rules.common import operands
from gradclinic_worker.rules.libraries import model_sizes, samples, training_steps
from gradclinic_worker.rules.rule import Problem, rule
from gradclinic_worker.trace.fact import ValueSummary
from gradclinic_worker.trace.lineage import Lineage, Step

_BROKEN = """
    import torch

    tokens = torch.tensor([0, 3, 5])
    embedding = torch.nn.Embedding(5, 8)
    print(embedding(tokens).shape)
"""
_FIXED = _BROKEN.replace("Embedding(5", "Embedding(6")
_VOID = 255
_IGNORED = -100


@rule(
    "index-out-of-range",
    "An index is too large",
    _BROKEN,
    _FIXED,
    causes=["dtype-mismatch", "shape-mismatch"],
    refiners=[
        model_sizes.table_too_small,
        model_sizes.position_too_large,
        training_steps.values_from_script,
    ],
    finders=[samples.length_too_large],
)
def check(context: Context) -> Iterator[Problem]:
    """An embedding with `n` rows takes the indices 0 to `n - 1`, and a model with `n` outputs takes
    the same class labels. An index is often too large because the ids start at 1, because there is
    an extra id for padding, or because some class numbers are unused. On a GPU, this mistake shows
    as "device-side assert triggered".

    Set the size of the layer to the largest id plus one, or number the ids from 0.
    """
    if not context.failed_with(ABOUT_INDICES) or (lineage := context.failure_lineage) is None:
        return
    ranges = lineage.failure.ranges if lineage.failure else []
    pairs = [
        (s, r) for s, r in zip(lineage.operands, ranges, strict=False) if r and "int" in s.dtype
    ]
    if not pairs:
        return
    index, span = (
        max(pairs, key=lambda pair: pair[1].high or 0)
        if operands.is_loss(lineage) or len(pairs) == 1
        else pairs[-1]
    )
    problem = _explain(context, lineage, index, span)
    problem.related.append((context.error_at, f"{operands.failed_operation(lineage)} fails here"))
    problem.evidence = {
        "smallest_index": int(span.low or 0),
        "largest_index": int(span.high or 0),
        **problem.evidence,
    }
    problem.rival_kinds = ("order", "names", "sizes")
    yield problem


def _explain(context: Context, lineage: Lineage, index: Step, span: ValueSummary) -> Problem:
    table = next((each for each in lineage.operands if each is not index), None)
    low, high = int(span.low or 0), int(span.high or 0)
    if low == _IGNORED and operands.is_loss(lineage):
        low = 0
    source = tracing.source_of(index, tracing.MOVES_VALUES | {"pad_sequence"})
    name = context.name_of(index, "the indices")
    weight = None
    size = None
    if table is not None and table.shape:
        weight = tracing.parameter_of(table)
        is_lookup = lineage.failure is not None and "embedding" in lineage.failure.op
        size = table.shape[0] if is_lookup else table.shape[min(1, len(table.shape) - 1)]
        weight = weight or (operands.last_layer(table) if operands.is_loss(lineage) else None)
    made_here = (source.at, "the indices are made here")
    counts_from_one = operands.is_loss(lineage) and low >= 1 and high == size
    if (
        weight is not None
        and size is not None
        and low >= 0
        and not counts_from_one
        and high < 100 * size
        and high != _VOID
    ):
        unit = "outputs" if operands.is_loss(lineage) else "rows"
        return Problem(
            "error",
            tracing.creation_of(weight).at,
            f"{size} {unit}: 0 to {size - 1}",
            f"This layer has {size} {unit}, but it is given the index {high}.",
            f"If the indices are right, the layer needs a size of at least {high + 1}.",
            [made_here],
            {"size": size},
            proposals=_enlarged(context, weight, high + 1 - size),
        )
    advice = (
        "Class numbers start at 0, so subtract 1."
        if counts_from_one
        else operands.torch_says(context)
    )
    related = [(tracing.creation_of(weight).at, f"made with size {size}")] if weight else []
    title = f"The values of {name} go from {low} to {high}, which is out of range."
    problem = Problem("error", source.at or context.error_at, made_here[1], title, advice)
    problem.related = related
    if counts_from_one:
        shift = edits.Wrap(source.stack, "{} - 1")
        problem.proposals = [Proposal("Count the classes from 0", [shift], "nothing")]
    elif ignoring := _ignoring(lineage, span, size or 0):
        problem.explanation += (
            " If that value means that there is no label, pass it as `ignore_index`."
        )
        problem.proposals = ignoring
    return problem


def _enlarged(context: Context, weight: Step, more: int) -> list[Proposal]:
    if weight.layer not in ("Embedding", "EmbeddingBag", "Linear"):
        return []
    made, position = tracing.creation_of(weight).stack, int(weight.layer == "Linear")
    edit = edits.WrapOperand(made, position, f"{{}} + {more}")
    calls = context.outline.calls("*unique", "set")
    counts = [each.at for each in calls if each.word != "set" or each.parent.word == "len"]
    changes = [*(edits.Restate(at, identities.LARGEST_ID) for at in counts[:3]), edit]
    # One row too few is a common mistake. Many too few say that another size was meant.
    penalties = [*[1.5] * len(counts[:3]), 2.0 if more == 1 else 3.5]
    return [
        Proposal(
            "Make the layer large enough for the largest index", [each], "nothing", penalty=penalty
        )
        for each, penalty in zip(changes, penalties, strict=True)
    ]


def _ignoring(lineage: Lineage, span: ValueSummary, classes: int) -> list[Proposal]:
    """-1 and 255 mark what has no label, unless they are the other class of two."""
    failure, low, high = lineage.failure, int(span.low or 0), int(span.high or 0)
    if failure is None or not operands.is_loss(lineage) or not span.zeros:
        return []
    is_void = high == _VOID and low == 0 and classes > 2
    if not (is_void or (low == -1 and high == classes - 1)):
        return []
    call = failure.layer.made if failure.layer else failure.stack
    edit = edits.SetArgument(call, "ignore_index", str(high if is_void else low))
    return [Proposal("Ignore the samples that have no label", [edit], "nothing")]
