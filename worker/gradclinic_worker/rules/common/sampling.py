"""A random draw that passes no gradient, where the loss needs one to pass through it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from gradclinic_worker.analysis import tracing
from gradclinic_worker.model.location import Location
from gradclinic_worker.trace.lineage import Lineage, Step

_MAX_PLACES = 8
_FILLERS = ("zeros", "ones", "full", "eye", "new_zeros", "new_ones", "new_full")
_SUMS = ("add", "sub", "stack", "cat", "setitem")


def is_draw(step: Step) -> bool:
    """`torch.normal` records a node, whose gradients are zero."""
    if step.grad_off is not None:
        return step.grad_off[0] == "sample"
    return step.op == "normal" and step.requires_grad


def draws_without_gradient(lineage: Lineage) -> Iterator[tuple[Step, Step]]:
    """Draws whose distribution is trained by a regulariser alone, each with its loss."""
    by_place: dict[tuple[Location, ...], list[Step]] = defaultdict(list)
    steps = sorted(lineage.steps, key=lambda step: step.number)
    for step in filter(is_draw, steps):
        by_place[tuple(step.stack.locations)].append(step)
    for draws in list(by_place.values())[:_MAX_PLACES]:
        if found := _loss_behind(draws, steps, [loss for _, loss in lineage.losses()]):
            yield found


def _loss_behind(
    draws: list[Step], steps: list[Step], losses: list[Step]
) -> tuple[Step, Step] | None:
    live = {step for loss in losses for step in loss.ancestors(_passes_gradient)}
    heads = {head for draw in draws for head in _heads_of(draw)}
    # What sends the distribution a gradient, and what is computed from the drawn values.
    own = _after(heads, steps, lambda step: step in live and _passes_gradient(step)) - heads
    after_draw = _after(draws, steps)
    drawn = after_draw - own
    # For a single sample, a plain number may be its reward, even if it never changes.
    is_single = all(step.size == 1 for step in drawn.difference(draws) if step.requires_grad)
    if _has_a_task(own, heads, drawn) or _weighs_scores(own & after_draw, own, is_single):
        return None
    judges = {weight for step in drawn.difference(draws) for weight in tracing.weights_in(step)}
    # A model that is fed its own samples is not meant to be trained through them.
    if not judges or any(judges.intersection(head.ancestors()) for head in list(heads)[:4]):
        return None
    for loss in losses:
        behind = set(loss.ancestors())
        is_judged = any(tracing.weights_in(step) for step in behind & drawn.difference(draws))
        if loss in own and is_judged:
            return next(draw for draw in draws if draw in behind), loss
    return None


def _heads_of(draw: Step) -> Iterator[Step]:
    """The layers' outputs, or else the bare weights, that its distribution is made from."""
    for step in draw.ancestors(lambda each: not tracing.weights_in(each)):
        weights = tracing.weights_in(step) if step.requires_grad else []
        yield from weights if len(weights) == len(step.inputs) else [step] * bool(weights)


def _passes_gradient(step: Step) -> bool:
    return step.requires_grad and not is_draw(step)


def _after(
    sources: Iterable[Step], steps: list[Step], through: Callable[[Step], bool] = lambda _: True
) -> set[Step]:
    reached = set(sources)
    for step in steps:
        if not reached.isdisjoint(step.inputs) and through(step):
            reached.add(step)
    return reached


def _has_a_task(own: set[Step], heads: set[Step], drawn: set[Step]) -> bool:
    """What is fitted to data, or to its own view of other data, may be cut off on purpose."""
    others = {each for step in own for each in step.inputs} - own - heads - drawn
    weights = {weight for head in heads for weight in tracing.weights_in(head)}
    pairs = (step for step in own if step.size > 1 and drawn.isdisjoint(step.inputs))
    partners = {each for step in pairs for each in step.inputs} & others
    views = (head for each in partners for head in _heads_of(each))
    return any(
        each.layer or not (each.requires_grad or _is_constant(each)) for each in others
    ) or any(weights.intersection(tracing.weights_in(view)) for view in views)


def _is_constant(step: Step) -> bool:
    roots = (each for each in step.ancestors() if not each.inputs)
    return all(e.size == 1 or e.verb.removesuffix("_like") in _FILLERS for e in roots)


def _weighs_scores(scores: set[Step], own: set[Step], by_any_number: bool) -> bool:
    """REINFORCE and its kin multiply the draw's log-probability by how well the draw did."""
    numbers: dict[tuple[object, ...], set[str]] = defaultdict(set)
    for step in scores:
        if step.verb in _SUMS or scores.isdisjoint(step.inputs):
            continue
        factors = (each for each in step.inputs if each not in own and not _is_learnt_factor(each))
        if any(step.verb != "div" or not _is_constant(each) for each in factors):
            return True
        if step.verb == "mul" and len(step.inputs) == 1:
            numbers[tuple(step.stack.spans)].add(step.arguments)
    return any(by_any_number or len(each) > 1 for each in numbers.values())


def _is_learnt_factor(step: Step) -> bool:
    """Such as the temperature of an entropy term."""
    return step.has_history and all(each.size == 1 for each in step.ancestors())
