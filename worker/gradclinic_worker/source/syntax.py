"""Small questions about a syntax tree."""

import ast
from collections.abc import Iterator

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
DEFINITIONS = (*FUNCTIONS, ast.ClassDef)
IMPORTS = (ast.Import, ast.ImportFrom)
LOOPS = (ast.For, ast.While)


def dotted(node: ast.AST | None) -> str:
    """`self.net.fc` for a chain of attributes on a name, else nothing."""
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return ".".join([node.id, *reversed(parts)]) if isinstance(node, ast.Name) else ""


def called_name(node: ast.AST) -> str:
    """`step` for both `step()` and `a.b().step()`."""
    if not isinstance(node, ast.Call):
        return ""
    return str(getattr(node.func, "attr", None) or getattr(node.func, "id", ""))


def calls_in(node: ast.AST) -> list[ast.Call]:
    return [each for each in ast.walk(node) if isinstance(each, ast.Call)]


def parents_in(tree: ast.AST) -> dict[ast.AST, ast.AST]:
    return {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}


def keyword(call: ast.Call, name: str) -> ast.expr | None:
    return next((each.value for each in call.keywords if each.arg == name), None)


def constant(node: ast.AST | None) -> object:
    return node.value if isinstance(node, ast.Constant) else None


def executed(node: ast.AST) -> Iterator[ast.AST]:
    """The nodes that run when this one does: the bodies of functions are left out."""
    pending = [node]
    while pending:
        current = pending.pop()
        yield current
        if not isinstance(current, (*FUNCTIONS, ast.Lambda)):
            pending.extend(reversed(list(ast.iter_child_nodes(current))))


def names_bound(nodes: Iterator[ast.AST]) -> set[str]:
    names = set()
    for node in nodes:
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif isinstance(node, DEFINITIONS):
            names.add(node.name)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.arg):
            names.add(node.arg)
    return names


def names_read(nodes: Iterator[ast.AST]) -> set[str]:
    return {
        node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)
    }


def only_defines(tree: ast.Module) -> bool:
    return all(isinstance(node, (*DEFINITIONS, *IMPORTS)) for node in tree.body)


def is_elision(node: ast.AST) -> bool:
    """A `...` that stands for code that the author left out."""
    if isinstance(node, ast.Call):
        return any(constant(argument) is ... for argument in node.args)
    return isinstance(node, ast.Expr | ast.Assign) and constant(node.value) is ...
