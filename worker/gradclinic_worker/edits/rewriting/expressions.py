"""Edits within a statement."""

from collections.abc import Sequence

import libcst as cst

from gradclinic_worker.edits.rewriting.script import (
    NotApplicableError,
    Script,
    code_of,
    descendants,
    expect,
    is_code,
    keyword_of,
    method_of,
    only,
    require,
)
from gradclinic_worker.edits.rewriting.templates import fill, require_repeatable, wrap_node

Span = Sequence[int] | None

TIGHT_EQUAL = cst.AssignEqual(cst.SimpleWhitespace(""), cst.SimpleWhitespace(""))
_ON_THE_WAY_OUT = ("cpu", "numpy", "item", "tolist", "detach")
_STORING_METHODS = ("append", "appendleft", "extend", "insert", "put")


def replace(script: Script, span: Span, code: str) -> None:
    new = expect(cst.parse_statement(code), cst.SimpleStatementLine).body[0]
    if old := script.small_statement(span):
        script.change(old, lambda _: new.with_changes(semicolon=old.semicolon))
    else:
        script.change(script.at(span), lambda _: expect(new, cst.Expr).value)


def wrap(script: Script, span: Span, template: str) -> None:
    node = script.at(span)
    if isinstance(node, cst.AugAssign):
        spell_out(script, node, template)
    else:
        wrap_node(script, node, template)


def wrap_operand(script: Script, span: Span, index: int, template: str) -> None:
    operands = operands_of(script, script.at(span))
    require(-len(operands) <= index < len(operands))
    wrap_node(script, operands[index], template)


def guard_for_backward(script: Script, span: Span, indices: list[int], template: str) -> None:
    node = script.at(span)
    if not isinstance(node, cst.BaseExpression):
        raise NotApplicableError
    plain = code_of(node.with_changes(lpar=[], rpar=[]))
    require("{}" not in plain)
    require_repeatable(script, node, "{}{}")
    for index in indices:
        wrap_operand(script, span, index, template)
    is_tight = isinstance(node, cst.Call | cst.Subscript)
    kept = plain if is_tight else f"({plain})"
    script.change(
        node, lambda new: fill(f"torch.where({kept}.isfinite(), {{}}, {kept}.detach())", new)
    )


def wrap_argument(script: Script, span: Span, keyword: str, position: int, template: str) -> None:
    arguments = expect(script.at(span), cst.Call).args
    require(not any(each.star for each in arguments))
    named = [each for each in arguments if keyword_of(each) == keyword]
    placed = [each for each in arguments[position : position + 1] if not each.keyword]
    wrap_node(script, only(named or placed).value, template)


def operands_of(script: Script, node: cst.CSTNode) -> list[cst.BaseExpression]:
    match node:
        case cst.Call():
            require(not any(each.star for each in node.args))
            receiver = script.receiver_of(node)
            return [*([receiver] if receiver else []), *(each.value for each in node.args)]
        case cst.BinaryOperation():
            return [node.left, node.right]
        case cst.Comparison():
            return [node.left, *(each.comparator for each in node.comparisons)]
        case cst.AugAssign():
            return [node.target, node.value]
        case cst.UnaryOperation():
            return [node.expression]
        case cst.Subscript():
            slices = (each.slice for each in node.slice)
            return [node.value, *(each.value for each in slices if isinstance(each, cst.Index))]
    raise NotApplicableError


def unwrap(script: Script, span: Span) -> None:
    """The rest of a chain such as `.detach().cpu().numpy()` goes with it."""
    node = outermost = script.at(span)
    while (
        isinstance(method := script.parent(outermost), cst.Attribute)
        and method.attr.value in _ON_THE_WAY_OUT
        and isinstance(call := script.parent(method), cst.Call)
    ):
        outermost = call
    inner = node.value if isinstance(node, cst.Attribute) else None
    if inner is None:
        operands = operands_of(script, expect(node, cst.Call))
        require(operands)
        inner = operands[0]
    arguments = node.args if isinstance(node, cst.Call) else ()
    kept = [each for each in arguments if keyword_of(each) in ("dtype", "device")]
    moves = "".join(f".to({code_of(each.value)})" for each in kept)
    script.change(outermost, lambda _: fill("{}" + moves, script.changed(inner)))
    store = script.parent(outermost)
    if isinstance(store, cst.Assign) and store.targets[0].target.deep_equals(inner) and not moves:
        only(expect(script.parent(store), cst.SimpleStatementLine).body)
        script.removed.add(script.statement_of(store))


def recast(script: Script, span: Span, template: str) -> None:
    call = expect(script.at(span), cst.Call)
    operands = operands_of(script, call)
    require(operands)
    require_repeatable(script, operands[0], template)
    script.change(call, lambda _: fill(template, script.changed(operands[0])))


