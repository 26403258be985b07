from collections.abc import Iterator

from gradclinic_worker import edits
from gradclinic_worker.analysis.context import Context
from gradclinic_worker.analysis.experiments import Standard
from gradclinic_worker.analysis.learning import Loss
from gradclinic_worker.analysis.tracing import KEEPS_VALUES
from gradclinic_worker.rules.common import hypotheses
from gradclinic_worker.rules.common.hypotheses import change
from gradclinic_worker.rules.libraries import shifted_labels
from gradclinic_worker.rules.rule import Problem, rule
from gradclinic_worker.source.nodes import first
from gradclinic_worker.trace.lineage import Step

_BROKEN = """
    import torch
    from torch import nn

    text = torch.arange(16 * 9).reshape(16, 9) % 7
    inputs, labels = text[:, :-1], text[:, 1:]
    model = nn.Embedding(7, 7)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.3)
    for step in range(20):
        optimizer.zero_grad()
        scores = model(inputs)
        nn.functional.cross_entropy(scores[:, :-1].mT, labels[:, 1:]).backward()
        optimizer.step()
"""
_FIXED = _BROKEN.replace("scores[:, :-1].mT, labels[:, 1:]", "scores.mT, labels")
_NEXT_TOKEN = Standard(("next_token_error",), accuracy_gain=0.1)
_PASSED = KEEPS_VALUES | {"pad", "masked_fill"}


@rule(
    "labels-shifted-twice",
    "The labels are shifted twice",
    _BROKEN,
    _FIXED,
    finders=[shifted_labels.shifted_before_the_model],
)
def check(context: Context) -> Iterator[Problem]:
    """A language model predicts the next token, so its labels are its inputs, shifted by one. If
    the data shifts them and the loss shifts them again, the model learns the token after the next.
    Its loss may fall, but the text that it writes is wrong.

    Shift the labels in one place. Models from `transformers` shift the labels themselves, so pass
    the inputs as `labels`. A model with a head for each of several later tokens is not reported.
    """
    if not hypotheses.can_test(context):
        return
    losses = context.learning.own_losses
    if all(each.facts.tokens_ahead != 1 for each in losses):
        suspects = (_suspect(context, each) for each in losses if each.facts.tokens_ahead == 2)
        yield from hypotheses.proven(context, filter(None, suspects), _NEXT_TOKEN)


def _slices(step: Step, ending: str) -> list[Step]:
    """Those on its way that cut one position off, the latest first."""
    way = step.ancestors(lambda each: each.verb in _PASSED)
    return [each for each in way if each.verb == "getitem" and _cuts(each, ending)]


def _cuts(step: Step, ending: str) -> bool:
    """A slice with `...` has no arguments in the trace, so its shape has to tell."""
    old, new = step.inputs[0].shape or [], step.shape or []
    losses = sorted(a - b for a, b in zip(old, new, strict=False) if a != b)
    return ending in step.arguments or (len(old) == len(new) and losses == [1])


def _suspect(context: Context, loss: Loss) -> Problem | None:
    shifts = _slices(loss.target, "slice(1, None")
    if not shifts:
        return None
    shift, call = shifts[0], context.outline.expression_at(shifts[0].stack)
    if call.kind == "item":
        cuts = (
            context.outline.expression_at(each.stack)
            for each in _slices(loss.prediction, "None, -1")
        )
        nodes = [call, *[each for each in cuts if each.kind == "item"][:1]]
        undone = [edits.Replace(each, each.value.code) for each in nodes]
        proposal = change("Do not shift the labels again", *undone)
    else:  # a library's model shifts them
        tokens = call.keyword("input_ids") or first(call.arguments)
        if not (tokens and call.keyword("labels")):
            return None
        edit = edits.SetArgument(call, "labels", tokens.code)
        proposal = change("Give the model its inputs as labels", edit)
    return Problem(
        "warning",
        shift.at,
        "shifts the labels again",
        "The labels are shifted twice, so the model learns to predict the token after the next.",
        "Each label is two positions ahead of its input. Shift the labels in one place only.",
        [(each.at, "shifts them first") for each in shifts[1:2]],
        proposals=[proposal],
    )
