import re
from collections.abc import Iterator

from gradclinic_worker.fixes import doubts, edits
from gradclinic_worker.fixes.edits import Proposal
from gradclinic_worker.rules import batches, fittings, operands, tables, tracing
from gradclinic_worker.rules.case import Case
from gradclinic_worker.rules.rule import ANY_SLIP, Diagnosis, rule
from gradclinic_worker.trace.lineage import Lineage, Step
from gradclinic_worker.wording import format_shape, sentence_case

_BROKEN = """
    import torch
    from torch import nn

    features = nn.Conv2d(1, 4, kernel_size=3)
    head = nn.Linear(4 * 8 * 8, 2)
    print(head(features(torch.randn(5, 1, 8, 8)).flatten(1)).shape)
"""
_MENDED = _BROKEN.replace("4 * 8 * 8", "4 * 6 * 6")
WORDINGS = (
    r"(?i)shapes? .*(cannot be multiplied|is invalid|mismatch|doesn't match)|size mismatch"
    r"|size of tensor|sizes? of tensors|to match target|target size|equal size|expanded size"
    r"|channels|running_mean should|normalized_shape|input_size|hidden.* size|\dD\b|\d-D\b"
    r"|dimension|kernel size|output size|size for first two|shape of the|batch size|subscript"
    r"|\.shape|not broadcastable|inconsistent tensor size|1 value per channel|view size is not"
)
_INPUT_SIZES = {
    "Linear": ("in_features", -1),
    "LayerNorm": ("normalized_shape", -1),
    **dict.fromkeys(("Conv1d", "Conv2d", "Conv3d"), ("in_channels", 1)),
    **dict.fromkeys(("BatchNorm1d", "BatchNorm2d", "BatchNorm3d"), ("num_features", 1)),
    **dict.fromkeys(("RNN", "GRU", "LSTM", "RNNCell", "GRUCell", "LSTMCell"), ("input_size", -1)),
}


@rule("shape-mismatch", "Tensors that do not fit", "Shapes do not fit", _BROKEN, _MENDED)
def check(case: Case) -> Iterator[Diagnosis]:
    """An operation was given shapes that it cannot combine. The line that raises is seldom the one
    to edit: a layer was made for another size, a `view(-1, ...)` moved features into the batch, or
    the dimensions are in another order than the layer expects.

    Size each layer for what reaches it, and reshape with the batch size held fixed, as in
    `x.flatten(1)`.
    """
    if not case.failed_with(WORDINGS) or (lineage := case.failure_lineage) is None:
        return
    data = operands.data_operands(lineage)
    if lineage.failure is None or not lineage.operands:
        return
    diagnosis = (
        batches.explain(case, lineage, data)
        or _wrong_layout(case, lineage, data)
        or _wrong_layer(case, lineage, data)
        or _unmeant_table(case, lineage, data)
        or _odd_operand(case, lineage, data)
    )
    diagnosis.related.append((case.error_spot, f"{operands.failed_operation(lineage)} fails here"))
    diagnosis.evidence = operands.figures(lineage)
    diagnosis.slips = ANY_SLIP
    yield diagnosis


def _wrong_layout(case: Case, lineage: Lineage, data: list[Step]) -> Diagnosis | None:
    """The size that a layer wants is there in another dimension, or its dimension is missing."""
    failure = lineage.failure
    layer = failure.layer if failure else None
    wanted = re.match(r"\(?(?:in_features=)?(\d+)", layer.text) if layer else None
    if not (failure and layer and wanted and data and layer.kind in _INPUT_SIZES):
        return None
    size, axis = int(wanted[1]), _INPUT_SIZES[layer.kind][1]
    repair = _rearrangement(layer.kind, size, axis, data[0])
    if repair is None:
        return None
    shape, made = format_shape(data[0].shape), _shaped_by(data[0])
    proposals = []
    if repair:
        edit = edits.wrap_operand(failure.stack, -1, "{}" + repair)
        # A column of results may now meet a row of targets, which is the same fault.
        is_column = repair == ".reshape(-1, 1)"
        doubt = 2.0 if made.verb in ("permute", "transpose") else 1.0  # better to mend that call
        summary = f"Apply `{repair}` to the input"
        proposals.append(Proposal(summary, [edit], "nothing", uncovers=is_column, doubt=doubt))
    if repair == ".flatten(1)":
        edit = edits.insert_argument(layer.made, "nn.Flatten()")
        proposals.append(Proposal("Flatten first", [edit]))
    return Diagnosis(
        "error",
        made.spot if made.verb in tracing.RESHAPES and made.spot else case.error_spot,
        f"shape {shape}",
        f"`{layer.kind}` wants {size} in dimension {axis}, and its input is {shape}.",
        "The sizes are right and their arrangement is not. "
        + (f"Apply `{repair}` first." if repair else operands.torch_says(case)),
        [(layer.made.spot, f"the `{layer.kind}` is made here"), (made.spot, "gets its shape here")],
        proposals=proposals,
    )


