"""Lightning leaves it to the script to empty what it has collected during an epoch."""

import itertools

from gradclinic_worker import edits
from gradclinic_worker.analysis.context import Context
from gradclinic_worker.edits import Proposal
from gradclinic_worker.rules.common import growth, return_values
from gradclinic_worker.rules.memory import containers
from gradclinic_worker.rules.rule import FixRules, Problem
from gradclinic_worker.source.nodes import Node, first

# The first epoch of validation is a short check before training, so two would not show growth.
_EPOCHS = 3
_ENDINGS = ("on_*_epoch_end", "on_validation_end")
_SETUP = ("__init__", "setup")
_SUMMARIES = ("cat", "concat*", "*stack", "*ensor", "*array", "sum", "mean", "*_score")


def never_emptied(context: Context) -> Problem | None:
    for ending in context.outline.find("def", *_ENDINGS) if context.ran_through else ():
        methods = (e for e in ending.siblings if not e.is_called("__init__", "on_*_epoch_*"))
        filled = [
            use
            for method in methods
            for use in method.whole.find("attribute")
            if use.value.name == "self" and _is_filled(use) and _is_summed_up(ending, use.name)
        ]
        filled = [each for each in filled if not _is_emptied(context, each)]
        for function in return_values.of(context, ending.word, calls=_EPOCHS) if filled else ():
            if growing := [e for e in filled if _only_grows(function.lengths.get(e.word, []))]:
                return _problem(context, ending, growing, function.lengths[growing[0].word])
    return None


def _is_filled(use: Node) -> bool:
    is_called = use.role == "func" or use.parent.is_called("append", "extend", "update")
    return is_called or (use.is_stored and _adds_to_itself(use))


def _adds_to_itself(store: Node) -> bool:
    return store.statement.word == "+" or bool(store.statement.value.uses(store.name))


def _is_summed_up(function: Node, name: str) -> bool:
    """All of it. A history, of which each epoch reads the newest part, is another thing."""
    return any(
        each.role == "iter"
        or each.parent.is_called("compute", *_SUMMARIES)
        or each.parent.parent.is_called("zip")
        for each in function.whole.uses(name)
    )


def _only_grows(lengths: list[int]) -> bool:
    return len(lengths) >= _EPOCHS and all(a < b for a, b in itertools.pairwise(lengths))


def _is_emptied(context: Context, filled: Node) -> bool:
    """Anywhere, as the script may do it after more epochs than were watched."""
    return any(
        each.parent.is_called("clear", "pop", "reset")
        or (each.parent.kind == "item" and each.parent.role == "target")
        or (each.is_stored and not (_adds_to_itself(each) or each.scope.is_called(*_SETUP)))
        for each in context.outline.find("attribute", filled.word)
    )


def _emptying(ending: Node, filled: Node) -> str:
    if ending.whole.calls("compute", on=filled.name):
        return f"{filled.name}.reset()"
    if filled.statement.value.calls("cat") and filled.is_stored:
        return f"{filled.name} = {filled.name}[:0].clone()"
    return f"{filled.name}.clear()"


def _problem(context: Context, ending: Node, filled: list[Node], lengths: list[int]) -> Problem:
    name, last = filled[0].name, first(e for e in ending.parts("body")[::-1] if e.kind != "return")
    statements = dict.fromkeys(_emptying(ending, each) for each in filled)
    changes = [edits.Insert(last.at, "after", each) for each in statements]
    held = [each for each in context.growing_holders if each.name.endswith(filled[0].word)]
    is_large = bool(held) and growth.reached_bytes(context, held[0]) >= containers.MIN_BYTES
    return Problem(
        "warning",
        filled[0].at,
        "adds to it",
        f"`{name}` is never emptied, so it keeps the results of every epoch.",
        f"It held {lengths[1]:,} results at the end of one epoch, and {lengths[2]:,} at the end of "
        "the next. So each metric that is computed from it also includes all earlier epochs. "
        "Empty it at the end of each epoch.",
        [(ending.at, "reads it, and does not empty it")],
        growth.figures(context, held[0]) if held else {"held_by": name},
        proposals=[Proposal("Empty it after each epoch", changes, "forward")],
        fix_rules=FixRules("forward", lowers_peak=is_large),
    )
