"""A state or a running total that carries one iteration's graph into the next."""

from collections.abc import Iterator
from difflib import get_close_matches

from gradclinic_worker import edits
from gradclinic_worker.analysis.context import Context
from gradclinic_worker.edits import Proposal
from gradclinic_worker.model.location import Location
from gradclinic_worker.rules.common import backward_calls
from gradclinic_worker.rules.graph import other_losses
from gradclinic_worker.rules.rule import Problem
from gradclinic_worker.source.nodes import LOOPS, Node, first
from gradclinic_worker.source.outline import Outline
from gradclinic_worker.trace.replays import Carrier

_STATEMENTS_BESIDE = 8
DETACH = "{}.detach()"


def explain(context: Context, carrier: Carrier) -> Problem:
    assert carrier.used is not None
    name, backward = name_of(context, carrier), carrier.second.stack.at
    at = carrier.used.beside(carrier.second.stack)
    variable, outline = (carrier.name or "").partition("[")[0], context.outline
    values = [each.value for each in outline.assignments(variable) if not each.word]
    if carrier.was_root:
        advice = "Reset the sum after each backward pass."
        proposals = [
            Proposal(f"Reset {name} in each iteration", [edit])
            for edit in _resets(outline, variable, at, backward)
        ]
    else:
        advice = "Detach the tensor between iterations. It then keeps its value, but not its graph."
        is_tuple = variable != carrier.name
        detached = "tuple(each.detach() for each in {})" if is_tuple else DETACH
        statement = f"{variable} = {detached.format(variable)}"
        summary = f"Detach `{variable}` between iterations"
        if is_tuple and any(e.receiver.name.endswith(variable) for e in outline.calls("append")):
            advice = "Empty the list after each backward pass."
            statement, summary = (
                f"{variable}.clear()",
                f"Empty `{variable}` after each backward pass",
            )
        elif is_tuple and any(each.kind == "list" for each in values):
            statement = f"{variable} = [each.detach() for each in {variable}]"
        statements = [
            statement,
            *_companions(outline, variable, backward) * statement.endswith("clear()"),
        ]
        proposals = [
            Proposal(
                summary, [edits.Insert(backward, side, each) for each in statements], may_cut=True
            )
            for side in ("loop-end", "block-end")
        ]
        if not is_tuple:
            calls = outline.calls("append*", "push*", "add*", "put*", "store*")
            stores = [e.at for e in calls if any(a.uses(variable) for a in e.children[1:])]
            proposals += [
                Proposal(summary, [edits.WrapName(each, variable, DETACH)], may_cut=True)
                for each in (at, *stores)
            ]
        made = outline.statement_at(carrier.made.at)
        if made.target.name == variable and made.update[0] == "+":
            resets = _resets(outline, variable, carrier.made.at, backward)
            # A sum that starts from a number is a loss in the making, and no state.
            starts = (first(e.arguments) if e.word == "tensor" else e for e in values)
            is_sum = any(each.word in ("0", "0.0") for each in starts)
            proposals[:0] = [
                Proposal(f"Reset {name} in each iteration", [e]) for e in resets if is_sum
            ]
    if reset := _misnamed_reset(outline, variable, backward):
        right = f"{reset.value.name}.{variable.rpartition('.')[2]}"
        advice = (
            f"Nothing reads `{reset.name}`, so that line was probably meant to reset `{right}`."
        )
        summary = f"Reset `{right}`, and not `{reset.name}`"
        proposals.insert(0, Proposal(summary, [edits.Replace(reset, right)], may_cut=True))
    if _is_running_total(outline, variable, backward):
        advice = (
            "Call `backward()` on the loss of each iteration, and add only its `.item()` to the "
            "total."
        )
        proposals = other_losses.proposals(context, of_a_sum=True)
    return Problem(
        "error",
        at if not variable.count(".") else carrier.used.at,
        "uses the graph of the previous iteration",
        f"{name} still has the graph of the previous iteration, which is already freed.",
        f"The backward pass on {context.line(carrier.first.stack.at)} freed the tensors that this "
        f"graph had saved, and the next backward pass needs them again. {advice}",
        proposals=proposals * bool(variable),
    )


def name_of(context: Context, carrier: Carrier) -> str:
    assigned = context.outline.assigned_on(carrier.made.at)
    name = (carrier.name or assigned) if carrier.is_named_itself else (assigned or carrier.name)
    return f"`{name}`" if name else f"the result of {context.line(carrier.made.at)}"


def _misnamed_reset(outline: Outline, variable: str, backward: Location) -> Node:
    """The loop sets an attribute that nothing reads, and whose name is much like the state's."""
    owner, _, state = variable.rpartition(".")
    loops = [each for each in outline.statement_at(backward).blocks if each.kind in LOOPS]
    unread = {
        each.word: each
        for loop in loops
        for each in loop.whole.find("attribute")
        if each.is_stored and each.word != state and each.value.name == owner
        if all(use.is_stored for use in outline.find("attribute", each.word))
    }
    return first(unread[each] for each in get_close_matches(state, unread))


def _is_running_total(outline: Outline, variable: str, backward: Location) -> bool:
    """It gains one loss for each backward, and is read after the loop: a reset would falsify it."""
    call = backward_calls.call_at(outline, backward)
    adds = [each for each in outline.assignments(variable) if each.update[0] == "+"]
    if call.receiver.name != variable or len(adds) != 1 or adds[0] not in call.siblings:
        return False
    later = (each for each in outline.uses(variable) if each.at > backward)
    divided = (each for each in later if each.statement.find(None, "/"))
    return bool(call.blocks) and any(call.blocks[0] not in each.blocks for each in divided)


def _companions(outline: Outline, variable: str, backward: Location) -> list[str]:
    """Lists that are filled beside it for the loss, such as rewards, must be emptied with it."""
    appends = {
        e.receiver.word: e.statement.number for e in outline.calls("append") if e.receiver.name
    }
    owner, dot, own = variable.rpartition(".")
    clearings = []
    for name, number in appends.items():
        is_beside = (
            name not in (own, "") and abs(number - appends.get(own, 0)) <= _STATEMENTS_BESIDE
        )
        uses = [
            e for e in outline.find(None, name) if not e.is_stored and e.parent.word != "append"
        ]
        is_reset = any(e.parent.word == "clear" or _takes_all(e.parent) for e in uses)
        if (
            is_beside
            and not is_reset
            and any(e.at.file != backward.file or e.at <= backward for e in uses)
        ):
            clearings.append(f"{owner}{dot}{name}.clear()")
    return clearings


def _takes_all(item: Node) -> bool:
    """As in `del rewards[:]`."""
    return item.part("slice").kind == "slice" and not item.part("slice").children


def _resets(
    outline: Outline, variable: str, at: Location, backward: Location
) -> Iterator[edits.Edit]:
    own = outline.statement_at(at)
    earlier = [e for e in outline.assignments(variable) if e.at.file == at.file and e.at < own.at]
    for start in earlier[-1:]:
        yield edits.Move(start.at, "loop-start", backward)
        yield edits.Insert(backward, "block-end", start.code)