def insert_argument(script: Script, span: Span, value: str) -> None:
    argument = expect(script.parent(script.at(span)), cst.Arg)
    call = expect(script.parent(argument), cst.Call)
    require(argument.keyword is None)
    index = call.args.index(argument)
    comma = call.args[index - 1].comma if index else cst.MaybeSentinel.DEFAULT
    if isinstance(comma, cst.Comma) and "#" in code_of(comma):
        comma = cst.MaybeSentinel.DEFAULT
    added = cst.Arg(cst.parse_expression(value), comma=comma)
    script.change(
        call, lambda new: new.with_changes(args=[*new.args[:index], added, *new.args[index:]])
    )


def remove_argument(script: Script, span: Span) -> None:
    argument = expect(script.parent(script.at(span)), cst.Arg)
    call = expect(script.parent(argument), cst.Call)
    script.change(call, lambda new: with_argument(new, call.args.index(argument), "", None))


def set_argument(
    script: Script, span: Span, keyword: str, value: str | None, position: int
) -> None:
    call = expect(script.at(span), cst.Call)
    names = list(map(keyword_of, call.args))
    index = names.index(keyword) if keyword in names else None
    if index is None and 0 <= position < len(names) and names[position] is None:
        require(not any(each.star for each in call.args[: position + 1]))
        require(value is not None or None not in names[position + 1 :])
        index = position
    if index is None and keyword == "create_graph" and "retain_graph" in names:
        # It keeps the graph too, and is what the author was reaching for.
        old = call.args[names.index("retain_graph")]
        script.change(old, lambda new: new.with_changes(keyword=cst.Name(keyword)))
        index = names.index("retain_graph")
    require(index is not None or value is not None)
    script.change(call, lambda new: with_argument(new, index, keyword, value))


def with_argument(call: cst.Call, index: int | None, keyword: str, value: str | None) -> cst.Call:
    arguments = list(call.args)
    if value is None:
        gone = arguments.pop(index or 0)
        if arguments and index == len(arguments):
            ending = {"comma": gone.comma, "whitespace_after_arg": gone.whitespace_after_arg}
            arguments[-1] = arguments[-1].with_changes(**ending)
    elif index is not None:
        arguments[index] = arguments[index].with_changes(value=cst.parse_expression(value))
    else:
        new = cst.Arg(cst.parse_expression(value), cst.Name(keyword), TIGHT_EQUAL)
        arguments[-1:] = followed_by(call, new) if arguments else [new]
    return call.with_changes(args=arguments)


def followed_by(call: cst.Call, new: cst.Arg) -> list[cst.Arg]:
    """The last argument and a new one, on a line of its own if the others have theirs."""
    last, opening = call.args[-1], call.whitespace_before_args
    closing = last.comma.whitespace_after if isinstance(last.comma, cst.Comma) else None
    if isinstance(opening, cst.ParenthesizedWhitespace) and isinstance(
        closing, cst.ParenthesizedWhitespace
    ):
        between = closing.with_changes(last_line=opening.last_line)
        end = closing.with_changes(first_line=cst.TrailingWhitespace(), empty_lines=[])
        return [
            last.with_changes(comma=cst.Comma(whitespace_after=between)),
            new.with_changes(comma=cst.Comma(whitespace_after=end)),
        ]
    return [
        cst.Arg(last.value, last.keyword, last.equal, star=last.star),
        new.with_changes(comma=last.comma, whitespace_after_arg=last.whitespace_after_arg),
    ]


def rename_callee(script: Script, span: Span, name: str) -> None:
    callee = expect(script.at(span), cst.Call).func
    last = callee.attr if isinstance(callee, cst.Attribute) else expect(callee, cst.Name)
    script.change(last, lambda new: new.with_changes(value=name))


def bind_in_lambda(script: Script, span: Span, names: list[str]) -> None:
    call = expect(script.at(span), cst.Call)
    require(call.args)
    function: cst.CSTNode = call.args[0].value
    if isinstance(function, cst.Name):
        loop = script.loop_around(call) or script.scope_of(call)
        defined = [each for each in descendants(loop) if isinstance(each, cst.FunctionDef)]
        function = only([each for each in defined if each.name.value == code_of(function)])
    if not isinstance(function, cst.Lambda | cst.FunctionDef):
        raise NotApplicableError
    require(set(names) <= script.names_in(function.body))
    bound = [cst.Param(cst.Name(n), equal=TIGHT_EQUAL, default=cst.Name(n)) for n in names]
    field = "kwonly_params" if isinstance(function.params.star_arg, cst.Param) else "params"
    script.change(
        function.params, lambda new: new.with_changes(**{field: [*getattr(new, field), *bound]})
    )


