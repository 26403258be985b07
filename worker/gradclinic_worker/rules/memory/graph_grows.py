from collections.abc import Iterator

from gradclinic_worker import edits
from gradclinic_worker.analysis.context import Context
from gradclinic_worker.analysis.prediction import is_far_too_slow
from gradclinic_worker.edits import Proposal
from gradclinic_worker.model.location import Location
from gradclinic_worker.model.wording import format_bytes
from gradclinic_worker.rules.common import backward_calls, growth
from gradclinic_worker.rules.rule import FixRules, Problem, rule
from gradclinic_worker.trace.replays import GrowingHolder

_BROKEN = """
    import torch

    model = torch.nn.Linear(4, 1)
    total = 0
    for step in range(50):
        loss = model(torch.randn(8, 4)).square().mean()
        loss.backward()
        total += loss
"""
_FIXED = _BROKEN.replace("+= loss", "+= loss.item()")
_LARGE_BYTES = 100_000_000
_OUT_OF_PROPORTION = 10
_NOTEWORTHY_BYTES = 10_000_000
_NO_GRAD = "No backward pass uses this graph. Run the loop under `torch.no_grad()`."


@rule(
    "graph-grows",
    "One graph grows with every iteration",
    _BROKEN,
    _FIXED,
    causes=["graph-retained", "tensor-retained"],
    explains=["out-of-memory"],
    fix=FixRules("first-loss"),
    walkthrough="graphs",
    depends_on="graph",
)
def check(context: Context) -> Iterator[Problem]:
    """If a variable is computed from its own previous value, its graph contains the graphs of all
    earlier iterations. Examples are a running total of losses, and a hidden state with
    `retain_graph=True`. Detach the variable, or add `.item()` to the total.

    If a loop gives a model its own output and no backward pass follows, run the loop under
    `torch.no_grad()`. If the variables of such a loop hold less than 4 MB at its end, you get only
    a note.

    A long graph that one backward pass uses and frees is not a leak. It gets a warning only if it
    saves more than 100 MB, and ten times the size of the parameters and inputs. Checkpointing needs
    less memory for such a graph, but more time.
    """
    leaking = [each for each in context.growing_holders if growth.leaks_graphs(context, each)]
    if chains := [each for each in leaking if each.is_chained]:
        yield _leak(context, chains)
        return
    found = [
        each
        for each in context.growing_holders
        if not (each in leaking or growth.is_gradient(each))
    ]
    heaviest = max(found, key=lambda each: each.last.saved_bytes, default=None)
    if heaviest is not None and _is_out_of_proportion(context, heaviest):
        yield _pile(context, heaviest)
    elif not leaking and not context.is_explained:
        piles = [each for each in found if growth.piles_up_graphs(context, each)]
        yield from (_brief(context, each) for each in piles[:1])
        yield from _ranking(context)


def _leak(context: Context, chains: list[GrowingHolder]) -> Problem:
    # Several variables of one recurrence share its graph. The state is the one that feeds itself.
    states = (
        each
        for each in chains
        if growth.is_recurrent(chains[0]) and each.function == chains[0].function
        if context.outline.statement_at(growth.made_at(each)).value.uses(each.name)
    )
    holder = next(states, chains[0])
    if holder.revisits:
        at, advice, proposals = _against_retaining(context, holder)
    elif growth.is_recurrent(holder) and not holder.backwards_meanwhile:
        at, advice = growth.own_line(context, holder), _NO_GRAD
        proposals = growth.ways_without_grad(context, holder) + _ways_to_detach(context, holder)
    else:
        at, advice = growth.made_at(holder), "Detach the tensor between iterations."
        if not growth.is_recurrent(holder):
            advice = (
                "Add `.item()` or `.detach()` to the total. Both give the value without its graph."
            )
        proposals = _ways_to_detach_all(chains) + _ways_to_detach(context, holder)
    return Problem(
        growth.severity(context),
        at,
        "adds this iteration to the graph of all earlier ones",
        f"The graph of {growth.name_of(holder)} grows with every iteration and is never freed, so "
        "memory leaks.",
        f"{growth.growth_sentence(context, holder)} {advice}",
        growth.savers(context, holder),
        growth.figures(context, holder),
        holder.graph,
        proposals,
    )


def _brief(context: Context, holder: GrowingHolder) -> Problem:
    return Problem(
        "note",
        growth.own_line(context, holder),
        "adds this iteration to the graph of all earlier ones",
        "This loop records a graph that no backward pass uses, but it is short and needs little "
        "memory.",
        f"{growth.growth_sentence(context, holder)} If you make the loop longer, run it under "
        "`torch.no_grad()`.",
        evidence=growth.figures(context, holder),
        sketch=holder.graph,
    )


