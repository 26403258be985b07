"""The kinds of slip. Each gives every slip of its kind that a script has room for."""

import ast
import re
from collections.abc import Callable, Iterator
from itertools import pairwise, permutations

from benchmarks.slips.script import Script, Slip, called, integer, receiver

_LAYER = re.compile(r"Linear|Conv(Transpose)?\dd|Embedding(Bag)?|(RNN|LSTM|GRU)(Cell)?")
_NORM = re.compile(r"(Batch|Instance)Norm\dd|LayerNorm")
_LOSS = re.compile(r".*(loss|criterion|entropy|kl_div).*|bce|mse|ce", re.IGNORECASE)
_RESHAPES = {"view", "reshape", "expand", "repeat"}
_FACTORIES = {"zeros", "ones", "randn", "rand", "empty"}
_PRODUCTS = {"matmul", "mm", "bmm"}
_SHAPING = _RESHAPES | {"transpose", "permute", "t", "flatten", "squeeze", "unsqueeze", "expand_as"}
_CASTS = {"long", "float", "bool", "to", "astype", "type_as"}
_REDUCTIONS = {"sum", "mean", "amax", "argmax", "norm", "logsumexp", "max", "min", "std", "var"}
_DROPPED_METHODS = (
    _SHAPING | _CASTS | {"contiguous", "detach", "clone", "item", "mean", "sum", "argmax", "clamp"}
)
_DROPPED_FUNCTIONS = {"flatten", "sigmoid", "log_softmax", "softmax", "max_pool2d", "from_numpy"}
_DROPPED_LAYERS = re.compile(r"Flatten|Unflatten|Sigmoid|LogSoftmax|\w*Pool\dd|Upsample")
_DROPPED_KEYWORDS = {
    *("batch_first", "keepdim", "keepdims", "padding", "output_padding", "stride", "dim", "axis"),
    *("dtype", "bidirectional", "num_layers", "requires_grad", "retain_graph", "create_graph"),
    *("ignore_index", "reduction", "start_dim", "enforce_sorted", "drop_last", "num_classes"),
}
_DROPPED_STEPS = {"zero_grad", "zero_", "backward", "step", "requires_grad_", "detach_"}
_TAKES_DIM = _REDUCTIONS | {"softmax", "log_softmax", "squeeze", "unsqueeze", "flatten", "size"}
_TAKES_DIM_SECOND = {"cat", "stack", "chunk", "split"}
_HAS_IN_PLACE_FORM = {
    *("add", "sub", "mul", "div", "pow", "exp", "log", "sqrt", "abs", "clamp", "clamp_min"),
    *("relu", "sigmoid", "tanh", "masked_fill", "squeeze", "unsqueeze", "scatter", "transpose"),
}
_TAKES_INPLACE = {"ReLU", "LeakyReLU", "ELU", "SiLU", "Dropout", "relu", "leaky_relu", "dropout"}
_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}
_LOSSY_TYPES = {"float32": ("int64", "float16"), "float": ("long",), "FloatTensor": ("LongTensor",)}


def _sizes(call: ast.Call) -> list[ast.expr]:
    name = called(call)
    if _LAYER.fullmatch(name):
        named = [each.value for each in call.keywords if re.match("in|out_|hid", each.arg or "")]
        return [*call.args, *named][:2]
    if _NORM.fullmatch(name):
        return call.args[:1]
    if name in _RESHAPES | _FACTORIES:
        return [each for each in call.args if not isinstance(each, ast.Starred | ast.Tuple)]
    return []


def _sizes_in_the_model(script: Script) -> Iterator[list[ast.expr]]:
    """Random data stands for a data set, whose shape its user does not type."""
    for call in script.all(ast.Call):
        is_weight = called(script.parent(call)) == "Parameter" or any(
            each.arg == "requires_grad" for each in call.keywords
        )
        if is_weight or called(call) not in ("randn", "rand"):
            yield _sizes(call)


def _unpacked(script: Script) -> Iterator[tuple[list[ast.expr], bool]]:
    """The names on the left of each `a, b = ...`, and whether they take a shape apart."""
    for assignment in script.all(ast.Assign):
        match assignment:
            case ast.Assign(targets=[ast.Tuple(elts=names)], value=ast.Call() | ast.Attribute()):
                yield names, script.text(assignment.value).endswith((".shape", ".size()"))


