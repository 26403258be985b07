import re
from collections.abc import Iterator
from dataclasses import replace

from gradclinic_worker.fixes import edits
from gradclinic_worker.fixes.edits import Proposal
from gradclinic_worker.rules import fittings, layers, tracing
from gradclinic_worker.rules.case import Case
from gradclinic_worker.rules.rule import Diagnosis, rule
from gradclinic_worker.trace.lineage import Step

_BROKEN = """
    import torch
    from torch import nn

    layer = nn.Linear(4, 2).cuda()
    offset = torch.ones(2)
    print(layer(torch.rand(3, 4, device="cuda")) + offset)
"""
_MENDED = _BROKEN.replace("torch.ones(2)", 'torch.ones(2, device="cuda")')

_MIXED = (
    r"(on|at|in|have) (the )?same device|device type for generator"
    r"|Input type \(torch\.cuda\.\w+\) and weight type \(torch\.\w+\)"
    r"|Input type \(torch\.\w+\) and weight type \(torch\.cuda\."
)
_NEEDS_HOST = r"can't convert cuda\S* device type tensor to numpy|should be a 1D CPU int64 tensor"
_MOVED = "{}.cuda()"
_MAX_NAMES = 40
_MOVE = r"\.(cuda\(|to\()"
_BARE_MOVE = re.compile(rf"\s*([\w.\[\]'\"]+?)(\.\w+\(\))*{_MOVE}[^()]*\)\s*(#.*)?$")
_ATTRIBUTE = re.compile(r"\s*(self\.(\w+) = ([^#]*[^#\s]))")
_PLAIN_CONTAINER = re.compile(r"\s*self\.(\w+)(?: = ([\[{])|\.append\(|\[.*\] = )")
_DERIVED = re.compile(r"\s*class \w+\((?!\)|object\))")
_VIEWS = tracing.RESHAPES | tracing.CASTS | tracing.ALIASES | {"getitem"}


@rule(
    "device-mismatch",
    "Tensors that do not fit",
    "Tensors are on different devices",
    _BROKEN,
    _MENDED,
)
def check(case: Case) -> Iterator[Diagnosis]:
    """An operation needs its tensors on one device, and a new tensor is on the CPU unless it is
    told otherwise. `model.to(device)` moves parameters, buffers and submodules. It does not move a
    tensor in a plain attribute, or layers in a Python list. `tensor.to(device)` returns a copy, and
    leaves the tensor where it is.

    Make a tensor with `device=x.device`, keep constants with `register_buffer` and layers in an
    `nn.ModuleList`, and assign the result of a move.
    """
    if case.failed_with(_NEEDS_HOST):
        yield _needs_host(case)
    if not case.failed_with(_MIXED):
        return
    operands = case.failure_lineage.operands if case.failure_lineage else []
    on_host = [each for each in operands if each.device == "cpu"]
    # Lengths and 0-dim tensors may be on the CPU, so they come under suspicion last.
    strays = (
        [each for each in on_host if each.shape and "float" in each.dtype]
        or [each for each in on_host if each.shape]
        or on_host
    )
    if not strays or case.failed_with("for generator"):
        title = "This mixes something on the CPU with something on the GPU."
        advice = "Print each one's `.device`, and make the stray one on the other's device."
        yield Diagnosis("error", case.error_spot, "mixes two devices", title, advice)
        return
    on_gpu = [each for each in operands if each.device == "cuda"]
    diagnosis = _explain(case, strays, on_gpu)
    if diagnosis.spot != case.error_spot:
        diagnosis.related.append((case.error_spot, "meets a tensor on the GPU here"))
    lineage = case.failure_lineage
    diagnosis.proposals += fittings.converted_where_used(lineage, strays[0], _MOVED)
    diagnosis.proposals = [_to_own_device(each, on_gpu) for each in diagnosis.proposals]
    diagnosis.evidence = {"tensors_on_cpu": len(strays)}
    yield diagnosis


def _explain(case: Case, strays: list[Step], on_gpu: list[Step]) -> Diagnosis:
    stray = strays[0]
    behind = [s for s in stray.ancestors(lambda s: s.device == "cpu") if s.device == "cpu"]
    for step in behind:
        if not step.is_parameter and (move := _BARE_MOVE.match(case.text(step.copied_at))):
            return _discarded_move(step.copied_at, move[1])
    if moved_back := next((s for s in behind if any(e.device == "cuda" for e in s.inputs)), None):
        return _moved_back(case, moved_back)
    # A layer's buffers may come before its weights, and were made by the same call.
    fellows = (each for each in strays if each.stack == stray.stack)
    if weight := next((step for step in (*behind, *fellows) if step.op == "Parameter"), None):
        return _stray_layer(case, weight, on_gpu)
    return _stray_tensor(case, strays)