def _rearrangement(kind: str, size: int, axis: int, given: Step) -> str | None:
    """The method that mends the layout, or empty if unknown. None if the layout is right."""
    shape = given.shape or []
    if kind.startswith("Conv") and len(shape) != int(kind[-2]) + 2:
        return ".unsqueeze(1)" if size == 1 else ""
    if kind == "Linear" and size == 1 and len(shape) <= 2 and given.size == max(shape, default=0):
        return ".reshape(-1, 1)"
    is_whole_table = not given.has_history and not any(
        step.verb in ("getitem", "stack", "split", "view", "reshape", "flatten")
        for step in given.ancestors()
    )
    if kind == "Linear" and len(shape) == 2 and shape[0] == size != shape[1] and is_whole_table:
        return ".T"
    if len(shape) <= 2 or shape[axis] == size:
        return None
    if kind == "Linear" and given.size == size * shape[0]:
        return ".flatten(1)"
    return f".movedim({shape.index(size, 1)}, {axis})" if size in shape[1:] else None


def _wrong_layer(case: Case, lineage: Lineage, data: list[Step]) -> Diagnosis | None:
    layer = lineage.failure.layer if lineage.failure else None
    weights = operands.weights(lineage)
    is_about_state = case.failed_with(
        r"(?i)hidden|\bhx\b|1 value per|mask|size is too small|ernel size"
    )
    if not data or operands.is_loss(lineage) or is_about_state or not (layer or weights):
        return None
    shape = data[0].shape or []
    source = _shaped_by(data[0])
    related = [(source.spot, f"the input gets its shape here: {format_shape(source.shape)}")]
    if layer is None:
        weight = tracing.birth_of(weights[0])
        title = (
            f"{sentence_case(case.name_of(weights[0], 'this weight'))} has shape "
            f"{format_shape(weight.shape)}, which does not fit an input of {format_shape(shape)}."
        )
        return Diagnosis(
            "error", weight.spot, "made here", title, operands.torch_says(case), related
        )
    keyword, axis = _INPUT_SIZES.get(layer.kind, ("", 0))
    advice, proposals = operands.torch_says(case), []
    if keyword and len(shape) > 1:
        advice = f"Make it with `{keyword}={shape[axis]}`, or change what comes before it."
        edit = edits.set_argument(layer.made, keyword, str(shape[axis]), position=0)
        # The rivals have better forms of it. This is for a script that is too slow to run them.
        summary = f"Size the layer for {shape[axis]} inputs"
        proposals = [Proposal(summary, [edit], "nothing", doubt=doubts.CEILING)]
    return Diagnosis(
        "error",
        layer.made.spot,
        f"{layer.kind}({layer.text})",
        f"This `{layer.kind}` does not fit the {format_shape(shape)} tensor that reaches it.",
        advice,
        related,
        proposals=proposals,
    )


def _unmeant_table(case: Case, lineage: Lineage, data: list[Step]) -> Diagnosis | None:
    """An earlier line broadcast a column and a row in silence, and its result does not fit."""
    for table in map(_shaped_by, data[:3]):
        if table.spot and tables.is_crossed(table) and not tables.looks_meant(table):
            shapes = " and ".join(format_shape(s.shape) for s in table.inputs if s.size > 1)
            return Diagnosis(
                "error",
                table.spot,
                f"gives {format_shape(table.shape)}",
                f"Shapes {shapes} broadcast to {format_shape(table.shape)} here, which "
                f"{operands.failed_operation(lineage)} cannot work with.",
                f"Give both the same shape. {operands.torch_says(case)}",
                proposals=tables.squeezed(table),
            )
    return None


def _odd_operand(case: Case, lineage: Lineage, data: list[Step]) -> Diagnosis:
    shown = (data or lineage.operands)[:3]
    sources = [_shaped_by(step) for step in shown]
    if case.failed_with(r"(?i)hidden|\bhx\b|mask") and len(shown) > 1:
        message = case.error.message if case.error else ""
        quoted = [s for s in sources if ", ".join(map(str, s.shape or ())) in message]
        suspect: Step | None = (quoted or sources)[-1]
    elif len(shown) > 1:
        reshaped = [
            step for step in sources if step.verb in tracing.RESHAPES | {"sum", "mean", "one_hot"}
        ]
        suspect = max(reshaped, key=lambda step: step.number, default=None)
    else:
        suspect = None
    shapes = " and ".join(format_shape(step.shape) for step in shown)
    related = [
        (
            source.spot,
            f"{case.name_of(step, 'an operand')} gets shape {format_shape(step.shape)} here",
        )
        for step, source in zip(shown, sources, strict=True)
    ]
    return Diagnosis(
        "error",
        suspect.spot if suspect and suspect.spot else case.error_spot,
        f"gives {format_shape(suspect.shape)}" if suspect else f"given {shapes}",
        f"{sentence_case(operands.failed_operation(lineage))} cannot work with {shapes}.",
        operands.torch_says(case),
        related,
        proposals=fittings.propose(case, lineage, data),
    )


def _shaped_by(step: Step) -> Step:
    """Back through the operations that kept the shape, and through batching."""

    def earlier(each: Step) -> list[Step]:
        is_batching = each.verb in ("split", "getitem", "chunk") or (
            each.verb == "stack" and all(e.verb == "getitem" for e in each.inputs)
        )
        if is_batching and each.inputs and each.shape and each.inputs[0].shape is not None:
            first = each.inputs[0]
            source = first.inputs[0] if each.verb == "stack" and first.inputs else first
            return [source] * ((source.shape or [])[1:] == each.shape[1:])
        return [source for source in each.inputs if source.shape == each.shape]

    return step.back_along(earlier)
