"""Finds an idiom, however it is spelled and over however many lines, and says it another way."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import libcst as cst

from gradclinic_worker.edits.rewriting.forms import Form, form_of
from gradclinic_worker.edits.rewriting.precedence import parenthesise_children
from gradclinic_worker.edits.rewriting.script import Script, code_of, descendants, is_code, require
from gradclinic_worker.edits.rewriting.statements import assigned_names
from gradclinic_worker.edits.rewriting.templates import fill

_PATTERN_MODULES = frozenset(("torch", "F", "np", "random"))
_COMMUTATIVE = ("add", "mul")


@dataclass(frozen=True)
class _Match:
    bound: dict[str, cst.BaseExpression] = field(default_factory=dict)
    seen_through: dict[cst.Name, cst.Assign] = field(default_factory=dict)
    """Variables that stand for a part of the idiom, with what assigned them."""


def restate(script: Script, line: int, idioms: Sequence[Sequence[str]]) -> None:
    """Every occurrence that the line takes part in. A variable that nothing reads any more goes."""
    statement = script.statement_at(line)
    siblings = script.siblings(statement)
    patterns = [(cst.parse_expression(old), new) for old, new in idioms]
    done: set[cst.CSTNode] = set()
    matches: list[_Match] = []
    later = (node for each in siblings[siblings.index(statement) :] for node in descendants(each))
    for node in later:
        if node in done or isinstance(node, cst.Name) or not isinstance(node, cst.BaseExpression):
            continue
        for pattern, replacement in patterns:
            found = _match(script, pattern, node, _Match())
            parts = [node, *found.seen_through.values()] if found else []
            if found and any(line in script.lines_of(each) for each in parts):
                _replace(script, node, replacement, found)
                done.update(descendants(node))
                matches.append(found)
                break
    require(matches)
    _drop_unread(script, matches)


def _match(
    script: Script, pattern: cst.BaseExpression, node: cst.BaseExpression, so_far: _Match
) -> _Match | None:
    if _is_hole(pattern):
        hole = code_of(fill("{}", pattern))
        if hole not in so_far.bound:
            return _Match({**so_far.bound, hole: node}, so_far.seen_through)
        return so_far if _are_equal(so_far.bound[hole], node) else None
    wanted = form_of(pattern, _PATTERN_MODULES)
    if wanted is None:
        return so_far if _are_equal(pattern, node) else None
    if isinstance(node, cst.Name) and (store := _definition(script, node)) is not None:
        inner = _Match(so_far.bound, {**so_far.seen_through, node: store})
        return _match(script, pattern, store.value, inner)
    given = form_of(node, script.imported_names)
    return None if given is None else _match_forms(script, wanted, given, so_far)


def _match_forms(script: Script, wanted: Form, given: Form, so_far: _Match) -> _Match | None:
    shapes = [(f.operation, len(f.operands), set(f.options)) for f in (wanted, given)]
    if shapes[0] != shapes[1]:
        return None
    options = [(wanted.options[name], given.options[name]) for name in wanted.options]
    for step in (1, -1) if wanted.operation in _COMMUTATIVE else (1,):
        found: _Match | None = so_far
        for pattern, node in (*zip(wanted.operands, given.operands[::step], strict=True), *options):
            found = found and _match(script, pattern, node, found)
        if found:
            return found
    return None


def _definition(script: Script, name: cst.Name) -> cst.Assign | None:
    """The assignment above it in its block, if the value could as well be computed here."""
    statement = script.statement_of(name)
    siblings = script.siblings(statement)
    rebound: set[str] = set()
    for earlier in reversed(siblings[: siblings.index(statement)]):
        action = earlier.body[0] if isinstance(earlier, cst.SimpleStatementLine) else None
        if not isinstance(action, cst.Assign) or not isinstance(action.targets[0].target, cst.Name):
            rebound |= script.names_in(earlier)  # it may write to any of them in place
        else:
            if code_of(action.targets[0].target) == name.value:
                inputs = script.names_in(action.value) - script.imported_names
                return None if rebound & inputs else action
            rebound |= assigned_names(script, earlier)
        if name.value in rebound:
            return None
    return None


def _replace(script: Script, node: cst.BaseExpression, replacement: str, found: _Match) -> None:
    new: Any = cst.parse_expression(replacement).visit(_Filler(found.bound))
    is_spread = "\n" in code_of(new)
    script.change(
        node, lambda old: new.with_changes(lpar=old.lpar, rpar=old.rpar) if is_spread else new
    )


def _drop_unread(script: Script, matches: list[_Match]) -> None:
    """A call, such as a model's, must not come to be made twice."""
    seen = {name: store for each in matches for name, store in each.seen_through.items()}
    for store in set(seen.values()):
        target = store.targets[0].target
        variables = script.variables_in(script.scope_of(store))
        parts = set(descendants(store))
        # In a loop, what stands above it runs after it too.
        start = script.lines_of(script.loop_around(store) or store)[0]
        reads = [
            each
            for each in variables
            if each.deep_equals(target) and each not in parts and script.lines_of(each)[0] >= start
        ]
        is_unread = all(each in seen for each in reads)
        if code_of(target) in script.names_in(store.value):  # the idiom needs its earlier value
            require(not _is_read_by_a_function(script, store))
            require(is_unread and script.loop_around(store) is None)
        calls = [
            node
            for each in matches
            for node in each.bound.values()
            if node in parts and any(isinstance(inner, cst.Call) for inner in descendants(node))
        ]
        require(not calls or (is_unread and len(calls) == len(set(calls))))
        if is_unread and not _is_read_by_a_function(script, store):
            script.removed.add(script.statement_of(store))


def _is_read_by_a_function(script: Script, store: cst.Assign) -> bool:
    """One that is defined above it may still be called after it."""
    name, scope = code_of(store.targets[0].target), script.scope_of(store)
    functions = (each for each in descendants(scope) if isinstance(each, cst.FunctionDef))
    return any(each is not scope and name in script.names_in(each) for each in functions)


def _is_hole(node: cst.CSTNode) -> bool:
    return isinstance(node, cst.Name) and len(node.value) == 1 and node.value in "ABDNPX"


def _are_equal(one: cst.BaseExpression, other: cst.BaseExpression) -> bool:
    if isinstance(one, cst.Integer | cst.Float) and isinstance(other, cst.Integer | cst.Float):
        return one.evaluated_value == other.evaluated_value
    return is_code(one, code_of(other))


class _Filler(cst.CSTTransformer):
    def __init__(self, bound: dict[str, cst.BaseExpression]) -> None:
        super().__init__()
        self._bound = bound

    def on_leave(self, original_node: Any, updated_node: Any) -> Any:
        if _is_hole(updated_node):
            return fill("{}", self._bound[updated_node.value])
        return parenthesise_children(updated_node)
