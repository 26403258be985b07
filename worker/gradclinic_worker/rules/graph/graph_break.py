from collections.abc import Iterator

from gradclinic_worker import edits
from gradclinic_worker.analysis.context import Context
from gradclinic_worker.edits import Proposal
from gradclinic_worker.rules.rule import Problem, rule
from gradclinic_worker.source.nodes import Node, first
from gradclinic_worker.trace.fact import last_of

_BROKEN = """
    import torch

    @torch.compile(fullgraph=True, backend="eager")
    def scaled(x):
        if x.max() > 1:
            x = x / x.max()
        return x

    print(scaled(torch.arange(4.0)))
"""
_FIXED = _BROKEN.replace(
    "if x.max() > 1:\n            x = x / x.max()", "x = torch.where(x.max() > 1, x / x.max(), x)"
)
_OUTPUT = ("print", "debug", "info", "warning")


@rule("graph-break", "`torch.compile` cannot make one graph", _BROKEN, _FIXED)
def check(context: Context) -> Iterator[Problem]:
    """With `fullgraph=True`, `torch.compile` must turn the whole function into one graph. It cannot
    do that for an `if` on a tensor's value, for `print`, or for a call into most other libraries.
    The same code runs correctly without the compiler.

    Write the branch with `torch.where`, or move the line out of the compiled function. Without
    `fullgraph=True`, the compiler runs that line as plain Python, which is slower.
    """
    error = context.error
    if error is None or error.compiling is None:
        return
    option = first(
        e for e in context.outline.find("keyword", "fullgraph") if e.value.word != "False"
    )
    if not option:
        return
    at = last_of(error.compiling) or option.at
    statement = context.outline.statement_at(at)
    reason = error.message.strip().partition("\n")[0][:200].rstrip(".")
    advice = (
        "Write it with tensor operations, move it out of the compiled code, or remove "
        "`fullgraph=True`."
    )
    proposals = _without_branch(statement)
    if statement.kind in ("if", "while"):
        advice = (
            "A compiled graph cannot have a branch that depends on a tensor's value. Use "
            "`torch.where`, or remove `fullgraph=True`."
        )
    elif statement.kind == "expression" and statement.value.is_called(*_OUTPUT):
        proposals = [Proposal("Remove the printing from the compiled code", [edits.Remove(at)])]
    allowing = edits.SetArgument(option.parent, "fullgraph", None)
    yield Problem(
        "error",
        at,
        "the graph breaks here",
        "`torch.compile` cannot put this line into one graph, which `fullgraph=True` requires.",
        f"torch says: {reason}. {advice}",
        [(option.at, "requires one graph"), (context.error_at, "calls the compiled code")],
        proposals=[*proposals, Proposal("Allow the graph to break", [allowing])],
    )


def _without_branch(branch: Node) -> list[Proposal]:
    """For an `if` that only chooses a value. Both are then computed, which the verifier checks."""
    body, other = branch.parts("body"), branch.parts("orelse")
    if branch.kind != "if" or len(body) != 1 or len(other) > 1:
        return []
    name, test = body[0].target.name, branch.part("test")
    if test.word in ("and", "or", "?"):  # `and`, `or` and `not` do not work on tensors
        return []
    if all(each.kind == "return" for each in (*body, *other)) and other:
        start, values = "return", [body[0].value.code, other[0].value.code]
    elif name and all(e.kind == "assignment" and e.target.name == name for e in (*body, *other)):
        start, values = f"{name} =", [*map(_new_value, (*body, *other)), name][:2]
    else:
        return []
    items = [each for each in test.calls("item") if not each.receiver.calls("item")]
    condition = test.code_with({each: each.receiver.operand_code for each in items})
    statement = f"{start} torch.where({condition}, {', '.join(values)})"
    return [Proposal("Choose with `torch.where`", [edits.ReplaceBlock(branch.at, statement)])]


def _new_value(assignment: Node) -> str:
    if not assignment.word:
        return assignment.value.code
    return f"{assignment.target.code} {assignment.word} ({assignment.value.code})"
