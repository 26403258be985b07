"""Fills a template such as `{}.detach()` with an expression."""

import re
from typing import Any

import libcst as cst

from gradclinic_worker.edits.rewriting.precedence import parenthesise_children
from gradclinic_worker.edits.rewriting.script import (
    NotApplicableError,
    Script,
    code_of,
    descendants,
    plain_code,
    require,
)

_HOLE = "__expression__"


def fill(template: str, expression: cst.BaseExpression) -> cst.BaseExpression:
    # Parentheses around several lines hold them together. Others are put back where needed.
    is_plain = not isinstance(expression, cst.Tuple | cst.GeneratorExp | cst.NamedExpr)
    if is_plain and "\n" not in code_of(expression):
        expression = expression.with_changes(lpar=[], rpar=[])
    if (shift := re.fullmatch(r"{} ([-+] \d+)", template)) and (
        folded := _shifted(expression, int(shift[1].replace(" ", "")))
    ):
        return folded
    form = cst.parse_expression(template.replace("{}", _HOLE)).with_changes(lpar=[], rpar=[])
    filled = form.visit(_Filler(expression))
    assert isinstance(filled, cst.BaseExpression)
    return filled


def wrap_node(script: Script, node: cst.CSTNode, template: str) -> None:
    if not isinstance(node, cst.BaseExpression):
        raise NotApplicableError
    # If it did not help once, it will not help twice.
    if template.strip("()").startswith(("{} + 1e", "{}.clamp", "{}.nan")):
        require(plain_code(fill(template, cst.Name("_")))[1:] not in plain_code(node))
    require_repeatable(script, node, template)
    script.change(node, lambda new: fill(template, new))


def require_repeatable(script: Script, node: cst.CSTNode, template: str) -> None:
    """A template with two holes computes its expression twice, which must not run a model."""
    for call in descendants(node) if template.count("{}") > 1 else ():
        if isinstance(call, cst.Call):
            name = code_of(call.func)
            is_operation = script.receiver_of(call) is not None or name.startswith(("torch.", "F."))
            require(is_operation and not re.search("rand|dropout|normal|sample", name))


def _shifted(expression: cst.BaseExpression, shift: int) -> cst.BaseExpression | None:
    """`5` becomes `6`, and `n + 1` becomes `n + 2` or `n`."""
    match expression:
        case cst.Integer() if expression.evaluated_value + shift >= 0:
            return cst.Integer(str(expression.evaluated_value + shift))
        case cst.BinaryOperation(operator=cst.Add(), right=cst.Integer() as last):
            if last.evaluated_value + shift == 0:
                return expression.left
            return (right := _shifted(last, shift)) and expression.with_changes(right=right)
    return None


class _Filler(cst.CSTTransformer):
    def __init__(self, expression: cst.BaseExpression) -> None:
        super().__init__()
        self._expression = expression

    def on_leave(self, original_node: Any, updated_node: Any) -> Any:
        if isinstance(updated_node, cst.Name) and updated_node.value == _HOLE:
            return self._expression
        return parenthesise_children(updated_node)
