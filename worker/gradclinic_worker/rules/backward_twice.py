import re
from collections.abc import Iterator

from gradclinic_worker.fixes import edits
from gradclinic_worker.fixes.edits import Proposal
from gradclinic_worker.rules import kept_gradients, other_losses, rollouts
from gradclinic_worker.rules.case import Case
from gradclinic_worker.rules.rule import Diagnosis, rule
from gradclinic_worker.trace.lenses import Carrier
from gradclinic_worker.wording import sentence_case

_BROKEN = """
    import torch

    cell = torch.nn.RNNCell(1, 4)
    optimizer = torch.optim.SGD(cell.parameters(), lr=0.1)
    hidden = torch.zeros(8, 4)
    for step in range(3):
        hidden = cell(torch.randn(8, 1), hidden)
        optimizer.zero_grad()
        hidden.square().mean().backward()
        optimizer.step()
"""
_MENDED = _BROKEN.replace("1), hidden)", "1), hidden.detach())")
_LINES_BESIDE = 8
_DETACH = "{}.detach()"
_NEW_LEAF = re.compile(r"\bParameter\(|requires_grad=True")


@rule("backward-twice", "The graph", "Backward through a graph that is freed", _BROKEN, _MENDED)
def check(case: Case) -> Iterator[Diagnosis]:
    """A backward frees the tensors that its graph had saved. A second backward that reaches any
    part of that graph fails, even if it starts from a new loss. Some tensor joins the two: a hidden
    state, a running total, or something computed once and used in every pass.

    Detach that tensor, compute it again for each backward, or add the losses up and go backward
    once. `retain_graph=True` is right only when two backwards must share one forward pass; in a
    loop it turns the error into a leak. A policy's rollout is data for its updates, so collect it
    under `torch.no_grad()`.
    """
    if not case.failed_with("backward through the graph a second time"):
        return
    if carried := kept_gradients.carried_into_failure(case):
        yield carried
        return
    carrier = case.carrier
    if carrier is None:
        title = "This backward reaches a graph that an earlier one has freed."
        advice = "A replay did not show which tensor joins the two."
        yield Diagnosis("error", case.error_spot, "second backward", title, advice)
        return
    diagnosis = _explain(case, carrier)
    # Without a use in between, the very same loss goes backward again.
    if carrier.used is None and (others := other_losses.proposals(case)):
        diagnosis.spot, diagnosis.label = case.error_spot, "the same loss again"
        diagnosis.title = f"{sentence_case(_name(case, carrier))} has gone backward before."
        diagnosis.explanation = (
            "Another loss is computed and never goes backward, so this line may name the wrong "
            f"one. If it does not: {diagnosis.explanation}"
        )
        diagnosis.proposals = [*others, *diagnosis.proposals]
    is_held_outside = carrier.name is not None and carrier.is_named_itself
    made = carrier.made.spot_beside(carrier.first.stack) if is_held_outside else carrier.made.spot
    diagnosis.related += [
        (made, f"{_name(case, carrier)} gets its graph here"),
        (carrier.first.stack.spot, "the first backward frees that graph"),
        (carrier.second.stack.spot, "the second backward needs it"),
    ]
    diagnosis.evidence = {
        "carried_by": carrier.name,
        "first_backward": case.line(carrier.first.stack.spot),
    }
    yield diagnosis


def _name(case: Case, carrier: Carrier) -> str:
    assigned = case.assigned_on(carrier.made.spot)
    name = (carrier.name or assigned) if carrier.is_named_itself else (assigned or carrier.name)
    return f"`{name}`" if name else f"the result of {case.line(carrier.made.spot)}"


def _explain(case: Case, carrier: Carrier) -> Diagnosis:
    if carrier.second.checkpoint is not None or carrier.first.checkpoint is not None:
        return _captured_by_checkpoint(case, carrier)
    is_one_line = carrier.first.stack.spots == carrier.second.stack.spots
    if carrier.used is not None and (carrier.is_remade or (is_one_line and carrier.was_root)):
        return _carried_over(case, carrier)
    if is_one_line and _is_training(case) and (carrier.used or carrier.stepped_between):
        return rollouts.explain(case, carrier) or _computed_once(case, carrier)
    if carrier.stepped_between and not carrier.source_stepped_between and carrier.used_before:
        return _needless_first_use(case, carrier)
    if carrier.source_stepped_between and carrier.second_trains_others and _steps_once_each(case):
        return _needless_second_use(case, carrier)
    return _shared_forward(case, carrier)


