"""Shapes that do not fit because something has happened to the batch dimension."""

import re
from dataclasses import replace

from gradclinic_worker import edits
from gradclinic_worker.analysis import tracing
from gradclinic_worker.analysis.context import Context
from gradclinic_worker.catalog.details import ABOUT_BATCH, ABOUT_PADDING_MASK
from gradclinic_worker.edits import Proposal, identities
from gradclinic_worker.model.wording import format_shape
from gradclinic_worker.rules.common import operands
from gradclinic_worker.rules.rule import Problem
from gradclinic_worker.trace.fact import StackFact
from gradclinic_worker.trace.lineage import Lineage, Step


def explain(context: Context, lineage: Lineage, data: list[Step]) -> Problem | None:
    return (
        _batch_changed(context, data)
        or _batch_taken_for_time(context, data)
        or _attention_over_the_batch(context, lineage, data)
        or _batch_squeezed(data)
        or _batch_missing(data)
        or _batch_written_out(lineage, data)
    )


def _attention_over_the_batch(
    context: Context, lineage: Lineage, data: list[Step]
) -> Problem | None:
    """The padding mask has the batch first, whatever the layer takes."""
    layer = lineage.failure.layer if lineage.failure else None
    if not (
        layer and layer.kind == "MultiheadAttention" and context.failed_with(ABOUT_PADDING_MASK)
    ):
        return None
    given = next((step.shape for step in data if step.shape and len(step.shape) == 3), [])
    if context.outline.on_line(layer.made.at).has("batch_first") or all(
        s.shape != given[:2] for s in data
    ):
        return None
    return _without_batch_first("An attention layer", layer.made, given)


def _without_batch_first(kind: str, made: StackFact, given: list[int]) -> Problem:
    edit = edits.SetArgument(made, "batch_first", "True")
    return Problem(
        "error",
        made.at,
        "made without `batch_first=True`",
        f"This layer reads the shape {format_shape(given)} as a sequence length of {given[0]} and "
        f"a batch size of {given[1]}.",
        f"{kind} expects the sequence as its first dimension, unless you make it with "
        "`batch_first=True`.",
        proposals=[Proposal("Use the batch as the first dimension", [edit], "nothing")],
    )


def _batch_squeezed(data: list[Step]) -> Problem | None:
    for step in (step for each in data for step in each.ancestors(_keeps_rank)):
        before = step.inputs[0].shape if step.inputs else None
        if step.verb != "squeeze" or step.arguments or not before or before[0] != 1:
            continue
        if not (ones := tuple(axis for axis, size in enumerate(before) if axis and size == 1)):
            continue
        edit = edits.Recast(step.stack, f"{{}}.squeeze({ones if len(ones) > 1 else ones[0]})")
        return Problem(
            "error",
            step.at,
            f"{format_shape(before)} becomes {format_shape(step.shape)}",
            "This batch has one sample, so `squeeze()` drops the batch dimension too.",
            "Tell `squeeze()` which dimension to drop.",
            proposals=[Proposal("Squeeze only the intended dimension", [edit])],
        )
    return None


def _batch_missing(data: list[Step]) -> Problem | None:
    """A convolution takes a lone image, and what follows it then takes channels for samples."""
    convolutions = [step for step in (data[0].ancestors() if data else ()) if step.op == "conv2d"]
    first = min(convolutions, key=lambda step: step.number, default=None)
    if first is None or not first.stack.locations or len(first.inputs[0].shape or ()) != 3:
        return None
    image = first.inputs[0]
    depth = first.stack.locations.index(first.stack.beside(image.stack)) + 1
    call = first.stack.up_to(depth)
    edit = edits.WrapOperand(call, -1, "{}.unsqueeze(0)")
    return Problem(
        "error",
        call.at,
        f"given {format_shape(image.shape)}",
        f"The model is given one image of shape {format_shape(image.shape)}, and needs a batch.",
        "Add a batch dimension with `unsqueeze(0)`.",
        [(image.at, "the image comes from here")],
        proposals=[Proposal("Add a batch dimension", [edit], "nothing")],
    )


