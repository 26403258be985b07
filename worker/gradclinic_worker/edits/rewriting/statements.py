"""Edits that add, move or enclose statements."""

import re
from collections.abc import Sequence

import libcst as cst

from gradclinic_worker.edits.rewriting.expressions import TIGHT_EQUAL
from gradclinic_worker.edits.rewriting.script import (
    NotApplicableError,
    Script,
    Statement,
    code_of,
    descendants,
    expect,
    may_return,
    only,
    plain_code,
    require,
)
from gradclinic_worker.edits.rewriting.templates import fill

_USES_GRADIENTS = re.compile(r"\.grad\b|zero_grad|\.step\(|clip_grad|\.backward\(")
_IS_NOT_CACHED = re.compile(r"[\w.]+ is None|not hasattr\(.*\)|\w+ not in [\w.]+")
_UPDATES_IN_PLACE = re.compile(r"[^=\n]*([-+*/]=.*\.grad\b|\.[a-z]\w*_\(|\.grad = None)")


def insert(script: Script, line: int, side: str, statement: str) -> None:
    _put(script, [cst.parse_statement(statement)], side, line)


def after_gradients(script: Script, line: int, statement: str) -> None:
    own = script.statement_at(line)
    later = script.siblings(own)[script.siblings(own).index(own) :]
    last = [each for each in later if each is own or _USES_GRADIENTS.search(plain_code(each))][-1]
    require(not may_return(last))
    script.after[last].append(cst.parse_statement(statement))


def remove(script: Script, line: int) -> None:
    script.removed.add(expect(script.statement_at(line), cst.SimpleStatementLine))


def replace_block(script: Script, line: int, statement: str) -> None:
    old = script.statement_at(line)
    new = cst.parse_statement(statement).with_changes(leading_lines=old.leading_lines)
    script.change(old, lambda _: new)


def add_parameter(script: Script, line: int, name: str) -> None:
    given = expect(script.statement_at(line), cst.FunctionDef).params
    added = cst.Param(cst.Name(name), equal=TIGHT_EQUAL, default=cst.Name("None"))
    script.change(given, lambda new: new.with_changes(params=[*new.params, added]))


def move(script: Script, line: int, side: str, anchor: int) -> None:
    """What is computed from the statement, and would now come before it, moves with it.

    What is still needed on the way stays too, and so is computed twice.
    """
    statement = expect(script.statement_at(line), cst.SimpleStatementLine)
    require(anchor not in script.lines_of(statement))
    siblings = script.siblings(statement)
    later = siblings[siblings.index(statement) + 1 :]
    passed = [each for each in later if script.lines_of(each)[-1] < anchor]
    chain: list[Statement] = [statement]
    derived = assigned_names(script, statement)
    for each in passed:
        if assigned_names(script, each) and derived & _read_names(script, each):
            chain.append(each)
            derived |= assigned_names(script, each)
        else:
            derived -= assigned_names(script, each)
    staying, wanted = set(), set[str]()
    for each in reversed([statement, *passed]):
        if each not in chain or assigned_names(script, each) & wanted:
            staying.add(each)
            wanted = (wanted - assigned_names(script, each)) | _read_names(script, each)
    moved, wanted = list[Statement](), set()
    for each in reversed(chain):
        if each is statement or each not in staying or assigned_names(script, each) & wanted:
            moved.insert(0, each)
            wanted |= _read_names(script, each)
    copies = [(_bare if e in staying else _without_gap)(script.changed(e)) for e in moved]
    _put(script, copies, side, anchor)
    script.removed.update(set(moved) - staying)


def without_grad(script: Script, line: int, whole_loop: bool) -> None:
    statement = script.statement_at(line)
    group = _updates_from(script, statement)
    loop = script.loop_around(statement)
    require(loop is not None or not whole_loop)
    if loop is not None and (whole_loop or script.siblings(statement) == group == _body(loop)):
        group = [loop]
    put_in_block(script, group, "torch.no_grad()")


