"""Follows a value through the statements, for when it has left torch and has no lineage."""

import re

from gradclinic_worker.model.location import Location
from gradclinic_worker.source.nodes import Node
from gradclinic_worker.source.outline import Outline

_MAX_STATEMENTS = 5000
_PASSES = 3

_CONTAINERS = ("list", "dict", "deque", "defaultdict", "OrderedDict")
_WITHOUT_GRAPH = ("item", "detach", "tolist", "len")
_WRITES = ("append", "appendleft", "extend", "insert", "update", "clear")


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


def holders_of_graph(outline: Outline, variable: str) -> set[str]:
    """The names that may get its tensors with their graphs, also as parameters."""
    read = {each: _words(each) for each in outline.statements[:_MAX_STATEMENTS]}
    functions = outline.find("def")
    found, names = set[Node](), {_last_word(variable)}
    for each in [*read] * _PASSES:
        if each not in found and read[each] & names and passes_graph_on(each, names):
            found.add(each)
            called = {call.word for call in each.calls()}
            callees = (function for function in functions if function.word in called)
            given = {e.word for function in callees for e in function.find("parameter")}
            names |= _written(each) | (given - {"self"})
    return names


def passes_graph_on(code: Node, names: set[str]) -> bool:
    uses = (e for e in code.find(None) if e.word in names and not e.is_stored)
    return any(
        not any(e.is_called(*_WITHOUT_GRAPH) for e in each.ancestors() if not e.is_statement)
        for each in uses
    )


def _last_word(variable: str) -> str:
    return re.sub(r"\[.*?\]", "", variable).rpartition(".")[2]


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


def is_only_filled(outline: Outline, container: str, *, may_peek: bool = False) -> bool:
    """No line of the script reads it. With `may_peek`, one may read its length or latest items."""
    uses = outline.find(None, _last_word(container))
    return any(each.is_stored for each in uses) and all(_fills(each, may_peek) for each in uses)


def _fills(use: Node, may_peek: bool) -> bool:
    user = use.parent
    if use.is_stored:
        assignment = use.statement
        value, targets = assignment.value, assignment.parts("target")
        if user.kind == value.kind == "tuple" and len(user.children) == len(value.children):
            value = value.children[user.children.index(use)]
        elif user is not assignment:
            return False
        is_new = value.kind in ("list", "dict") or value.is_called(*_CONTAINERS)
        # With a second target it has a second name.
        return assignment.kind == "assignment" and len(targets) == 1 and is_new
    if user.kind == "item" and use.role == "value":
        key = user.part("slice")
        latest = key.part("lower") if key.kind == "slice" else key
        is_peek = (latest.integer or 0) < 0
        return user.is_stored or (may_peek if is_peek else _fills(user, may_peek))
    if user.kind == "attribute" and user.role == "func":
        gives_part = user.word == "setdefault"
        return _fills(user.parent, may_peek) if gives_part else user.is_called(*_WRITES)
    is_tested = use.role == "test" or (user.word in ("and", "or") and user.role == "test")
    return may_peek and (is_tested or (user.kind == "call" and user.word == "len"))
