"""Edits of the calls that differentiate."""

import libcst as cst

from gradclinic_worker.edits.rewriting.expressions import Span, with_argument
from gradclinic_worker.edits.rewriting.script import (
    NotApplicableError,
    Script,
    code_of,
    descendants,
    expect,
    keyword_of,
    may_return,
    only,
    plain_code,
    require,
)
from gradclinic_worker.edits.rewriting.templates import fill

_COPIES = ("clone", "detach", "requires_grad_")


def backward_to_grad(script: Script, span: Span) -> None:
    """For a backward after which the `.grad` of one variable is read."""
    call = expect(script.at(span), cst.Call)
    method = expect(call.func, cst.Attribute)
    require(method.attr.value == "backward" and script.receiver_of(call) is not None)
    reads = _reads_of_grad(script, call)
    leaf = code_of(reads[0].value)
    name, first = f"{leaf.rpartition('.')[2]}_grad", script.parent(reads[0])
    if isinstance(first, cst.Assign) and isinstance(only(first.targets).target, cst.Name):
        name = code_of(first.targets[0].target)
        script.removed.add(script.statement_of(first))
    else:
        require(name not in script.names_in(script.module))
    for read in reads:
        script.change(read, lambda _: cst.Name(name))
    options = [
        code_of(each.value if keyword_of(each) == "gradient" else _alone(each))
        for each in sorted(call.args, key=lambda each: keyword_of(each) not in (None, "gradient"))
    ]
    arguments = ", ".join([code_of(fill("{}", method.value)), leaf, *options])
    statement = cst.parse_statement(f"({name},) = torch.autograd.grad({arguments})")
    action = expect(statement, cst.SimpleStatementLine).body[0]
    script.change(expect(script.parent(call), cst.Expr), lambda _: action)


def clear_read_grad(script: Script, span: Span) -> None:
    """Sets to None the `.grad` that is read after a backward, once its block is done with it."""
    call = expect(script.at(span), cst.Call)
    last = script.siblings(script.statement_of(call))[-1]
    require(not may_return(last))
    clearing = f"{code_of(_reads_of_grad(script, call)[0])} = None"
    script.after[last].append(cst.parse_statement(clearing))


def differentiate_by_whole(script: Script, span: Span, part_span: Span) -> None:
    """`grad(y, x[:, 0])[0]` becomes `grad(y, x)[0][:, 0]`, and so do the calls like it."""
    call = expect(script.at(span), cst.Call)
    part = script.at(part_span)
    taking = part.func if isinstance(part, cst.Call) else part
    if not isinstance(taking, cst.Subscript | cst.Attribute):
        raise NotApplicableError
    require(script.scope_of(part) is script.scope_of(call))
    require(code_of(taking.value) not in script.imported_names)
    given = call.args[_index_of_inputs(call)].value
    require(given is part or isinstance(given, cst.Name))
    taken = code_of(part.with_changes(lpar=[], rpar=[])).removeprefix(code_of(taking.value))
    for each in descendants(script.scope_of(call)):
        if isinstance(each, cst.Call) and each.func.deep_equals(call.func):
            index = _index_of_inputs(each)
            if each.args[index].value.deep_equals(given) and script.scope_of(
                each
            ) is script.scope_of(call):
                script.change(each.args[index].value, lambda _: taking.value)
                result = expect(script.parent(each), cst.Subscript)
                script.change(result, lambda new: fill("{}" + taken, new))


def _alone(argument: cst.Arg) -> cst.Arg:
    """Without the comma, the line break and the comment after it."""
    return cst.Arg(argument.value, argument.keyword, argument.equal, star=argument.star)


def _index_of_inputs(call: cst.Call) -> int:
    keywords = [keyword_of(each) for each in call.args]
    require("inputs" in keywords or keywords[:2] == [None, None])
    return keywords.index("inputs") if "inputs" in keywords else 1


def use_variable(script: Script, line: int, anchor: int) -> None:
    store = expect(script.action_at(line), cst.Assign)
    name = expect(only(store.targets).target, cst.Name).value
    source = store.value
    while isinstance(source, cst.Call) and (copy := _copied_by(source)) is not None:
        source = copy
    require(source is not store.value and code_of(source) != name)
    reads = [
        node
        for statement in script.siblings(script.statement_of(store))
        if line < script.lines_of(statement)[0] <= anchor
        for node in descendants(statement)
        if node.deep_equals(source)
        and isinstance(script.parent(node), cst.Arg | cst.BinaryOperation)
    ]
    require(reads)
    for read in reads:
        script.change(read, lambda _: cst.Name(name))


def make_leaf(script: Script, line: int) -> None:
    """What is done to a new tensor is done before it starts to require grad."""
    value = expect(script.action_at(line), cst.Assign).value
    calls = [node for node in descendants(value) if isinstance(node, cst.Call)]
    if wrappers := [each for each in calls if code_of(each.func).endswith("Parameter")]:
        wrapper = only(wrappers)
        require(wrapper is not value and wrapper.args)
        script.change(wrapper, lambda new: new.args[0].value)
        script.change(value, lambda new: fill(f"{code_of(wrapper.func)}({{}})", new))
        return
    flagged = only([each for each in calls if "requires_grad" in map(keyword_of, each.args)])
    index = [keyword_of(each) for each in flagged.args].index("requires_grad")
    script.change(flagged, lambda new: with_argument(new, index, "requires_grad", None))
    script.change(value, lambda new: fill("{}.requires_grad_()", new))


def _copied_by(call: cst.Call) -> cst.BaseExpression | None:
    """The tensor whose values it passes on."""
    if code_of(call.func).endswith(("Variable", "torch.tensor")) and call.args:
        return call.args[0].value
    method = call.func
    return (
        method.value if isinstance(method, cst.Attribute) and method.attr.value in _COPIES else None
    )


def _reads_of_grad(script: Script, call: cst.Call) -> list[cst.Attribute]:
    """Up to the next backward, which changes it."""
    statement = script.statement_of(call)
    siblings = script.siblings(statement)
    reads: list[cst.Attribute] = []
    for later in siblings[siblings.index(statement) + 1 :]:
        attributes = (node for node in descendants(later) if isinstance(node, cst.Attribute))
        reads += [each for each in attributes if each.attr.value == "grad"]
        if ".backward(" in plain_code(later):
            break
    reads = [each for each in reads if not code_of(each).endswith("autograd.grad")]
    require(len({code_of(each) for each in reads}) == 1)
    require(all(part.isidentifier() for part in code_of(reads[0]).split(".")))
    require(not any(isinstance(script.parent(each), cst.AssignTarget) for each in reads))
    return reads
