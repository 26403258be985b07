from collections.abc import Iterator

from gradclinic_worker.fixes.edits import Proposal
from gradclinic_worker.rules import hoards, holding
from gradclinic_worker.rules.case import Case
from gradclinic_worker.rules.rule import Diagnosis, rule
from gradclinic_worker.wording import format_bytes

_BROKEN = """
    import torch

    summaries = []
    for batch in range(40):
        hidden = torch.randn(256, 512)
        summaries.append(hidden[0])
    print(torch.stack(summaries).shape)
"""
_MENDED = _BROKEN.replace("hidden[0]", "hidden[0].clone()")
_MIN_HIDDEN_FACTOR = 4
_MIN_GARBAGE_PASSES = 8


@rule("tensor-retained", "Memory", "Tensors pile up", _BROKEN, _MENDED)
def check(case: Case) -> Iterator[Diagnosis]:
    """A container keeps a tensor from every pass. If that tensor is a slice, it keeps the whole
    tensor that it was cut from, also after `.numpy()`. If nothing ever reads the old ones, as with
    a hook that appends each activation, they are simply lost memory. Objects in a reference cycle
    keep their tensors until Python's collector happens to run.

    Store a copy of a slice, and clear or bound the container. Results that are collected and then
    used are left alone, as are caches and buffers of a bounded length.
    """
    yield from _garbage(case)
    for holder in case.growing_holders:
        last, name = holder.last, holding.name_of(holder)
        if (
            holder.is_chained
            or holding.reached_bytes(case, holder) < hoards.MIN_BYTES
            or holding.leaks_graphs(case, holder)
            or holder.last.own_bytes <= holder.first.own_bytes
        ):
            continue
        spot = holding.stored_at(case, holder) or holder.climb
        is_fatal = case.run.outcome == "out-of-memory"
        is_large = last.own_bytes * 2 > case.run.memory.peak_bytes
        proposals = []
        if last.own_bytes > _MIN_HIDDEN_FACTOR * last.visible_bytes:
            title = (
                f"{name} holds {holding.amount(case, last.visible_bytes)} of slices, which pin "
                f"{holding.amount(case, last.own_bytes)}."
            )
            copy = ".copy()" if last.arrays else ".clone()"
            advice = f"A slice keeps the whole tensor that it was cut from. Store a `{copy}`."
            if last.arrays:
                advice += " `.numpy()` shares the tensor's memory, and copies nothing."
            changes = holding.wrap_stored(case, holder, spot, "{}" + copy)
            proposals = [Proposal("Store a copy of the slice", changes, "results")]
        elif is_large and is_fatal:
            title = f"{name} keeps a tensor from every pass, until memory runs out."
            advice = "Keep a summary of each, or only the latest few."
        elif not last.nodes and hoards.is_hoard(case, holder):
            title = (
                f"{name} keeps a tensor from every pass, and the old ones are never read: a leak."
            )
            advice = "Clear it, or keep only the latest."
            proposals = hoards.ways_to_let_go(case, spot)
        else:
            continue
        yield Diagnosis(
            holding.severity(case),
            spot,
            "kept here",
            title,
            f"{holding.growth_sentence(case, holder)} {advice}",
            [(holder.climb, "allocated here")],
            holding.figures(case, holder),
            proposals=proposals,
        )


def _garbage(case: Case) -> Iterator[Diagnosis]:
    """A line's tensors piled up, and it was the cycle collector that freed them."""
    facts = case.run.memory_facts
    collected = dict(facts.collected_bytes)
    for climb in facts.byte_climbs[:1] if "grad-cycle" not in case.codes_found else ():
        is_heavy = climb.most >= max(hoards.MIN_BYTES, case.run.memory.peak_bytes // 2)
        if (
            is_heavy
            and climb.rises >= _MIN_GARBAGE_PASSES
            and collected.get(climb.spot, 0) >= climb.most // 2
        ):
            yield Diagnosis(
                holding.severity(case),
                climb.spot,
                "freed only by the cycle collector",
                "These tensors are caught in reference cycles, and up to "
                f"{format_bytes(climb.most)} of them wait for Python's collector.",
                "Something that holds them also refers to itself: a bound method, a closure or "
                "a caught exception. The collector counts objects, not bytes, so break the "
                "cycle.",
                evidence={"held_bytes": climb.most, "collected_bytes": collected[climb.spot]},
            )
