"""Follows a value through the statements, for when it has left torch and has no lineage."""

from gradclinic_worker.model.location import Location
from gradclinic_worker.source.nodes import Node
from gradclinic_worker.source.outline import Outline

_MAX_STATEMENTS = 5000
_PASSES = 3


def of_line(outline: Outline, at: Location) -> set[Node]:
    """It, and the statements that may read what it computes. It ignores scopes, to miss none."""
    read = {each: _words(each) for each in outline.statements[:_MAX_STATEMENTS]}
    found = set(outline.statements_at(at))
    names = {name for each in found for name in _written(each)}
    for each in [*read] * _PASSES:
        if each not in found and read[each] & names:
            found.add(each)
            names |= _written(each)
    return found


def reach_a_backward(outline: Outline, at: Location) -> bool:
    return any(each.calls("backward") for each in of_line(outline, at))


def _words(node: Node) -> set[str]:
    return {each.word for each in node.find(None) if each.kind in ("name", "attribute")}


def _written(statement: Node) -> set[str]:
    if statement.find("return"):
        # A module is called under a name that the code does not tell.
        function = statement.scope.word
        return {"backward" if function in ("forward", "__call__") else function}
    stores = [
        *statement.parts("target"),
        *(e.receiver for e in statement.calls("append", "extend")),
    ]
    return {word for each in stores for word in _words(each)} - {"self"}
