import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from gradclinic_worker.analysis.context import Context
from gradclinic_worker.catalog.distributed import DIFFERENT_MODELS
from gradclinic_worker.model.location import Location
from gradclinic_worker.model.wording import counted, listed, sentence_case
from gradclinic_worker.rules.distributed import collective_edits, models
from gradclinic_worker.rules.distributed.divergence import Divergence, find_divergence
from gradclinic_worker.rules.rule import Problem, rule
from gradclinic_worker.runs.ranks import HANG, Process, name_ranks
from gradclinic_worker.trace.ranks import Collective

_LOOP = """
    model = DistributedDataParallel(nn.Linear(4, 1))
    loss = model(torch.randn(8, 4)).square().mean()
    loss.backward()
    total = loss.detach()
"""
_BROKEN = models.example(
    f"{_LOOP}    if dist.get_rank() == 0:\n        dist.all_reduce(total)\n        print(total)\n"
)
_FIXED = models.example(
    f"{_LOOP}    dist.all_reduce(total)\n    if dist.get_rank() == 0:\n        print(total)\n"
)
_PARTS_OF_DDP = {
    "constructor": "the broadcast of the weights that wrapping a model in DDP starts",
    "forward": "the broadcast that DDP's forward pass starts",
    "backward": "DDP's averaging of the gradients",
    "batch-norm": "the exchange of statistics in `SyncBatchNorm`",
}
_THE_RULE = "Every rank must call the same collectives, in the same order."
_MAX_COMPARED_RANKS = 16


@dataclass(frozen=True)
class _Call:
    process: Process
    collective: Collective

    @property
    def at(self) -> Location:
        return self.collective.stack.at

    @property
    def name(self) -> str:
        part, function = self.collective.part, self.collective.function
        is_own = part == "backward" and function != self.collective.operator
        return f"`{function}`" if is_own or not part else _PARTS_OF_DDP[part]


@rule(
    "collective-mismatch", "The ranks hang because their collectives do not match", _BROKEN, _FIXED
)
def check(context: Context) -> Iterator[Problem]:
    """A rank is one of the processes that train together. A collective is a call that all ranks
    make together, such as `all_reduce` or `barrier`. It returns only when every rank has called it,
    with tensors of the same size. DDP also calls collectives: in `backward`, and in the forward
    pass of a model that has buffers. If one rank skips a collective, the others wait until a
    time-out, which is ten minutes with NCCL.

    Keep collectives out of `if rank == 0`. Let all ranks agree before one of them leaves a loop or
    skips a batch. If ranks have different numbers of batches, train inside `with model.join():`.
    """
    if context.error is None or not context.run.ranks:
        return
    if context.failed_with(DIFFERENT_MODELS):
        yield _different_models(context)
    if context.error.type != HANG or context.is_explained:
        return
    lead = context.run.process
    is_joining = lead.facts.waiting is not None and not lead.facts.waiting.ranks
    world = context.run.processes.world_of(lead)
    if is_joining:
        world = [each for each in context.run.ranks if each.facts.ending == "hung"]
    calls = [_Call(each, each.facts.waiting) for each in world if each.facts.waiting]
    if not calls:
        return
    problem = _cannot_join(context, calls) if is_joining else _explain(context, world, calls)
    problem.explanation = f"{_where_they_wait(context, world, calls)}\n\n{problem.explanation}"
    problem.related += [(at, f"{ranks} here") for at, ranks in _waiting_by_line(calls)]
    problem.ranks = [each.rank for each in world]
    yield problem


def _explain(context: Context, world: list[Process], calls: list[_Call]) -> Problem:
    """An extra call may first meet another rank's next one, so that the hang comes much later."""
    by_rank = {each.rank: each for each in world}
    met = [
        [_Call(by_rank[rank], call) for rank, call in pair if rank in by_rank]
        for pair in context.run.process.facts.odd_pairs
    ]
    for group in (*met, calls):
        found = list(_divergences(context, group, world))
        places = {each.at for each, _, _ in found}
        if group is not calls and places >= {each.at for each in group}:
            continue  # each has a branch of its own for this collective, as is usual
        if len(places) > 1 and all(each.kind == "branch" for _, _, each in found):
            break
        if found:
            call, _, divergence = found[0]
            others = [other.rank for e, other, _ in found if e.process is call.process]
            ranks = [each.process.rank for each, _, _ in found if each.at == call.at]
            return _diverged(context, call, divergence, name_ranks(ranks), others)
    return _unlike(context, world, calls)


