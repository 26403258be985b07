"""Rules turn the facts of a run into findings. Each has a file in the folder of its group."""

import importlib
import logging
import pkgutil
from collections.abc import Iterator
from dataclasses import replace

from gradclinic_worker.analysis.context import Context
from gradclinic_worker.catalog.matching import decode_message
from gradclinic_worker.model.errors import JobCancelledError, SandboxLostError
from gradclinic_worker.model.rule_page import GROUP_TITLES, RulePage
from gradclinic_worker.rules.rule import FixRules, Problem, Rule
from gradclinic_worker.trace.fact import FrameFact

_SEVERITIES = ("error", "warning", "note")
_MAX_PER_RULE = 3
_log = logging.getLogger(__name__)


def _rules_in_folders() -> Iterator[Rule]:
    for group in GROUP_TITLES:
        folder = importlib.import_module(f"{__name__}.{group}")
        for file in pkgutil.iter_modules(folder.__path__, f"{folder.__name__}."):
            if isinstance(
                found := getattr(importlib.import_module(file.name), "check", None), Rule
            ):
                yield found


def _causes_first(rules: list[Rule]) -> dict[str, Rule]:
    """Among findings of one severity, this is the report's order."""
    ordered: dict[str, Rule] = {}

    def add(rule: Rule) -> None:
        if rule.code not in ordered:
            for cause in (each for each in rules if each.leads_to(rule.code)):
                add(cause)
            ordered[rule.code] = rule

    for each in rules:
        add(each)
    return ordered


RULES = _causes_first(sorted(_rules_in_folders(), key=lambda rule: rule.runs_last))
PAGES: dict[str, RulePage] = {code: each.page for code, each in RULES.items()}


def find_problems(context: Context) -> list[Problem]:
    """Most important first. What several ranks have is given once."""
    found, run = _find_in_one_process(context), context.run
    if len(run.ranks) < 2:
        return found
    for problem in (each for each in found if not each.ranks):
        is_error = problem.severity == "error" and context.error
        problem.ranks = run.processes.ranks_failing_like(run.process) if is_error else []
        problem.ranks = problem.ranks or [run.process.rank] * (run.process in run.ranks)
    between_ranks = {e.code for e in found if e.group == "distributed" and e.severity != "note"}
    for other in context.other_ranks:
        other.codes_found |= between_ranks
        ranks = [other.run.process.rank] * (other.run.process in run.ranks)
        for problem in _find_in_one_process(other):
            known = next((e for e in found if (e.code, e.at) == (problem.code, problem.at)), None)
            if known is None:
                found.append(known := problem)
            known.ranks = sorted({*known.ranks, *ranks})
        context.codes_found |= other.codes_found
    return sorted(found, key=lambda problem: _SEVERITIES.index(problem.severity))


def _find_in_one_process(context: Context) -> list[Problem]:
    """One error explains an exception, so at most one is given."""
    found: list[Problem] = []
    for rule in RULES.values() if context.run.outcome != "not-runnable" else ():
        if rule.group == "learning" and context.run.launcher.further_rank:  # it is the same model
            continue
        needs_values = rule.depends_on in ("shapes", "values") and context.error is None
        if needs_values and context.run.has_made_up_values:
            continue
        context.is_explained = any(rule.code in RULES[c].explains for c in context.codes_found)
        for problem in _apply(rule, context):
            is_second_error = problem.severity == "error" and _explains_error(context, found)
            if not is_second_error and not any(
                _is_repeat(context, problem, each) for each in found
            ):
                found.append(problem)
            if problem.severity != "note":
                context.codes_found.add(problem.code)
                context.harms_training |= rule.group != "memory"
    if not _explains_error(context, found):
        found += _from_message_alone(context)
    for problem in found:
        problem.sketch = problem.sketch or context.first_graph
    return sorted(found, key=lambda problem: _SEVERITIES.index(problem.severity))


def _explains_error(context: Context, found: list[Problem]) -> bool:
    return context.error is not None and any(each.severity == "error" for each in found)


def _is_repeat(context: Context, problem: Problem, earlier: Problem) -> bool:
    """One statement may have two faults. It is named once for a fault and what follows from it."""
    is_related = problem.code == earlier.code or RULES[earlier.code].leads_to(problem.code)
    is_minor = problem.severity == "note" or earlier.severity == "error"
    if earlier.severity == "note" or not (is_related or is_minor):
        return False
    return problem.at == earlier.at or (
        is_related and context.outline.statement_at(earlier.at).covers(problem.at)
    )


def _from_message_alone(context: Context) -> Iterator[Problem]:
    """No rule found the cause. The catalog still says what it would say of a pasted error."""
    if context.error is None or not decode_message(context.error.message):
        return
    code = " ".join(_words_in(context, frame) for frame in context.error.frames)
    known = decode_message(context.error.message, code)
    if known and (rule := RULES.get(known.message.code)):
        origin = context.run.failure.origin
        at = (origin.at if origin else None) or context.error_at
        yield _stamped(Problem("error", at, "fails here", known.title, known.advice), rule)


def _words_in(context: Context, frame: FrameFact) -> str:
    """Of the script's own statements, only the names count, so that a comment changes nothing."""
    if not frame.at:
        return f"{frame.file} {frame.code}"
    line = context.outline.on_line(frame.at)
    names = (each.name or f".{each.word}" for each in line.find(None) if each.word)
    return " ".join([*names, *(f"{each.callee}()" for each in line.calls())])


def _apply(rule: Rule, context: Context) -> list[Problem]:
    """A forged trace may break a rule. That costs the rule's findings, and not the report."""
    try:
        found = list(rule.problems(context))
        return [_stamped(each, rule) for each in found[:_MAX_PER_RULE]]
    except (JobCancelledError, SandboxLostError):
        raise
    except Exception:
        _log.exception("rule failed: %s", rule.code)
        context.failed_rules.append(rule.code)
        return []


def _stamped(problem: Problem, rule: Rule) -> Problem:
    fix_rules = rule.fix if problem.fix_rules == FixRules() else problem.fix_rules
    return replace(problem, code=rule.code, group=rule.group, fix_rules=fix_rules)
