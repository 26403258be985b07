"""Does the edited script do no less, and does it train?"""

import difflib
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from gradclinic_worker.edits import Proposal
from gradclinic_worker.fixes.trial import Trial
from gradclinic_worker.model.report import Check
from gradclinic_worker.model.wording import counted
from gradclinic_worker.source.nodes import LOOPS
from gradclinic_worker.source.outline import Outline
from gradclinic_worker.trace.effects import Effects
from gradclinic_worker.trace.first_pass import LeafFact

_MAX_SPARE_WEIGHTS = 4


_MAY_MOVE_A_STEP = re.compile(r"step|\b(for|while|if|elif|else|except)\b|:\s*(#|$)")


def reach(before: Trial, after: Trial, proposals: Sequence[Proposal]) -> Iterator[Check]:
    """Terms are counted for each parameter, so merging backwards changes nothing."""
    old, new = before.effects, after.effects
    trained = _trained_leaves(old)
    may_cut = any(each.may_cut for each in proposals)
    # What other losses have trained, the one that failed may leave to them.
    cuts_failed = before.run.error is not None and any(e.cuts_failed_loss for e in proposals)
    served = {key for term in old.terms for key in term.used if cuts_failed}
    needed = Counter(
        key
        for term in old.terms
        for key in term.reached
        if key in trained and not (may_cut and key in term.idle)
        if term.used or term.idle or key not in served
    )
    if not needed:
        return
    # A term that the script never came to must not make up for one that it lost.
    last_step = max(term.first_step for term in old.terms)
    found = Counter(key for t in new.terms if t.first_step <= last_step for key in t.reached)
    has_every_term = sum(t.first_step <= last_step for t in new.terms) >= len(old.terms)
    if has_every_term and any(each.makes_data for each in proposals):
        needed = Counter(set(needed))
    lost = needed - found
    spared = {key for term in old.terms for key in term.idle if may_cut and key in trained}
    if lost:
        detail = f"a loss term no longer reaches {counted(len(lost), 'parameter')}"
    elif spared - set(found):
        detail = (
            f"not counting {counted(len(spared - set(found)), 'parameter')} that no step updates"
        )
    else:
        detail = ""
    yield Check(
        name="paths from loss terms to parameters",
        passed=not lost,
        before=needed.total(),
        after=sum(found[key] for key in needed),
        detail=detail,
    )


def steps(before: Trial, after: Trial, reads_text: bool = True) -> Iterator[Check]:
    old, new = before.effects.optimizers, after.effects.optimizers
    is_sound = not reads_text or _steps_stand_as_they_stood(before, after)
    if not (old or new) and is_sound:
        return
    if "timeout" in (before.run.outcome, after.run.outcome):  # then the clock sets the counts
        is_kept = _stepping(after.effects) >= _stepping(before.effects)
    elif len(old) == len(new) or not before.has_ended:
        is_kept = all(b.steps >= a.iterations for a, b in zip(old, new, strict=False))
    else:  # the edit changed how often one is made
        is_kept = len(old) < len(new) and sum(b.steps for b in new) >= sum(a.steps for a in old)
    passed = is_sound and is_kept
    yield Check(
        name="optimizer steps",
        passed=passed,
        before=sum(each.steps for each in old),
        after=sum(each.steps for each in new),
        detail="" if passed else "an optimizer no longer steps in each iteration",
    )


def continuity(before: Trial, after: Trial) -> Iterator[Check]:
    """A model that is made anew for each step trains, and never learns. Given only if it fails."""
    shared = min(len(each.effects.made_by_backward) for each in (before, after))
    if not shared:
        return
    old, new = (
        each.effects.made_by_backward[shared - 1] - each.effects.made_by_backward[0]
        for each in (before, after)
    )
    if new > old:
        name = "parameters and optimizers made while training"
        detail = "it makes new weights or a new optimizer during training"
        yield Check(name=name, passed=False, before=old, after=new, detail=detail)