def wrap_name(script: Script, line: int, name: str, template: str) -> None:
    """Each place in the statement where it is read for its values."""
    action = script.action_at(line)
    variables = set(script.variables_in(action))
    found = [
        node
        for node in descendants(getattr(action, "value", None) or action)
        if (node in variables or isinstance(node, cst.Attribute | cst.Subscript))
        and is_code(node, name)
        and not _is_read_for_its_form(script, node)
    ]
    require(found)
    for node in found:
        wrap_node(script, node, template)


def clone_reads(script: Script, line: int, name: str) -> None:
    """Of each slice of the tensor that the line's block reads."""
    reads = [
        node
        for statement in script.siblings(script.statement_at(line))
        for node in descendants(statement)
        if isinstance(node, cst.Subscript)
        and is_code(node.value, name)
        and getattr(script.parent(node), "target", None) is not node
        and not isinstance(script.parent(node), cst.Subscript)
        and method_of(script.parent(script.parent(node) or node)) != "clone"
    ]
    require(reads)
    for read in reads:
        wrap_node(script, read, "{}.clone()")


def swap_operands(script: Script, span: Span) -> None:
    arguments = expect(script.at(span), cst.Call).args
    require(len(arguments) > 1)
    first, second = (each.value for each in arguments[:2])
    script.change(first, lambda _: second)
    script.change(second, lambda _: first)


def wrap_stored(script: Script, line: int, template: str, item: str) -> None:
    action = script.action_at(line)
    value = getattr(action, "value", None)
    if stores := [node for node in descendants(action) if _is_storing(node)]:
        value = expect(only(stores), cst.Call).args[-1].value
    elif isinstance(value, cst.ListComp):
        value = value.elt
    elif isinstance(action, cst.Expr):
        raise NotApplicableError
    if not isinstance(value, cst.BaseExpression):
        raise NotApplicableError
    if isinstance(action, cst.AugAssign) and isinstance(value, cst.List):
        value = only(value.elements).value
    wrap_node(script, _item_of(value, item), template)


def _is_storing(node: cst.CSTNode) -> bool:
    return isinstance(node, cst.Call) and method_of(node) in _STORING_METHODS and bool(node.args)


def _item_of(value: cst.BaseExpression, item: str) -> cst.BaseExpression:
    if not item:
        return value
    key = expect(cst.parse_expression(f"_{item}"), cst.Subscript)
    wanted = getattr(expect(key.slice[0].slice, cst.Index).value, "evaluated_value", None)
    if isinstance(value, cst.Dict):
        entries = (each for each in value.elements if isinstance(each, cst.DictElement))
        return only([e.value for e in entries if getattr(e.key, "evaluated_value", None) == wanted])
    if isinstance(value, cst.Call) and code_of(value.func) == "dict":
        return only([e.value for e in value.args if e.keyword and e.keyword.value == wanted])
    if isinstance(value, cst.Tuple | cst.List):
        return only([each.value for index, each in enumerate(value.elements) if index == wanted])
    require(wanted == 0)  # a lone result stands for a tuple of one
    return value


def _is_read_for_its_form(script: Script, node: cst.CSTNode) -> bool:
    parent = script.parent(node)
    forms = ("shape", "size", "device", "dtype", "dim", "ndim", "detach", "item")
    return isinstance(parent, cst.Attribute) and parent.attr.value in forms


def spell_out(script: Script, node: cst.AugAssign, template: str) -> None:
    """`a += b` becomes `a = a + b`."""
    target = rebindable(script, node.target)
    operator = getattr(cst, type(node.operator).__name__.removesuffix("Assign"))

    def spelled(new: cst.AugAssign) -> cst.Assign:
        symbol = code_of(operator()).strip()
        value = fill(template, fill(f"{code_of(target)} {symbol} {{}}", new.value))
        return cst.Assign([cst.AssignTarget(target)], value, new.semicolon)

    script.change(node, spelled)


def rebindable(script: Script, target: cst.BaseExpression) -> cst.Name | cst.Attribute:
    """Binding a name anew is like writing in place only if the script goes on to read the name."""
    if isinstance(target, cst.Attribute):
        require(target.attr.value not in ("data", "grad"))
        return target
    name = expect(target, cst.Name)
    line = script.lines_of(script.statement_of(name))[-1]
    uses = [each for each in script.variables_in(script.scope_of(name)) if each.value == name.value]
    loop = script.loop_around(name)
    is_loop_variable = isinstance(loop, cst.For) and name.value in script.names_in(loop.target)
    is_argument = any(isinstance(script.parent(each), cst.Param) for each in uses)
    is_carried = loop is not None and not is_loop_variable and not is_argument
    require(is_carried or any(script.lines_of(each)[0] > line for each in uses))
    return name