def _steps_once_each(case: Case) -> bool:
    """Else the optimizer that has stepped may be about to step for the second loss as well."""
    steppers = [found[1] for _, found in case.lines_with(r"([\w.]+)\.step\(")]
    return len(steppers) == len(set(steppers))


def _is_training(case: Case) -> bool:
    """If nothing is updated, a loop of backwards rightly shares one forward pass."""
    updates = case.lines_with(
        r"[-+*]=.*\bgrad|= *[\w.]+ *[-+].*\bgrad|\.(sub|add)_\(|\.data *[-+]?="
    )
    return bool(case.run.training.optimizers) or any(updates)


def _captured_by_checkpoint(case: Case, carrier: Carrier) -> Diagnosis:
    call = carrier.second.checkpoint or carrier.first.checkpoint or carrier.made
    edit = edits.set_argument(call, "use_reentrant", "False")
    return Diagnosis(
        "error",
        call.spot,
        "runs a backward of its own",
        f"Each reentrant checkpoint runs its own backward through {_name(case, carrier)}.",
        f"The checkpointed function uses {_name(case, carrier)} without taking it as an argument. "
        "So its inner backward runs on into that tensor's graph and frees it, though the script "
        "calls backward once. Pass `use_reentrant=False`, or pass the tensor as an argument.",
        proposals=[Proposal("Use the non-reentrant checkpoint", [edit])],
    )


def _carried_over(case: Case, carrier: Carrier) -> Diagnosis:
    assert carrier.used is not None
    name, backward = _name(case, carrier), carrier.second.stack.spot
    spot = carrier.used.spot_beside(carrier.second.stack)
    variable = (carrier.name or "").partition("[")[0]
    if carrier.was_root:
        advice = "Start the sum afresh for each backward."
        proposals = [
            Proposal(f"Reset {name} in each pass", [edit])
            for edit in _resets(case, variable, spot, backward)
        ]
    else:
        advice = "Detach it between passes: it keeps its value and drops its history."
        is_tuple = variable != carrier.name
        detached = "tuple(each.detach() for each in {})" if is_tuple else _DETACH
        statement = f"{variable} = {detached.format(variable)}"
        summary = f"Detach `{variable}` between passes"
        if is_tuple and case.mentions(f"{variable}.append("):
            advice = "Empty the list after each backward."
            statement, summary = f"{variable}.clear()", f"Empty `{variable}` after each backward"
        elif is_tuple and case.mentions(f"{variable} = ["):
            statement = f"{variable} = [each.detach() for each in {variable}]"
        statements = [
            statement,
            *_companions(case, variable, backward) * statement.endswith("clear()"),
        ]
        proposals = [
            Proposal(
                summary, [edits.insert(each, side, backward) for each in statements], may_cut=True
            )
            for side in ("loop-end", "block-end")
        ]
        if not is_tuple:
            stores = case.lines_with(
                rf"\.(append|push|add|put|store)\w*\(.*\b{re.escape(variable)}\b"
            )
            proposals += [
                Proposal(summary, [edits.wrap_name(each, variable, _DETACH)], may_cut=True)
                for each in (spot, *(each for each, _ in stores))
            ]
        if re.match(rf"\s*({re.escape(variable)}) *(\+=|= *\1 *\+)", case.text(carrier.made.spot)):
            resets = _resets(case, variable, carrier.made.spot, backward)
            # A sum that starts from a number is a loss in the making, and no state.
            is_sum = case.mentions(f"{variable} = 0") or case.mentions(
                f"{variable} = torch.tensor(0"
            )
            proposals[:0] = [Proposal(f"Reset {name} in each pass", [e]) for e in resets if is_sum]
    if _is_running_total(case, variable, backward):
        advice = "Go backward from each pass's own loss, and add up only its `.item()`."
        proposals = other_losses.proposals(case, of_a_sum=True)
    return Diagnosis(
        "error",
        spot if not variable.count(".") else carrier.used.spot,
        "builds on the previous pass's graph",
        f"{sentence_case(name)} carries the previous pass's freed graph into this one.",
        f"That tensor still has the history of the last pass, whose saved tensors the backward on "
        f"{case.line(carrier.first.stack.spot)} has freed. {advice}",
        proposals=proposals * bool(variable),
    )