def _divergences(
    context: Context, calls: list[_Call], world: list[Process]
) -> Iterator[tuple[_Call, Process, Divergence]]:
    stacks = {each.process.rank: each.collective.stack for each in calls}
    found = []
    for call, other in itertools.product(calls[:_MAX_COMPARED_RANKS], world):
        stack = call.collective.stack
        if other.rank in call.collective.ranks and other is not call.process:
            divergence = find_divergence(context.outline, stack, call.process.facts, other.facts)
            # At one line, only a loop or a jump can have put them out of step.
            is_elsewhere = stacks.get(other.rank) != stack
            if divergence and (is_elsewhere or divergence.kind != "branch"):
                found.append((call, other, divergence))
    return iter(sorted(found, key=lambda each: each[2].kind == "loop"))


def _diverged(
    context: Context, call: _Call, divergence: Divergence, own: str, other_ranks: list[int]
) -> Problem:
    others, block = name_ranks(other_ranks), divergence.block
    world = context.run.processes.world_of(call.process)
    absent = next(each for each in world if each.rank == other_ranks[0])
    # A helper that all ranks use is not at fault. The line that calls it is.
    is_own_line = call.at not in absent.facts.hits or call.at == divergence.statement.at
    is_by_script = not call.collective.part
    related = [(call.at, f"only {own} reached this collective")]
    if divergence.kind == "loop":
        at, label = block.at, "runs a different number of times on each rank"
        title = f"This loop ends sooner on {others}, so {call.name} on {own} never finishes."
        advice = (
            "Give every rank the same number of batches, as `DistributedSampler` does, or train "
            "inside `with model.join():`."
        )
    elif divergence.kind == "error":
        at, label = block.at, f"catches an error on {others} alone"
        title = f"An error is caught here, which makes {others} skip {call.name}."
        advice = "Let the error end the script, or let all ranks agree to skip the step."
    elif divergence.jump and (call.at in absent.facts.hits or divergence.jump.kind != "return"):
        jump = divergence.jump
        word = jump.value.callee if jump.kind == "expression" else jump.kind
        at, label = block.at, "is not the same on every rank"
        title = (
            f"The `{word}` here makes {others} skip {call.name}, and the other ranks wait there."
        )
        advice = "Let all ranks decide together, for example with an `all_reduce` of the condition."
        related.append((divergence.jump.at, f"only on {others}"))
    elif call.collective.part in ("backward", "batch-norm") and call.at in absent.facts.hits:
        at, label = block.at, "is not the same on every rank"
        title = f"This condition makes {others} skip {call.name}, and the other ranks wait there."
        advice = "Let all ranks decide together, for example with an `all_reduce` of the condition."
    else:
        at = (
            call.at
            if is_own_line and (is_by_script or divergence.jump)
            else divergence.statement.at
        )
        label = f"only on {own}"
        title = f"Only {own} reached {call.name}, and {others} did not."
        advice = (
            "Call it on every rank, and keep only the printing or saving inside the condition."
            if is_by_script
            else "Run this on every rank. For work on one rank alone, such as an evaluation, call "
            "`model.module`, which starts no collective."
        )
        related += [(block.at, "is not the same on every rank"), (divergence.statement.at, label)]
    proposals = collective_edits.proposals(context, call.collective, divergence, absent)
    return Problem("error", at, label, title, f"{_THE_RULE} {advice}", related, proposals=proposals)


