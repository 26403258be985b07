"""Rules turn the facts of a run into findings. Each has a file, with its page and its examples."""

import importlib
import logging

from gradclinic_worker.errors import JobCancelledError, SandboxLostError
from gradclinic_worker.rules.case import Case
from gradclinic_worker.rules.page import RulePage
from gradclinic_worker.rules.rule import Diagnosis, Rule

# Causes come before what they cause: among findings of one severity, this is the report's order.
_ORDER = """
    checkpoint_mismatch custom_function_gradient missing_create_graph backward_twice
    inplace_modified inplace_leaf non_leaf_grad no_grad_path unused_input non_scalar_backward
    uninitialized_tensor missing_zero_grad nan_backward nan_forward
    value_out_of_range device_mismatch index_out_of_range dtype_mismatch shape_mismatch
    param_not_trained silent_broadcast
    grad_cycle graph_grows graph_retained tensor_retained out_of_memory
"""
RULES: list[Rule] = [importlib.import_module(f"{__name__}.{name}").check for name in _ORDER.split()]
PAGES: dict[str, RulePage] = {each.page.code: each.page for each in RULES}
_SEVERITIES = ("error", "warning", "note")
_MAX_PER_RULE = 3
_log = logging.getLogger(__name__)


def examine_case(case: Case) -> list[Diagnosis]:
    """Most important first. One error explains an exception, so at most one is given."""
    found: list[Diagnosis] = []
    for each in RULES if case.run.outcome != "not-runnable" else ():
        for diagnosis in _apply(each, case):
            is_explained = case.error is not None and any(d.severity == "error" for d in found)
            is_repeat = any(d.spot == diagnosis.spot and d.severity != "note" for d in found)
            is_repeat &= diagnosis.code != "grad-cycle"  # no other finding tells of that leak
            if not (diagnosis.severity == "error" and is_explained) and not is_repeat:
                found.append(diagnosis)
            if diagnosis.severity != "note":
                case.codes_found.add(diagnosis.code)
    for diagnosis in found:
        diagnosis.sketch = diagnosis.sketch or case.first_graph
    return sorted(found, key=lambda diagnosis: _SEVERITIES.index(diagnosis.severity))


def _apply(rule: Rule, case: Case) -> list[Diagnosis]:
    """A forged trace may break a rule. That costs the rule's findings, and not the report."""
    try:
        diagnoses = list(rule.check(case))[:_MAX_PER_RULE]
    except (JobCancelledError, SandboxLostError):
        raise
    except Exception:
        _log.exception("rule failed: %s", rule.page.code)
        case.failed_rules.append(rule.page.code)
        return []
    for diagnosis in diagnoses:
        diagnosis.code = rule.page.code
    return diagnoses