def swapped_sizes(script: Script) -> Iterator[Slip]:
    shapes = [names for names, is_shape in _unpacked(script) if is_shape]
    for sizes in [*_sizes_in_the_model(script), *shapes]:
        yield from (script.swap(*pair) for pair in pairwise(sizes))


def swapped_arguments(script: Script) -> Iterator[Slip]:
    own = {each.name for each in script.all(ast.FunctionDef)} | {"model", "net", "TensorDataset"}
    for call in script.all(ast.Call):
        if _LOSS.fullmatch(called(call)) or called(call) in own | _PRODUCTS:
            yield from (script.swap(*pair) for pair in pairwise(call.args[:3]))
    for product in script.all(ast.BinOp):
        if isinstance(product.op, ast.MatMult):
            yield script.swap(product.left, product.right)
    for names, is_shape in _unpacked(script):
        if len(names) == 2 and not is_shape:
            yield script.swap(*names)


def wrong_variable(script: Script) -> Iterator[Slip]:
    """One of the tensors that were named last stands in for the right one."""
    bindings: list[tuple[ast.Name | ast.arg, str]] = [
        *((each, each.id) for each in script.all(ast.Name) if isinstance(each.ctx, ast.Store)),
        *((each, each.arg) for each in script.all(ast.arg)),
    ]
    bindings.sort(key=lambda binding: -binding[0].lineno)
    for use in script.all(ast.Name):
        if getattr(script.parent(use), "attr", "") == "backward":  # nobody writes `x.backward()`
            continue
        if isinstance(use.ctx, ast.Load) and use.id in script.tensor_names:
            statement = next(each for each in script.around(use) if isinstance(each, ast.stmt))
            recent = dict.fromkeys(
                name
                for place, name in bindings
                if place.lineno < statement.lineno
                and name in script.tensor_names
                and name != "_"
                and script.scope(place) is script.scope(use)
            )
            if use.id in (last := list(recent)[:3]):
                yield from (script.replace(use, name) for name in last)


def wrong_layer(script: Script) -> Iterator[Slip]:
    """As after copying a line: `self.fc1` where `self.fc2` was meant."""
    layers = [
        (script.text(each.targets[0]), called(each.value), script.scope(each))
        for each in script.all(ast.Assign)
        if script.text(each.value).startswith("nn.") and not isinstance(each.targets[0], ast.Tuple)
    ]
    for (name, kind, scope), (other, other_kind, other_scope) in permutations(layers, 2):
        if kind == other_kind and scope is other_scope:
            for call in script.all(ast.Call):
                if script.text(call.func) == name:
                    yield script.replace(call.func, other)


def wrong_size(script: Script) -> Iterator[Slip]:
    sizes = [size for sizes in _sizes_in_the_model(script) for size in sizes]
    for size in sizes:
        nearby = [each for each in sizes if script.scope(each) is script.scope(size)]
        if isinstance(size, ast.BinOp):  # a factor or a term is forgotten
            texts = [script.text(each) for each in (size.left, size.right) if integer(each) != 2]
        elif (value := integer(size)) is None:
            texts = [script.text(each) for each in nearby if isinstance(each, ast.Name)]
        elif value > 1:
            others = [other for each in nearby if (other := integer(each) or 0) > 1]
            texts = [str(each) for each in (*others, value * 2 if value > 10 else value - 1)]
        else:
            continue
        yield from (script.replace(size, text) for text in texts)


def dropped_keyword(script: Script) -> Iterator[Slip]:
    for call in script.all(ast.Call):
        for keyword in call.keywords:
            # Without its `dim`, a call such as `unsqueeze` is refused whatever the tensor.
            is_required = keyword.arg == "dim" and called(call) in ("unsqueeze", "gather")
            if keyword.arg in _DROPPED_KEYWORDS and not is_required:
                yield script.drop_argument(call, keyword)


