"""Are the losses and gradients that the edit should leave alone still the same?"""

import math
import re
from collections.abc import Iterator

from gradclinic_worker.fixes.trial import Attempt, Trial
from gradclinic_worker.model.report import Check
from gradclinic_worker.model.wording import counted
from gradclinic_worker.trace.effects import Fingerprint

# Room for another order of summation in float32.
_TOLERANCE = 1e-4
FIRST_LOSS_TOLERANCE = 1e-3
_NOISE = 1e-7
# A clamp of 1e-6 before `acos` moves a loss near 0 by 0.0014.
_EPSILON_SCALE = 2.0

_NUMBER = re.compile(r"(?<![\w.])-?(?:\d+\.?\d*(?:e[-+]?\d+)?|nan|inf)")
_TENSOR_DETAILS = re.compile(r"grad_fn=<[^>]*>|device='[^']*'|dtype=[\w.]+|0x[0-9a-f]+")
# What a script prints about its own time and memory is meant to change.
_MEASURES_ITSELF = """
    time timeit datetime psutil resource tracemalloc gc getsizeof getpid *memory_* mem_get_info
    *storage nbytes element_size grad_fn *profiler* *Trainer
"""
# `tensor(0.1235)` and its `.item()` are the same number.
_PRINTED_TOLERANCE = 1e-3


def unchanged(attempt: Attempt) -> Iterator[Check]:
    keeps, same_gradients = attempt.proposal.keeps, attempt.problem.fix_rules.same_gradients
    if keeps == "nothing":
        return
    if not attempt.before.is_recorded:
        detail = "the script was killed, so it has no results to compare with"
        yield Check(name="losses", passed=False, detail=detail)
        return
    yield from _first_loss(attempt) if keeps == "first-loss" else _every_loss(attempt)
    if keeps == "results":
        yield from _printed_numbers(attempt)
    if keeps == "results" or same_gradients == "all":
        yield from _gradients(attempt, first_only=False)
    elif same_gradients == "first":
        yield from _gradients(attempt, first_only=True)


def _first_loss(attempt: Attempt) -> Iterator[Check]:
    old, new = (next(iter(t.effects.losses), None) for t in (attempt.before, attempt.after))
    if old is None:
        return
    scale = _EPSILON_SCALE if attempt.problem.fix_rules.free_value == "epsilon" else 0.0
    passed = new is not None and difference(old, new, scale) <= FIRST_LOSS_TOLERANCE
    detail = "" if passed else "it computes a different loss"
    yield Check(name="first loss", passed=passed, before=old, after=new, detail=detail)


def _every_loss(attempt: Attempt) -> Iterator[Check]:
    before, after = attempt.before, attempt.after
    pairs = list(zip(before.effects.losses, after.effects.losses, strict=False))
    is_shorter = after.has_ended and after.effects.backwards < before.effects.backwards
    if not pairs and not is_shorter:
        if not before.has_ended:
            detail = "the script stopped before its first loss, so there are no losses to compare"
            yield Check(name="losses", passed=True, detail=detail)
        return
    wrong = [(n, pair) for n, pair in enumerate(pairs, 1) if difference(*pair) > _TOLERANCE]
    number, (old, new) = wrong[0] if wrong else (len(pairs), pairs[-1] if pairs else (None, None))
    if wrong:
        detail = f"the losses differ, starting at backward pass {number}"
    elif is_shorter:
        detail = "it runs fewer backward passes"
    else:
        detail = f"the same in {counted(len(pairs), 'backward call')}; the last is shown"
    passed = not (wrong or is_shorter)
    yield Check(name="losses", passed=passed, before=old, after=new, detail=detail)


def _printed_numbers(attempt: Attempt) -> Iterator[Check]:
    """In a script that never goes backward, these are the only results to compare."""
    before, after = attempt.before, attempt.after
    if not (before.has_ended and after.has_ended):
        return
    if measures_itself(before):
        return
    old, new = printed(before), printed(after)
    passed = len(old) == len(new) and all(
        repr(a) == repr(b) or math.isclose(a, b, rel_tol=_PRINTED_TOLERANCE, abs_tol=_TOLERANCE)
        for a, b in zip(old, new, strict=True)
    )
    if old or new:
        detail = "they are the same" if passed else "it prints different numbers"
        yield Check(
            name="printed numbers", passed=passed, before=len(old), after=len(new), detail=detail
        )


def measures_itself(trial: Trial) -> bool:
    reads_proc = any(b"/proc/" in each for each in trial.run.project.imported.values())
    return reads_proc or trial.run.outline.has(*_MEASURES_ITSELF.split())


def printed(trial: Trial) -> list[float]:
    text = trial.run.result.stdout
    if len(trial.run.ranks) > 1:  # they print in any order
        text = "\n".join(sorted(text.split("\n")))
    return numbers_in(text)


def numbers_in(output: str) -> list[float]:
    return list(map(float, _NUMBER.findall(_TENSOR_DETAILS.sub("", output))))


def _gradients(attempt: Attempt, first_only: bool) -> Iterator[Check]:
    old, new = attempt.before.effects.gradients, attempt.after.effects.gradients
    moments = [moment for moment in old if moment in new][: 1 if first_only else None]
    stepped = {key for moment in old if moment.startswith("step") for key in old[moment]}
    worst, norms = (0.0, ""), (0.0, 0.0)
    for moment in moments:
        keys = [key for key in old[moment] if key in new[moment]]
        if not moment.startswith("step"):
            keys = [key for key in keys if key.startswith("parameter") or key in stepped] or keys
            if attempt.proposal.may_cut and stepped:
                keys = [key for key in keys if key in stepped]
        pairs = [(old[moment][key], new[moment][key]) for key in keys]
        old_norm, new_norm = (math.hypot(*(p[i][0] or 0 for p in pairs)) for i in (0, 1))
        for one, other in pairs:
            worst = max(worst, (distance(one, other, floor=old_norm / 100), moment))
        norms = old_norm, new_norm
        if worst[0] > _TOLERANCE:
            break
    if not moments:
        if stepped and attempt.after.has_ended:
            yield Check(
                name="gradient norm",
                passed=False,
                detail="there are no gradients of the same step to compare",
            )
        return
    passed = worst[0] <= _TOLERANCE
    yield Check(
        name="gradient norm",
        passed=passed,
        before=norms[0],
        after=norms[1],
        detail=f"the gradients are the same at {counted(len(moments), 'point')} of the run"
        if passed
        else f"the gradients differ at {worst[1]}",
    )


def distance(one: Fingerprint, other: Fingerprint, floor: float) -> float:
    """Against the tensor's norm; or against `floor`, if the tensor is only rounding noise."""
    scale = max(one[0] or 0.0, floor)
    return max(difference(a, b, scale) for a, b in zip(one, other, strict=False))


def difference(one: float | None, other: float | None, scale: float = 0.0) -> float:
    if one is None or other is None:
        return float(one is not other)
    gap = abs(one - other)
    return 0.0 if gap <= _NOISE else gap / max(abs(one), abs(other), scale)
