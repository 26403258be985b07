"""Where a script sets its learning rate, and the edits that set another."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from gradclinic_worker import edits
from gradclinic_worker.analysis import later_work
from gradclinic_worker.analysis.context import Context
from gradclinic_worker.analysis.experiments import Standard
from gradclinic_worker.analysis.learning import late_loss
from gradclinic_worker.edits import Proposal
from gradclinic_worker.model.location import Location
from gradclinic_worker.rules.common import hypotheses, manual_updates
from gradclinic_worker.rules.common.hypotheses import change
from gradclinic_worker.rules.rule import Problem
from gradclinic_worker.source.nodes import NOTHING, Node, first
from gradclinic_worker.trace.learning import Curve

# A rate that only does better in an evaluation is a matter of tuning.
STANDARD = Standard(("error", "loss"))

_RATE_NAME = re.compile(r"(?i)(?<![a-z])(lr|eta|rate|step_size)(?![a-z])|learning_?rate")
# A search for the best rate raises it until the loss blows up.
_RANGE_TEST_FACTOR = 1000
_NOT_ADAPTIVE = ("", "SGD", "ASGD", "LBFGS", "Adadelta")


@dataclass(frozen=True)
class Rate:
    value: float
    number: Node
    """Where the script has written it. Missing if it is computed, or read from a file."""
    user: Node
    """The call that makes the optimizer, or the update by hand."""
    is_adaptive: bool
    """The optimizer scales each step to about the rate, as Adam does."""

    @property
    def at(self) -> Location:
        return (self.number or self.user).at

    def changed_to(self, values: Iterable[float]) -> list[Proposal]:
        texts = dict.fromkeys(f"{each:.1g}" if each < 1 else f"{each:.1f}" for each in values)
        return [change(f"Use a learning rate of {each}", self._edit(each)) for each in texts]

    def lowered(self) -> list[Proposal]:
        top = min(self.value / 10, 0.01 if self.is_adaptive else 1.0)
        return self.changed_to([top, top / 10, top / 100])

    def _edit(self, text: str) -> edits.Edit:
        if self.number:
            return edits.Replace(self.number, text)
        return edits.SetArgument(self.user, "lr", text, 1)


def rate_of(context: Context, curve: Curve) -> Rate | None:
    rates = [each.learning_rate for each in curve.points if each.learning_rate]
    if not rates:
        return None if curve.kind else _of_update_by_hand(context)
    if _is_range_test(curve):
        return None
    call = context.outline.expression_at(curve.made)
    given = call.keyword("lr") or first(call.arguments[1:])
    numbers = [
        each
        for each in context.outline.find("constant")
        if math.isclose(_value(each), max(rates), rel_tol=0.02)
    ]
    named = [each for each in numbers if _RATE_NAME.search(_name_of(each))]
    # An argument without a keyword has no name, but its call led to the optimizer.
    callers = [context.outline.statement_at(at) for at in curve.made.locations[:-1]]
    passed = [each for each in numbers if each.role == "args" and each.statement in callers]
    own = [each for each in numbers if each is given or _name_of(each) == given.word != ""]
    number = first(own[-1:] or passed[-1:] or named[-1:])
    return Rate(max(rates), number, call, curve.kind not in _NOT_ADAPTIVE) if call else None


def proven(
    context: Context, suspect: Problem, rate: Rate, *, may_learn_later: bool
) -> Iterator[Problem]:
    """The suspect, if another rate helps. It is a note if the rest of the script may do better."""
    curve = context.learning.curve
    is_open = may_learn_later or bool(curve and _may_try_another(context, curve))
    title = f"With a learning rate of {rate.value:g}, the model has not learnt so far."
    for problem in hypotheses.proven(context, [suspect], STANDARD, picks_best=True):
        yield hypotheses.as_slow_start(context, problem, title) if is_open else problem


def is_only_tried(context: Context) -> bool:
    """Each training that diverged is part of a search for a rate, where some are meant to fail."""
    curves = context.learning.curves
    failed = [each for each in curves if any(point.loss is None for point in each.points)]
    has_learnt = any(late_loss(e) < (e.points[0].loss or 0.0) for e in curves if e not in failed)
    return bool(failed) and all(
        _may_try_another(context, each)
        or (has_learnt and (_is_range_test(each) or _is_from_a_list(context, each)))
        for each in failed
    )


def with_lower_rate(context: Context, problem: Problem) -> Problem:
    """For a loss that grows until it overflows. Large inputs would explain that as well."""
    learning = context.learning
    can_test = hypotheses.can_test(context) and not learning.signs.large_inputs
    rate = rate_of(context, learning.curve) if learning.curve and can_test else None
    if rate is None:
        return problem
    related = [*problem.related, (rate.at, "sets the learning rate")]
    suspect = replace(problem, related=related, proposals=rate.lowered())
    if not (learning.curve and learning.curve.kind):
        suspect.at, suspect.label = rate.at, "sets the learning rate"
    found = hypotheses.proven(context, [suspect], STANDARD, picks_best=True)
    return next(found, problem)


def _may_try_another(context: Context, curve: Curve) -> bool:
    if _is_range_test(curve):
        return later_work.may_optimize_more(context)
    return context.run.has_code_left and _is_from_a_list(context, curve)


def _is_range_test(curve: Curve) -> bool:
    rates = [each.learning_rate for each in curve.points if each.learning_rate]
    return bool(rates) and rates[-1] == max(rates) > _RANGE_TEST_FACTOR * rates[0]


def _is_from_a_list(context: Context, curve: Curve) -> bool:
    """A loop around the making of the optimizer goes through this rate and others."""
    outline, rate = context.outline, curve.points[0].learning_rate or math.nan
    loops = (block for at in curve.made.locations for block in outline.statement_at(at).blocks)
    given = [each.part("iter") for each in loops if each.kind == "for"]
    names = [name.name for each in given for name in each.find("name")]
    given += [each.value for name in names for each in outline.assignments(name)]
    numbers = (number for each in given for number in each.find("constant"))
    lists = (e.parent for e in numbers if math.isclose(_value(e), rate, rel_tol=0.02))
    return any(each.kind in ("list", "tuple") and len(each.children) > 1 for each in lists)


def _of_update_by_hand(context: Context) -> Rate | None:
    for _, update in manual_updates.by_gradient(context.outline):
        products = (each for each in update.find("operation") if each.word == "*")
        for factor in (part for each in products for part in each.children):
            assigned = context.outline.assignments(factor.name) if factor.name else []
            number = assigned[0].value if len(assigned) == 1 else factor
            if _value(number) > 0:
                return Rate(_value(number), number, update, is_adaptive=False)
    return None


def _value(node: Node) -> float:
    try:
        return float(node.word) if node.kind == "constant" else math.nan
    except ValueError:
        return math.nan


def _name_of(number: Node) -> str:
    """Of the variable, keyword, parameter, key or command-line option that gets it."""
    owner = number.parent
    if owner.kind == "assignment":
        return owner.target.word or owner.target.part("slice").text
    if owner.kind == "keyword":
        return first(owner.parent.arguments).text if owner.word == "default" else owner.word
    if owner.kind == "dict":
        return owner.entries.get(number, NOTHING).text
    if number.role == "defaults":
        names = dict(zip(owner.parts("defaults")[::-1], owner.parts("args")[::-1], strict=False))
        return names[number].word if number in names else ""
    if owner.kind == "tuple" and owner.parent.kind == "assignment":
        targets = dict(zip(owner.children, owner.parent.target.children, strict=False))
        return targets[number].word if number in targets else ""
    return ""