def _is_running_total(case: Case, variable: str, backward: int) -> bool:
    """It gains one loss for each backward, and is read after the loop: a reset would falsify it."""
    name, block = re.escape(variable), list(case.headers_around(backward))
    adds = [spot for spot, _ in case.lines_with(rf"^\s*{name} *(\+=|= *{name} *\+)")]
    if not block or len(adds) != 1 or list(case.headers_around(adds[0])) != block:
        return False
    later = (spot for spot, _ in case.lines_with(rf"\b{name}\b.*/") if spot > backward)
    return f"{variable}.backward(" in case.code(backward) and any(
        block[0] not in case.headers_around(spot) for spot in later
    )


def _companions(case: Case, variable: str, backward: int) -> list[str]:
    """Lists that are filled beside it for the loss, such as rewards, must be emptied with it."""
    appends = {
        found[1].rpartition(".")[2]: spot
        for spot, found in case.lines_with(r"^\s*([\w.]+)\.append\(")
    }
    owner, dot, own = variable.rpartition(".")
    clearings = []
    for name, spot in appends.items():
        is_beside = name != own and abs(spot - appends.get(own, 0)) <= _LINES_BESIDE
        uses = [each for each, _ in case.lines_with(rf"\b{name}\b(?!\.append|[\w., ]* = )")]
        is_reset = any(case.lines_with(rf"\b{name}(\.clear\(|\[:\])"))
        if is_beside and not is_reset and any(each <= backward for each in uses):
            clearings.append(f"{owner}{dot}{name}.clear()")
    return clearings


def _resets(case: Case, variable: str, spot: int, backward: int) -> Iterator[edits.Edit]:
    start = next((s for s in range(spot - 1, 0, -1) if case.assigned_on(s) == variable), None)
    if start is not None:
        yield edits.move(start, "loop-start", backward)
        yield edits.insert(case.text(start).strip(), "block-end", backward)


def _computed_once(case: Case, carrier: Carrier) -> Diagnosis:
    name, backward = _name(case, carrier), carrier.second.stack
    used = carrier.used or backward
    variable = (carrier.name or "").rpartition(".")[2]
    assigning = (
        each
        for each in reversed(carrier.made.spots)
        if (case.assigned_on(each) or "?").rpartition(".")[2] == variable
    )
    spot = next(assigning, carrier.made.spot_beside(backward))
    if _NEW_LEAF.search(case.code(spot)):
        return _spoilt_leaf(name, spot, used.spot)
    moved = edits.move(spot, "before", used.spot_beside(backward))
    is_attribute = "." in (carrier.name or "")
    afresh = [edits.uncache(spot), edits.inline_attribute(spot) if is_attribute else moved]
    proposals = [Proposal(f"Compute {name} in each pass", [each]) for each in afresh]
    if carrier.source_is_trained and carrier.source_stepped_between:
        advice = "Compute it inside the loop, so that each backward has a graph of its own."
    else:
        advice = "This loop does not train what made it, so compute it without a graph."
        block = edits.without_grad(spot)
        proposals.insert(0, Proposal(f"Compute {name} without a graph", [block], may_cut=True))
    again = carrier.is_in_ratio or _called_again(case, spot, backward.spot)
    if again is not None:
        # It may be a snapshot to compare with, such as an old policy: then it must not move.
        snapshot = Proposal(
            f"Compute {name} without a graph", [edits.without_grad(spot)], "nothing"
        )
        proposals = [each for each in proposals if each.may_cut] or [snapshot] * again
        if again:
            advice = "It is what each pass compares with, so compute it without a graph."
    return Diagnosis(
        "error",
        spot,
        "computed once, with a graph",
        f"{sentence_case(name)} is computed once, and every pass goes backward through it.",
        f"The first pass frees its graph, and the second finds it gone. {advice}",
        related=[(used.spot, "used in every pass")],
        proposals=proposals,
    )


