"""Keeps a computation in torch."""

import libcst as cst

from gradclinic_worker.edits.rewriting.expressions import Span
from gradclinic_worker.edits.rewriting.script import (
    Script,
    code_of,
    descendants,
    expect,
    is_code,
    method_of,
    plain_code,
    require,
)
from gradclinic_worker.edits.rewriting.statements import assigned_names
from gradclinic_worker.edits.rewriting.templates import fill

_ALIKE = """
    abs acos asin atan atan2 arccos arcsin arctan arctan2 clip cos cosh cumsum diff exp expm1 log
    log10 log1p log2 matmul maximum mean minimum outer pow sin sinh sqrt square stack sum tan tanh
    trace where fft.fft fft.rfft linalg.det linalg.inv linalg.norm linalg.solve
"""
_IN_TORCH = {name: name for name in _ALIKE.split()} | {
    "concatenate": "cat",
    "dot": "matmul",
    "fabs": "abs",
    "max": "amax",
    "min": "amin",
    "power": "pow",
}
_KEYWORDS = {"axis": "dim", "keepdims": "keepdim"}
_LIBRARIES = ("np", "numpy", "math")
_EXITS = ("item", "numpy")
_ON_THE_WAY_OUT = (*_EXITS, "cpu", "detach")
_ENTRIES = ("from_numpy", "tensor", "as_tensor", "Tensor", "FloatTensor")


def stay_in_torch(script: Script, line: int) -> None:
    """From this line until the values are back in torch, NumPy and `math` give way to torch."""
    statement = script.statement_at(line)
    siblings = script.siblings(statement)
    first = siblings.index(statement)
    while first and ".numpy()" in plain_code(siblings[first - 1]):
        first -= 1
    outside: set[str] = set()
    is_translated = False
    for each in siblings[first:]:
        calls = [node for node in descendants(each) if isinstance(node, cst.Call)]
        is_start = script.lines_of(each)[0] <= line or ".numpy()" in plain_code(each)
        is_passed_on = assigned_names(script, each) or plain_code(each).startswith("return")
        if not (is_start or (is_passed_on and script.names_in(each) & outside)):
            continue
        exits = {call for call in calls if method_of(call) in _EXITS}
        for call in exits:
            script.change(call, _without_exit)
        fed = [c for c in calls if script.names_in(c) & outside or exits & set(descendants(c))]
        if line in script.lines_of(each):  # `math` takes a tensor for a number without a word
            fed += [
                c
                for c in calls
                if c not in fed
                and _function_of(c, "math")
                and c.args
                and script.names_in(c.args[0])
            ]
        for call in fed:
            is_translated |= _translate(script, call)
        entries = [call for call in fed if _function_of(call, "torch") in _ENTRIES and call.args]
        for call in entries:
            script.change(call, _without_entry)
        if entries and script.lines_of(each)[-1] >= line:
            break
        outside |= assigned_names(script, each)
        if any(_only_rebinds(script, call) for call in exits):
            script.removed.add(each)
    require(is_translated)


def stack_items(script: Script, span: Span, function: str) -> None:
    """`torch.tensor([[a, 0], [b, c]])` becomes a stack of stacks."""
    call = expect(script.at(span), cst.Call)
    require(call.args)
    script.change(call, lambda new: _stacked(new.args[0].value, function))


def _stacked(items: cst.BaseExpression, function: str) -> cst.BaseExpression:
    if isinstance(items, cst.List | cst.Tuple):
        has_rows = any(isinstance(each.value, cst.List | cst.Tuple) for each in items.elements)
        elements = [each.with_changes(value=_item(each.value, function)) for each in items.elements]
        items, function = items.with_changes(elements=elements), "stack" if has_rows else function
    elif isinstance(items, cst.ListComp):
        items = items.with_changes(elt=_without_exit(items.elt))
        item, source = items.elt, items.for_in.iter
        if isinstance(item, cst.Name) and isinstance(source, cst.Name):
            is_copy = is_code(items, f"[{item.value} for {item.value} in {source.value}]")
            items = source if is_copy else items
    return fill(f"torch.{function}({{}})", items)


def _item(item: cst.BaseExpression, function: str) -> cst.BaseExpression:
    if isinstance(item, cst.List | cst.Tuple):
        return _stacked(item, function)
    number = item.expression if isinstance(item, cst.UnaryOperation) else item
    if isinstance(number, cst.Integer | cst.Float):
        value = f"{float(code_of(fill('{}', item)))}"
        return cst.parse_expression(
            f"torch.tensor({value if function == 'stack' else f'[{value}]'})"
        )
    return _without_exit(item)


def _only_rebinds(script: Script, call: cst.Call) -> bool:
    """`x = x.numpy()`, of which nothing is left."""
    store = script.parent(call)
    return isinstance(store, cst.Assign) and store.targets[0].target.deep_equals(
        _without_exit(call)
    )


def _translate(script: Script, call: cst.Call) -> bool:
    name = next(filter(None, (_function_of(call, each) for each in _LIBRARIES)), "")
    if name not in _IN_TORCH:
        return False
    script.change(call.func, lambda _: cst.parse_expression(f"torch.{_IN_TORCH[name]}"))
    for keyword in (each.keyword for each in call.args):
        if keyword is not None and keyword.value in _KEYWORDS:
            script.change(keyword, lambda new: cst.Name(_KEYWORDS[new.value]))
    return True


def _function_of(call: cst.Call, module: str) -> str:
    name = code_of(call.func)
    return name.removeprefix(f"{module}.") if name.startswith(f"{module}.") else ""


def _without_exit(node: cst.BaseExpression) -> cst.BaseExpression:
    while method_of(node) in _ON_THE_WAY_OUT:
        node = expect(expect(node, cst.Call).func, cst.Attribute).value
    return node.value if isinstance(node, cst.Attribute) and node.attr.value == "data" else node


def _without_entry(call: cst.Call) -> cst.BaseExpression:
    given = call.args[0].value
    return _stacked(given, "stack") if isinstance(given, cst.List) else fill("{}", given)
