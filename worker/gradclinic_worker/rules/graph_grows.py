import re
from collections.abc import Iterator

from gradclinic_worker.fixes import edits
from gradclinic_worker.fixes.edits import Proposal
from gradclinic_worker.prediction import is_far_too_slow
from gradclinic_worker.rules import holding
from gradclinic_worker.rules.case import Case
from gradclinic_worker.rules.rule import Diagnosis, rule
from gradclinic_worker.trace.lenses import GrowingHolder
from gradclinic_worker.wording import format_bytes

_BROKEN = """
    import torch

    model = torch.nn.Linear(4, 1)
    total = 0
    for step in range(50):
        loss = model(torch.randn(8, 4)).square().mean()
        loss.backward()
        total += loss
"""
_MENDED = _BROKEN.replace("+= loss", "+= loss.item()")
_LARGE_BYTES = 100_000_000
_OUT_OF_PROPORTION = 10
_NOTEWORTHY_BYTES = 10_000_000
_WRITES_IN_PLACE = re.compile(r"[^=]{1,300}\.[a-z]+_\(")
_NO_GRAD = "No backward uses this graph. Run the loop under `torch.no_grad()`."


@rule("graph-grows", "Memory", "One graph grows with every pass", _BROKEN, _MENDED)
def check(case: Case) -> Iterator[Diagnosis]:
    """A variable that is computed from its own last value chains each pass's graph onto all the
    earlier ones: a running total of losses, or a hidden state with `retain_graph=True`. Detach it,
    or add up `.item()`.

    A loop that feeds a model its own output, with no backward to come, belongs under
    `torch.no_grad()`. If such a loop ends with under 4 MB in its own variables, that is a note.

    A long graph that one backward consumes is no leak. It earns a warning only when it saves over
    100 MB, and ten times the parameters and inputs. Checkpointing trades that memory for time.
    """
    leaking = [each for each in case.growing_holders if holding.leaks_graphs(case, each)]
    if chains := [each for each in leaking if each.is_chained]:
        yield _leak(case, chains)
        return
    found = [
        each for each in case.growing_holders if not (each in leaking or holding.is_gradient(each))
    ]
    heaviest = max(found, key=lambda each: each.last.saved_bytes, default=None)
    if heaviest is not None and _is_out_of_proportion(case, heaviest):
        yield _pile(case, heaviest)
    elif not leaking and "grad-cycle" not in case.codes_found:
        yield from (_brief(case, each) for each in list(filter(holding.piles_up_graphs, found))[:1])
        yield from _ranking(case)


def _leak(case: Case, chains: list[GrowingHolder]) -> Diagnosis:
    holder = chains[0]
    if holder.revisits:
        spot, advice, proposals = _against_retaining(case, holder)
    elif holding.is_recurrent(holder) and not holder.backwards_meanwhile:
        spot, advice = holding.own_line(case, holder), _NO_GRAD
        proposals = holding.ways_without_grad(case, holder) + _ways_to_detach(case, holder)
    else:
        spot, advice = holding.made_at(holder), "Detach it between passes."
        if not holding.is_recurrent(holder):
            advice = "Add up `.item()` or `.detach()`, which carry the value alone."
        proposals = _ways_to_detach_all(chains) + _ways_to_detach(case, holder)
    return Diagnosis(
        holding.severity(case),
        spot,
        "chains this pass onto all earlier ones",
        f"The graph of {holding.name_of(holder)} grows with every pass, and is never freed: a "
        "leak.",
        f"{holding.growth_sentence(case, holder)} {advice}",
        holding.savers(case, holder),
        holding.figures(case, holder),
        holder.graph,
        proposals,
    )


def _brief(case: Case, holder: GrowingHolder) -> Diagnosis:
    return Diagnosis(
        "note",
        holding.own_line(case, holder),
        "chains this pass onto all earlier ones",
        "This loop records a graph that no backward uses, which costs little at this length.",
        f"{holding.growth_sentence(case, holder)} A longer loop belongs under `torch.no_grad()`.",
        evidence=holding.figures(case, holder),
        sketch=holder.graph,
    )


def _against_retaining(case: Case, holder: GrowingHolder) -> tuple[int, str, list[Proposal]]:
    spot, variable = holding.made_at(holder), holder.name
    advice = (
        "`retain_graph=True` hides the error, and each backward walks the whole history. "
        "Detach it between passes."
    )
    backward = case.backward_spot or spot
    detached = (
        f"{variable}.detach()"
        if holder.last.tensors == 1
        else f"tuple(each.detach() for each in {variable})"
    )
    changes = [edits.insert(f"{variable} = {detached}", "loop-end", backward)]
    if retained := re.search(r"(, *)?retain_graph=True", case.text(backward)):
        changes.append(edits.substitute(backward, retained[0], ""))
    # The line of the loop itself, where the state is handed back in.
    spots = holder.last.made.spots if holder.last.made else []
    spot = next((each for each in spots if variable in case.text(each)), spot)
    return spot, advice, [Proposal(f"Detach `{variable}` between passes", changes, may_cut=True)]


