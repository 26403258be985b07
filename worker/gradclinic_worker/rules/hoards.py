"""Containers whose old tensors nothing will read, and the ways to let go of them."""

import re

from gradclinic_worker.fixes import edits
from gradclinic_worker.fixes.edits import Proposal
from gradclinic_worker.rules import holding
from gradclinic_worker.rules.case import Case
from gradclinic_worker.trace.lenses import GrowingHolder

MIN_BYTES = 4_000_000
# A line that runs this much longer than its memory rises has met a bound.
_LEVEL_AFTER = 1.25


def is_hoard(case: Case, holder: GrowingHolder) -> bool:
    """It is most of the script's memory, and has no use. What NumPy reads cannot be seen."""
    attributed_bytes = sum(each.peak_bytes for each in case.run.memory.lines if each.line)
    return holding.reached_bytes(case, holder) >= max(MIN_BYTES, attributed_bytes // 2) and not (
        holder.is_read
        or holder.is_store
        or holder.last.arrays
        or _has_levelled_off(case, holder)
        or _could_be_read(case, holder)
    )


def _has_levelled_off(case: Case, holder: GrowingHolder) -> bool:
    facts = case.run.memory_facts
    return "stopped" not in facts.gaps and any(
        each.spot == holder.climb and holder.climb_hits > _LEVEL_AFTER * each.last_hit + 1
        for each in facts.byte_climbs
    )


def _could_be_read(case: Case, holder: GrowingHolder) -> bool:
    """The script looks items up in it, or gives it out as a result, whatever this run came to."""
    name = re.escape(holder.name.rpartition(".")[2])
    by_key = rf"\b{name}(\.get\(|\[(?!-?\d+\]|:)(?!.*\] *=(?!=)))"
    searched = rf"(\bin |\b(sample|choices?)\()[\w.]*\b{name}\b(?!\[)"
    returns = case.lines_with(rf"\breturn (\w+, *)*{name} *(,|$)")
    return any(case.lines_with(f"{by_key}|{searched}")) or any(
        case.function_around(spot) == holder.function for spot, _ in returns
    )


def ways_to_let_go(case: Case, spot: int) -> list[Proposal]:
    """A hook that is registered again and again is the fault, where there is one."""
    hooks = [each for each, _ in case.lines_with(r"^\s.*\.register_\w*hook\(")]
    ways = [("Remove the hook after use", edits.remove_hook(each)) for each in hooks[:2]]
    if stored := re.search(r"([\w.\[\]'\"]+)\.append\(", case.text(spot)[:300]):
        if case.text(spot).lstrip().startswith(stored[0]):
            ways.append(
                ("Keep only the latest", edits.insert(f"del {stored[1]}[:-1]", "after", spot))
            )
        clearing = edits.insert(f"{stored[1]}.clear()", "loop-start", case.backward_spot)
        ways.append(("Start each step with an empty list", clearing))
    return [Proposal(summary, [edit], "results") for summary, edit in ways]
