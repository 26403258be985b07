"""What the rules about growing memory share."""

from gradclinic_worker import edits
from gradclinic_worker.analysis import later_work
from gradclinic_worker.analysis.context import Context
from gradclinic_worker.edits import Edit, Proposal
from gradclinic_worker.model.location import NOWHERE, Location
from gradclinic_worker.model.report import Figure, Severity
from gradclinic_worker.model.wording import counted, format_bytes, sentence_case
from gradclinic_worker.trace.replays import GrowingHolder

_MIN_PASSES = 3
# A graph that never meets a backward may be a model's own unrolling, so it has to weigh something.
_MIN_IDLE_BYTES = 500_000
_MIN_IDLE_NODES = 300
_BEYOND_PEAK = 1.5
_MAX_BRIEF_BYTES = 4_000_000


def severity(context: Context) -> Severity:
    return "error" if context.run.outcome == "out-of-memory" else "warning"


def is_spent(holder: GrowingHolder) -> bool:
    """Backward has been through most of what it holds, and is done with it."""
    return holder.last.spent_nodes * 4 > holder.last.nodes and holder.backwards_meanwhile > 1


def is_recurrent(holder: GrowingHolder) -> bool:
    """Each pass computes from the last one's result. A running total only adds to it."""
    return holder.last.depth - holder.first.depth >= max(_MIN_PASSES, holder.passes // 2)


def is_brief_unrolling(context: Context, holder: GrowingHolder) -> bool:
    """A light recurrence, as in sampling a line of text. An object's state would go on growing."""
    return (
        context.run.outcome == "ok"
        and is_recurrent(holder)
        and not holder.backwards_meanwhile
        and holder.last.weight < _MAX_BRIEF_BYTES
        and "." not in holder.name
    )


def is_gradient(holder: GrowingHolder) -> bool:
    return holder.name.endswith(".grad")


def leaks_graphs(context: Context, holder: GrowingHolder) -> bool:
    if is_gradient(holder) and context.is_explained:
        return False
    return piles_up_graphs(context, holder) and not is_brief_unrolling(context, holder)


def piles_up_graphs(context: Context, holder: GrowingHolder) -> bool:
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
    is_heavy = last.saved_bytes >= _MIN_IDLE_BYTES or last.nodes >= _MIN_IDLE_NODES
    is_own_unrolling = holder.function == "forward" and not holder.name.startswith("self.")
    goes_through_layers = is_recurrent(holder) and last.weights > holder.first.weights
    is_idle = is_heavy and not (is_own_unrolling or goes_through_layers)
    return (is_spent(holder) or is_idle) and not _awaits_backward(context, holder)


def _awaits_backward(context: Context, holder: GrowingHolder) -> bool:
    """A graph that a backward has met already waits for another only as an inner step."""
    if not context.run.has_code_left:
        return False
    if (is_spent(holder) or holder.revisits) and not context.outline.has("create_graph"):
        return False
    return later_work.may_use_graph_of(context, holder.name)


def per_pass(holder: GrowingHolder) -> tuple[int, float]:
    """Bytes and graph nodes."""
    passes = max(holder.passes, 1)
    return (holder.last.bytes - holder.first.bytes) // passes, (
        holder.last.nodes - holder.first.nodes
    ) / passes


def reached_bytes(context: Context, holder: GrowingHolder) -> int:
    """Its own tensors by the end. The replay of a run that timed out counts them long before."""
    climbs = [each for each in context.run.memory_facts.byte_climbs if each.at == holder.climb]
    if context.run.outcome != "timeout" or not climbs:
        return holder.last.own_bytes
    gained_bytes = (holder.last.own_bytes - holder.first.own_bytes) // max(holder.passes, 1)
    return max(holder.last.own_bytes, min(gained_bytes * climbs[0].rises, climbs[0].most))


def growth_sentence(context: Context, holder: GrowingHolder) -> str:
    size_bytes, nodes = per_pass(holder)
    aside = ""
    memory = context.run.memory
    if holder.last.bytes > _BEYOND_PEAK * memory.peak_bytes and not memory.is_cut_short:
        owner = "on the CPU" if context.run.is_on_gpu else "used by NumPy or by another thread"
        aside = f" The peak in this report does not include this memory, because it is {owner}."
    if context.run.outcome == "timeout":  # it was counted long before the end
        added = counted(max(round(nodes), 1), "graph node") + ", of about a kilobyte each"
        added = added if size_bytes <= 1000 and nodes else format_bytes(size_bytes)
        return (
            f"Each iteration adds {added}. The run reached its time limit, so the final size is "
            f"not known.{aside}"
        )
    if size_bytes <= 1000 and nodes:
        return (
            f"Each iteration adds {counted(max(round(nodes), 1), 'graph node')}, of about a "
            f"kilobyte each. Up to {holder.last.nodes:,} nodes were in memory at the same time."
        )
    return (
        f"Each iteration adds {format_bytes(size_bytes)}, up to {format_bytes(holder.last.bytes)} "
        f"in this run.{aside}"
    )