def _discarded_move(spot: int, name: str) -> Diagnosis:
    edit = edits.substitute(spot, f"{name}.", f"{name} = {name}.")
    return Diagnosis(
        "error",
        spot,
        "makes a copy on the GPU, and drops it",
        f"`{name}` stays on the CPU, because the result of this move is not kept.",
        "A module moves in place, but a tensor does not: `.to()` and `.cuda()` return a copy. "
        "Assign it.",
        proposals=[Proposal("Keep the moved tensor", [edit])],
    )


def _moved_back(case: Case, step: Step) -> Diagnosis:
    advice = "Keep it on the GPU, or move it back before it meets the others."
    proposals = [Proposal("Move it back to the GPU", [edits.wrap(step.stack, _MOVED)])]
    if step.verb == "type":
        advice = (
            "A type such as `torch.FloatTensor` names the CPU as well as a dtype. "
            "`.float()` or `.to(dtype)` changes the dtype alone."
        )
    elif step.verb == "cpu":
        proposals.insert(0, Proposal("Keep it on the GPU", [edits.unwrap(step.stack)]))
    title = "This brings a tensor from the GPU to the CPU, and it is used on the GPU again."
    return Diagnosis("error", step.spot, "back on the CPU", title, advice, proposals=proposals)


def _stray_layer(case: Case, weight: Step, on_gpu: list[Step]) -> Diagnosis:
    what = f"This `{weight.layer}`" if weight.layer else "This parameter"
    spots = [_statement_start(case, spot) for spot in weight.stack.spots] or [case.error_spot]
    if case.function_around(spots[-1]) == "forward":
        return Diagnosis(
            "error",
            weight.spot,
            "made anew on the CPU",
            f"{what} is made while the model runs, so it was never moved to the GPU.",
            "Make it once, in `__init__`. There it moves with the model, and is trained too.",
            proposals=layers.made_once([weight]),
        )
    built_at = _builds_model(case, spots)
    if built_at != spots[-1] and _was_moved(case, built_at, on_gpu):
        # The layer may lie deep within a block, and the block in the list.
        containers = (spot for spot in spots[::-1] if _PLAIN_CONTAINER.match(case.text(spot)))
        return _unregistered_layer(case, what, next(containers, spots[-1]), built_at)
    name = case.assigned_on(built_at)
    return Diagnosis(
        "error",
        built_at,
        "made on the CPU, and not moved",
        f"{f'`{name}`' if name else what} is on the CPU, and its input is on the GPU.",
        "Move it to the GPU once it is built, before its optimizer is made.",
        proposals=[Proposal("Move it to the GPU", [edits.wrap_stored(built_at, _MOVED)])],
    )


def _unregistered_layer(case: Case, what: str, spot: int, built_at: int) -> Diagnosis:
    proposals = []
    if container := _PLAIN_CONTAINER.match(case.text(spot)):
        is_dict = container[2] == "{" or container[0].endswith("] = ")
        kind = ("Parameter" if what == "This parameter" else "Module") + (
            "Dict" if is_dict else "List"
        )
        module = "nn" if case.mentions("import nn") or case.mentions("as nn") else "torch.nn"
        edit = edits.wrap_attribute_value(container[1], f"{module}.{kind}({{}})")
        proposals.append(Proposal(f"Keep them in an `nn.{kind}`", [edit]))
    return Diagnosis(
        "error",
        spot,
        "not registered with the model",
        f"{what} stayed on the CPU when the model moved, because the model does not know of it.",
        "A module finds what is assigned to it directly, or kept in an `nn.ModuleList`, "
        "`nn.ModuleDict` or `nn.ParameterList`. What is in a plain list or dict is neither moved, "
        "trained nor saved.",
        [(built_at, "the model is built here")],
        proposals=proposals,
    )


def _stray_tensor(case: Case, strays: list[Step]) -> Diagnosis:
    made = _making_of(case, strays[0])
    name = case.name_of(strays[0], case.name_of(made, "This tensor"))
    spot = _statement_start(case, made.spot) if made.spot else case.error_spot
    stacks = (_making_of(case, each).stack for each in strays)
    makings = {tuple(stack.spans): stack for stack in stacks}
    moves = [edits.wrap(stack, _MOVED) for stack in makings.values()]
    proposals = [Proposal("Put it on the GPU", moves)]
    if case.text(spot).lstrip().startswith("for ") and case.error:
        return _stray_batch(case, made, case.error.spots)
    if made.copied_at and case.error:
        return Diagnosis(
            "error",
            case.error_spot,
            "uses the tensor on the CPU",
            f"{name} is used here without being moved to the GPU.",
            "The script keeps this data on the CPU and moves it as it goes. Move it here too.",
            [(made.spot, "made on the CPU"), (made.copied_at, "a copy goes to the GPU")],
            proposals=proposals,
        )
    if (attribute := _ATTRIBUTE.match(case.text(spot))) and len(made.stack.spots) > 1:
        buffer = f'self.register_buffer("{attribute[2]}", {attribute[3]})'
        proposals.insert(
            0, Proposal("Make it a buffer", [edits.substitute(spot, attribute[1], buffer)])
        )
        return Diagnosis(
            "error",
            spot,
            "a plain attribute, made on the CPU",
            f"`self.{attribute[2]}` stays on the CPU, because moving a model leaves plain "
            "attributes where they are.",
            "Register it with `register_buffer`, or make it on the input's device.",
            proposals=proposals,
        )
    return Diagnosis(
        "error",
        made.spot or spot,
        "made on the CPU",
        f"{name} is made on the CPU, and then used with tensors on the GPU.",
        "Make it where they are, with `device=`, or move it there.",
        proposals=proposals,
    )


