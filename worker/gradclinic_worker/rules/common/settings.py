"""Where a script gives a library a setting, and whether the library is where it failed."""

from gradclinic_worker.analysis.context import Context
from gradclinic_worker.model.location import Location
from gradclinic_worker.source.nodes import NOTHING, Node, first
from gradclinic_worker.source.outline import Outline

_LIBRARIES = frozenset(
    ("accelerate", "lightning", "lightning_fabric", "peft", "pytorch_lightning", "timm", "trl")
) | {"diffusers", "torchmetrics", "torchvision", "transformers"}
_MAX_DEPTH = 4


def values_of(outline: Outline, *names: str) -> list[Node]:
    """Given as `name=x`, `config.name = x`, `{"name": x}` or `batch["name"] = x`."""
    found = [each.value for each in outline.find("keyword", *names)]
    stores = [each for each in outline.find("attribute", *names) if each.value.name != "self"]
    for key in outline.strings(*names):
        if key.role == "keys":
            found += [value for value, own in key.parent.entries.items() if own is key]
        elif key.role == "slice":
            stores.append(key.parent)
    found += [each.parent.value for each in stores if each.role == "target"]
    return sorted(filter(None, found), key=lambda each: each.at)


def value_for(outline: Outline, at: Location, *names: str) -> Node:
    """The one that reaches the statement on a line, or else the only one."""
    values, feeding = values_of(outline, *names), statements_feeding(outline, at)
    near = (value for each in feeding for value in values if value.statement is each)
    return first(near) or first(values if len(values) == 1 else ())


def any_value_for(outline: Outline, at: Location, *names: str) -> Node:
    """Like `value_for`. Of several that may reach the line, it gives the first."""
    return value_for(outline, at, *names) or first(values_of(outline, *names))


def statements_feeding(outline: Outline, at: Location) -> list[Node]:
    """The line's own, and those that assign the names that it reads. The nearest come first."""
    found = layer = [outline.statement_at(at)]
    for _ in range(_MAX_DEPTH):
        read = (node for each in layer for node in each.find(None) if node.name)
        earlier = (definition_of(outline, node) for node in read if not node.is_stored)
        layer = [each for each in dict.fromkeys(earlier) if each and each not in found]
        found = [*found, *layer]
    return found


def definition_of(outline: Outline, name: Node) -> Node:
    """The last assignment of a variable before it is read, or its only one."""
    stores = [each for each in outline.assignments(name.name) if not each.word]
    own = [e for e in stores if e.scope is name.scope and e.number < name.statement.number]
    return first(own[::-1]) or first(stores if len(stores) == 1 else ())


def number_of(outline: Outline, value: Node) -> int | None:
    """Of a whole number that is written out, there or where its variable is assigned."""
    if value.name:
        value = definition_of(outline, value).value
    return value.integer


def place_to_edit(outline: Outline, value: Node) -> Node:
    """A variable that is there for this setting alone is changed where it is assigned."""
    is_only_use = value.kind == "name" and len(outline.uses(value.name)) == 2
    return (definition_of(outline, value).value if is_only_use else NOTHING) or value


def failing_library(context: Context) -> str:
    """The one that the script's last line had called when the error came, if any."""
    frames = context.error.frames if context.error else []
    last_own = max((index for index, each in enumerate(frames) if each.at), default=-1)
    packages = (each.file.partition("/")[0] for each in frames[last_own + 1 :])
    return next((each for each in packages if each in _LIBRARIES), "")
