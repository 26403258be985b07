"""Edits that make an in-place write leave its tensor alone."""

import libcst as cst

from gradclinic_worker.edits.rewriting.expressions import (
    Span,
    operands_of,
    rebindable,
    rename_callee,
    set_argument,
    spell_out,
)
from gradclinic_worker.edits.rewriting.script import (
    Script,
    code_of,
    descendants,
    expect,
    keyword_of,
    require,
)

_ONLY_IN_PLACE = ("copy_", "fill_", "zero_", "normal_", "uniform_", "fill_diagonal_")


def out_of_place(script: Script, span: Span) -> None:
    node = script.at(span)
    if isinstance(node, cst.AugAssign):
        if isinstance(node.target, cst.Subscript):
            _clone_first(script, node.target.value)
        else:
            spell_out(script, node, "{}")
        return
    if isinstance(node, cst.Subscript):
        require(isinstance(script.parent(node), cst.AssignTarget))
        _clone_first(script, node.value)
        return
    call = expect(node, cst.Call)
    if isinstance(call.func, cst.Attribute) and call.func.attr.value in _ONLY_IN_PLACE:
        _clone_first(script, call.func.value)
        return
    if any(keyword_of(each) == "inplace" for each in call.args):
        set_argument(script, span, "inplace", None, -1)
    else:
        name = expect(call.func, cst.Attribute).attr.value
        require(name.endswith("_") and not name.endswith("__"))
        rename_callee(script, span, name.removesuffix("_"))
    statement = script.parent(call)
    if isinstance(statement, cst.Expr):  # the result was thrown away, and now has to be kept
        target = rebindable(script, operands_of(script, call)[0])
        script.change(statement, lambda new: cst.Assign([cst.AssignTarget(target)], new.value))


def under_new_name(script: Script, span: Span) -> None:
    """A clone takes the write, and all later reads but those of the gradient."""
    node = script.at(span)
    target = operands_of(script, node)[0]
    old = expect(target.value if isinstance(target, cst.Subscript) else target, cst.Name).value
    new, statement = f"new_{old}", script.statement_of(node)
    uses = script.variables_in(script.scope_of(node))
    require(all(each.value != new for each in uses) and script.loop_around(node) is None)
    first_line = script.lines_of(statement)[0]
    later = [each for each in uses if each.value == old and script.lines_of(each)[0] >= first_line]
    kept = [each for each in later if _asks_for_gradient(script, each)]
    require(kept)
    script.before[statement].append(cst.parse_statement(f"{new} = {old}.clone()"))
    if isinstance(node, cst.AugAssign | cst.Call) and not isinstance(target, cst.Subscript):
        # The write may need the value that it overwrites, so only its target is the clone.
        later = [e for e in later if e is target or script.statement_of(e) is not statement]
    for use in (each for each in later if each not in kept):
        script.change(use, lambda _: cst.Name(new))


def _asks_for_gradient(script: Script, name: cst.Name) -> bool:
    parent = script.parent(name)
    calls = (each for each in script.ancestors(name) if isinstance(each, cst.Call))
    is_input = any(
        code_of(e.func).endswith("grad") and name not in descendants(e.args[0])
        for e in calls
        if e.args
    )
    return is_input or (isinstance(parent, cst.Attribute) and parent.attr.value == "grad")


def _clone_first(script: Script, target: cst.BaseExpression) -> None:
    name = code_of(rebindable(script, target))
    clone = cst.parse_statement(f"{name} = {name}.clone()")
    script.before[script.statement_of(target)].append(clone)
