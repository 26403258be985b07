"""Why nothing trains, where the fault is in the update itself."""

from collections.abc import Iterator

from gradclinic_worker.fixes import edits
from gradclinic_worker.fixes.edits import Proposal
from gradclinic_worker.rules import cuts
from gradclinic_worker.rules.case import Case
from gradclinic_worker.rules.rule import Diagnosis
from gradclinic_worker.rules.suspects import MIN_PASSES, Suspect, names_of, warning
from gradclinic_worker.trace.fact import last_of

_LINES_TO_A_STEP = 4


def without_effect(case: Case) -> Iterator[Diagnosis]:
    """What the first run shows by itself."""
    yield from _zero_rate(case)
    yield from _backward_not_called(case)
    yield from _update_thrown_away(case)
    yield from _batches_thrown_away(case)


def _zero_rate(case: Case) -> Iterator[Diagnosis]:
    for optimizer in case.run.training.optimizers:
        if optimizer.steps >= MIN_PASSES and optimizer.highest_rate == 0:
            title = f"The learning rate is 0 in all {optimizer.steps} steps, so nothing trains."
            advice = "Check the rate, and any scheduler that sets it."
            yield Diagnosis("warning", last_of(optimizer.made), "made here", title, advice)


def _backward_not_called(case: Case) -> Iterator[Diagnosis]:
    """A step without any backward is otherwise left alone: it may only drive a scheduler."""
    is_stepping = any(each.steps >= MIN_PASSES for each in case.run.training.optimizers)
    if case.run.memory_facts.backwards or not is_stepping:
        return
    for spot, _ in case.lines_with(r"^\s*[\w.]+\.backward\s*$"):
        edit = edits.substitute(spot, ".backward", ".backward()")
        title = "`backward` is named and not called, so no step has a gradient to apply."
        proposals = [Proposal("Call it", [edit])]
        yield Diagnosis("warning", spot, "not called", title, "Add `()`.", proposals=proposals)


def _update_thrown_away(case: Case) -> Iterator[Diagnosis]:
    training = case.run.training
    fed = [leaf for leaf in training.leaves if leaf.nonzero_gradients >= MIN_PASSES]
    if training.optimizers or not fed or any(leaf.moves for leaf in training.leaves):
        return
    for spot, found in case.lines_with(cuts.REBINDING_UPDATE):
        if any(case.lines_with(rf"^\s*for [\w, ]*\b{found[1]}\b[\w, ]* in ")):
            title = f"This binds `{found[1]}` to a new tensor, and the weight stays as it was."
            advice = "Update it in place, with `-=`, under `torch.no_grad()`."
            proposals = cuts.updates_in_place(case)
            yield Diagnosis(
                "warning", spot, "changes no weight", title, advice, proposals=proposals
            )


def _batches_thrown_away(case: Case) -> Iterator[Diagnosis]:
    """The only backward's gradients are cleared in every pass, and applied only in some."""
    training = case.run.training
    backwards = [spot for spot, _ in case.lines_with(r"\.backward\(")]
    if len(training.optimizers) != 1 or len(backwards) != 1 or case.run.outcome != "ok":
        return
    backward, step = backwards[0], last_of(training.optimizers[0].step)
    steps, passes = training.optimizers[0].steps, case.run.memory_facts.backwards
    reads_gradients = any(case.lines_with(r"\.grad\b|hook\("))
    if not 0 < 2 * steps <= passes or step < backward or reads_gradients:
        return
    block, around_step = (list(case.headers_around(spot)) for spot in (backward, step))
    owners = {spot: found[1] for spot, found in case.lines_with(r"^\s*([\w.]+)\.zero_grad\(")}
    is_one = len(set(owners.values())) == 1
    clearings = (at for at, name in owners.items() if is_one or f"{name}.step(" in case.text(step))
    clearing = next((spot for spot in clearings if list(case.headers_around(spot)) == block), 0)
    if not block or not 0 < clearing < backward or not block[0].lstrip().startswith("for "):
        return
    if around_step == block[1:]:
        spot, label, advice = step, "is outside the loop", "Step in each pass of the loop."
        proposal = Proposal("Step after each backward", [edits.move(step, "block-end", backward)])
    elif around_step[1:] == block and "%" in around_step[0]:
        spot, label, advice = clearing, "erases what was to add up", "Clear them after the step."
        edit = edits.move(clearing, "block-end", step)
        proposal = Proposal("Clear the gradients after the step", [edit])
    else:
        return
    yield Diagnosis(
        "warning",
        spot,
        label,
        f"Only {steps} of {passes} gradients are applied: the others are erased before a step.",
        advice,
        [(clearing, "erases them in every pass"), (step, "applies only the last")],
        {"backwards": passes, "steps": steps},
        proposals=[proposal],
    )