def put_in_block(script: Script, group: Sequence[Statement], manager: str) -> None:
    first, *rest = (script.changed(each) for each in group)
    block = cst.With(
        [cst.WithItem(cst.parse_expression(manager))],
        cst.IndentedBlock([_bare(first), *rest]),
        leading_lines=first.leading_lines,
    )
    script.after[group[-1]].insert(0, block)
    script.removed.update(group)


def with_grad(script: Script, line: int) -> None:
    switches = [
        node
        for node in script.nodes
        if isinstance(node, cst.WithItem | cst.Decorator)
        and line in script.lines_of(node)
        and any(code_of(each) in ("no_grad", "inference_mode") for each in descendants(node))
    ]
    owner = script.parent(switch := only(switches))
    if isinstance(owner, cst.FunctionDef):
        kept = [each for each in owner.decorators if each is not switch]
        script.change(owner, lambda new: new.with_changes(decorators=kept))
        return
    block = expect(owner, cst.With)
    only(block.items)
    _dissolve(script, block)


def uncache(script: Script, line: int) -> None:
    statement = script.statement_at(line)
    guard = expect(script.parent(expect(script.parent(statement), cst.IndentedBlock)), cst.If)
    require(guard.orelse is None and _IS_NOT_CACHED.fullmatch(plain_code(guard.test)))
    require(isinstance(script.parent(guard), cst.IndentedBlock | cst.Module))
    _dissolve(script, guard)


def merge_backwards(script: Script, line: int, anchor: int) -> None:
    """Only where nothing between the two could tell the difference."""
    first, second = script.statement_at(line), script.statement_at(anchor)
    siblings = script.siblings(first)
    require(second in siblings[siblings.index(first) + 1 :])
    one, other = (_loss_of_backward(script, each) for each in (line, anchor))
    for between in siblings[siblings.index(first) + 1 : siblings.index(second)]:
        require(not _USES_GRADIENTS.search(plain_code(between)))
        require(not assigned_names(script, between) & script.names_in(one))
    script.change(
        other, lambda new: cst.BinaryOperation(fill("{}", one), cst.Add(), fill("{}", new))
    )
    script.removed.add(first)


def save_on_context(script: Script, line: int, name: str) -> None:
    """`ctx.name = tensor` joins what `save_for_backward` keeps, and `backward` unpacks it."""
    store = expect(script.action_at(line), cst.Assign)
    target = expect(only(store.targets).target, cst.Attribute)
    require(
        target.attr.value == name and not isinstance(store.value, cst.Dict | cst.List | cst.Tuple)
    )
    forward = script.scope_of(store)
    methods = [
        n
        for n in descendants(expect(script.class_around(store), cst.ClassDef))
        if isinstance(n, cst.FunctionDef)
    ]
    backward = only([each for each in methods if each.name.value == "backward"])
    require(backward.params.params)
    context = backward.params.params[0].name.value
    saves = _named(forward, f"{code_of(target.value)}.save_for_backward")
    reads = _named(backward, f"{context}.{name}")
    if saves:
        _save_too(script, store, expect(script.parent(only(saves)), cst.Call))
        unpacking = expect(
            script.parent(only(_named(backward, f"{context}.saved_tensors"))), cst.Assign
        )
        targets = expect(only(unpacking.targets).target, cst.Tuple)
        names = ", ".join(code_of(each.value) for each in targets.elements)
        script.change(targets, lambda _: cst.parse_expression(f"{names}, {name}"))
    else:
        save = fill(f"{code_of(target.value)}.save_for_backward({{}})", store.value)
        script.change(store, lambda _: cst.Expr(save))
        unpack = cst.parse_statement(f"({name},) = {context}.saved_tensors")
        script.before[_body(backward)[0]].append(unpack)
    _read_from_variable(script, backward, reads, name)


