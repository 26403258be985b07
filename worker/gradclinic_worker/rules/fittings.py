"""Edits that make the operands of one operation fit each other."""

import re

from gradclinic_worker.fixes import edits, identities
from gradclinic_worker.fixes.edits import Proposal
from gradclinic_worker.rules import operands, tracing
from gradclinic_worker.rules.case import Case
from gradclinic_worker.trace.lineage import Lineage, Step

_ELEMENTWISE = ("add", "sub", "mul", "div")
_REDUCTIONS = (*tracing.REDUCTIONS, "std", "var", "max", "min", "amax", "amin", "logsumexp")
_FIRST_SIZE = r"(?:zeros|ones|full|randn|rand)\([(\[]?([A-Za-z_][\w.]*)(?=[,)\]])"


def propose(case: Case, lineage: Lineage, data: list[Step]) -> list[Proposal]:
    return (
        _fit_loss(lineage, data)
        or _fit_sequence(lineage, data)
        or _fit_layers(case, data)
        or _fit_state(case, lineage, data)
        or _fit_view(case, lineage)
        or _fit_short_batch(case, data)
        or _fit_broadcast(lineage)
        or _fit_product(lineage)
        or _fit_join(lineage)
        or _drop_lone_sample(case)
    )


def _fit_loss(lineage: Lineage, data: list[Step]) -> list[Proposal]:
    if lineage.failure is None or not operands.is_loss(lineage) or len(data) < 2:
        return []
    given, target = data[0].shape or [], data[1].shape or []
    takes_classes = operands.takes_classes(lineage)
    if given == [*target, 1] and not takes_classes:
        summary, index, repair = "Drop the extra dimension", 0, "{}.squeeze(-1)"
    elif takes_classes and target == [*given[:1], 1, *given[2:]]:
        summary, index, repair = "Drop the extra dimension", 1, "{}.squeeze(1)"
    elif not takes_classes and target == [*given, 1]:
        summary, index, repair = "Drop the extra dimension", 1, "{}.squeeze(-1)"
    elif takes_classes and len(given) == 2 and len(target) > 1 and given[0] == data[1].size:
        summary, index, repair = "Flatten the labels too", 1, "{}.reshape(-1)"
    elif takes_classes and len(given) > 2 and given[:-1] == target:
        summary, index, repair = "Put the classes in dimension 1", 0, "{}.movedim(-1, 1)"
    else:
        return []
    return [Proposal(summary, [edits.wrap_operand(lineage.failure.stack, index, repair)])]


def _fit_view(case: Case, lineage: Lineage) -> list[Proposal]:
    failure = lineage.failure
    if failure is not None and case.failed_with("view size is not compatible"):
        return [Proposal("Use `reshape`", [edits.rename_callee(failure.stack, "reshape")])]
    shape = lineage.operands[0].shape or []
    rows = case.failed_with(r"shape '\[(\d+), .* is invalid")
    if failure and rows and shape and shape[0] < int(rows[1]) and case.run.memory_facts.backwards:
        edit = edits.restate(failure.stack.spot, identities.ANY_BATCH)
        return [Proposal("Take the batch size from the tensor", [edit])]
    sizes = case.failed_with(r"shape '\[(-?\d+), \d+\]' is invalid")
    if failure is None or sizes is None or len(shape) < 3 or int(sizes[1]) not in (-1, shape[0]):
        return []
    edit = edits.recast(failure.stack, "{}.flatten(1)")
    return [Proposal("Flatten each sample", [edit], uncovers=True, doubt=0.0)]


def _fit_state(case: Case, lineage: Lineage, data: list[Step]) -> list[Proposal]:
    """A first state that was made for another batch, depth or width than the layer's."""
    layer = lineage.failure.layer if lineage.failure else None
    sizes = case.failed_with(r"Expected hidden\S* size \((\d+), (\d+), (\d+)\)")
    if layer is None or sizes is None:
        return []
    births = {step: tracing.birth_of(step) for step in data}
    states = [made for made in births.values() if made.verb in ("zeros", "new_zeros")]
    given = next((step.name for step, made in births.items() if made not in states), None)
    batch = f"{given}.size({int('batch_first=True' not in layer.text)})"
    changes = []
    for state in states:
        for axis, (size, wanted) in enumerate(zip(state.shape or [], sizes.groups(), strict=False)):
            is_two_way = axis == 0 and "bidirectional" in layer.text and 2 * size == int(wanted)
            template = "{} * 2" if is_two_way else batch if axis == 1 else wanted
            if size != int(wanted):
                first = int(state.verb == "new_zeros")
                changes.append(edits.wrap_operand(state.stack, first + axis, template))
    # Forgetting that a layer has two directions is common. Any other new size is a guess.
    doubt = 1.5 if all(each["template"] == "{} * 2" for each in changes) else 3.0
    summary = "Size the state for the layer and the batch"
    return [Proposal(summary, changes, doubt=doubt)] * bool(changes)


def _fit_sequence(lineage: Lineage, data: list[Step]) -> list[Proposal]:
    """One label for each sequence, and a head that is given every step of a recurrent layer."""
    if not operands.is_loss(lineage) or len(data) < 2:
        return []
    given, target = data[0].shape or [], data[1].shape or []
    if len(given) != 3 or target not in (given[:1], [given[0], given[2]]):
        return []
    head = data[0].back_along(
        lambda step: [each for each in step.inputs[:1] if each.verb not in tracing.RECURRENT]
    )
    # The last argument of a recurrent operation is `batch_first`.
    if head.verb != "linear" or not head.inputs[0].arguments.endswith("True"):
        return []
    edit = edits.wrap_operand(head.stack, -1, "{}[:, -1]")
    return [Proposal("Predict from the last step", [edit], "nothing", doubt=0.5)]


