"""What the worker calls in the sandbox."""

import inspect
from collections.abc import Callable
from typing import Any

import libcst as cst

from gradclinic_worker.fixes.rewriting import (
    checkpointing,
    derivatives,
    devices,
    expressions,
    idioms,
    in_place,
    modules,
    statements,
    translating,
)
from gradclinic_worker.fixes.rewriting.imports import add_imports
from gradclinic_worker.fixes.rewriting.script import NotApplicableError, Script, require

_EDITS: tuple[Callable[..., None], ...] = (
    checkpointing.checkpoint_loop,
    derivatives.backward_to_grad,
    derivatives.clear_read_grad,
    derivatives.differentiate_by_whole,
    derivatives.make_leaf,
    derivatives.swap_results,
    derivatives.use_variable,
    expressions.bind_in_lambda,
    expressions.clone_reads,
    expressions.guard_for_backward,
    expressions.insert_argument,
    expressions.recast,
    expressions.rename_callee,
    expressions.set_argument,
    expressions.swap_operands,
    expressions.unwrap,
    expressions.wrap,
    expressions.wrap_argument,
    expressions.wrap_attribute_value,
    expressions.wrap_divisor,
    expressions.wrap_name,
    expressions.wrap_operand,
    expressions.wrap_stored,
    idioms.restate,
    in_place.out_of_place,
    in_place.under_new_name,
    modules.append_layer,
    modules.inline_attribute,
    modules.make_in_constructor,
    modules.remove_hook,
    statements.after_gradients,
    statements.insert,
    statements.merge_backwards,
    statements.move,
    statements.remove,
    statements.save_on_context,
    statements.uncache,
    statements.with_grad,
    statements.without_grad,
    translating.stack_items,
    translating.stay_in_torch,
)
_ACTIONS = {function.__name__: function for function in _EDITS}


def rewrite(text: str, proposals: list[list[dict[str, Any]]]) -> list[str | None]:
    """The text after each proposal's edits; None where one of them does not apply."""
    return [_rewritten(text, edits) for edits in proposals]


def _rewritten(text: str, edits: list[dict[str, Any]]) -> str | None:
    try:
        # A line of a further file lies beyond the end, and a fix changes the script alone.
        require(all(1 <= edit["line"] <= text.count("\n") + 1 for edit in edits))
        original = Script(text)
        substitutions = [edit for edit in edits if edit["action"] == "substitute"]
        script = Script(_substituted(text, substitutions)) if substitutions else original
        for edit in edits:
            if edit not in substitutions:
                action = _ACTIONS[edit["action"]]
                names = list(inspect.signature(action).parameters)[1:]
                given = devices.with_template(script, edit) if "gpu_tensors" in edit else edit
                action(script, *(given[name] for name in names))
        changed = add_imports(original, script.changed_text())
        compile(changed, "script.py", "exec", dont_inherit=True)
    except (NotApplicableError, cst.ParserSyntaxError, cst.CSTValidationError, SyntaxError):
        return None
    return changed if changed != text else None


def _substituted(text: str, edits: list[dict[str, Any]]) -> str:
    lines = text.split("\n")
    for edit in edits:
        require(lines[edit["line"] - 1].count(edit["old"]) == 1)
        lines[edit["line"] - 1] = lines[edit["line"] - 1].replace(edit["old"], edit["new"])
    return "\n".join(lines)