def figures(context: Context, holder: GrowingHolder) -> dict[str, Figure]:
    size_bytes, nodes = per_pass(holder)
    path = [holder.name.replace("`", "")] + ["graph"] * bool(holder.last.nodes)
    path += [f"{each.shape} saved on {context.line(each.at)}" for each in holder.last.savers[:1]]
    when = "_early_in_the_run" if context.run.outcome == "timeout" else ""
    return {
        "held_by": " -> ".join(path),
        "bytes_per_iteration": max(size_bytes, 0),
        "nodes_per_iteration": round(nodes, 1),
        f"held_bytes{when}": holder.last.bytes,
        f"held_nodes{when}": holder.last.nodes,
    }


def savers(context: Context, holder: GrowingHolder) -> list[tuple[Location, str]]:
    if context.run.outcome == "timeout":
        return [
            (each.at, f"`{each.node}` saves a {each.shape} tensor in every iteration")
            for each in holder.last.savers[:2]
        ]
    return [
        (each.at, f"`{each.node}` saves {each.count:,} tensors, {format_bytes(each.bytes)}")
        for each in holder.last.savers[:2]
    ]


def made_at(holder: GrowingHolder) -> Location:
    return holder.last.made.at if holder.last.made else holder.climb


def stored_at(context: Context, holder: GrowingHolder) -> Location:
    """The line that makes the container longer, if there is one."""
    return holder.grew_at or _lengthening(context, holder)[0]


def forms_without_graph(*holders: GrowingHolder) -> list[tuple[str, list[str]]]:
    """Each template, with the variables that it turns into plain numbers."""
    detached: tuple[str, list[str]] = ("{}.detach()", [])
    if any(each.last.shape != [] for each in holders):
        return [detached]
    # Some losses keep the memory of all their terms.
    return [("{}.item()", [each.name for each in holders]), detached, ("{}.detach().clone()", [])]


def wrap_stored(context: Context, holder: GrowingHolder, at: Location, template: str) -> list[Edit]:
    added_at, added = _lengthening(context, holder)
    if added and added_at == at:
        return [edits.WrapName(at, added, template)]
    items = holder.last.items or [""] * (not holder.last.nodes)
    return [edits.WrapStored(at, template, item) for item in items]


def _lengthening(context: Context, holder: GrowingHolder) -> tuple[Location, str]:
    """`name += (item,)` makes a new container, so the lens saw none grow."""
    for each in context.outline.assignments(holder.name):
        operator, added = each.update
        if operator == "+" and added.kind in ("list", "tuple") and len(added.children) == 1:
            return each.at, added.children[0].code
    return NOWHERE, ""


def own_line(context: Context, holder: GrowingHolder) -> Location:
    """Where the function that has the variable computes it, or calls what does."""
    locations = holder.last.made.locations if holder.last.made and "." not in holder.name else []
    own = (
        each for each in locations[::-1] if context.outline.function_around(each) == holder.function
    )
    at_top = locations[0] if locations and holder.function == "<module>" else made_at(holder)
    return next(own, at_top)


def ways_without_grad(context: Context, holder: GrowingHolder) -> list[Proposal]:
    """Around the loop, or around a call that leads to it. A method comes last: it may be trained
    through, even if this script does not."""
    locations = holder.last.made.locations if holder.last.made else []
    own = own_line(context, holder)
    outwards = locations[: locations.index(own) + 1][::-1] if own in locations else []
    loop = next((each for each in outwards if context.outline.statement_at(each).loop), None)
    if loop is None:
        return []

    def is_in_method(at: Location) -> bool:
        return any(each.kind == "class" for each in context.outline.statement_at(at).blocks)

    return [
        Proposal(
            f"Run this {'loop' if at == loop else 'call'} without recording graphs",
            [edits.WithoutGrad(at, at == loop)],
            "results",
        )
        for at in sorted(outwards[outwards.index(loop) :][:3], key=is_in_method)
    ]


def amount(context: Context, size_bytes: int) -> str:
    """Of what a holder had at its last measurement."""
    return "at least " * (context.run.outcome == "timeout") + format_bytes(size_bytes)


def name_of(holder: GrowingHolder) -> str:
    is_phrase = holder.name.startswith("the ")
    return sentence_case(holder.name) if is_phrase else f"`{holder.name}`"
