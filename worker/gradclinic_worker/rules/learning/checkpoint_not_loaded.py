from collections.abc import Iterator
from itertools import takewhile

from gradclinic_worker import edits
from gradclinic_worker.analysis.context import Context
from gradclinic_worker.rules.common.hypotheses import change
from gradclinic_worker.rules.rule import Problem, rule
from gradclinic_worker.source.nodes import Node, first
from gradclinic_worker.trace.learning import PartialLoad, States
from gradclinic_worker.trace.lens import StateLens

_BROKEN = """
    import torch

    trained = torch.nn.ModuleDict({"module": torch.nn.Linear(4, 2)})
    model = torch.nn.Linear(4, 2)
    model.load_state_dict(trained.state_dict(), strict=False)
"""
_FIXED = _BROKEN.replace("trained.state_dict(), strict=False", "trained.module.state_dict()")


@rule("checkpoint-not-loaded", "A checkpoint does not load", _BROKEN, _FIXED)
def check(context: Context) -> Iterator[Problem]:
    """With `strict=False`, `load_state_dict` skips every key that it does not know, and raises no
    error. If the keys have a prefix such as `module.` or `_orig_mod.`, no weight is loaded, and the
    model keeps its random values.

    Rename the keys so that they match the model's. A checkpoint is not reported if it only lacks a
    new last layer, or only has extra layers.
    """
    states = (context.run.trace.facts(StateLens) if context.ran_through else None) or States()
    for stack in states.own_loads:
        yield from _filtered_away(context, context.outline.expression_at(stack))
    for load in states.loads:
        renaming, is_nothing_loaded = _renaming(load), load.missing_count == load.weights
        if not (renaming or is_nothing_loaded):
            continue
        call = context.outline.expression_at(load.stack)
        if is_nothing_loaded and not renaming and _reads_result(call):
            continue
        proposals = []
        if renaming and call.is_called("load_state_dict"):
            edit = edits.WrapArgument(call, "state_dict", 0, renaming[1])
            proposals = [change(renaming[0], edit)]
        given = f"`{load.unexpected[0].key}`" if load.unexpected else "no such name"
        yield Problem(
            "warning",
            load.stack.at,
            "skips the keys that it does not know",
            "No weight is loaded from the checkpoint, so the model keeps the values that it had."
            if is_nothing_loaded
            else f"{load.missing_count} of the model's {load.weights} weights are not loaded, "
            "although the checkpoint has them under other names.",
            f"The model asks for `{load.missing[0].key}`, and the checkpoint has {given}. "
            "`strict=False` hides that error. Rename the keys so that they match the model's.",
            evidence={"weights": load.weights, "not_loaded": load.missing_count},
            proposals=proposals,
        )


def _filtered_away(context: Context, load: Node) -> Iterator[Problem]:
    """The script updates the model's own state with the names that match, and none does."""
    name = first(load.arguments).name
    updates = load.scope.whole.calls("update", on=name) if name else []
    for update in [each for each in updates if each.at < load.at][-1:]:
        yield Problem(
            "warning",
            load.at,
            "loads the model's own weights",
            "No weight is loaded from the checkpoint, so the model keeps the values that it had.",
            f"`{name}` is the model's own state, and `update` replaced nothing in it, as no name "
            "matches. Print the names on both sides, and look for a prefix such as `module.`.",
            [(update.at, "finds no name that matches")],
        )


def _reads_result(call: Node) -> bool:
    """The script tests what is missing, so it knows."""
    return call.parent.kind != "expression" and any(
        each.has("missing*", "unexpected*") for each in call.scope.whole.find("if")
    )


def _renaming(load: PartialLoad) -> tuple[str, str] | None:
    """A summary and a template for the edit that gives the model the checkpoint's weights."""
    if inner := next((each for each in load.unexpected if each.is_state), None):
        is_clear = inner.key.isidentifier() and load.missing_count == load.weights
        return (
            (f"Load the checkpoint's `{inner.key}`", f'{{}}["{inner.key}"]') if is_clear else None
        )
    shapes = {each.key: each.shape for each in load.unexpected}
    wanted = load.missing[0]
    for key in (each.key for each in load.unexpected if each.shape == wanted.shape):
        old, new = _differing_starts(key, wanted.key)
        renamed = [(old + each.key.removeprefix(new), each.shape) for each in load.missing]
        matches = sum(name in shapes and shapes[name] == shape for name, shape in renamed)
        # Another head of the same size is no prefix. It is a small part, and has a new name.
        is_most = 2 * matches > load.weights or (not (old and new) and matches > 1)
        if is_most and (old + new).replace(".", "_").isidentifier():
            name = f'key.replace("{old}", "{new}", 1)' if old else f'"{new}" + key'
            template = f"{{{name}: value for key, value in {{}}.items()}}"
            if old and new:
                return f"Rename `{old}` to `{new}` in the checkpoint", template
            return (
                f"Take `{old}` out of" if old else f"Put `{new}` before"
            ) + " each name", template
    return None


def _differing_starts(one: str, other: str) -> tuple[str, str]:
    """`module.` and nothing, for `module.fc.bias` and `fc.bias`."""
    parts = [each.split(".") for each in (one, other)]
    pairs = zip(parts[0][::-1], parts[1][::-1], strict=False)
    shared = len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
    old, new = ("".join(f"{e}." for e in each[: len(each) - shared]) for each in parts)
    return old, new
