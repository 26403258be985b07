"""What a failed run tells about where a mistake may be, for `rivals/source.py`."""

import itertools
import math
import re
from collections.abc import Iterable
from functools import cached_property

from gradclinic_worker.catalog.details import PRODUCT_SIZES
from gradclinic_worker.catalog.shapes import INVALID_VIEW
from gradclinic_worker.fixes.joined import Joined
from gradclinic_worker.fixes.trial import Trial
from gradclinic_worker.model.location import Span
from gradclinic_worker.rules.rule import Problem
from gradclinic_worker.trace.lens import ScopeLens
from gradclinic_worker.trace.lineage import Lineage
from gradclinic_worker.trace.screening import Scope, Scopes

_SHAPE = re.compile(r"[\[(]((?:\*, )?\d+(?:, \d+)+)[\])]|\[(?:\*, )?(\d+)\]")
_NO_SIZE = re.compile(r"(?:dimension|number|index|entry|mat|groups=|hidden\[) ?\d+|\d+-?D\b")
_MAX_NUMBERS = 5


class Clues:
    def __init__(self, trial: Trial, problem: Problem) -> None:
        self._trial = trial
        self._problem = problem

    def is_tensor(self, name: str) -> bool:
        """In any scope that the run was in. If that is not known, it may be."""
        if "." in name:
            return False
        if (found := self._scopes) is None:
            return True
        scopes = itertools.chain([found.globals], *found.locals.values())
        return any(name in each and each[name].shape is not None for each in scopes)

    @cached_property
    def _scopes(self) -> Scopes | None:
        run = self._trial.run
        return run.look(ScopeLens(), run.limits.timeout_s).facts(ScopeLens)

    def gather(self, edited: Iterable[str]) -> tuple[Joined, dict[str, object]] | None:
        """The clues count lines in the joined text, which has the `edited` files too.

        None if the run could not be repeated.
        """
        context, run, problem = self._trial.context, self._trial.run, self._problem
        if not problem.rival_kinds:  # the rule's own edits are weighed without clues
            ran = [each.file for each in run.failure.files_run or ()]
            return Joined(run.project, {*edited, problem.at.file}, ran), {}
        lineage = context.failure_lineage or (
            context.lineage_to_backward if run.failure.origin else context.audit_lineage
        )
        if lineage is None or (scopes := self._scopes) is None:
            return None
        steps = [
            each for operand in lineage.operands for each in operand.ancestors()
        ] or lineage.steps
        stacks = [step.stack for step in steps]
        if lineage.failure and lineage.failure.layer:
            stacks.append(lineage.failure.layer.made)
        lines = {problem.at, *(run.error.locations if run.error else ())}
        lines.update(at for stack in stacks for at in stack.locations)
        needed = {*edited, *(at.file for at in lines)}
        joined = Joined(run.project, needed, ran={at.file for at in scopes.lines})
        results = {
            (at.file, span): {
                "span": _moved(span, joined.line_of(at) - at.line),
                "shape": step.shape,
                "dtype": step.dtype,
                "has_history": step.has_history,
            }
            for step in sorted(steps, key=lambda each: each.number)
            if not step.is_parameter
            for at, span in zip(step.stack.locations, step.stack.spans, strict=False)
            if joined.line_of(at)
        }
        least_size = _least_size(problem)
        size = problem.evidence.get("size")
        local = ((joined.line_of(at), each) for at, each in scopes.locals.items())
        return joined, {
            "lines": sorted(filter(None, map(joined.line_of, lines))),
            "scopes": {
                "lines": list(filter(None, map(joined.line_of, scopes.lines))),
                "locals": {line: list(map(_plain, each)) for line, each in local if line},
                "globals": _plain(scopes.globals),
            },
            "results": list(results.values()),
            "conflicts": [(size, least_size), (least_size, size)]
            if size and least_size
            else _conflicts(run.error.message if run.error else "", lineage),
            "least_size": least_size,
        }


def _moved(span: Span, lines: int) -> Span:
    return span[0] + lines, span[1], span[2] + lines, span[3]


def _plain(scope: Scope) -> dict[str, object]:
    return {name: each.model_dump(exclude_none=True) for name, each in scope.items()}


def _least_size(problem: Problem) -> int | None:
    largest = problem.evidence.get("largest_index")
    return largest + 1 if isinstance(largest, int) else None


def _conflicts(message: str, lineage: Lineage) -> list[tuple[int, int]]:
    """Pairs of sizes that should be equal, in both orders."""
    pairs: list[tuple[int, int]] = []
    if found := PRODUCT_SIZES.search(message):
        pairs.append((int(found[1]), int(found[2])))
    elif found := INVALID_VIEW.search(message):
        sizes = [int(each) for each in re.findall(r"-?\d+", found["shape"])]
        shape = next((each.shape for each in lineage.operands if each.shape), [1])
        wholes = [math.prod(shape[at:]) for at in range(len(shape) if -1 in sizes else 1)]
        pairs += [(abs(math.prod(sizes)), each) for each in wholes]
    else:
        shapes = [list(map(int, re.findall(r"\d+", m[0]))) for m in _SHAPE.finditer(message)]
        numbers = re.findall(r"\d+", _SHAPE.sub("", _NO_SIZE.sub("", message)))[:_MAX_NUMBERS]
        pairs += itertools.combinations(map(int, numbers), 2)
        if not any(a != b for a, b in pairs):
            shapes = shapes[-2:] if len(shapes) > 1 else [s.shape or [] for s in lineage.operands]
            for one, other in itertools.combinations(shapes[:3], 2):
                pairs += zip(one[::-1], other[::-1], strict=False)
    return sorted({each for a, b in pairs if a != b for each in ((a, b), (b, a))})