def gradients(before: Trial, after: Trial, must_reach_all: bool) -> Iterator[Check]:
    """A weight may go without only if it did in a whole run before, and was not the problem."""
    old, new = _should_train(before), _should_train(after)
    if not (new or before.effects.backwards or after.effects.backwards):
        return
    old_fed, new_fed = (sum(map(_gets_gradient, each)) for each in (old, new))
    is_known = before.run.outcome in ("ok", "timeout") and not must_reach_all
    starved = len(new) - new_fed - (len(old) - old_fed if is_known else 0)
    starved -= 0 if is_known else _spare_weights(after, new)
    numerics = after.run.numerics
    # A gradient scaler overflows on purpose, and then skips the step.
    first = numerics.first_gradient
    is_finite = not (numerics.first_loss or numerics.harmful_gradient) and (
        first is None or first.loss_scale > 1
    )
    if after.effects.bare_losses:
        detail = "the loss has no graph, so no weight gets a gradient"
    elif before.effects.backwards and not after.effects.backwards:
        detail = "it no longer runs a backward pass"
    elif starved > 0 and after.effects.backwards:
        detail = f"{starved} of the {counted(len(new), 'parameter')} get no gradient"
    elif not is_finite:
        detail = "a loss or a gradient is not finite"
    elif any(leaf.gradients for leaf in new) and not any(leaf.nonzero_gradients for leaf in new):
        detail = "every gradient is zero"
    elif _has_lost_every_parameter(after) or (old_fed and not new_fed):
        detail = "no weight gets a gradient"
    else:
        detail = ""
    fewer = (
        f"it now has {counted(new_fed, 'parameter')}, and each gets a gradient"
        if new_fed < old_fed
        else ""
    )
    yield Check(
        name="parameters with finite gradients",
        passed=not detail,
        before=0 if before.run.numerics.harmful_gradient else old_fed,
        after=new_fed if is_finite else 0,
        detail=detail or fewer,
    )


def _spare_weights(trial: Trial, leaves: list[LeafFact]) -> int:
    """A library's model may have a layer that this script has no use for, such as BERT's pooler."""
    fed = {tuple(leaf.made) for leaf in leaves if _gets_gradient(leaf)}
    spare = sum(tuple(leaf.made) in fed for leaf in leaves if not _gets_gradient(leaf))
    is_from_library = trial.run.outline.imports("transformers", "torchvision", "timm")
    return spare if is_from_library and spare <= _MAX_SPARE_WEIGHTS else 0


def _trained_leaves(effects: Effects) -> set[str]:
    """Beside parameters, a plain leaf is mostly an input, unless an optimizer has it."""
    reached = {key for term in effects.terms for key in term.reached}
    parameters = {key for key in reached if key.startswith("parameter")}
    return (parameters | {key for term in effects.terms for key in term.used}) or reached


def _should_train(trial: Trial) -> list[LeafFact]:
    leaves = [leaf for leaf in trial.run.training.leaves if not leaf.is_frozen]
    optimized = [leaf for leaf in leaves if leaf.optimizers]
    fed = [leaf for leaf in leaves if _gets_gradient(leaf)]
    return optimized or [leaf for leaf in fed if leaf.is_parameter] or fed


def _gets_gradient(leaf: LeafFact) -> bool:
    """`autograd.grad` returns it, and sets no `.grad`. An optimizer needs a `.grad`."""
    return leaf.gradients > 0 or (leaf.is_differentiated_by and not leaf.optimizers)


def _has_lost_every_parameter(trial: Trial) -> bool:
    """Without an optimizer, nothing names the weights; but a loss is never its own only leaf."""
    reached = {key for term in trial.effects.terms for key in term.reached}
    has_weights = any(point.by_category.parameters for point in trial.run.memory.timeline)
    is_optimized = any(leaf.optimizers for leaf in trial.run.training.leaves)
    return has_weights and not is_optimized and reached == {"tensor 1 of size 1"}


def _stepping(effects: Effects) -> int:
    return sum(each.steps > 0 for each in effects.optimizers)


def _steps_stand_as_they_stood(before: Trial, after: Trial) -> bool:
    """A run that crashed has no counts to compare, so the outline has to tell."""
    texts = [each.run.project.texts.items() for each in (before, after)]
    same = texts[0] & texts[1]
    was, now = ("\n".join(e[1] for e in each if e not in same).split("\n") for each in texts)
    changed = (line for line in difflib.unified_diff(was, now, n=0) if line[:1] in "+-")
    if not any(map(_MAY_MOVE_A_STEP.search, changed)):  # this spares two parses
        return True
    old = list(_step_calls(before.run.outline))
    new = list(_step_calls(after.run.outline)) if old else []
    return all(
        any(call == c and loops <= lo and co <= conditions for c, lo, co in new)
        for call, loops, conditions in old
    )


def _step_calls(outline: Outline) -> Iterator[tuple[str, set[str], set[str]]]:
    """Each call with the loops and the conditions that it stands in."""
    for call in outline.calls("step"):
        inner = (call.statement, *call.blocks)
        loops = {(e.target or e.part("test")).code for e in call.blocks if e.kind in LOOPS}
        conditions = {
            f"{each.parent.kind} {each.parent.part('test').code} {each.role}"
            for each in inner
            if each.parent.kind in ("if", "except") or each.role == "orelse"
        }
        yield call.callee, loops, conditions
