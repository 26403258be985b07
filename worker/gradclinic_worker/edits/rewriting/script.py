"""A parsed script: finds the nodes that edits name, and collects what is to become of them."""

import ast
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from typing import Any, TypeVar

import libcst as cst
from libcst.metadata import CodeRange, MetadataWrapper, PositionProvider

from gradclinic_worker.edits.rewriting.precedence import parenthesise_children

Node = TypeVar("Node", bound=cst.CSTNode)
Statement = cst.SimpleStatementLine | cst.BaseCompoundStatement
Loop = cst.For | cst.While

_EMPTY = cst.Module([])


class NotApplicableError(Exception):
    """The code does not have the form that the edit needs."""


def require(condition: object) -> None:
    if not condition:
        raise NotApplicableError


def expect(node: object, kind: type[Node]) -> Node:
    if not isinstance(node, kind):
        raise NotApplicableError
    return node


def only(nodes: Sequence[Node]) -> Node:
    require(len(nodes) == 1)
    return nodes[0]


def descendants(node: cst.CSTNode) -> Iterator[cst.CSTNode]:
    """The node first, then what is in it, in the order of the text."""
    pending = [node]
    while pending:
        yield (current := pending.pop())
        pending += reversed(current.children)


@cache
def code_of(node: cst.CSTNode) -> str:
    return _EMPTY.code_for_node(node)


@cache
def plain_code(node: cst.CSTNode) -> str:
    """For searching: in one layout, without comments, and without strings of more than a word."""
    is_expression = isinstance(node, cst.BaseExpression)
    tree = ast.parse(f"({code_of(node)})" if is_expression else code_of(node))
    for each in ast.walk(tree):
        if isinstance(each, ast.Constant) and isinstance(each.value, str):
            each.value = each.value if re.fullmatch(r"[\w:]+", each.value) else ""
    return ast.unparse(tree)


def is_code(node: cst.CSTNode, code: str) -> bool:
    """Whether it is that expression, with whatever layout, brackets and quotes."""
    if not isinstance(node, cst.BaseExpression) or isinstance(node, cst.StarredElement):
        return False
    own, other = (ast.dump(ast.parse(f"({each})")) for each in (code_of(node), code))
    return own == other


def keyword_of(argument: cst.Arg) -> str | None:
    return argument.keyword.value if argument.keyword else None


def method_of(node: cst.CSTNode | None) -> str:
    """`step` for `a.b.step()`. Empty for anything that is no call of an attribute."""
    match node:
        case cst.Call(func=cst.Attribute(attr=name)):
            return name.value
    return ""


def may_return(statement: cst.CSTNode) -> bool:
    return any(isinstance(each, cst.Return) for each in descendants(statement))


@cache
def _parsed(text: str) -> tuple[cst.Module, list[cst.CSTNode], dict[cst.CSTNode, cst.CSTNode]]:
    """The tree, its nodes in the order of the text, and their parents. All proposals share it."""
    module = cst.parse_module(text)
    nodes: list[cst.CSTNode] = []
    parents: dict[cst.CSTNode, cst.CSTNode] = {}
    pending: list[cst.CSTNode] = [module]
    while pending:
        nodes.append(node := pending.pop())
        children = node.children
        parents.update(dict.fromkeys(children, node))
        pending += reversed(children)
    return module, nodes, parents


@cache
def _positions_in(module: cst.Module) -> Mapping[cst.CSTNode, CodeRange]:
    # The parser gives no node twice, so the tree needs no copy.
    return MetadataWrapper(module, unsafe_skip_copy=True).resolve(PositionProvider)


