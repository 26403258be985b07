"""What the rules about growing memory share."""

import itertools
import re

from gradclinic_worker.fixes import edits
from gradclinic_worker.fixes.edits import Edit, Proposal
from gradclinic_worker.report import Figure, Severity
from gradclinic_worker.rules.case import Case
from gradclinic_worker.trace.lenses import GrowingHolder
from gradclinic_worker.wording import counted, format_bytes, sentence_case

_MIN_PASSES = 3
# A graph that never meets a backward may be a model's own unrolling, so it has to weigh something.
_MIN_IDLE_BYTES = 500_000
_MIN_IDLE_NODES = 300
_BEYOND_PEAK = 1.5
_MAX_BRIEF_BYTES = 4_000_000


def severity(case: Case) -> Severity:
    return "error" if case.run.outcome == "out-of-memory" else "warning"


def is_spent(holder: GrowingHolder) -> bool:
    """Backward has been through most of what it holds, and is done with it."""
    return holder.last.spent_nodes * 4 > holder.last.nodes and holder.backwards_meanwhile > 1


def is_recurrent(holder: GrowingHolder) -> bool:
    """Each pass computes from the last one's result. A running total only adds to it."""
    return holder.last.depth - holder.first.depth >= max(_MIN_PASSES, holder.passes // 2)


def is_brief_unrolling(case: Case, holder: GrowingHolder) -> bool:
    """A light recurrence, as in sampling a line of text. An object's state would go on growing."""
    return (
        case.run.outcome == "ok"
        and is_recurrent(holder)
        and not holder.backwards_meanwhile
        and holder.last.weight < _MAX_BRIEF_BYTES
        and "." not in holder.name
    )


def is_gradient(holder: GrowingHolder) -> bool:
    return holder.name.endswith(".grad")


def leaks_graphs(case: Case, holder: GrowingHolder) -> bool:
    if is_gradient(holder) and "grad-cycle" in case.codes_found:
        return False
    return piles_up_graphs(holder) and not is_brief_unrolling(case, holder)


def piles_up_graphs(holder: GrowingHolder) -> bool:
    """No one later backward consumes the graphs that it piles up."""
    last = holder.last
    if (
        last.nodes <= holder.first.nodes
        or holder.passes < _MIN_PASSES
        or holder.consumed_share >= 0.5
    ):
        return False
    if holder.revisits and not holder.backwards_meanwhile:
        return False  # one graph, differentiated several times
    if is_spent(holder):
        return True
    is_heavy = last.saved_bytes >= _MIN_IDLE_BYTES or last.nodes >= _MIN_IDLE_NODES
    is_own_unrolling = holder.function == "forward" and not holder.name.startswith("self.")
    goes_through_layers = is_recurrent(holder) and last.weights > holder.first.weights
    return is_heavy and not (is_own_unrolling or goes_through_layers)


def per_pass(holder: GrowingHolder) -> tuple[int, float]:
    """Bytes and graph nodes."""
    passes = max(holder.passes, 1)
    return (holder.last.bytes - holder.first.bytes) // passes, (
        holder.last.nodes - holder.first.nodes
    ) / passes


def reached_bytes(case: Case, holder: GrowingHolder) -> int:
    """Its own tensors by the end. The replay of a run that timed out counts them long before."""
    climbs = [each for each in case.run.memory_facts.byte_climbs if each.spot == holder.climb]
    if case.run.outcome != "timeout" or not climbs:
        return holder.last.own_bytes
    gained_bytes = (holder.last.own_bytes - holder.first.own_bytes) // max(holder.passes, 1)
    return max(holder.last.own_bytes, min(gained_bytes * climbs[0].rises, climbs[0].most))


def growth_sentence(case: Case, holder: GrowingHolder) -> str:
    size_bytes, nodes = per_pass(holder)
    aside = ""
    memory = case.run.memory
    if holder.last.bytes > _BEYOND_PEAK * memory.peak_bytes and not memory.is_cut_short:
        owner = "the host's" if case.run.is_on_card else "NumPy's or another thread's"
        aside = f" The peak in this report leaves that out, as it is {owner} memory."
    if case.run.outcome == "timeout":  # it was counted long before the end
        added = counted(max(round(nodes), 1), "graph node") + ", of about a kilobyte each"
        added = added if size_bytes <= 1000 and nodes else format_bytes(size_bytes)
        return f"Each pass adds {added}. The run timed out, so its final size is not known.{aside}"
    if size_bytes <= 1000 and nodes:
        return (
            f"Each pass adds {counted(max(round(nodes), 1), 'graph node')}, of about a kilobyte "
            "each, and "
            f"{holder.last.nodes:,} were alive at once."
        )
    return (
        f"Each pass adds {format_bytes(size_bytes)}, up to {format_bytes(holder.last.bytes)} in "
        f"this run.{aside}"
    )


