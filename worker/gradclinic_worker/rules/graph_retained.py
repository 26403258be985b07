from collections.abc import Iterator

from gradclinic_worker.fixes import edits
from gradclinic_worker.fixes.edits import Proposal
from gradclinic_worker.rules import hoards, holding
from gradclinic_worker.rules.case import Case
from gradclinic_worker.rules.rule import Diagnosis, rule
from gradclinic_worker.trace.lenses import GrowingHolder

_BROKEN = """
    import torch

    model = torch.nn.Linear(64, 64)
    history = []
    for step in range(100):
        error = model(torch.randn(32, 64)).square().mean()
        history.append(error)
"""
_MENDED = _BROKEN.replace("append(error)", "append(error.item())")


@rule("graph-retained", "Memory", "Tensors are kept with their graphs", _BROKEN, _MENDED)
def check(case: Case) -> Iterator[Diagnosis]:
    """A result that has a `grad_fn` keeps its whole graph alive, with every activation saved in it.
    So a list of losses or predictions holds far more than its numbers, and grows with every pass.

    Store `.item()` or `.detach()`, and run evaluation under `torch.no_grad()`. Graphs that are
    collected for one later backward are no leak, and are left alone.
    """
    holders = [
        (holding.stored_at(case, each) or holding.made_at(each), each)
        for each in case.growing_holders
        if not each.is_chained and holding.leaks_graphs(case, each)
    ]
    for spot, holder in holders:
        if holding.is_spent(holder):
            advice = "Backward is done with these graphs. Store `.item()` or `.detach()`."
        else:
            advice = (
                "No backward uses these graphs. Compute under `torch.no_grad()`, or store "
                "`.detach()`."
            )
        proposals = _proposals(case, holder, spot, dict(holders))
        if hoards.is_hoard(case, holder):
            advice += " The tensors are large too, and never read: keep only the latest."
            proposals[2:2] = hoards.ways_to_let_go(case, spot)
        yield Diagnosis(
            holding.severity(case),
            spot,
            "keeps the tensor, and its graph",
            f"{holding.name_of(holder)} keeps each pass's autograd graph alive: a leak.",
            f"{holding.growth_sentence(case, holder)} {advice}",
            [
                (holding.made_at(holder), "the tensor gets its graph here"),
                *holding.savers(case, holder),
            ],
            holding.figures(case, holder),
            holder.graph,
            proposals,
        )


def _proposals(
    case: Case, holder: GrowingHolder, spot: int, by_spot: dict[int, GrowingHolder]
) -> list[Proposal]:
    ways = [("Store the number alone", "{}.item()")] * (holder.last.shape == [])
    ways.append(("Store it without its graph", "{}.detach()"))
    proposals = [
        Proposal(summary, holding.wrap_stored(case, holder, spot, template), "results")
        for summary, template in ways
    ]
    if len(by_spot) > 1:
        proposals.insert(0, _for_all(case, by_spot))
    if (made := holder.last.made) is None:
        return proposals
    # It may go into a record or a call, as one argument among others.
    for name in [name for each in made.spots if (name := case.assigned_on(each)) and each != spot]:
        proposals += [Proposal(s, [edits.wrap_name(spot, name, t)], "results") for s, t in ways]
    # What stores it may be given plain numbers too, as a logger is.
    proposals += [Proposal(summary, [edits.wrap(made, each)], "results") for summary, each in ways]
    blocks = [
        Proposal(
            "Run this loop without recording graphs", [edits.without_grad(each, True)], "results"
        )
        for each in ([] if holder.backwards_meanwhile else [spot, *made.spots[::-1]])
    ]
    return proposals + blocks if holder.last.shape == [] else blocks[:1] + proposals + blocks[1:]


def _for_all(case: Case, by_spot: dict[int, GrowingHolder]) -> Proposal:
    """Containers that share a graph free none of it until the last lets go."""
    are_numbers = all(each.last.shape == [] for each in by_spot.values())
    template = "{}.item()" if are_numbers else "{}.detach()"
    changes = [e for s, h in by_spot.items() for e in holding.wrap_stored(case, h, s, template)]
    return Proposal("Store them without their graphs", changes, "results")
