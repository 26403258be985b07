"""An argument that is left out or wrong, and that says how dimensions are read or kept."""

import ast
import itertools
import re
from collections.abc import Iterator

from gradclinic_worker.fixes.rivals.source import Rival, Source
from gradclinic_worker.source import syntax
from gradclinic_worker.source.syntax import called_name

_RECURRENT = "RNN|GRU|LSTM"
_REDUCTIONS = "sum|mean|max|min|amax|amin|std|var|norm|logsumexp|argmax|argmin|prod|median|any|all"
_SEQUENCES = f"{_RECURRENT}|MultiheadAttention|Transformer(\\w+Layer)?|(pack|pad)_\\w*sequence"
_TAKES_A_DIM = f"{_REDUCTIONS}|cat|concat|concatenate|stack|flatten|softmax|log_softmax"
_NAMES_A_DIM = f"{_TAKES_A_DIM}|size|squeeze|unsqueeze|transpose|movedim|chunk|split|unbind|gather"
_DIM_KEYWORDS = ("dim", "axis", "start_dim", "dim0", "dim1")
_DIMS = (1, 0, -1, 2, 3, -2)
# The callee, the keyword, its values if it was left out, and the penalty of that.
_FORGOTTEN: tuple[tuple[str, str, list[str], float], ...] = (
    (_SEQUENCES, "batch_first", ["True"], 1.0),
    (_REDUCTIONS, "keepdim", ["True"], 1.0),
    (_REDUCTIONS, "keepdims", ["True"], 1.25),  # NumPy's spelling
    (_RECURRENT, "bidirectional", ["True"], 2.0),
    (_RECURRENT, "num_layers", ["2", "3"], 2.5),
    (r"Conv(Transpose)?\dd|conv\dd", "padding", ["1", "2", "3"], 2.5),
    (r"Conv(Transpose)?\dd|conv\dd", "stride", ["2"], 3.5),
    (r"ConvTranspose\dd", "output_padding", ["1"], 2.0),
    (r"(Max|Avg)Pool\dd", "padding", ["1"], 3.0),
    (r"one_hot", "num_classes", [], 2.0),
)
_FLAGS = ("batch_first", "keepdim", "keepdims", "bidirectional")


def other_settings(source: Source) -> Iterator[Rival]:
    for call in source.nodes(ast.Call):
        yield from _forgotten(source, call)
        yield from _flipped(source, call)
        yield from _other_dims(source, call)
        yield from _other_orders(source, call)
    for index in source.nodes(ast.Subscript):
        if ast.unparse(index.value).endswith((".shape", ".size()")):
            yield from _other_dim(source, index.slice, "`shape`")


def _forgotten(source: Source, call: ast.Call) -> Iterator[Rival]:
    name = called_name(call)
    rows = [row[1:] for row in _FORGOTTEN if re.fullmatch(row[0], name)]
    if re.fullmatch(_TAKES_A_DIM, name) and not any(_dims_of(source, call)):
        rows.append(("start_dim" if name == "flatten" else "dim", ["1", "0", "-1", "2"], 1.5))
    for keyword, values, penalty in rows:
        if syntax.keyword(call, keyword) is not None:
            continue
        siblings = (each for each in source.nodes(ast.Call) if called_name(each) == name)
        usual = [source.text(v) for each in siblings if (v := syntax.keyword(each, keyword))]
        named = [
            variable
            for variable, value in (source.globals | source.scopes(call)[0]).items()
            if "number" in value and keyword.removeprefix("num_")[:5] in variable.lower()
        ]
        if keyword == "stride" and "Transpose" in name:  # it is there to enlarge
            usual += values
        for value in dict.fromkeys([*usual, *named, *values]):
            argument = f"{keyword}={value}"
            yield Rival(
                (source.with_argument(call, argument),),
                call.lineno,
                min(penalty, 1.5) if value in usual + named else penalty,
                f"Pass `{argument}`",
                f"`{name}` is not given `{argument}`.",
                f"`{argument}`",
            )


def _flipped(source: Source, call: ast.Call) -> Iterator[Rival]:
    for keyword in call.keywords:
        if keyword.arg in _FLAGS and isinstance(keyword.value, ast.Constant):
            new = not keyword.value.value
            yield Rival(
                (source.replaced(keyword.value, str(new)),),
                keyword.value.lineno,
                # People forget to switch these on, and seldom switch them on by mistake.
                1.5 if new else 3.0,
                f"Pass `{keyword.arg}={new}`",
                f"`{called_name(call)}` needs `{keyword.arg}={new}`.",
                f"`{keyword.arg}={new}`",
            )


def _dims_of(source: Source, call: ast.Call) -> Iterator[ast.expr]:
    yield from (each.value for each in call.keywords if each.arg in _DIM_KEYWORDS)
    if re.fullmatch(_NAMES_A_DIM, called_name(call)):
        for each in call.args:
            items = each.elts if isinstance(each, ast.Tuple) else [each]
            if all(isinstance(item, ast.Constant | ast.UnaryOp) for item in items):
                yield each


def _other_dims(source: Source, call: ast.Call) -> Iterator[Rival]:
    for dims in _dims_of(source, call):
        for dim in dims.elts if isinstance(dims, ast.Tuple) else [dims]:
            yield from _other_dim(source, dim, f"`{called_name(call)}`")


def _other_dim(source: Source, dim: ast.expr, user: str) -> Iterator[Rival]:
    old = source.number(dim)
    for new in _DIMS if old is not None and isinstance(dim, ast.Constant | ast.UnaryOp) else ():
        if new != old:
            yield Rival(
                (source.replaced(dim, str(new)),),
                dim.lineno,
                2.0 if user in ("`size`", "`shape`") or old == -1 else 1.5,
                f"Give {user} dimension {new}",
                f"{user} is given dimension {old}, and needs dimension {new}.",
                f"dimension {new} for {user}",
            )


def _other_orders(source: Source, call: ast.Call) -> Iterator[Rival]:
    """`order.py` swaps two of them. These are the orders that differ in more."""
    if called_name(call) != "permute" or not 2 < len(call.args) <= 4:
        return
    old = [source.text(each) for each in call.args]
    for new in itertools.permutations(old):
        if sum(a != b for a, b in zip(old, new, strict=True)) > 2:
            order = f"`permute({', '.join(new)})`"
            yield Rival(
                tuple(map(source.replaced, call.args, new)),
                call.lineno,
                2.0,
                f"Use {order}",
                f"The dimensions are put in the wrong order. They fit with {order}.",
                order,
            )
