from collections.abc import Iterator
from dataclasses import dataclass

from gradclinic_worker import edits
from gradclinic_worker.analysis import later_work
from gradclinic_worker.analysis.context import Context
from gradclinic_worker.edits import Proposal
from gradclinic_worker.model.location import NOWHERE, Location
from gradclinic_worker.rules.distributed import collective_edits, models
from gradclinic_worker.rules.rule import Problem, rule
from gradclinic_worker.runs.ranks import Process, name_ranks
from gradclinic_worker.trace.lens import RankChangeLens, RankWeightLens
from gradclinic_worker.trace.ranks import (
    Changes,
    Lapse,
    RankChanges,
    RankWeights,
    Replica,
    StepSample,
    WeightGroup,
    differ,
)

_BROKEN = models.example("""
    model = DistributedDataParallel(nn.Linear(4, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step in range(4):
        optimizer.zero_grad()
        model.module(torch.randn(8, 4)).square().mean().backward()
        optimizer.step()
""")
_FIXED = _BROKEN.replace("model.module(", "model(")
_HARM = (
    "Each rank trains its own model, so the model that you save has learnt from only a part of "
    "the data."
)
_OPEN_QUESTION = (
    "The ranks had different weights when the run was stopped. Let it train for more steps, to see "
    "whether the script makes them equal again."
)
_PATIENCE_S = 15.0


@dataclass(frozen=True)
class _Drift:
    """The first step after which two ranks had different values in the same weights."""

    processes: tuple[Process, Process]
    groups: tuple[WeightGroup, WeightGroup]
    samples: tuple[StepSample, StepSample]
    since: int
    """When they were last seen to be the same, in collectives."""

    def differs_in(self, name: str) -> bool:
        return differ(*(getattr(each, name) for each in self.samples))

    @property
    def has_other_rate(self) -> bool:
        return differ(*((each.rate, each.rate) for each in self.samples))


@rule(
    "ranks-drift",
    "The ranks have different weights",
    _BROKEN,
    _FIXED,
    explains=("param-not-trained",),
)
def check(context: Context) -> Iterator[Problem]:
    """DDP copies the weights once, when it wraps the model. After that it only averages the
    gradients, so every rank must make the same update. If one rank makes a different update, there
    is no error, but the ranks train different models.

    There are four usual causes. The script calls `model.module` instead of the wrapper. The last
    backward pass before a step is under `no_sync()`. A trained weight is outside the wrapped model.
    Or only one rank changes its weights, gradients or learning rate.

    If the run was stopped before a line that sends weights between the ranks, you get only a note.
    """
    if not context.ran_through or context.is_explained:
        return
    for process in context.run.ranks:
        world = context.run.processes.world_of(process)
        for group in _weights_of(process).groups:
            others = [each for each in world if each.rank in (group.ranks or [each.rank])]
            if problem := _compare(
                context, process, group, [e for e in others if e is not process]
            ):
                is_open = later_work.may_share_weights(context)
                context.open_questions += [_OPEN_QUESTION] * is_open
                yield problem.left_open(is_open, "a later line may make the weights equal again")
                return


def _weights_of(process: Process) -> RankWeights:
    return process.trace.facts(RankWeightLens) or RankWeights()


def _compare(
    context: Context, process: Process, group: WeightGroup, others: list[Process]
) -> Problem | None:
    drifts = [drift for other in others if (drift := _find_drift(process, group, other))]
    idle = [each.rank for each in others if _never_steps(group, each)]
    problem: Problem | None
    if idle:
        title = f"The optimizer steps on rank {process.rank}, and never on {name_ranks(idle)}."
        advice = "DDP averages gradients, and never copies weights again. Every rank must step."
        problem = Problem("warning", group.step.at, "not on all ranks", title, advice)
        problem.proposals = list(_on_every_rank(context, group.step.at))
    else:
        problem = _explain(context, drifts[0]) if drifts else None
    if problem:
        problem.ranks = sorted({process.rank, *idle, *(e.processes[1].rank for e in drifts)})
        for drift in drifts[:1]:
            step = drift.samples[0].step
            problem.evidence = {"first_step_with_different_weights": step}
            problem.related.append((group.step.at, "the ranks' weights differ after this"))
            problem.explanation = (
                f"After step {step}, {name_ranks(problem.ranks)} have different weights. {_HARM} "
                f"{problem.explanation}"
            )
    return problem


def _never_steps(group: WeightGroup, other: Process) -> bool:
    replicas = models.replicas_of(other)
    has_model = group.model is not None and group.model < len(replicas.models)
    is_whole = other.facts.ending in ("ended", "stranded") and not replicas.uses_join
    steps = any(each.model == group.model for each in _weights_of(other).groups)
    return has_model and is_whole and group.steps > 1 and not (steps or group.is_shared_later)