def _keeps_rank(step: Step) -> bool:
    return any(len(each.shape or ()) == len(step.shape or ()) for each in step.inputs[:1])


def _batch_written_out(lineage: Lineage, data: list[Step]) -> Problem | None:
    """A view spreads a short batch over the usual number of rows, each of which is too narrow."""
    widths = {weight.shape[-1] for weight in operands.weights(lineage) if weight.shape}
    for step in (
        data[0].ancestors(lambda each: each.verb not in ("view", "reshape")) if data else ()
    ):
        before = step.inputs[0].shape if step.inputs else None
        if step.verb not in ("view", "reshape") or not (before and before[0] and step.shape):
            continue
        if before[0] < step.shape[0] and step.size // before[0] in widths:
            edit = edits.Restate(step.at, identities.ANY_BATCH)
            return Problem(
                "error",
                step.at,
                f"{format_shape(before)} becomes {format_shape(step.shape)}",
                f"This `{step.verb}` makes {step.shape[0]} rows from a batch of {before[0]} "
                "samples.",
                "The last batch is often smaller than the others. Take the batch size from the "
                "tensor.",
                proposals=[Proposal("Take the batch size from the tensor", [edit])],
            )
    return None


def _batch_changed(context: Context, data: list[Step]) -> Problem | None:
    if not context.failed_with(ABOUT_BATCH) or len(data) < 2:
        return None
    batches = [step.shape[0] for step in data[:2] if step.shape]
    if "int" in data[1].dtype and batches[:1] == [data[1].size]:  # a label for each of those rows
        return None
    for step in (step for each in data for step in each.ancestors()):
        before = step.inputs[0].shape if step.inputs else None
        is_guessing = step.verb in ("view", "reshape") and re.match(r"[(\[]?-1,", step.arguments)
        if (
            is_guessing
            and before
            and step.shape
            and {before[0], step.shape[0]} == set(batches)
            and before[0] != step.shape[0]
        ):
            return Problem(
                "error",
                step.at,
                f"{format_shape(before)} becomes {format_shape(step.shape)}",
                f"This `{step.verb}` turns a batch of {before[0]} into {step.shape[0]} rows.",
                f"Each sample has {step.inputs[0].size // max(before[0], 1)} values, which do not "
                "fit the given size, so the `-1` changes the batch size. Use `flatten(1)`, and "
                "give the next layer that number of inputs.",
                proposals=_flattenings(step, data),
            )
    return None


def _batch_taken_for_time(context: Context, data: list[Step]) -> Problem | None:
    """A recurrent layer without `batch_first` gives one state for each time step."""
    batches = [step.shape[0] for step in data[:2] if step.shape]
    if not context.failed_with(ABOUT_BATCH) or len(set(batches)) < 2:
        return None
    for step in data[0].ancestors():
        # The last argument of these operations is `batch_first`.
        if step.op not in tracing.RECURRENT or not step.arguments.endswith("False"):
            continue
        given = step.inputs[0].shape or []
        weight = next(filter(None, map(tracing.parameter_of, step.inputs)), None)
        if weight is not None and given[:2] == batches[::-1]:
            problem = _without_batch_first("A recurrent layer", weight.stack, given)
            return replace(problem, related=[(step.at, "the layer runs here")])
    return None


def _flattenings(view: Step, data: list[Step]) -> list[Proposal]:
    before = view.inputs[0]
    width = before.size // max((before.shape or [1])[0], 1)
    users = [s for each in data for s in each.ancestors() if view in s.inputs and s.op == "linear"]
    weight = tracing.parameter_of(users[0].inputs[1]) if users else None
    if weight is None or weight.layer != "Linear":
        return []
    changes = [
        edits.SetArgument(weight.stack, "in_features", str(width), position=0),
        edits.Recast(view.stack, "{}.flatten(1)"),
    ]
    return [Proposal(f"Flatten each sample to its {width} values", changes, "nothing", penalty=3.0)]
