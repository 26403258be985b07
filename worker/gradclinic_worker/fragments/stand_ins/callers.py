"""Calls what a fragment only defines."""

import ast
from collections.abc import Collection

from gradclinic_worker.source.syntax import (
    DEFINITIONS,
    LOOPS,
    called_name,
    dotted,
    executed,
    names_bound,
    names_read,
)

_SETS_UP = ("to", "cuda", "cpu", "float", "double", "half", "train", "eval")
_LAUNCHES = ("Thread", "Process", "submit", "spawn", "map", "starmap", "Fire", "timeit")
_MAX_FUNCTIONS = 4


def model_classes(tree: ast.Module) -> list[ast.ClassDef]:
    classes: list[ast.ClassDef] = []
    for node in tree.body:
        known = ("Module", "Sequential", *(each.name for each in classes))
        if isinstance(node, ast.ClassDef) and any(dotted(b).endswith(known) for b in node.bases):
            classes.append(node)
    return classes


def is_idle(tree: ast.Module) -> bool:
    """Whether it defines a model or a function about one, and never uses it."""
    run = [
        each for node in tree.body if not isinstance(node, DEFINITIONS) for each in executed(node)
    ]
    functions = {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}
    variables = {dotted(node.targets[0]) for node in run if isinstance(node, ast.Assign)}
    users = {"", "model", "net", *functions, *variables}
    for node in run:
        is_loop = isinstance(node, LOOPS) and "parameters" not in called_name(
            getattr(node, "iter", node)
        )
        if is_loop or called_name(node) in ("backward", "forward", "apply", "fit"):
            return False
        if called_name(node) in _LAUNCHES and names_read(ast.walk(node)) & functions.keys():
            return False
        is_call = isinstance(node, ast.Call) and dotted(node.func) in users
        if is_call and (dotted(getattr(node, "func", None)) or called_name(node) not in _SETS_UP):
            return False
    is_about_models = any(
        word in ast.unparse(function)
        for function in functions.values()
        for word in ("torch.", "self.", ".backward(", "model", "F.")
    )
    return is_about_models or bool(model_classes(tree) or model_variable(tree))


def model_variable(tree: ast.Module) -> str | None:
    makers = {"Sequential", *(each.name for each in model_classes(tree))}
    found = [
        dotted(node.targets[0])
        for statement in tree.body
        if not isinstance(statement, DEFINITIONS)
        for node in executed(statement)
        if isinstance(node, ast.Assign) and makers & set(map(called_name, ast.walk(node.value)))
    ]
    return next((name for name in reversed(found) if name.isidentifier()), None)


def root_class(tree: ast.Module) -> ast.ClassDef | None:
    """The last model that is no part of another."""
    classes = model_classes(tree)
    parts = {name for each in classes for name in names_read(ast.walk(each)) - {each.name}}
    return next((each for each in reversed(classes) if each.name not in parts), None)


def construction(model: ast.ClassDef) -> str:
    return f"{model.name}({_arguments(_method(model, '__init__'))})"


def driver_for(
    tree: ast.Module, turns: int, move: str, seeks_backward: bool
) -> tuple[str, str] | None:
    """The code, and its description. No variable keeps a result, which would then get the blame."""
    used = names_read(ast.walk(tree)) | set(map(called_name, ast.walk(tree)))
    functions = [each for each in tree.body if isinstance(each, ast.FunctionDef)]
    methods = [each.name for each in functions if _takes_self(each)]
    calls = [(each.name, each) for each in functions if each.name not in used - {"__init__"}]
    calls += [
        (f"{owner.name}.{each.name}", each)
        for owner in tree.body
        if isinstance(owner, ast.ClassDef) and not _method(owner, "forward")
        for each in owner.body
        if isinstance(each, ast.FunctionDef) and each.name not in used and _has_backward(each)
    ]
    calls = [each for each in calls if _has_backward(each[1])] or calls
    at_hand = names_bound(n for each in tree.body for n in executed(each))
    variable, model = model_variable(tree), root_class(tree)
    lines = [f"stand_in.with_methods({', '.join(methods)})"] * bool(methods)
    if (variable or model) and not any(_has_backward(each) for _, each in calls):
        if model and not variable:
            lines.append(f"model = {construction(model)}{move}")
        forward = _method(model, "forward") if model else None
        step = _method(model, "training_step") if model else None
        inputs = _arguments(step or forward, "input") or "stand_in.value('x', 'input')"
        call = f"{variable or 'model'}{'.training_step' * bool(step)}({inputs})"
        lines += _repeated(f"stand_in.backward({call})", turns, not step)
        return "\n".join(lines), "Stand-in: passes through the model, forward and backward."
    for name, function in calls[:_MAX_FUNCTIONS]:
        given = ["stand_in.value('self')"] * _takes_self(function) + [
            _arguments(function, at_hand=at_hand)
        ]
        call = f"{name}({', '.join(filter(None, given))})"
        is_trained = seeks_backward or any(word in name for word in ("forward", "loss", "_step"))
        if is_trained and not _has_backward(function):
            call = f"stand_in.backward({call})"
        has_loop = any(isinstance(each, ast.For) for each in ast.walk(function))
        count = 1 if name == "__init__" or not function.args.args else 2 if has_loop else turns
        lines += _repeated(call, count, not _has_backward(function))
    names = "` and `".join(name for name, _ in calls[:_MAX_FUNCTIONS])
    return ("\n".join(lines), f"Stand-in: calls of `{names}`.") if calls else None


def _repeated(call: str, count: int, depends_on_caller: bool) -> list[str]:
    body = f"with stand_in.caller(): {call}" if depends_on_caller else call
    return [f"for _ in stand_in.turns(range({count}), {count}):", f"    {body}"]


def _has_backward(function: ast.FunctionDef) -> bool:
    return "backward" in map(called_name, ast.walk(function))


def _takes_self(function: ast.FunctionDef) -> bool:
    return [each.arg for each in function.args.args[:1]] == ["self"]


def _method(owner: ast.ClassDef, name: str) -> ast.FunctionDef | None:
    methods = (each for each in owner.body if isinstance(each, ast.FunctionDef))
    return next((each for each in methods if each.name == name), None)


def _arguments(
    function: ast.FunctionDef | None, first_role: str = "", at_hand: Collection[str] = ()
) -> str:
    """For the parameters without a default. One may have the name of a variable that is there."""
    names = [each.arg for each in function.args.args] if function else []
    required = names[: len(names) - len(function.args.defaults)] if function else []
    required = [name for name in required if name != "self"]
    roles = [f", {first_role!r}" * bool(first_role), *[""] * len(required)]
    return ", ".join(
        name if name in at_hand else f"stand_in.value({name!r}{role})"
        for name, role in zip(required, roles, strict=False)
    )