def assigned_names(script: Script, statement: cst.CSTNode) -> set[str]:
    """The variables that it binds."""
    binders = (cst.AssignTarget, cst.AugAssign, cst.AnnAssign, cst.For, cst.NamedExpr)
    targets = [node.target for node in descendants(statement) if isinstance(node, binders)]
    return {
        name.value
        for target in targets
        for name in script.variables_in(target)
        if not isinstance(script.parent(name), cst.Attribute | cst.Subscript | cst.Index)
    }


def _read_names(script: Script, statement: Statement) -> set[str]:
    names = script.variables_in(statement)
    return {each.value for each in names if not isinstance(script.parent(each), cst.AssignTarget)}


def _put(script: Script, statements: Sequence[Statement], side: str, line: int) -> None:
    anchor = script.statement_at(line)
    if side.startswith("loop"):
        loop = script.loop_around(anchor)
        scope = script.scope_of(anchor)
        if loop is None and scope is script.module:
            raise NotApplicableError
        body = _body(loop or expect(scope, cst.FunctionDef))  # a function that a loop calls
        anchor = body[0] if side == "loop-start" else body[-1]
    elif side == "block-end":
        anchor = script.siblings(anchor)[-1]
    if side.endswith("end") and re.match(r"return\b", plain_code(anchor)):
        side = "before"
    places = script.before if side in ("before", "loop-start") else script.after
    places[anchor] += statements


def _dissolve(script: Script, block: cst.If | cst.With) -> None:
    first, *rest = _body(block)
    leading_lines = [*block.leading_lines, *first.leading_lines]
    script.after[block] += [first.with_changes(leading_lines=leading_lines), *rest]
    script.removed.add(block)


def _body(node: cst.For | cst.While | cst.If | cst.With | cst.FunctionDef) -> list[Statement]:
    body = expect(node.body, cst.IndentedBlock).body
    return [each for each in body if isinstance(each, Statement)]


def _bare(statement: Statement) -> Statement:
    return statement.with_changes(leading_lines=[])


def _without_gap(statement: Statement) -> Statement:
    comments = [line for line in statement.leading_lines if line.comment is not None]
    return statement.with_changes(leading_lines=comments)


def _updates_from(script: Script, statement: Statement) -> list[Statement]:
    """A hand-written update takes several lines, which belong in one block."""
    siblings = script.siblings(statement)
    group = []
    for each in siblings[siblings.index(statement) :]:
        if not _UPDATES_IN_PLACE.match(plain_code(each)):
            break
        group.append(each)
    return group or [statement]


def _loss_of_backward(script: Script, line: int) -> cst.BaseExpression:
    call = expect(expect(script.action_at(line), cst.Expr).value, cst.Call)
    method = expect(call.func, cst.Attribute)
    require(method.attr.value == "backward" and not call.args)
    return method.value


def _named(within: cst.CSTNode, dotted_name: str) -> list[cst.Attribute]:
    attributes = (node for node in descendants(within) if isinstance(node, cst.Attribute))
    return [node for node in attributes if code_of(node) == dotted_name]


def _save_too(script: Script, store: cst.Assign, save: cst.Call) -> None:
    """The one call stands where the later of the two stood, when all its tensors exist."""
    saved = [*(each.value for each in save.args), store.value]
    call = cst.Expr(save.with_changes(args=[cst.Arg(each) for each in saved]))
    actions: list[cst.CSTNode] = [store, expect(script.parent(save), cst.Expr)]
    earlier, later = sorted(actions, key=lambda each: script.lines_of(each)[0])
    script.removed.add(script.statement_of(earlier))
    script.change(later, lambda _: call)


def _read_from_variable(
    script: Script, function: cst.FunctionDef, reads: list[cst.Attribute], name: str
) -> None:
    is_bound = name in assigned_names(script, function)
    for read in reads:
        parent = script.parent(read)
        if isinstance(parent, cst.Assign) and code_of(parent.targets[0].target) == name:
            script.removed.add(script.statement_of(parent))
        else:
            require(not is_bound)
            script.change(read, lambda _: cst.Name(name))
