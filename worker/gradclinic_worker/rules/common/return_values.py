"""What a function of the script gave back to the library that called it."""

from gradclinic_worker.analysis.context import Context
from gradclinic_worker.model.location import Location
from gradclinic_worker.source.nodes import Node, first
from gradclinic_worker.trace.lens import NoWorkersLens, ReturnLens
from gradclinic_worker.trace.library_calls import Returning

_LOADER_FILES = ("torch/utils/data/_utils/collate.py", "transformers/data/data_collator.py")


def of(context: Context, *functions: str, calls: int | None = None) -> list[Returning]:
    """Until one of them has returned `calls` times, or else until the script fails."""
    patience_s = context.audit_patience_s if context.error is None else float("inf")
    purpose = f"to see what `{functions[0]}` returns"
    found = context.look(purpose, ReturnLens(functions, calls), patience_s)
    return found.functions if found else []


def is_from_collate(context: Context) -> bool:
    errors = context.run.failure.errors if context.error else []
    return any(frame.file in _LOADER_FILES for each in errors for frame in each.frames)


def of_failed_batch(context: Context) -> list[Returning]:
    """The samples of a dataset, if the script failed as they were put together."""
    if not is_from_collate(context):
        return []
    lens = ReturnLens(("__getitem__", "__iter__"))
    found = context.replay("to see the dataset's samples", lens, NoWorkersLens()).facts(ReturnLens)
    return found.functions if found else []


def returned_at(context: Context, at: Location, key: str = "") -> Node:
    """The expression that the line returns, or its part with that key in a tuple or a dict."""
    value = first(context.outline.on_line(at).find("return")).value
    if value.kind == "tuple" and key.isdecimal():
        return first(value.children[int(key) :])
    named = (each for each, name in value.entries.items() if name.text == key[1:-1] != "")
    return first(named) or value