def _fit_layers(case: Case, data: list[Step]) -> list[Proposal]:
    """A last state has a row for each layer, and a view has made samples of them."""
    if len(data) < 2 or not data[1].shape or case.mentions("bidirectional"):
        return []
    for step in data[0].ancestors():
        state = step.inputs[0] if step.verb in ("view", "reshape") and step.inputs else step
        if state is not step and state.verb in tracing.RECURRENT and state.shape and step.shape:
            layers, batch, *_ = *state.shape, 0
            if [batch] == data[1].shape[:1] and step.shape[0] == layers * batch > batch:
                edit = edits.recast(step.stack, "{}[-1]")
                return [Proposal("Take the state of the last layer", [edit], "nothing")]
    return []


def _fit_short_batch(case: Case, data: list[Step]) -> list[Proposal]:
    """Labels or noise are made for a full batch, and the last batch is smaller."""
    if len(data) != 2 or not case.run.memory_facts.backwards:
        return []
    short, full = sorted(data, key=lambda step: (step.shape or [0])[0])
    made = tracing.birth_of(full)
    size = re.search(_FIRST_SIZE, case.text(made.spot)[:300])
    if size is None or not short.shape or short.shape[:1] == (full.shape or [])[:1]:
        return []
    names = [
        step.name
        for step in short.ancestors()
        if (step.name or "").isidentifier()
        and step.number < made.number
        and (step.shape or [])[:1] == short.shape[:1]
    ]
    changes = (size[0].replace(size[1], f"{name}.size(0)") for name in names[::-1][:2])
    return [
        Proposal("Size it by the batch", [edits.substitute(made.spot, size[0], new)])
        for new in changes
    ]


def _fit_broadcast(lineage: Lineage) -> list[Proposal]:
    """Broadcasting lines up the last dimensions, and this operand has a value for each row."""
    failure = lineage.failure
    if failure is None or len(lineage.operands) != 2:
        return []
    if not failure.op.strip("_").endswith(_ELEMENTWISE):
        return []
    narrow, wide = sorted(lineage.operands, key=lambda step: len(step.shape or ()))
    given, wanted = narrow.shape or [], wide.shape or []
    source = narrow.back_along(lambda step: [e for e in step.inputs[:1] if e.shape == step.shape])
    if source.verb in _REDUCTIONS and source.inputs and source.inputs[0].shape == wanted:
        edit = edits.set_argument(source.stack, "keepdim", "True")
        return [Proposal("Keep the dimension that is reduced", [edit])]
    places = [at for at in range(len(wanted)) if given and wanted[at : at + len(given)] == given]
    if len(places) != 1 or not (missing := len(wanted) - places[0] - len(given)):
        return []
    axes = ".unsqueeze(-1)" if missing == 1 else f"[..., {', '.join(['None'] * missing)}]"
    changes = [edits.wrap_operand(failure.stack, lineage.operands.index(narrow), "{}" + axes)]
    if source.verb == "getitem" and source.name:  # looked up once, and perhaps used several times
        changes.append(edits.wrap(source.stack, "{}" + axes))
    return [Proposal("Line it up with the dimension that it belongs to", [e]) for e in changes]


def _fit_product(lineage: Lineage) -> list[Proposal]:
    """Two matrices of one shape are left alone, as either could be the one to transpose."""
    failure, shapes = lineage.failure, [each.shape or [] for each in lineage.operands]
    if failure is None or failure.op.strip("_") not in ("matmul", "mm", "bmm") or len(shapes) != 2:
        return []
    left, right = shapes
    if min(map(len, shapes)) < 2 or left[-1] != right[-1] or (len(left) == 2 and left == right):
        return []
    turned = "{}.T" if len(right) == 2 else "{}.transpose(-2, -1)"
    return [Proposal("Transpose the second", [edits.wrap_operand(failure.stack, 1, turned)])]


def _fit_join(lineage: Lineage) -> list[Proposal]:
    """`cat` was given no dimension, and its tensors differ in just one."""
    failure, shapes = lineage.failure, [each.shape or [] for each in lineage.operands]
    if failure is None or failure.op != "cat" or failure.arguments:
        return []
    differing = [at for at, sizes in enumerate(zip(*shapes, strict=False)) if len(set(sizes)) > 1]
    if len(differing) != 1 or len(set(map(len, shapes))) != 1:
        return []
    edit = edits.set_argument(failure.stack, "dim", str(differing[0]))
    return [Proposal("Join them along the dimension in which they differ", [edit])]


def _drop_lone_sample(case: Case) -> list[Proposal]:
    """Batch normalisation cannot train on a last batch of one."""
    if not (case.failed_with("1 value per channel") and case.run.memory_facts.backwards):
        return []
    return [
        Proposal(
            "Leave out the last, short batch",
            [edits.substitute(spot, found[0], f"{found[0][:-1]}, drop_last=True)")],
        )
        for spot, found in case.lines_with(r"DataLoader\((?:[^()]|\([^()]*\))*[^,()]\)")
    ][:2]


def smaller_form(spot: int) -> list[Proposal]:
    """For a line that asks for too much memory."""
    return [
        Proposal("Compute it without the large tensor", [edits.restate(spot, identities.SMALLER)])
    ]


def converted_where_used(lineage: Lineage | None, operand: Step, template: str) -> list[Proposal]:
    """The last resort, for a tensor that is made out of the script's sight."""
    if lineage is None or lineage.failure is None or tracing.parameter_of(operand):
        return []
    edit = edits.wrap_operand(lineage.failure.stack, lineage.operands.index(operand), template)
    return [Proposal("Convert it where it is used", [edit], "nothing")]