def dropped_call(script: Script) -> Iterator[Slip]:
    for call in script.all(ast.Call):
        name, parent = called(call), script.parent(call)
        if (tensor := receiver(call)) is not None:
            if name in _DROPPED_METHODS and not _updates_a_variable(script, parent, tensor):
                yield script.drop_suffix(call, tensor)
        elif name in _DROPPED_FUNCTIONS and call.args:
            if not _updates_a_variable(script, parent, call.args[0]):
                yield script.replace(call, script.text(call.args[0]))
        elif _DROPPED_LAYERS.fullmatch(name) and called(parent) == "Sequential":
            assert isinstance(parent, ast.Call)
            yield script.drop_argument(parent, call)
    for attribute in script.all(ast.Attribute):
        if attribute.attr in ("T", "mT"):
            yield script.drop_suffix(attribute, attribute.value)
    for index in script.all(ast.Subscript):
        changes_rank = re.search(r"None|(^|, )-1", script.text(index.slice))
        is_read = isinstance(index.ctx, ast.Load) and not script.text(index.value).endswith("shape")
        is_update = _updates_a_variable(script, script.parent(index), index.value)
        if changes_rank and is_read and not is_update:
            yield script.drop_suffix(index, index.value)


def _updates_a_variable(script: Script, statement: ast.AST, variable: ast.expr) -> bool:
    """Nobody writes `x = x`. They leave the statement out."""
    return isinstance(statement, ast.Assign) and (
        script.text(statement.targets[0]) == script.text(variable)
    )


def dropped_statement(script: Script) -> Iterator[Slip]:
    for assignment in script.all(ast.Assign):
        read = [each for each in ast.walk(assignment.value) if isinstance(each, ast.Name)]
        if any(_updates_a_variable(script, assignment, each) for each in read):
            yield script.drop_statement(assignment)
    for statement in script.all(ast.Expr):
        if called(statement.value) in _DROPPED_STEPS:
            yield script.drop_statement(statement)


def wrong_dim(script: Script) -> Iterator[Slip]:
    dims = [each.value for each in script.all(ast.keyword) if each.arg in ("dim", "axis")]
    for call in script.all(ast.Call):
        name, skipped = called(call), int(receiver(call) is None)
        if name in _TAKES_DIM:
            dims += call.args[skipped : skipped + 1]
        elif name in _TAKES_DIM_SECOND:
            dims += call.args[1:2]
        elif name == "transpose":
            dims += call.args[skipped:]
        elif name == "permute":
            yield from (script.swap(*pair) for pair in pairwise(call.args))
    for index in script.all(ast.Subscript):
        if script.text(index.value).endswith(".shape"):
            dims.append(index.slice)
    for dim in dims:
        if (value := integer(dim)) is not None:
            others = {0: (1,), 1: (0, 2), -1: (0, 1)}.get(value, (value - 1, 0))
            yield from (script.replace(dim, str(other)) for other in others)


def lossy_cast(script: Script) -> Iterator[Slip]:
    """Real numbers are cast as the labels are. A script that has no cast gets one."""
    return iter(list(_changed_casts(script)) or _added_casts(script))


def _changed_casts(script: Script) -> Iterator[Slip]:
    for attribute in script.all(ast.Attribute):
        start = script.text(attribute).removesuffix(attribute.attr)
        for lossy in _LOSSY_TYPES.get(attribute.attr, ()):
            yield script.replace(attribute, start + lossy)


def _added_casts(script: Script) -> Iterator[Slip]:
    for call in script.all(ast.Call):
        if _LOSS.fullmatch(called(call)) or called(call) in ("model", "net"):
            for argument in call.args[:2]:
                if isinstance(argument, ast.Name) and argument.id in script.tensor_names:
                    yield script.replace(argument, f"{argument.id}.long()")


def in_place(script: Script) -> Iterator[Slip]:
    for assignment in script.all(ast.Assign):
        match assignment.value:
            case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
                if _updates_a_variable(script, assignment, left):
                    sign = _OPERATORS[type(operator)]
                    text = f"{script.text(left)} {sign}= {script.text(right)}"
                    yield script.replace(assignment, text)
    for call in script.all(ast.Call):
        name, text = called(call), script.text(call)
        if receiver(call) is not None:
            if name in _HAS_IN_PLACE_FORM:
                yield script.replace(call.func, f"{script.text(call.func)}_")
        elif name in _TAKES_INPLACE and text.startswith(("nn.", "F.")) and "inplace" not in text:
            comma = ", " if call.args or call.keywords else ""
            yield script.replace(call, f"{text[:-1]}{comma}inplace=True)")


KINDS: dict[str, Callable[[Script], Iterator[Slip]]] = {
    each.__name__.replace("_", "-"): each
    for each in (
        swapped_sizes,
        swapped_arguments,
        wrong_variable,
        wrong_layer,
        wrong_size,
        dropped_keyword,
        dropped_call,
        dropped_statement,
        wrong_dim,
        lossy_cast,
        in_place,
    )
}