def never_stepped(case: Case, inside: list[Suspect]) -> Diagnosis | None:
    training = case.run.training
    waiting = [
        each
        for each in inside
        if each.leaf.nonzero_gradients >= MIN_PASSES
        and not any(training.optimizers[number].steps for number in each.leaf.optimizers)
    ]
    if not waiting or case.run.outcome != "ok":
        return None
    optimizer = training.optimizer_of(waiting[0].leaf)
    made = last_of(optimizer.made) if optimizer else 0
    backward = last_of(waiting[0].leaf.backward)
    title = f"The optimizer of {names_of(waiting)} never steps."
    diagnosis = warning(
        waiting,
        backward,
        "these gradients are never applied",
        title,
        "Call its `step()` after backward.",
    )
    diagnosis.related = [(made, "the optimizer is made here")]
    cleared = (
        found[1]
        for _, found in case.lines_with(r"([\w.]+)\.zero_grad\(")
        if "opt" in found[1].lower()
    )
    idle = (each for each in cleared if not case.mentions(f"{each}.step("))
    if name := case.assigned_on(made) or next(idle, None):
        spot, edit = _place_for_step(case, name, backward)
        diagnosis.spot = spot
        changes = [edit, edits.insert(f"{name}.step()", "after", backward)]
        diagnosis.proposals = [Proposal("Step after each backward", [each]) for each in changes]
    return diagnosis


def _place_for_step(case: Case, optimizer: str, backward: int) -> tuple[int, edits.Edit]:
    """Right after backward there may be a `step` that is not called, or another optimizer's."""
    stepped = {
        case.text(last_of(each.step)).partition("#")[0].strip()
        for each in case.run.training.optimizers
    }
    for spot in range(backward + 1, backward + _LINES_TO_A_STEP):
        statement = case.text(spot).partition("#")[0].strip()
        if statement == f"{optimizer}.step":
            return spot, edits.substitute(spot, ".step", ".step()")
        if statement.endswith(".step()") and statement in stepped:
            return spot, edits.substitute(spot, statement, f"{optimizer}.step()")
    return backward, edits.insert(f"{optimizer}.step()", "after", backward)


def erased(case: Case, inside: list[Suspect], erased_at: int) -> Diagnosis | None:
    wiped = [each for each in inside if each.leaf.steps_after_erasure]
    optimizer = case.run.training.optimizer_of(wiped[0].leaf) if wiped else None
    # One weight may well get its only gradient from a backward that is not meant to train.
    if (
        optimizer is None
        or not erased_at
        or any(e.moves for e in case.run.training.members(optimizer))
    ):
        return None
    step = last_of(optimizer.step)
    title = "The gradients are erased between backward and the step, so no update has any."
    diagnosis = warning(wiped, erased_at, "erases them", title, "Clear them after the step.")
    diagnosis.related = [
        (last_of(wiped[0].leaf.backward), "computes the gradients"),
        (step, "finds none"),
    ]
    diagnosis.proposals = [
        Proposal("Clear the gradients after the step", [edits.move(erased_at, "after", step)])
    ]
    if erased_at < step < (backward := last_of(wiped[0].leaf.backward)):
        diagnosis.spot, diagnosis.label = step, "steps before backward"
        diagnosis.related[1] = (erased_at, "erases them")
        diagnosis.explanation = "Step after backward."
        diagnosis.proposals = [
            Proposal("Step after backward", [edits.move(step, "after", backward)])
        ]
    return diagnosis
