"""Edits of a model's layers and hooks."""

import libcst as cst

from gradclinic_worker.edits.rewriting.expressions import Span, followed_by
from gradclinic_worker.edits.rewriting.script import (
    Script,
    Statement,
    code_of,
    descendants,
    expect,
    is_code,
    may_return,
    only,
    plain_code,
    require,
)
from gradclinic_worker.edits.rewriting.templates import fill

_BUILT_IN = {"self", "True", "False", "None"}


def inline_attribute(script: Script, line: int) -> None:
    store = expect(script.action_at(line), cst.Assign)
    target = expect(only(store.targets).target, cst.Attribute)
    require(script.names_in(store.value) - script.imported_names == {"self"})
    for node in descendants(expect(script.class_around(store), cst.ClassDef)):
        if isinstance(node, cst.Attribute) and node is not target and node.deep_equals(target):
            require(not isinstance(script.parent(node), cst.AssignTarget))
            script.change(node, lambda _: store.value)
    script.removed.add(script.statement_of(store))


def make_in_constructor(script: Script, span: Span, sizes: list[int]) -> None:
    call = expect(script.at(span), cst.Call)
    require(script.loop_around(call) is None)
    method = expect(script.scope_of(call), cst.FunctionDef)
    constructor = only(
        [
            each
            for each in script.siblings(method)
            if isinstance(each, cst.FunctionDef) and each.name.value == "__init__"
        ]
    )
    known = (
        _BUILT_IN
        | script.imported_names
        | {name for name in script.names_in(call) if name.isupper()}
    )
    arguments = list(call.args)
    for index, argument in enumerate(arguments):
        if script.names_in(argument.value) - known:
            require(index < len(sizes))
            arguments[index] = argument.with_changes(value=cst.Integer(str(sizes[index])))
    layer = call.with_changes(args=arguments)
    last = expect(constructor.body, cst.IndentedBlock).body[-1]
    store = script.action_at(script.lines_of(call)[0])
    is_kept = isinstance(store, cst.Assign) and _made_by(store.value) is call
    name = code_of(expect(store, cst.Assign).targets[0].target) if is_kept else ""
    if name.startswith("self."):
        _remove_with_guard(script, script.statement_of(store))
        stores = (each for each in descendants(constructor) if isinstance(each, cst.Assign))
        unset = (each for each in stores if plain_code(each) == f"{name} = None")
        script.removed.update(map(script.statement_of, unset))
    else:
        name = f"self.{code_of(call.func).rpartition('.')[2].lower()}"
        while any(isinstance(e, cst.Attribute) and is_code(e, name) for e in script.nodes):
            name += "_"
        script.change(call, lambda _: cst.parse_expression(name))
    script.after[last].append(_assignment(name, layer))


def append_layer(script: Script, span: Span, value: str) -> None:
    argument = expect(script.parent(script.at(span)), cst.Arg)
    call = expect(script.parent(argument), cst.Call)
    require(code_of(call.func).endswith("Sequential") and call.args[-1] is argument)
    added = cst.Arg(cst.parse_expression(value))
    script.change(
        call, lambda new: new.with_changes(args=[*new.args[:-1], *followed_by(new, added)])
    )


def remove_hook(script: Script, line: int) -> None:
    statement = script.statement_at(line)
    registering = expect(script.action_at(line), cst.Expr)
    require("handle" not in script.names_in(script.scope_of(statement)))
    last = script.siblings(statement)[-1]
    require(last is not statement)
    script.change(
        registering, lambda new: cst.Assign([cst.AssignTarget(cst.Name("handle"))], new.value)
    )
    places = script.before if may_return(last) else script.after
    places[last].append(cst.parse_statement("handle.remove()"))


def _remove_with_guard(script: Script, statement: Statement) -> None:
    guard = script.parent(script.parent(statement) or statement)
    is_guarded = isinstance(guard, cst.If) and guard.orelse is None
    is_alone = is_guarded and len(script.siblings(statement)) == 1
    script.removed.add(guard if guard and is_alone else statement)


def _made_by(value: cst.BaseExpression) -> cst.BaseExpression:
    """Without a move to a device, which the model now makes for it."""
    if isinstance(value, cst.Call) and isinstance(value.func, cst.Attribute):
        return value.func.value if value.func.attr.value in ("to", "cuda") else value
    return value


def _assignment(name: str, value: cst.BaseExpression) -> cst.SimpleStatementLine:
    target = cst.AssignTarget(expect(cst.parse_expression(name), cst.Attribute))
    return cst.SimpleStatementLine([cst.Assign([target], fill("{}", value))])
