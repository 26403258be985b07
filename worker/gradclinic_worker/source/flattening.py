"""Parses files, and lists the nodes of each for `outline.py`. It runs in the sandbox only."""

import ast
from collections.abc import Iterator

from gradclinic_worker.source.syntax import called_name, constant

_KINDS: dict[type[ast.AST], str] = {
    **dict.fromkeys((ast.Assign, ast.AugAssign, ast.AnnAssign), "assignment"),
    **dict.fromkeys((ast.BinOp, ast.UnaryOp), "operation"),
    **dict.fromkeys((ast.Dict, ast.DictComp), "dict"),
    **dict.fromkeys((ast.FunctionDef, ast.AsyncFunctionDef), "def"),
    **dict.fromkeys((ast.List, ast.ListComp), "list"),
    **dict.fromkeys((ast.alias, ast.ImportFrom), "import"),
    **dict.fromkeys((ast.Return, ast.Yield), "return"),
    ast.Attribute: "attribute",
    ast.Break: "break",
    ast.Call: "call",
    ast.ClassDef: "class",
    ast.Compare: "comparison",
    ast.Constant: "constant",
    ast.Continue: "continue",
    ast.ExceptHandler: "except",
    ast.Expr: "expression",
    ast.For: "for",
    ast.If: "if",
    ast.JoinedStr: "text",
    ast.Module: "module",
    ast.Name: "name",
    ast.Slice: "slice",
    ast.Subscript: "item",
    ast.Try: "try",
    ast.Tuple: "tuple",
    ast.While: "while",
    ast.With: "with",
    ast.arg: "parameter",
    ast.keyword: "keyword",
}
_OPERATORS: dict[type[ast.AST], str] = {
    **dict.fromkeys((ast.Sub, ast.USub), "-"),
    **dict.fromkeys((ast.In, ast.NotIn), "in"),
    ast.Add: "+",
    ast.Div: "/",
    ast.FloorDiv: "//",
    ast.Mult: "*",
    ast.MatMult: "@",
    ast.Mod: "%",
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.And: "and",
    ast.Or: "or",
}
_MAX_TEXT_CHARACTERS = 200
_WITHOUT_PLACE = (ast.expr_context, ast.operator, ast.unaryop, ast.cmpop, ast.boolop)


def flatten(texts: list[str]) -> list[list[tuple[object, ...]]]:
    """A file that is not valid Python has no rows."""
    return [list(_rows(text)) for text in texts]


def _rows(text: str) -> Iterator[tuple[object, ...]]:
    """A parent comes before its children, and names no more than its own row."""
    try:
        tree = ast.parse(text)
    except (SyntaxError, ValueError, RecursionError):
        return
    pending: list[tuple[ast.AST, int, str, tuple[int, ...]]] = [(tree, -1, "", (1, 0, 1, 0))]
    number = 0
    while pending:
        node, parent, role, span = pending.pop()
        fields = ("lineno", "col_offset", "end_lineno", "end_col_offset")
        span = tuple(getattr(node, name, old) for name, old in zip(fields, span, strict=True))
        is_text = isinstance(constant(node), str | bytes)
        kind = "text" if is_text else _KINDS.get(type(node), "other")
        is_statement = isinstance(node, ast.stmt | ast.ExceptHandler)
        is_stored = isinstance(getattr(node, "ctx", None), ast.Store)
        word = "" if is_text else _word(node)
        yield parent, kind, role, word, _text(node), is_statement, is_stored, span
        pending += reversed([(child, number, name, span) for name, child in _children(node)])
        number += 1


def _children(node: ast.AST) -> Iterator[tuple[str, ast.AST]]:
    for name, value in ast.iter_fields(node):
        for child in value if isinstance(value, list) else [value]:
            if isinstance(child, ast.AST) and not isinstance(child, _WITHOUT_PLACE):
                yield "target" if name == "targets" else name, child


def _text(node: ast.AST) -> str:
    """Rules only look for strings that name something, and those are short."""
    text = node.asname if isinstance(node, ast.alias) else constant(node)
    is_short = isinstance(text, str) and len(text) <= _MAX_TEXT_CHARACTERS
    return str(text) if is_short and str(text).isprintable() else ""


def _word(node: ast.AST) -> str:
    match node:
        case ast.Call():
            return called_name(node)
        case ast.Constant():
            return "..." if node.value is ... else f"{node.value!r:.40}"
        case ast.BinOp() | ast.UnaryOp() | ast.BoolOp() | ast.AugAssign():
            return _OPERATORS.get(type(node.op), "?")
        case ast.Compare():
            return _OPERATORS.get(type(node.ops[0]), "?")
    names = (getattr(node, field, None) for field in ("id", "attr", "arg", "name", "module"))
    return next((each for each in names if isinstance(each, str)), "")