def _find_drift(process: Process, group: WeightGroup, other: Process) -> _Drift | None:
    twin = next((e for e in _weights_of(other).groups if e.identity == group.identity), None)
    if twin is None or group.is_shared_later or twin.is_shared_later:
        return None
    theirs = {each.moment: each for each in twin.samples}
    pairs = [(each, theirs[each.moment]) for each in group.samples if each.moment in theirs]
    if models.replicas_of(process).uses_join:  # a rank that has joined misses steps, by design
        pairs = [(one, other) for one, other in pairs if one.step == other.step]
    start = next((i for i, (a, b) in enumerate(pairs) if differ(a.after, b.after)), None)
    if start is None or not differ(pairs[-1][0].after, pairs[-1][1].after):
        return None
    # A script may let them drift for some steps, and then average the weights.
    if any(a.before and b.before and a.before == b.before for a, b in pairs[start + 1 :]):
        return None
    since = pairs[start - 1][0].moment[0] if start else 0
    return _Drift((process, other), (group, twin), pairs[start], since)


def _explain(context: Context, drift: _Drift) -> Problem | None:
    group, replicas = drift.groups[0], models.replicas_of(drift.processes[0]).models
    if group.model is None or group.model >= len(replicas):
        return _outside_ddp(context, drift, replicas) if replicas else _without_ddp(context, drift)
    model = replicas[group.model]
    lapses = [
        g.lapse for g, s in zip(drift.groups, drift.samples, strict=True) if not s.is_averaged
    ]
    if group.kind == "unfrozen":
        problem = _unfrozen(context, drift, model)
    elif lapses and lapses[0]:
        problem = _not_averaged(context, lapses[0], model)
    else:
        problem = _changed_by_a_line(context, drift, model)
    problem.related.append((model.made.at, "DDP copies the weights here, and never again"))
    return problem


def _not_averaged(context: Context, lapse: Lapse, model: Replica) -> Problem:
    if lapse.kind == "no-sync":
        title = "The last backward before the step is under `no_sync()`, so nothing is averaged."
        advice = "Run the last forward and backward before each step outside `no_sync()`."
        return Problem("warning", lapse.stack.at, "turns the averaging off", title, advice)
    if lapse.kind != "bypass":
        title = (
            "DDP averages only the first backward pass after each forward pass, and this is a "
            "later one."
        )
        advice = "Add the losses up and call `backward` once, or run the model again before it."
        return Problem("warning", lapse.stack.at, "is not averaged", title, advice)
    stack = models.outside_layers(context, lapse.stack)
    title = "This call does not use the DDP wrapper, so its gradients are not averaged."
    advice = (
        "In training, call the wrapper itself, and do all of the work in the model's `forward`."
    )
    callee = context.outline.expression_at(stack).part("func")
    callee = callee.value if callee.word == "forward" else callee
    names = [callee.value.name] if callee.word == "module" else []
    wrapped = models.wrapping_call(context, model).arguments
    if wrapped and callee.name and wrapped[0].name == callee.name:
        names += filter(None, [context.outline.assigned_on(model.made.at)])
    proposals = [Proposal("Call the DDP wrapper", [edits.Replace(callee, e)]) for e in names if e]
    return Problem("warning", stack.at, "not through DDP", title, advice, proposals=proposals)


def _unfrozen(context: Context, drift: _Drift, model: Replica) -> Problem:
    at = models.last_switch(context, drift.processes[0], to=True) or model.made.at
    title = "These weights were frozen when the model was wrapped, so DDP never averages them."
    advice = "Wrap the model in a new `DistributedDataParallel` after you unfreeze them."
    return Problem("warning", at, "too late for DDP", title, advice)


def _changed_by_a_line(context: Context, drift: _Drift, model: Replica) -> Problem:
    group = drift.groups[0]
    if drift.differs_in("before"):
        kind, fallback = "weights", model.made.at
        title = "This line leaves the ranks with different weights, after DDP has copied them."
        advice = "Do it before you wrap the model, or do exactly the same on every rank."
    elif drift.differs_in("gradients"):
        kind, fallback = "gradients", group.step.at
        title = "This line makes the gradients differ between ranks, after DDP has averaged them."
        advice = "Change the loss before `backward` instead, or do the same on every rank."
    elif drift.has_other_rate:
        kind, fallback = "rate", group.optimizer.at
        title = "This line gives the ranks different learning rates."
        advice = (
            "Step the scheduler on every rank. If it looks at a loss, first average that loss over "
            "the ranks with `all_reduce`."
        )
    else:
        title = "The ranks' optimizers make different updates from the same gradients."
        advice = "Give them the same settings, and load their state on every rank."
        return Problem("warning", group.optimizer.at, "not the same on all ranks", title, advice)
    at = _changing_line(context, drift, kind)
    problem = Problem("warning", at or fallback, "not the same on all ranks", title, advice)
    if kind == "weights" and not drift.since and model.made.at.file == at.file:
        problem.proposals = list(_broadcast_after(context, at, model))
    problem.proposals[:0] = _on_every_rank(context, at)
    return problem


