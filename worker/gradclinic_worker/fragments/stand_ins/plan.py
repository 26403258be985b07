"""Writes into a fragment the calls that give it its stand-ins, and that keep its run short."""

import ast
import re
from collections.abc import Collection

from gradclinic_worker.fragments.reading.flow import is_model_name
from gradclinic_worker.fragments.stand_ins import callers
from gradclinic_worker.fragments.stand_ins.roles import last_name
from gradclinic_worker.intake.names import (
    input_as_variable,
    is_available,
    modules_of,
    undefined_names,
)
from gradclinic_worker.probe.headless.dataset_sizes import SIZES
from gradclinic_worker.source.draft import Draft, Span
from gradclinic_worker.source.syntax import (
    DEFINITIONS,
    IMPORTS,
    LOOPS,
    called_name,
    calls_in,
    constant,
    dotted,
    executed,
    names_bound,
    names_read,
)

TURNS = 12
_EPOCHS = 3
_STEPS = 40
_NAMING = re.compile(r"\w+ = stand_in\.value\('\w+'\)")
_TRAINS = re.compile(r"\.backward\(|\.step\(|\b(?:train|fit)\w*\(")


def dataset_calls(tree: ast.Module) -> list[ast.Call]:
    own = {node.name for node in ast.walk(tree) if isinstance(node, ast.ClassDef)}
    return [call for call in calls_in(tree) if called_name(call) in SIZES.keys() - own]


def supply(
    draft: Draft, files: Collection[str], turns: int, move: str, seeks_backward: bool
) -> None:
    """`turns` is how often to run code that has no loop. `move` takes a model to the GPU.

    `seeks_backward`: the pasted error is one that a backward raises on a graph that is there.
    """
    _replace_what_is_absent(draft, files)
    names = [*undefined_names(draft.tree), *["input"] * bool(input_as_variable(draft.tree))]
    names = [name for name in names if name.isidentifier() and name != "stand_in"]
    is_idle = callers.is_idle(draft.tree)
    if is_idle and (driver := callers.driver_for(draft.tree, turns, move, seeks_backward)):
        draft.append(f"\n{driver[0]}")
        draft.note(None, driver[1])
        names += ["self"] * ("self" in undefined_names(draft.tree) and "self" not in names)
    elif turns == TURNS and names and _is_one_step(draft.tree):
        return _repeat(draft, names)
    model = callers.root_class(draft.tree)
    models = [name for name in names if is_model_name(name) and not name[0].isupper()]
    if model and len(models) == 1 and models[0] not in names_read(ast.walk(model)):
        names.remove(models[0])
        made = f"{models[0]} = {callers.construction(model)}{move}"
        draft.insert(first_need({models[0]}, draft.tree), made)
    for name in reversed(names):
        draft.insert(draft.first_free_line, f"{name} = {_value(name)}")
    return None


def _value(name: str) -> str:
    return f"stand_in.value({name!r})"


def _replace_what_is_absent(draft: Draft, files: Collection[str]) -> None:
    edits: list[tuple[Span, str]] = []
    read = names_read(ast.walk(draft.tree))
    for node in ast.walk(draft.tree):
        if isinstance(node, IMPORTS) and not all(is_available(m, files) for m in modules_of(node)):
            edits.append((node, "; ".join(_imports(node, read, files)) or "pass"))
            draft.note(node, "Left out an import of something that is not installed here.")
        elif isinstance(node, ast.Assign) and constant(node.value) is ...:
            edits.append((node, replacement(node)[1]))
    edits += [
        (node, f"stand_in.backward({ast.unparse(node.value) if node.value else None})")
        for node in executed(draft.tree)
        if isinstance(node, ast.Return)
    ]
    edits += [(call.func, _value(called_name(call))) for call in dataset_calls(draft.tree)]
    draft.replace(edits)


def _imports(
    node: ast.Import | ast.ImportFrom, read: set[str], files: Collection[str]
) -> list[str]:
    statements = []
    for alias in node.names:
        (name,) = names_bound(iter([alias]))
        if isinstance(node, ast.Import) and is_available(alias.name, files):
            statements.append(ast.unparse(ast.Import([alias])))
        elif name in read:
            statements.append(f"{name} = {_value(name)}")
    return statements


def _is_one_step(tree: ast.Module) -> bool:
    return not any(isinstance(each, (*LOOPS, *DEFINITIONS)) for each in ast.walk(tree))