def _against_retaining(
    context: Context, holder: GrowingHolder
) -> tuple[Location, str, list[Proposal]]:
    at, variable = growth.made_at(holder), holder.name
    advice = (
        "`retain_graph=True` hides the error, and each backward pass goes through all earlier "
        "iterations. Detach the tensor between iterations."
    )
    backward = context.backward_at or at
    detached = (
        f"{variable}.detach()"
        if holder.last.tensors == 1
        else f"tuple(each.detach() for each in {variable})"
    )
    changes: list[edits.Edit] = [edits.Insert(backward, "loop-end", f"{variable} = {detached}")]
    changes += backward_calls.without_retain_graph(context.outline, backward)
    # The line of the loop itself, where the state is handed back in.
    locations = holder.last.made.locations if holder.last.made else []
    at = next((each for each in locations if context.outline.on_line(each).uses(variable)), at)
    return at, advice, [Proposal(f"Detach `{variable}` between iterations", changes, may_cut=True)]


def _ways_to_detach(context: Context, holder: GrowingHolder) -> list[Proposal]:
    summary, at = "Keep only the value", growth.made_at(holder)
    proposals = [
        Proposal(summary, [edits.WrapStored(at, template)], "results", narrows=names)
        for template, names in growth.forms_without_graph(holder)
    ]
    changes: list[edits.Edit] = []
    statement = context.outline.statement_at(at)
    if holder.last.made is not None and statement.kind == "expression" and statement.calls("*_"):
        changes.append(edits.WrapOperand(holder.last.made, 1, "{}.detach()"))
    elif holder.last.made is not None:
        # What the next pass differentiates by has to start a new graph.
        forms = ("{}.detach()", "{}.detach().requires_grad_()")
        changes += [edits.Wrap(holder.last.made, each) for each in forms]
    return proposals + [Proposal(summary, [each], "results") for each in changes]


def _ways_to_detach_all(chains: list[GrowingHolder]) -> list[Proposal]:
    """Totals that share a graph free none of it until the last lets go."""
    totals = {growth.made_at(each): each for each in chains if not growth.is_recurrent(each)}
    summary = "Keep only the values"
    return [
        Proposal(summary, [edits.WrapStored(at, form) for at in totals], "results", narrows=names)
        for form, names in growth.forms_without_graph(*totals.values())
        if len(totals) > 1
    ]


def _is_out_of_proportion(context: Context, holder: GrowingHolder) -> bool:
    """Beside the parameters and inputs, which are what was there before the loop began to save."""
    peak = max(context.run.memory.timeline, key=lambda point: point.bytes, default=None)
    saved_bytes = holder.last.saved_bytes
    if peak is None or saved_bytes < _LARGE_BYTES:
        return False
    by_category = peak.by_category
    lasting_bytes = min(by_category.parameters + by_category.other, peak.bytes - saved_bytes)
    return saved_bytes > _OUT_OF_PROPORTION * lasting_bytes and holder.last.savers[0].count >= 20


def _pile(context: Context, holder: GrowingHolder) -> Problem:
    saver = holder.last.savers[0]
    return Problem(
        growth.severity(context),
        saver.at,
        f"saves a {saver.shape} tensor in every iteration",
        f"This loop saves {growth.amount(context, holder.last.bytes)} for one backward pass, "
        "which is much more than the size of the parameters and inputs.",
        f"`{saver.node}` saves its input in every iteration, and {growth.name_of(holder)} keeps "
        "all of them until backward. This is not a leak, and detaching would lose the gradient. "
        "Change the computation, call `backward()` in each iteration, or checkpoint the body of "
        "the loop.",
        [(growth.made_at(holder), f"{growth.name_of(holder)} keeps the graph of every iteration")],
        {
            **growth.figures(context, holder),
            "saved_tensors": saver.count,
            "bytes_each": saver.bytes // max(saver.count, 1),
        },
        holder.graph,
        [Proposal("Add up the terms first", [edits.SumWithoutLoop(saver.at)], "results")]
        # A second forward pass would update a batch norm's statistics twice, and takes time.
        + [
            Proposal("Checkpoint each iteration of the loop", [edits.CheckpointLoop(at)], "results")
            for at in (holder.last.made.locations[::-1] if holder.last.made else [saver.at])
            if not (context.outline.has("*BatchNorm*") or is_far_too_slow(context.run))
        ],
    )


def _ranking(context: Context) -> Iterator[Problem]:
    memory = context.run.memory
    saved_bytes = max(
        (point.by_category.saved_for_backward for point in memory.timeline), default=0
    )
    lines = [each for each in context.run.memory_facts.saved_lines if each[0]][:3]
    if saved_bytes < max(_NOTEWORTHY_BYTES, memory.peak_bytes // 4) or not lines:
        return
    yield Problem(
        "note",
        lines[0][0],
        f"{format_bytes(lines[0][1])} saved for backward",
        f"Activations saved for backward take up to {format_bytes(saved_bytes)}, which is "
        "expected.",
        "Backward frees them. If you checkpoint the lines that are shown, you save up to "
        f"{format_bytes(sum((size for _, size in lines)))}, but those lines run twice.",
        [(at, f"{format_bytes(size)} saved for backward") for at, size in lines[1:]],
        {"saved_bytes": saved_bytes, "peak_bytes": memory.peak_bytes},
    )