def _ways_to_detach(case: Case, holder: GrowingHolder) -> list[Proposal]:
    templates = ["{}.item()"] * (holder.last.shape == []) + ["{}.detach()"]
    changes = [edits.wrap_stored(holding.made_at(holder), each) for each in templates]
    if holder.last.made is not None and _WRITES_IN_PLACE.match(case.text(holder.last.made.spot)):
        changes.append(edits.wrap_operand(holder.last.made, 1, "{}.detach()"))
    elif holder.last.made is not None:
        # What the next pass differentiates by has to start a new graph.
        forms = ("{}.detach()", "{}.detach().requires_grad_()")
        changes += [edits.wrap(holder.last.made, each) for each in forms]
    return [Proposal("Keep the value alone", [each], "results") for each in changes]


def _ways_to_detach_all(chains: list[GrowingHolder]) -> list[Proposal]:
    """Totals that share a graph free none of it until the last lets go."""
    totals = {holding.made_at(each): each for each in chains if not holding.is_recurrent(each)}
    are_numbers = all(each.last.shape == [] for each in totals.values())
    return [
        Proposal("Keep the values alone", [edits.wrap_stored(s, form) for s in totals], "results")
        for form in ["{}.item()"] * are_numbers + ["{}.detach()"]
        if len(totals) > 1
    ]


def _is_out_of_proportion(case: Case, holder: GrowingHolder) -> bool:
    """Beside the parameters and inputs, which are what was there before the loop began to save."""
    peak = max(case.run.memory.timeline, key=lambda point: point.bytes, default=None)
    saved_bytes = holder.last.saved_bytes
    if peak is None or saved_bytes < _LARGE_BYTES:
        return False
    by_category = peak.by_category
    lasting_bytes = min(by_category.parameters + by_category.other, peak.bytes - saved_bytes)
    return saved_bytes > _OUT_OF_PROPORTION * lasting_bytes and holder.last.savers[0].count >= 20


def _pile(case: Case, holder: GrowingHolder) -> Diagnosis:
    saver = holder.last.savers[0]
    return Diagnosis(
        holding.severity(case),
        saver.spot,
        f"saves a {saver.shape} tensor on every pass",
        f"This loop saves {holding.amount(case, holder.last.bytes)} for one backward, out of all "
        "proportion to the parameters and inputs.",
        f"`{saver.node}` keeps its input from every pass, and {holding.name_of(holder)} holds them "
        "all until backward. It is no leak, and detaching would lose the gradient. Restructure "
        "the computation, go backward pass by pass, or checkpoint the loop's body.",
        [(holding.made_at(holder), f"{holding.name_of(holder)} holds every pass's graph")],
        {
            **holding.figures(case, holder),
            "saved_tensors": saver.count,
            "bytes_each": saver.bytes // max(saver.count, 1),
        },
        holder.graph,
        # A second forward pass would update a batch norm's statistics twice, and takes time.
        [
            Proposal("Checkpoint each pass of the loop", [edits.checkpoint_loop(spot)], "results")
            for spot in (holder.last.made.spots[::-1] if holder.last.made else [saver.spot])
            if not (case.mentions("BatchNorm") or is_far_too_slow(case.run))
        ],
    )


def _ranking(case: Case) -> Iterator[Diagnosis]:
    memory = case.run.memory
    saved_bytes = max(
        (point.by_category.saved_for_backward for point in memory.timeline), default=0
    )
    lines = case.run.memory_facts.saved_lines[:3]
    if saved_bytes < max(_NOTEWORTHY_BYTES, memory.peak_bytes // 4) or not lines:
        return
    yield Diagnosis(
        "note",
        lines[0][0],
        f"{format_bytes(lines[0][1])} saved for backward",
        f"Activations saved for backward take up to {format_bytes(saved_bytes)}, which is "
        "expected.",
        f"Backward frees them. Checkpointing the lines shown would free up to "
        f"{format_bytes(sum(size for _, size in lines))}, for a second forward pass through them.",
        [(spot, f"{format_bytes(size)} saved for backward") for spot, size in lines[1:]],
        {"saved_bytes": saved_bytes, "peak_bytes": memory.peak_bytes},
    )