def _changing_line(context: Context, drift: _Drift, kind: str) -> Location:
    """The first that changed them after the ranks last agreed."""
    lens = RankChangeLens(drift.groups[0].numbers, drift.since, drift.samples[0].moment[0])
    purpose = "to find the line that makes the ranks differ"
    context.replay(purpose, lens, patience_s=_PATIENCE_S)
    found = context.run.processes.replayed(lens, [each.number for each in drift.processes])
    one, other = (getattr(each or RankChanges(), kind) for each in found)
    own, theirs = _after_last_agreement(one, other)
    lines = [at for at, _ in own[:1] + theirs[:1]]
    shared = {at for at, _ in own} & {at for at, _ in theirs}
    return min(lines, key=lambda at: at in shared, default=NOWHERE)


def _after_last_agreement(one: Changes, other: Changes) -> tuple[Changes, Changes]:
    for mine in range(len(one) - 1, -1, -1):
        for theirs in range(len(other) - 1, -1, -1):
            if one[mine][1] is not None and one[mine][1] == other[theirs][1]:
                return one[mine + 1 :], other[theirs + 1 :]
    return [], []


def _on_every_rank(context: Context, at: Location) -> Iterator[Proposal]:
    statement = context.outline.statement_at(at)
    if statement.calls("step", "load_state_dict", "clip_grad_*"):
        yield from collective_edits.out_of_rank_test(statement, "Do this on every rank")


def _broadcast_after(context: Context, at: Location, model: Replica) -> Iterator[Proposal]:
    """For weights that are set up after wrapping: rank 0's values are the ones that are meant."""
    wrapping, name = (
        context.outline.statement_at(model.made.at),
        context.outline.assigned_on(model.made.at),
    )
    later = [each for each in wrapping.siblings if each.covers(at)]
    if name and later and not later[0].whole.calls("backward"):
        yield _broadcasting(context, later[0].at, name)


def _broadcasting(context: Context, at: Location, name: str) -> Proposal:
    package, each = models.package_name(context), context.outline.unused_name("tensor")
    loop = f"for {each} in {name}.state_dict().values():\n    {package}.broadcast({each}, src=0)"
    summary = "Copy the weights of rank 0 to the other ranks"
    return Proposal(summary, [edits.Insert(at, "after", loop)])


def _outside_ddp(context: Context, drift: _Drift, replicas: list[Replica]) -> Problem | None:
    if _weights_of(drift.processes[0]).exchanges_activations and drift.differs_in("before"):
        return None  # each rank may hold its own part of a large layer
    at = drift.groups[0].at
    name = context.outline.assigned_on(at)
    title = (
        f"{f'`{name}`' if name else 'What this line makes'} is trained, but is in no DDP model, so "
        "its gradients are not averaged."
    )
    advice = (
        "Make it a part of the model before you wrap the model, or wrap it in its own "
        "`DistributedDataParallel`."
    )
    problem = Problem("warning", at, "outside DDP", title, advice)
    problem.related = [(each.made.at, "DDP averages only what it wraps") for each in replicas[:1]]
    wrapper = models.wrapping_call(context, replicas[0])
    devices = wrapper.keyword("device_ids")
    options = f", device_ids={devices.code}" if devices else ""
    problem.proposals = list(_wrapping(context, at, f"{wrapper.callee}({{}}{options})"))
    problem.proposals *= bool(wrapper)
    return problem


def _without_ddp(context: Context, drift: _Drift) -> Problem | None:
    """Ranks may be meant to train different models, or different parts of one."""
    weights, at = _weights_of(drift.processes[0]), drift.groups[0].at
    name, outline = context.outline.assigned_on(at), context.outline
    if weights.exchanges_activations or drift.has_other_rate:
        return None
    has_gradients = all(each.gradients and each.gradients[1] for each in drift.samples)
    if has_gradients and not drift.differs_in("gradients") and drift.differs_in("before"):
        title = (
            "The script averages the gradients itself, but each rank starts from different weights."
        )
        advice = "Copy the weights of rank 0 to the others with `broadcast` before the first step."
        proposals = [_broadcasting(context, at, name)] if name else []
        return Problem("warning", at, "random on each rank", title, advice, proposals=proposals)
    if weights.exchanges_results and not outline.has(
        "DistributedSampler", "DistributedDataParallel"
    ):
        return None
    title = "The ranks step with different gradients, as this model is not wrapped in DDP."
    advice = "Wrap it in `DistributedDataParallel`, or average all gradients before each step."
    problem = Problem("warning", at, "not wrapped", title, advice)
    if not outline.calls("all_reduce"):
        template = "torch.nn.parallel.DistributedDataParallel({})"
        problem.proposals = list(_wrapping(context, at, template))
    return problem


def _wrapping(context: Context, at: Location, template: str) -> Iterator[Proposal]:
    """Only a model that is called, and moved to no device later."""
    statement, name = context.outline.statement_at(at), context.outline.assigned_on(at)
    is_moved = name and context.outline.calls("to", "cuda", on=name)
    is_saved = name and context.outline.calls("state_dict", "load_state_dict", on=name)
    if name and not (is_moved or is_saved or statement.has("Parameter")):
        yield Proposal("Wrap it in DDP", [edits.Wrap(statement.value, template)], keeps="nothing")
