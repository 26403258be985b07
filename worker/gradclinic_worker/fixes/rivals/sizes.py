"""A size that disagrees with another. Either of the two may be the wrong one."""

import ast
import dataclasses
import itertools
import math
import re
from collections import defaultdict
from collections.abc import Iterator

from gradclinic_worker.fixes.rivals.source import Rival, Scope, Source
from gradclinic_worker.source.syntax import called_name

_WINDOWS = {
    "kernel_size": (1, 3, 5, 7),
    "stride": (1, 2),
    "padding": (0, 1, 2, 3),
    "output_padding": (0, 1),
    "dilation": (1, 2),
}
_NO_SIZES = ("dim", "axis", "start_dim", "end_dim")
_TAKES_NO_SIZE = re.compile(
    r"\w*seed|default_rng|size|permute|transpose|(un)?squeeze|flatten|sum|mean|\w*max"
)
_NAMED = 2.0
_RECKONED = 2.5
_WRITTEN_OUT = 3.0
# The author said where the size comes from, and a bare number would overrule that.
_LOSES_A_NAME = 2.0
# A number that several lines agree on is seldom the one that is wrong.
_SHARED = 1.0


def other_sizes(source: Source) -> Iterator[Rival]:
    alike: dict[tuple[str, str], list[Rival]] = defaultdict(list)
    for node in filter(lambda each: _is_size(source, each), source.nodes(ast.expr)):
        for new, penalty in _replacements(source, node).items():
            old = source.quoted(node)
            rival = Rival(
                (source.replaced(node, _fitted(source, node, new)),),
                node.lineno,
                penalty + source.makes_data(node) + _SHARED * _is_shared(source, node),
                f"Change the size {old} to `{new}`",
                f"The size {old} does not fit here, but `{new}` does.",
                f"`{new}` instead of {old}",
            )
            alike[old, new].append(rival)
            yield rival
    # One wrong size is often copied, as from a `view` to the layer after it.
    for one, other in (pair for each in alike.values() for pair in itertools.pairwise(each)):
        penalty = max(one.penalty, other.penalty) + 1
        yield dataclasses.replace(one, splices=one.splices + other.splices, penalty=penalty)


def _is_shared(source: Source, node: ast.expr) -> bool:
    """It is a name's value that is used twice, or a width that a product repeats."""
    if isinstance(node, ast.Constant) and _is_whole(source, node):
        products = (_factors(each) for each in source.nodes(ast.BinOp))
        if any(len(each) > 2 and source.number(each[0]) == node.value for each in products):
            return True
    holder = next(each for each in source.ancestors(node) if isinstance(each, ast.stmt))
    if not isinstance(holder, ast.Assign) or node not in (holder.value, *_items(holder.value)):
        return False
    targets = [each for target in holder.targets for each in _items(target) or [target]]
    names = {ast.unparse(each) for each in targets}
    return sum(ast.unparse(each) in names for each in source.nodes(ast.Name)) > len(names) + 1


def _items(node: ast.expr) -> list[ast.expr]:
    return node.elts if isinstance(node, ast.Tuple) else []


def _is_size(source: Source, node: ast.expr) -> bool:
    if not isinstance(getattr(node, "ctx", ast.Load()), ast.Load):
        return False
    match source.parents[node]:
        case ast.Call() as call:
            return node in call.args and not _TAKES_NO_SIZE.fullmatch(called_name(call))
        case ast.keyword(name):
            return name not in _NO_SIZES
        case ast.BinOp() | ast.Tuple() | ast.List() as whole:
            return _is_size(source, whole)
    return isinstance(
        source.parents[node], ast.Assign | ast.AnnAssign | ast.arguments | ast.Dict | ast.Slice
    )


def _replacements(source: Source, node: ast.expr) -> dict[str, float]:
    found: dict[str, float] = {}
    for scope in source.scopes(node):
        size = source.number(node, scope)
        if size is None or size < 0:
            continue
        options = list(_simpler(source, node))
        if usual := _usual_window(source, node):
            windows = _other_windows(size, usual) if isinstance(node, ast.Constant) else {}
            # A block of the author's own, such as `ConvBlock`, may take a width in that place.
            if _is_surely_a_window(source, node):
                return windows
            options += windows.items()
        for wanted in _wanted(source, size):
            options += _named(source, node, size, wanted, scope)
            options += _written_out(source, node, wanted, scope)
        for new, penalty in options:
            found[new] = min(penalty, found.get(new, penalty))
    return found


def _wanted(source: Source, size: int) -> set[int]:
    """A size reaches the conflict as it is, as a factor, as a summand, or as a side of a square."""
    found: set[float] = set()
    for has, needs in source.conflicts:
        if size and has and needs:
            found |= {size * needs / has, size * math.sqrt(needs / has)}
        if size <= has:
            found.add(size + needs - has)
    if source.least_size and any(size == has for has, _ in source.conflicts[:1]):
        # The largest index in one batch need not be the largest of all.
        drawn = (each for each in source.nodes(ast.Call) if source.makes_data(each))
        known = [source.number(bound) or 0 for call in drawn for bound in call.args[:2]]
        found.update(sorted({each for each in known if each >= source.least_size})[:2])
    return {round(each) for each in found if each >= 1 and math.isclose(each, round(each))} - {size}