def _spoilt_leaf(name: str, spot: int, used_at: int) -> Diagnosis:
    """The line makes a weight and goes on to compute with it. `no_grad` would freeze it."""
    return Diagnosis(
        "error",
        spot,
        "the result is no leaf",
        f"{sentence_case(name)} is computed from a new weight, and is not that weight itself.",
        "Every pass goes backward through this line, and nothing can train the result. Do the "
        "arithmetic first, and make the `Parameter`, or call `.requires_grad_()`, last.",
        related=[(used_at, "used in every pass")],
        proposals=[Proposal(f"Make {name} a leaf", [edits.make_leaf(spot)], may_cut=True)],
    )


def _called_again(case: Case, spot: int, backward: int) -> bool | None:
    """Whether the loop gives the same model the same arguments; None if it does not call it."""
    # A method without arguments, such as `.exp()`, is no model.
    call = re.search(r"(?<![\w.])(?!(?:torch|F|nn)\.)(\w[\w.]*\()[^()]+\)", case.text(spot)[:300])
    later = " ".join(case.text(each) for each in range(spot + 1, min(backward, spot + 200)))
    copied = re.search(r"= *([\w.]+)\.clone\(\) *(#.*)?$", case.text(spot)[:300])
    if copied and copied[1] in later:
        return True  # a copy of a weight, beside the weight itself
    if call is None or call[1].endswith("parameters(") or call[1] not in later:
        return None
    return call[0] in later


def _needless_first_use(case: Case, carrier: Carrier) -> Diagnosis:
    name = _name(case, carrier)
    spots = list(dict.fromkeys(use.spot_beside(carrier.first.stack) for use in carrier.used_before))
    changes = [edits.wrap_name(spot, carrier.name or "", _DETACH) for spot in spots]
    return Diagnosis(
        "error",
        spots[0],
        f"uses {name} without detaching it",
        f"The first loss goes backward through {name}, and frees the graph that the second needs.",
        f"The step after the first backward does not update what made {name}, so that backward "
        "has no business there. Detach it in the first loss.",
        proposals=[Proposal(f"Detach {name} in the first loss", changes, may_cut=True)],
    )


def _needless_second_use(case: Case, carrier: Carrier) -> Diagnosis:
    name, second = _name(case, carrier), carrier.second.stack
    spot = (carrier.used or second).spot_beside(second)
    edit = edits.wrap_name(spot, carrier.name or "", _DETACH)
    return Diagnosis(
        "error",
        spot,
        f"uses {name} without detaching it",
        f"The second loss goes backward through {name}, whose graph the first has freed.",
        f"What made {name} has had its step, and the second loss has weights and an optimizer of "
        "its own. Detach it there.",
        proposals=[Proposal(f"Detach {name} in the second loss", [edit], cuts_failed_loss=True)],
    )


def _shared_forward(case: Case, carrier: Carrier) -> Diagnosis:
    first, second = carrier.first.stack, carrier.second.stack
    retain = Proposal(
        "Keep the graph for the second backward",
        [edits.set_argument(first, "retain_graph", "True")],
    )
    merge = Proposal(
        "Add the losses up and go backward once",
        [edits.merge_backwards(first.spot, second.spot)],
        keeps="nothing",
    )
    if carrier.source_stepped_between and carrier.used is None:
        # With the graph kept, the second step would use the gradient of the old weights.
        advice = (
            "The weights have changed since. Compute the loss again before the second backward."
        )
        title = f"{sentence_case(_name(case, carrier))} goes backward again after a step."
        return Diagnosis("error", second.spot, "goes backward again", title, advice)
    if carrier.stepped_between:
        advice = "Go backward through both losses before any step, or run the forward pass again."
    elif (
        carrier.used is None
        or first.spots == second.spots
        or not (carrier.first.accumulates and carrier.second.accumulates)
    ):
        advice = "If both are meant, pass `retain_graph=True` to the first."
    else:
        advice = "Add the losses up and call backward once: the gradients are the same."
    can_merge = advice.startswith("Add")
    return Diagnosis(
        "error",
        first.spot,
        "frees the graph",
        f"Two backwards share the graph of {_name(case, carrier)}, and the first frees it.",
        advice,
        proposals=[merge, retain] if can_merge else [retain],
    )
