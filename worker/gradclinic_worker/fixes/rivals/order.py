"""Two things that stand in each other's place."""

import ast
import itertools
import re
from collections.abc import Iterator, Sequence

from gradclinic_worker.fixes.rivals.source import Rival, Source
from gradclinic_worker.source.syntax import called_name

_RESHAPES = ("view", "reshape", "expand", "repeat", "permute", "unflatten")
_UNORDERED = ("print", "super", "range", "transpose", "swapaxes", "isinstance", "Sequential")
_WIDTH = re.compile(r"\w*(features|channels|size|dim|embeddings)")
_MAX_ITEMS = 6
_UNLIKELY = 3.0


def swaps(source: Source) -> Iterator[Rival]:
    for call in source.nodes(ast.Call):
        name = called_name(call)
        if name not in _UNORDERED:
            # Few take a layer's kernel for one of its two widths, or mix up what they have named.
            is_layer = re.fullmatch(r"Conv\w+|\w+Pool\dd|RNN|GRU|LSTM", name)
            likely = call.args[:2] if is_layer else call.args
            yield from _among(source, likely, 1.5 if name in _RESHAPES else 1.0)
            given = [*call.args, *(each.value for each in call.keywords if each.arg)]
            yield from _among(source, given, _UNLIKELY)
            widths = [each.value for each in call.keywords if _WIDTH.fullmatch(each.arg or "")]
            yield from _among(source, widths, 1.5)
    for items in source.nodes(ast.expr):
        if isinstance(items, ast.Tuple | ast.List):
            parent = source.parents[items]
            defines = isinstance(parent, ast.Assign) and isinstance(parent.value, ast.Tuple)
            usual = 2.0 if isinstance(parent, ast.Subscript) else 1.5
            yield from _among(source, items.elts, _UNLIKELY if defines else usual)
    for product in source.nodes(ast.BinOp):
        if isinstance(product.op, ast.MatMult):
            yield from _among(source, [product.left, product.right], 1.0)


def _among(source: Source, items: Sequence[ast.expr], penalty: float) -> Iterator[Rival]:
    for (first, one), (second, other) in itertools.combinations(enumerate(items[:_MAX_ITEMS]), 2):
        if _kind(source, one) != _kind(source, other) or _kind(source, one) == "setting":
            continue
        a, b = source.quoted(one), source.quoted(other)
        yield Rival(
            (source.replaced(one, source.text(other)), source.replaced(other, source.text(one))),
            one.lineno,
            penalty + 0.5 * (second - first > 1) + source.makes_data(one),
            f"Swap {a} and {b}",
            f"{a} and {b} are in the wrong order.",
            f"{b} before {a}",
        )


def _kind(source: Source, node: ast.expr) -> str:
    """Only things of one kind are mistaken for each other."""
    if isinstance(source.parents[node], ast.Tuple) and isinstance(
        source.parents[source.parents[node]], ast.Subscript
    ):
        return "index"
    if source.number(node) is not None or ast.unparse(node).startswith("len("):
        return "size"
    return "setting" if isinstance(node, ast.Constant | ast.Starred) else "value"