def _repeat(draft: Draft, names: list[str]) -> None:
    """What the statements only read is new in each turn."""
    fresh = [name for name in names if name not in names_bound(ast.walk(draft.tree))]
    draft.rewrite(lambda text: f"    {text}")
    header = [f"{name} = {_value(name)}" for name in names if name not in fresh]
    header += [f"{name} = {_value(name)}" for name in fresh if f"{name}.append" in draft.text]
    header.append(f"for _ in stand_in.turns(range({TURNS}), {TURNS}):")
    header += [
        f"    {name} = {_value(name)}" for name in fresh if f"{name}.append" not in draft.text
    ]
    draft.insert(1, "\n".join(header))
    draft.note(None, "Stand-in: a loop around the statements.")


def first_use(draft: Draft) -> int:
    """The first submitted line that may use a stand-in. Naming one is not using it."""
    naming = [n for n in draft.tree.body if _NAMING.fullmatch(ast.unparse(n))]
    rest = [each for each in draft.tree.body if each not in naming]
    names = names_bound(ast.walk(ast.Module(naming, []))) | {"stand_in"}
    later = draft.lines[first_need(names, ast.Module(rest, [])) - 1 :] if rest else draft.lines
    return min((line.origin for line in later if line.origin), default=2**30)


def first_need(names: set[str], tree: ast.Module) -> int:
    """The first line that may read one of the names: directly, or by using something that does."""
    readers = set(names)
    for node in tree.body:
        first_line = min([node.lineno, *(d.lineno for d in getattr(node, "decorator_list", []))])
        if readers & names_read(ast.walk(node)):
            defaults = [each for each in ast.walk(node) if isinstance(each, ast.arguments)]
            at_once = [*defaults, *getattr(node, "bases", []), *getattr(node, "decorator_list", [])]
            if not isinstance(node, DEFINITIONS) or any(
                names & names_read(ast.walk(each)) for each in at_once
            ):
                return first_line
            readers.add(node.name)
    return (tree.body[-1].end_lineno or 0) + 1


def shorten(draft: Draft) -> None:
    """Other loops keep their length, as a shape may depend on it."""
    edits: list[tuple[Span, str]] = []
    for loop in ast.walk(draft.tree):
        if not isinstance(loop, LOOPS) or not draft.origin(loop.lineno):
            continue
        inner = any(isinstance(each, LOOPS) for each in ast.walk(loop) if each is not loop)
        most = _EPOCHS if inner or "backward" not in map(called_name, ast.walk(loop)) else _STEPS
        if isinstance(loop, ast.While):
            limit = f"stand_in.goes_on({loop.lineno}, {_STEPS if most == _STEPS else TURNS})"
            edits.append((loop.test, f"{limit} and ({ast.unparse(loop.test)})"))
        elif called_name(loop.iter) in ("range", "trange", "count", "tqdm") and (
            _TRAINS.search(ast.unparse(loop)) or "epoch" in dotted(loop.target)
        ):
            most = most if "range" in ast.unparse(loop.iter) else _STEPS
            edits.append((loop.iter, f"stand_in.turns({ast.unparse(loop.iter)}, {most})"))
            draft.note(loop, f"Ran at most {most} iterations of this loop on the stand-ins.")
    for call in calls_in(draft.tree):
        is_split = called_name(call) == "random_split" and len(call.args) > 1
        if is_split and (parts := len(getattr(call.args[1], "elts", []))):
            edits.append((call.args[1], f"[1 / {parts}] * {parts}"))
            draft.note(call, "Split the stand-in data evenly.")
    draft.replace(edits)


def replacement(statement: ast.stmt) -> tuple[Span, str]:
    """For a statement that cannot run. What it would have given is made up instead."""
    match statement:
        case ast.Assign(targets=[target, *_]):
            parts = getattr(target, "elts", [target])
            values = ", ".join(_value(last_name(each) or "x") for each in parts)
            return statement, f"{ast.unparse(target)} = {values}"
        case ast.Return():
            return statement, "return stand_in.value('result', 'tensor')"
        case ast.For():
            return statement.iter, "stand_in.value('loader', 'loader')"
        case ast.With():
            return statement.items[0].context_expr, "stand_in.value('file', 'object')"
        case ast.If() | ast.While():
            return statement.test, "False"
    return statement, "pass"
