"""One form for the several ways to write an operation: `torch.pow(a, 2)`, `a.square()`, `a**2`."""

from dataclasses import dataclass, field
from functools import cache

import libcst as cst

from gradclinic_worker.edits.rewriting.script import code_of

_TORCH = ("torch", "F", "torch.nn.functional", "nn.functional", "torch.linalg")
_OPERATORS: dict[type[cst.CSTNode], str] = {
    cst.Add: "add",
    cst.Subtract: "sub",
    cst.Multiply: "mul",
    cst.Divide: "div",
    cst.Power: "pow",
    cst.MatrixMultiply: "matmul",
    cst.GreaterThan: "gt",
    cst.GreaterThanEqual: "ge",
    cst.LessThan: "lt",
}
_SYNONYMS = {"mm": "matmul", "diagonal": "diag", "vector_norm": "norm", "keepdims": "keepdim"}
_NEW_AXIS = {"None": 0, "None,:": 0, "None,:,:": 0, ":,None": 1, ":,None,:": 1}


@dataclass(frozen=True)
class Form:
    operation: str
    operands: list[cst.BaseExpression]
    """A method's tensor comes first, and a dimension counts as an operand however it is given."""
    options: dict[str, cst.BaseExpression] = field(default_factory=dict)


@cache
def form_of(node: cst.BaseExpression, modules: frozenset[str]) -> Form | None:
    """`modules` are the names that are imported, and so are no tensors."""
    match node:
        case cst.BinaryOperation() if type(node.operator) in _OPERATORS:
            return Form(_OPERATORS[type(node.operator)], [node.left, node.right])
        case cst.Comparison(comparisons=[other]) if type(other.operator) in _OPERATORS:
            return Form(_OPERATORS[type(other.operator)], [node.left, other.comparator])
        case cst.UnaryOperation(operator=cst.Minus()):
            return Form("neg", [node.expression])
        case cst.Attribute(attr=cst.Name(value="T")):
            return Form("t", [node.value])
        case cst.Subscript():
            axis = _NEW_AXIS.get("".join("".join(map(code_of, node.slice)).split()))
            return None if axis is None else Form("unsqueeze", [node.value, cst.Integer(str(axis))])
        case cst.Call() if not any(each.star == "**" for each in node.args):
            return _form_of_call(node, modules)
    return None


def _form_of_call(call: cst.Call, modules: frozenset[str]) -> Form:
    name, operands = code_of(call.func), list[cst.BaseExpression]()
    if isinstance(call.func, cst.Attribute):
        owner = code_of(call.func.value)
        if owner in _TORCH:
            name = call.func.attr.value
        elif owner.partition(".")[0] not in modules or "(" in owner:
            name, operands = call.func.attr.value, [call.func.value]
    options = {}
    for argument in call.args:
        keyword = argument.keyword.value if argument.keyword else None
        if argument.star:
            options["*"] = argument.value
        elif name.endswith("norm") and keyword:  # its first argument is no dimension
            if (keyword, code_of(argument.value)) not in (("p", "2"), ("ord", "2")):
                options[keyword] = argument.value
        elif keyword in (None, "dim", "axis", "num_classes"):
            operands.append(argument.value)
        else:
            options[_SYNONYMS.get(keyword or "", keyword or "")] = argument.value
    if name == "square":
        return Form("pow", [*operands, cst.Integer("2")])
    return Form(_SYNONYMS.get(name, name), operands, options)
