"""The few faults that are plain from the source alone."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from gradclinic_worker.catalog import code_faults
from gradclinic_worker.catalog.matching import Decoded
from gradclinic_worker.catalog.message import TorchMessage
from gradclinic_worker.fragments.reading.flow import of_kind
from gradclinic_worker.fragments.reading.observation import Observation
from gradclinic_worker.fragments.reading.walk import Backward, Reuse, Walk
from gradclinic_worker.source.draft import Draft
from gradclinic_worker.source.syntax import (
    FUNCTIONS,
    called_name,
    calls_in,
    dotted,
    executed,
    is_elision,
)

_FREEZES = re.compile(r"requires_grad_?\W+False|fr(?:ee|o)ze|pretrained|volatile", re.IGNORECASE)
_TURNS_AUTOGRAD_OFF = re.compile(r"no_grad|inference_mode|set_grad_enabled")
_GENERATED = re.compile(r"fake|gen")
_EVALUATES = re.compile(r"^_*(?:val|eval|test|infer|predict)")
_LACKS_MEMORY = re.compile(r"(?<!pin_)memory|\b(?:OOM|V?RAM|leak)\b", re.IGNORECASE)
_CLEARS_GRADIENTS = re.compile(r"zero_?grad|\.grad\b|(?:reset|clear)_?grad|dist_autograd")

_Place = tuple[ast.stmt | ast.expr, str]
"""A node, and the label of its line."""


@dataclass(frozen=True)
class Scope:
    draft: Draft
    node: ast.Module | ast.FunctionDef | ast.AsyncFunctionDef
    walk: Walk
    pasted: Decoded | None
    mentioned: set[re.Pattern[str]]
    """The words anywhere in the post, prose and all, that rule a pattern in or out."""
    is_called: bool
    """By the code that is shown."""

    def observe(
        self, fault: TorchMessage, place: _Place, *related: _Place, name: str = ""
    ) -> Observation:
        (line, label), *others = ((self.draft.origin(e.lineno), t) for e, t in (place, *related))
        others = list({each[0]: each for each in others if each[0] != line}.values())
        said = Decoded(fault, {"name": name}, "")
        return Observation(fault.code, line, said.title, said.advice, label, others)


def find_patterns(draft: Draft, pasted: Decoded | None, whole_text: str) -> list[Observation]:
    found: dict[str, Observation] = {}
    words = (_FREEZES, _TURNS_AUTOGRAD_OFF, _CLEARS_GRADIENTS, _LACKS_MEMORY)
    mentioned = {each for each in words if each.search(whole_text)}
    called = set(map(called_name, calls_in(draft.tree)))
    for node in ast.walk(draft.tree):
        if not isinstance(node, (ast.Module, *FUNCTIONS)):
            continue
        decorators = " ".join(map(ast.unparse, getattr(node, "decorator_list", [])))
        walk = Walk(mode="unknown" if _TURNS_AUTOGRAD_OFF.search(decorators) else "recording")
        walk.suspects_reuse = _is_pasted(code_faults.CARRIED_GRAPH, pasted)
        is_called = isinstance(node, ast.Module) or node.name in called
        scope = Scope(draft, node, walk.run(node.body), pasted, mentioned, is_called)
        for pattern in _PATTERNS:
            for observation in pattern(scope):
                found.setdefault(observation.code, observation)
    return list(found.values())


def _is_pasted(fault: TorchMessage, pasted: Decoded | None) -> bool:
    return pasted is not None and pasted.message.is_like(fault)


def _graph_used_again(scope: Scope) -> Iterator[Observation]:
    for backward in scope.walk.backwards:
        reuse = backward.reuse
        if reuse is None or (_FREEZES in scope.mentioned and scope.pasted is None):
            continue
        if explained := _explain_reuse(scope, backward, reuse):
            first = (reuse.earlier.call, "the first backward goes through it")
            again = (backward.call, "backward reaches it again")
            found = scope.observe(*explained, first, again, name=reuse.name)
            yield replace(found, is_leak=reuse.earlier.retains)


def _explain_reuse(
    scope: Scope, backward: Backward, reuse: Reuse
) -> tuple[TorchMessage, _Place] | None:
    is_one_call, loops = reuse.earlier.call is backward.call, reuse.graph.loops
    is_carried = is_one_call and bool(loops) and loops[: len(backward.loops)] == backward.loops
    assignment = (reuse.assigned, "keeps its graph")
    if reuse.earlier.retains:
        fails = code_faults.RETAINED_OVER_A_STEP
        fault = fails if _is_pasted(fails, scope.pasted) else code_faults.RETAINED_GRAPH
        return (fault, assignment) if is_carried else None
    if is_one_call:
        return code_faults.CARRIED_GRAPH if is_carried else code_faults.COMPUTED_ONCE, assignment
    if _GENERATED.search(reuse.name):
        return code_faults.COMPUTED_ONCE, (reuse.first_read, f"uses `{reuse.name}` with its graph")
    return code_faults.SHARED_GRAPH, (reuse.earlier.call, "frees the graph that both share")


def _penalty_without_graph(scope: Scope) -> Iterator[Observation]:
    reached = [each for backward in scope.walk.backwards for each in backward.value]
    if re.search(r"penalty|(?:^|_)gp$", getattr(scope.node, "name", "")):
        reached += scope.walk.returned
    for penalty in of_kind(frozenset(reached), "penalty"):
        yield scope.observe(code_faults.CONSTANT_PENALTY, (penalty.node, "returns a constant"))


def _cut_graph(scope: Scope) -> Iterator[Observation]:
    fault = code_faults.CUT_GRAPH
    for backward in scope.walk.backwards:
        cuts = of_kind(backward.value, "cut")
        is_certain = _is_pasted(fault, scope.pasted) or not of_kind(backward.value, "opaque")
        if cuts and is_certain and not of_kind(backward.value, "graph"):
            failure = (backward.call, "does not reach the weights")
            yield scope.observe(fault, (cuts[0].node, "cuts the graph"), failure)


def _loss_kept_with_graph(scope: Scope) -> Iterator[Observation]:
    walk = scope.walk
    differentiated = {each for backward in walk.backwards for each in backward.value}
    needed = {each.node for each in differentiated | walk.escaped if each.kind == "sum"}
    is_evaluation = _is_evaluation_with_autograd(scope)
    for kept in walk.sums:
        is_trained = not differentiated.isdisjoint(kept.graphs)
        if kept.mark.node in needed or not (is_trained or is_evaluation):
            continue
        is_appended = isinstance(kept.mark.node, ast.Expr)
        fault = code_faults.STORED_WITH_GRAPH if is_appended else code_faults.SUMMED_WITH_GRAPH
        found = scope.observe(
            fault if is_trained else code_faults.EVALUATED_WITH_GRAPH,
            (kept.mark.node, "keeps the graph in memory"),
            (kept.graphs[0].node, "builds the graph"),
            name=kept.name,
        )
        yield replace(found, is_leak=True)


def _is_evaluation_with_autograd(scope: Scope) -> bool:
    if _TURNS_AUTOGRAD_OFF in scope.mentioned or _FREEZES in scope.mentioned:
        return False
    # A function's caller may have turned autograd off, unless the post tells of the symptom.
    if not scope.is_called and _LACKS_MEMORY not in scope.mentioned:
        return False
    nodes = [each for statement in scope.node.body for each in executed(statement)]
    is_named = _EVALUATES.match(getattr(scope.node, "name", "")) and any(
        isinstance(each, ast.For) and re.search("loader|batch|data", ast.unparse(each.iter))
        for each in nodes
    )
    switches = {called_name(each) for each in nodes} & {"eval", "train", "backward"}
    return bool(is_named) or switches == {"eval"}


def _gradients_never_cleared(scope: Scope) -> Iterator[Observation]:
    if _CLEARS_GRADIENTS in scope.mentioned or any(map(is_elision, ast.walk(scope.node))):
        return
    # Some optimizers clear the gradients in their own `step`. None of torch's does.
    shows_optimizer = any("optim." in dotted(each.func) for each in calls_in(scope.draft.tree))
    fault = code_faults.NEVER_CLEARED if shows_optimizer else code_faults.PERHAPS_NEVER_CLEARED
    for backward in scope.walk.backwards:
        for step in scope.walk.steps:
            if backward.loops and step.loops == backward.loops:
                cause = (backward.call, "adds to the old gradients")
                yield scope.observe(fault, cause, (step.node, "applies the sum of all gradients"))
                return


def _gradients_cleared_before_step(scope: Scope) -> Iterator[Observation]:
    for node in executed(ast.Module(scope.node.body, [])):
        body = getattr(node, "body", None)
        statements: list[ast.stmt] = body if isinstance(body, list) else []
        for first, clear, step in zip(statements, statements[1:], statements[2:], strict=False):
            calls = [getattr(each, "value", each) for each in (first, clear, step)]
            if list(map(called_name, calls)) != ["backward", "zero_grad", "step"]:
                continue
            if ast.unparse(clear).partition(".zero_grad")[0] + ".step()" == ast.unparse(step):
                places = (clear, "clears the new gradients"), (step, "has no gradients to apply")
                yield scope.observe(code_faults.CLEARED_BEFORE_STEP, *places)


_PATTERNS = (
    _graph_used_again,
    _penalty_without_graph,
    _cut_graph,
    _loss_kept_with_graph,
    _gradients_never_cleared,
    _gradients_cleared_before_step,
)
