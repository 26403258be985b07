"""Makes each pass of a loop a non-reentrant checkpoint."""

import libcst as cst

from gradclinic_worker.edits.rewriting.script import (
    NotApplicableError,
    Script,
    code_of,
    expect,
    method_of,
    only,
    require,
)
from gradclinic_worker.edits.rewriting.statements import assigned_names

_FUNCTION = "one_pass"


def checkpoint_loop(script: Script, line: int) -> None:
    """For a body of plain assignments whose last statement keeps the result."""
    loop = script.loop_around(script.statement_at(line))
    if loop is None:
        raise NotApplicableError
    body = [expect(s, cst.SimpleStatementLine) for s in expect(loop.body, cst.IndentedBlock).body]
    last = body.pop()
    leading = [each for each in body if assigned_names(script, each)]
    result = _result_of(only(last.body))
    if not leading and _is_layer_call(script, result):
        call = expect(result, cst.Call)
        _replace(script, result, [code_of(call.func), *(code_of(a.value) for a in call.args)])
        return
    require(_FUNCTION not in script.names_in(script.module))
    changing = assigned_names(script, loop)
    inputs: list[str] = []
    local: set[str] = set()
    for statement in leading:
        action = expect(only(statement.body), cst.Assign)
        require(all(isinstance(each.target, cst.Name | cst.Tuple) for each in action.targets))
        inputs += sorted(script.names_in(action.value) & (changing - local) - set(inputs))
        local |= assigned_names(script, statement)
    inputs += sorted(script.names_in(result) & (changing - local) - set(inputs))
    require(not any(script.names_in(each) & local for each in body if each not in leading))
    _require_unused_elsewhere(script, loop, local - assigned_names(script, last), inputs)
    function = cst.FunctionDef(
        cst.Name(_FUNCTION),
        cst.Parameters([cst.Param(cst.Name(name)) for name in inputs]),
        cst.IndentedBlock([*leading, cst.SimpleStatementLine([cst.Return(result)])]),
    )
    script.before[loop].append(function)
    script.removed.update(leading)
    _replace(script, result, [_FUNCTION, *inputs])


def _result_of(action: cst.BaseSmallStatement) -> cst.BaseExpression:
    if isinstance(action, cst.Assign | cst.AugAssign):
        return action.value
    call = expect(expect(action, cst.Expr).value, cst.Call)
    require(method_of(call) == "append")
    return only(call.args).value


def _is_layer_call(script: Script, node: cst.BaseExpression) -> bool:
    return (
        isinstance(node, cst.Call)
        and script.receiver_of(node) is None
        and all(isinstance(a.value, cst.Name) and not (a.keyword or a.star) for a in node.args)
    )


def _require_unused_elsewhere(
    script: Script, loop: cst.CSTNode, names: set[str], inputs: list[str]
) -> None:
    """These variables become the function's own, so nothing may carry them on or read them."""
    require(not names & set(inputs))
    last_line = script.lines_of(loop)[-1]
    for name in script.variables_in(script.scope_of(loop)):
        require(name.value not in names or script.lines_of(name)[0] <= last_line)


def _replace(script: Script, result: cst.BaseExpression, arguments: list[str]) -> None:
    call = f"checkpoint({', '.join(arguments)}, use_reentrant=False)"
    script.change(result, lambda _: cst.parse_expression(call))