class Script:
    """Edits find their nodes in the tree as it was parsed, so none of them shifts another."""

    def __init__(self, text: str) -> None:
        self.module, self.nodes, self._parents = _parsed(text)
        self.before: dict[cst.CSTNode, list[Statement]] = defaultdict(list)
        self.after: dict[cst.CSTNode, list[Statement]] = defaultdict(list)
        self.removed: set[cst.CSTNode] = set()
        self._lines = text.split("\n")
        self._changes: dict[cst.CSTNode, list[Callable[[Any], cst.CSTNode]]] = defaultdict(list)

    # ---- Changing

    def change(self, node: Node, function: Callable[[Node], cst.CSTNode]) -> None:
        """`function` is given the node with the changes to its insides already made."""
        self._changes[node].append(function)

    def changed(self, node: Node) -> Node:
        """A part of the script with the changes so far, to be put somewhere else."""
        return expect(node.visit(_Applier(self, exempt=node)), type(node))

    def changed_text(self) -> str:
        return self.module.visit(_Applier(self)).code

    # ---- Finding

    def parent(self, node: cst.CSTNode) -> cst.CSTNode | None:
        return self._parents.get(node)

    def ancestors(self, node: cst.CSTNode) -> Iterator[cst.CSTNode]:
        while (parent := self.parent(node)) is not None:
            yield (node := parent)

    def lines_of(self, node: cst.CSTNode) -> range:
        position = self._positions[node]
        return range(position.start.line, position.end.line + 1)

    def at(self, span: Sequence[int] | None) -> cst.CSTNode:
        """The expression or augmented assignment at a bytecode position."""
        if span is None:
            raise NotApplicableError
        start, end = self._in_characters(*span[:2]), self._in_characters(*span[2:])
        for node in self.nodes:
            is_candidate = isinstance(node, cst.BaseExpression | cst.AugAssign)
            if is_candidate and self._end(node) == end and start in self._starts(node):
                return node
        raise NotApplicableError

    def small_statement(self, span: Sequence[int] | None) -> cst.BaseSmallStatement | None:
        """The assignment, call or `return` that has just this span."""
        place = span and (self._in_characters(*span[:2]), self._in_characters(*span[2:]))
        actions = (node for node in self.nodes if isinstance(node, cst.BaseSmallStatement))
        return next((e for e in actions if (self._starts(e)[0], self._end(e)) == place), None)

    def statement_at(self, line: int) -> Statement:
        """The innermost statement that has lines of its own."""
        found = [
            node
            for node in self.nodes
            if isinstance(node, Statement)
            and isinstance(self.parent(node), cst.IndentedBlock | cst.Module)
            and line in self.lines_of(node)
        ]
        require(found)
        return found[-1]

    def action_at(self, line: int) -> cst.BaseSmallStatement:
        """The assignment, call or `return` on a line."""
        actions = (node for node in self.nodes if isinstance(node, cst.BaseSmallStatement))
        return only([node for node in actions if line in self.lines_of(node)])

    def statement_of(self, node: cst.CSTNode) -> Statement:
        return self.statement_at(self.lines_of(node)[0])

    def siblings(self, statement: Statement) -> list[Statement]:
        block: Any = self.parent(statement)
        return list(block.body)

    def scope_of(self, node: cst.CSTNode) -> cst.FunctionDef | cst.Module:
        scopes = (each for each in self.ancestors(node) if isinstance(each, cst.FunctionDef))
        return next(scopes, self.module)

    def class_around(self, node: cst.CSTNode) -> cst.ClassDef | None:
        return next((each for each in self.ancestors(node) if isinstance(each, cst.ClassDef)), None)

    def loop_around(self, node: cst.CSTNode) -> Loop | None:
        """The innermost, within the same function."""
        for each in (node, *self.ancestors(node)):
            if isinstance(each, Loop):
                return each
            if isinstance(each, cst.FunctionDef):
                break
        return None

    def variables_in(self, node: cst.CSTNode) -> list[cst.Name]:
        """Names, but for those of attributes and keywords."""
        found = []
        for each in self.nodes if node is self.module else descendants(node):
            if type(each) is cst.Name:
                parent = self.parent(each)
                labels = (getattr(parent, "attr", None), getattr(parent, "keyword", None))
                if not any(each is label for label in labels):
                    found.append(each)
        return found

    def names_in(self, node: cst.CSTNode) -> set[str]:
        return {each.value for each in self.variables_in(node)}

    def receiver_of(self, call: cst.Call) -> cst.BaseExpression | None:
        """The tensor whose method is called. None for a function or a layer."""
        if not isinstance(call.func, cst.Attribute):
            return None
        root = owner = call.func.value
        while isinstance(root, cst.Attribute):
            root = root.value
        if isinstance(root, cst.Name) and root.value in self.imported_names:
            return None
        is_own = code_of(owner) == "self" or call.func.attr.value in self._own_members
        return None if is_own else owner

    @property
    def _positions(self) -> Mapping[cst.CSTNode, CodeRange]:
        return _positions_in(self.module)

    @cached_property
    def imported_names(self) -> frozenset[str]:
        aliases = (node for node in self.nodes if type(node) is cst.ImportAlias)
        return frozenset(e.evaluated_alias or e.evaluated_name.partition(".")[0] for e in aliases)

    @cached_property
    def _own_members(self) -> set[str]:
        methods = {node.name.value for node in self.nodes if isinstance(node, cst.FunctionDef)}
        targets = (code_of(n.target) for n in self.nodes if isinstance(n, cst.AssignTarget))
        return methods | {each[len("self.") :] for each in targets if each.startswith("self.")}

    def _in_characters(self, line: int, column_bytes: int) -> tuple[int, int]:
        require(1 <= line <= len(self._lines))
        return line, len(self._lines[line - 1].encode()[:column_bytes].decode(errors="ignore"))

    def _end(self, node: cst.CSTNode) -> tuple[int, int]:
        end = self._positions[node].end
        return end.line, end.column

    def _starts(self, node: cst.CSTNode) -> list[tuple[int, int]]:
        """In a chain over several lines, Python starts a call at the method's name."""
        named = node.func if isinstance(node, cst.Call) else node
        nodes = [node, named.attr] if isinstance(named, cst.Attribute) else [node]
        return [(self._positions[n].start.line, self._positions[n].start.column) for n in nodes]


class _Applier(cst.CSTTransformer):
    def __init__(self, script: Script, exempt: cst.CSTNode | None = None) -> None:
        super().__init__()
        self._script = script
        self._exempt = exempt
        self._touched = {*script._changes, *script.before, *script.after, *script.removed}
        self._leads_to_change = {
            above for node in self._touched for above in script.ancestors(node)
        }

    def on_visit(self, node: cst.CSTNode) -> bool:
        return node in self._leads_to_change

    def on_leave(self, original_node: Any, updated_node: Any) -> Any:
        if original_node not in self._touched and original_node not in self._leads_to_change:
            return updated_node
        script = self._script
        node: Any = updated_node
        for function in script._changes.get(original_node, ()):
            node = function(node)
        node = parenthesise_children(node)
        if original_node is self._exempt:
            return node
        before, after = script.before.get(original_node, []), script.after.get(original_node, [])
        kept = [] if original_node in script.removed else [node]
        if kept and not before and not after:
            return node
        if before and kept:  # the blank lines above a statement go above what is put before it
            gap = [line for line in node.leading_lines if line.comment is None]
            comments = [line for line in node.leading_lines if line.comment is not None]
            first = before[0].with_changes(leading_lines=[*gap, *before[0].leading_lines])
            before, kept = [first, *before[1:]], [node.with_changes(leading_lines=comments)]
        return cst.FlattenSentinel([*before, *kept, *after])