def _unlike(context: Context, world: list[Process], calls: list[_Call]) -> Problem:
    """No rank has skipped anything, so the calls themselves do not fit."""
    one = calls[0]
    other = next((e for e in calls if _signature(e.collective) != _signature(one.collective)), None)
    own, theirs = (f"rank {each.process.rank}" for each in (one, other or one))
    mine, unlike = one.collective, (other or one).collective
    advice = _THE_RULE
    if mine.is_transfer:
        partner = next((each for each in mine.ranks if each != one.process.rank), one.process.rank)
        answer = "recv" if mine.operator == "send" else "send"
        title = f"This {one.name} on {own} gets no matching `{answer}` from rank {partner}."
        advice = (
            "`send` waits for a `recv` with the same tag, and `recv` for a `send`. Let one side "
            "receive first, or start both with `isend` and `irecv` before you wait."
        )
    elif other is None:
        absent = [each.rank for each in world if each.facts.waiting is None] or [one.process.rank]
        title = f"{one.name} here gets no matching call from {name_ranks(absent)}."
    elif mine.operator != unlike.operator or mine.channel != unlike.channel:
        title = f"{one.name} on {own} does not match {other.name} on {theirs}."
        if mine.operator == unlike.operator:
            title = f"The ranks call {one.name} for different process groups."
    elif mine.root != unlike.root:
        title = (
            f"{own} names rank {mine.root} as the root of {one.name}, and "
            f"{theirs} names rank {unlike.root}."
        )
        advice = "`src` or `dst` must be the same number on every rank."
    else:
        title = f"{one.name} gets {_sizes(mine)} on {own}, and {_sizes(unlike)} on {theirs}."
        advice = (
            "The tensors must have the same size and dtype on every rank. Pad them to the largest "
            "size, or use `all_gather_object`."
            if not mine.part
            else "Every rank must have the same layers, and must run its models in the same order."
        )
    return Problem("error", one.at, "does not match the other ranks", title, advice)


def _signature(call: Collective) -> object:
    return call.operator, call.channel, call.root, call.sizes


def _sizes(call: Collective) -> str:
    return listed([counted(count, f"{dtype} value") for count, dtype in call.sizes[:1]])


def _cannot_join(context: Context, calls: list[_Call]) -> Problem:
    claims = [each.process.facts for each in calls]
    sizes, ranks = {each.world_size for each in claims}, [each.rank or 0 for each in claims]
    started = len(context.run.processes.by_number) - (
        context.run.processes.by_number[0].facts.rank is None
    )
    advice = "`init_process_group` returns when as many ranks as `world_size` says have called it."
    at = calls[0].at
    if len({each.address for each in claims}) > 1:
        title = f"The ranks look for each other at {listed(sorted({e.address for e in claims}))}."
        advice = "All must use the same port. Choose it once, before the ranks are started."
    elif len(set(ranks)) < len(ranks):
        title = f"More than one process has rank {max(ranks, key=ranks.count)}."
        advice = "Give each process its own `rank`, from 0 to `world_size - 1`."
    elif len(sizes) > 1:
        title = f"The ranks disagree on `world_size`: {listed([str(e) for e in sorted(sizes)])}."
    elif started < max(sizes):
        title = f"`world_size` is {max(sizes)}, but only {started} of the ranks had been started."
        advice += " Start all of them before you wait for any. A job here has one machine."
    else:
        title = f"Only {name_ranks(ranks)} of {max(sizes)} ranks reached `init_process_group`."
    return Problem("error", at, "waits for ranks that never come", title, advice)


def _different_models(context: Context) -> Problem:
    title, advice = DIFFERENT_MODELS.title, DIFFERENT_MODELS.advice
    ranks = [each.rank for each in context.run.processes.world_of(context.run.process)]
    return Problem("error", context.error_at, "not the same model", title, advice, ranks=ranks)


def _waiting_by_line(calls: list[_Call]) -> Iterator[tuple[Location, str]]:
    for at in dict.fromkeys(each.at for each in calls):
        ranks = [each.process.rank for each in calls if each.at == at]
        yield at, f"{name_ranks(ranks)} wait{'s' * (len(set(ranks)) == 1)}"


def _where_they_wait(context: Context, world: list[Process], calls: list[_Call]) -> str:
    sentences = []
    for at, who in _waiting_by_line(calls):
        name = next(each.name for each in calls if each.at == at)
        sentences.append(f"{sentence_case(who)} on {context.line(at)}, in {name}.")
    if ended := [each.rank for each in world if each.facts.waiting is None]:
        sentences.append(f"{sentence_case(name_ranks(ended))} ran to the end.")
    return " ".join(sentences)