def _stray_batch(case: Case, made: Step, failed_at: list[int]) -> Diagnosis:
    """The loop's header made it, and the place to move it is in the loop's body."""
    used_at = failed_at[min(len(made.stack.spots), len(failed_at)) - 1]
    header = case.text(made.spot).partition(" in ")[0]
    names = [
        n for n in re.findall(r"\w+", header)[1:] if re.search(rf"\b{n}\b", case.text(used_at))
    ]
    names = [made.name] if made.name in names and made.name else names
    return Diagnosis(
        "error",
        used_at,
        "uses the batch without moving it",
        "This batch is still on the CPU, and the rest is on the GPU.",
        "A loader gives its batches on the CPU. Move each one before it is used.",
        [(made.spot, "the batch comes from here")],
        proposals=[
            Proposal("Move the batch to the GPU", [edits.wrap_name(used_at, name, _MOVED)])
            for name in names
        ],
    )


def _needs_host(case: Case) -> Diagnosis:
    spot, what = case.error_spot, "NumPy reads only the CPU's memory"
    changes = []
    if case.failed_with("1D CPU"):
        what = "The lengths of packed sequences have to be on the CPU"
        if case.failure_lineage and (failure := case.failure_lineage.failure):
            changes = [edits.wrap_argument(failure.stack, "lengths", 1, "{}.cpu()")]
    elif ".numpy()" in case.text(spot):
        changes = [edits.substitute(spot, ".numpy()", ".cpu().numpy()")]
    elif case.failure_lineage:  # a library made an array of it
        names = [each.name for each in case.failure_lineage.operands if each.name]
        changes = [edits.wrap_name(spot, name, "{}.cpu()") for name in names]
    return Diagnosis(
        "error",
        spot,
        "needs a tensor on the CPU",
        f"{what}, and this tensor is on the GPU.",
        "Call `.cpu()` on it first.",
        proposals=[Proposal("Copy it to the CPU first", [each]) for each in changes],
    )


def _making_of(case: Case, stray: Step) -> Step:
    """Back past views and casts, and past what the failing line did to it."""

    def earlier(step: Step) -> list[Step]:
        text = case.text(step.spot).lstrip()
        is_kept = text.startswith("for ") or _ATTRIBUTE.match(text)
        passes_on = step.spot == case.error_spot or (step.verb in _VIEWS and not is_kept)
        inputs = [each for each in step.inputs if each.device == "cpu" and each.spot]
        return inputs[:1] if passes_on else []

    return stray.back_along(earlier)


def _builds_model(case: Case, spots: list[int]) -> int:
    """The call that constructs the outermost module around a layer, or else the layer."""
    # A class without a base is no module, and nobody expects it to move what it holds.
    builders = [
        case.function_around(spot) == "__init__"
        and any(map(_DERIVED.match, case.headers_around(spot)))
        for spot in spots
    ]
    return spots[builders.index(True) - 1 if any(builders) else -1]


def _was_moved(case: Case, built_at: int, on_gpu: list[Step]) -> bool:
    others = (step for each in on_gpu for step in each.ancestors() if step.op == "Parameter")
    if any(built_at in step.stack.spots for step in others):
        return True
    name = case.assigned_on(built_at)
    is_moved_later = name and (case.mentions(f"{name}.cuda(") or case.mentions(f"{name}.to("))
    return bool(is_moved_later or re.search(_MOVE, case.text(built_at)))


def _statement_start(case: Case, spot: int) -> int:
    while case.text(spot - 1).partition("#")[0].rstrip().endswith(("(", "[", "{", ",")):
        spot -= 1
    return spot


def _to_own_device(proposal: Proposal, on_gpu: list[Step]) -> Proposal:
    """Only the parsed script can tell which name for the device is in scope."""
    steps = (step for each in on_gpu for step in each.ancestors() if step.device == "cuda")
    names = list(dict.fromkeys(s.name for s in steps if s.name and s.name.isidentifier()))
    changes = [
        edits.to_gpu(edit, names[:_MAX_NAMES]) if edit.get("template") == _MOVED else edit
        for edit in proposal.edits
    ]
    return replace(proposal, edits=changes)