def figures(case: Case, holder: GrowingHolder) -> dict[str, Figure]:
    size_bytes, nodes = per_pass(holder)
    path = [holder.name.replace("`", "")] + ["graph"] * bool(holder.last.nodes)
    path += [f"{each.shape} saved on {case.line(each.spot)}" for each in holder.last.savers[:1]]
    when = "_early_in_the_run" if case.run.outcome == "timeout" else ""
    return {
        "held_by": " -> ".join(path),
        "bytes_per_iteration": max(size_bytes, 0),
        "nodes_per_iteration": round(nodes, 1),
        f"held_bytes{when}": holder.last.bytes,
        f"held_nodes{when}": holder.last.nodes,
    }


def savers(case: Case, holder: GrowingHolder) -> list[tuple[int, str]]:
    if case.run.outcome == "timeout":
        return [
            (each.spot, f"`{each.node}` saves a {each.shape} tensor on every pass")
            for each in holder.last.savers[:2]
        ]
    return [
        (each.spot, f"`{each.node}` saves {each.count:,} tensors, {format_bytes(each.bytes)}")
        for each in holder.last.savers[:2]
    ]


def made_at(holder: GrowingHolder) -> int:
    return holder.last.made.spot if holder.last.made else holder.climb


def stored_at(case: Case, holder: GrowingHolder) -> int:
    """The line that makes the container longer, or 0."""
    return holder.grew_at or _lengthening(case, holder)[0]


def wrap_stored(case: Case, holder: GrowingHolder, spot: int, template: str) -> list[Edit]:
    added_at, added = _lengthening(case, holder)
    if added and added_at == spot:
        return [edits.wrap_name(spot, added, template)]
    items = holder.last.items or [""] * (not holder.last.nodes)
    return [edits.wrap_stored(spot, template, item) for item in items]


def _lengthening(case: Case, holder: GrowingHolder) -> tuple[int, str]:
    """`name += (item,)` makes a new container, so the lens saw none grow."""
    name = re.escape(holder.name)
    pattern = rf"^\s*{name} *(?:\+=|= *{name} *\+) *[(\[](.+?),?[)\]]\s*$"
    return next(((spot, found[1]) for spot, found in case.lines_with(pattern)), (0, ""))


def own_line(case: Case, holder: GrowingHolder) -> int:
    """Where the function that has the variable computes it, or calls what does."""
    spots = holder.last.made.spots if holder.last.made and "." not in holder.name else []
    own = (each for each in spots[::-1] if case.function_around(each) == holder.function)
    at_top = spots[0] if spots and holder.function == "<module>" else made_at(holder)
    return next(own, at_top)


def is_in_loop(case: Case, spot: int) -> bool:
    headers = (each.lstrip() for each in case.headers_around(spot))
    own = itertools.takewhile(lambda header: not header.startswith("def "), headers)
    return any(re.match(r"(for|while)\b", header) for header in own)


def ways_without_grad(case: Case, holder: GrowingHolder) -> list[Proposal]:
    """Around the loop, or around a call that leads to it. A method comes last: it may be trained
    through, even if this script does not."""
    spots = holder.last.made.spots if holder.last.made else []
    own = own_line(case, holder)
    outwards = spots[: spots.index(own) + 1][::-1] if own in spots else []
    loop = next((each for each in outwards if is_in_loop(case, each)), None)
    if loop is None:
        return []

    def is_in_method(spot: int) -> bool:
        return any(each.lstrip().startswith("class ") for each in case.headers_around(spot))

    return [
        Proposal(
            f"Run this {'loop' if spot == loop else 'call'} without recording graphs",
            [edits.without_grad(spot, spot == loop)],
            "results",
        )
        for spot in sorted(outwards[outwards.index(loop) :][:3], key=is_in_method)
    ]


def amount(case: Case, size_bytes: int) -> str:
    """Of what a holder had at its last census."""
    return "at least " * (case.run.outcome == "timeout") + format_bytes(size_bytes)


def name_of(holder: GrowingHolder) -> str:
    is_phrase = holder.name.startswith("the ")
    return sentence_case(holder.name) if is_phrase else f"`{holder.name}`"