def _named(
    source: Source, node: ast.expr, size: int, wanted: int, scope: Scope
) -> Iterator[tuple[str, float]]:
    is_literal = not _has_name(node)
    old = source.text(node)
    is_definition = isinstance(source.parents[node], ast.Assign | ast.AnnAssign | ast.arguments)
    for name, value in (source.globals | scope).items():
        if (number := value.get("number")) is None or (is_literal and is_definition):
            continue
        # A name that sizes nothing here, such as the number of epochs, fits only by chance.
        penalty = (
            1.5 * (name not in source.names_in_use) + 0.5 * is_literal - 0.125 * (name in scope)
        )
        if number == wanted:
            yield name, _NAMED + penalty
        elif not is_literal and name != old and _is_whole(source, node):
            if number + size == wanted:
                yield f"{old} + {name}", _RECKONED + penalty
            if number * size == wanted and _is_variable(node):
                yield f"{old} * {name}", _RECKONED + penalty
    if not is_literal:
        factor = old if _is_variable(node) else f"({old})"
        forms = {2 * size: f"{factor} * 2", size + 1: f"{old} + 1", size - 1: f"{old} - 1"}
        # As for queries, keys and values, or for the inner width of a Transformer's block.
        forms |= {times * size: f"{factor} * {times}" for times in (3, 4) if size > 1}
        forms |= {size // 2: f"{factor} // 2"} if size % 2 == 0 else {}
        if wanted in forms and _is_whole(source, node):
            is_two_way = wanted == 2 * size and source.is_bidirectional
            yield forms[wanted], _NAMED if is_two_way else _RECKONED + (wanted < size)


def _written_out(
    source: Source, node: ast.expr, wanted: int, scope: Scope
) -> Iterator[tuple[str, float]]:
    if not _is_whole(source, node):
        if isinstance(node, ast.Constant) and _has_name(_whole(source, node)):
            yield str(wanted), _WRITTEN_OUT + 0.25
        return
    factors = _factors(node)
    for shape in (each["shape"] or [] for each in source.results.values()):
        if len(factors) == len(shape) - 1 > 1 and math.prod(shape[1:]) == wanted:
            pairs = list(zip(factors, shape[1:], strict=True))
            changed = [each for each, size in pairs if source.number(each, scope) != size]
            texts = (str(size) if each in changed else source.text(each) for each, size in pairs)
            yield " * ".join(texts), _WRITTEN_OUT + _LOSES_A_NAME * any(map(_has_name, changed))
    penalty = _WRITTEN_OUT + _LOSES_A_NAME * _has_name(node)
    yield str(wanted), penalty + 0.125 * (len(factors) > 1)


def _simpler(source: Source, node: ast.expr) -> Iterator[tuple[str, float]]:
    if isinstance(node, ast.BinOp) and _has_name(node):
        for part in filter(_has_name, (node.left, node.right)):
            yield source.text(part), _RECKONED


def _usual_window(source: Source, node: ast.expr) -> tuple[int, ...]:
    """Empty if it is no kernel, stride or padding."""
    parent = source.parents[node]
    call = source.parents[parent] if isinstance(parent, ast.keyword) else parent
    name = called_name(call).lower()
    if not isinstance(call, ast.Call) or "adaptive" in name or not re.search("conv|pool", name):
        return ()
    first = int(called_name(call).islower()) if "pool" in name else 2
    role = parent.arg if isinstance(parent, ast.keyword) else None
    role = role or dict(zip(call.args[first:], _WINDOWS, strict=False)).get(node)
    if role == "kernel_size" and re.search("pool|transpose", name):
        return (2,) if "pool" in name else (2, 3, 4)
    return _WINDOWS.get(role or "", ())


def _is_surely_a_window(source: Source, node: ast.expr) -> bool:
    parent = source.parents[node]
    return not isinstance(parent, ast.Call) or re.search(r"\dd$", called_name(parent)) is not None


def _other_windows(size: int, usual: tuple[int, ...]) -> dict[str, float]:
    """How a window changes a width cannot be told from the conflict, so the usual ones are run."""
    return {str(each): 3.5 if size in usual else 2.0 for each in usual if each != size}


def _whole(source: Source, node: ast.expr) -> ast.expr:
    parent = source.parents[node]
    return _whole(source, parent) if isinstance(parent, ast.BinOp) else node


def _is_whole(source: Source, node: ast.expr) -> bool:
    return _whole(source, node) is node


def _fitted(source: Source, node: ast.expr, new: str) -> str:
    return new if _is_whole(source, node) or " " not in new else f"({new})"


def _factors(node: ast.expr) -> list[ast.expr]:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
        return [*_factors(node.left), node.right]
    return [node]


def _is_variable(node: ast.AST) -> bool:
    return isinstance(node, ast.Name | ast.Attribute | ast.Subscript)


def _has_name(node: ast.expr) -> bool:
    return any(map(_is_variable, ast.walk(node)))
