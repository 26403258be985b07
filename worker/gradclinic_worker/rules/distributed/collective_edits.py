"""Edits after which all ranks come to the same collectives."""

from collections.abc import Iterator

from gradclinic_worker import edits
from gradclinic_worker.analysis.context import Context
from gradclinic_worker.edits import Proposal
from gradclinic_worker.rules.distributed import models
from gradclinic_worker.rules.distributed.divergence import Divergence, hits_of
from gradclinic_worker.runs.ranks import Process
from gradclinic_worker.source.nodes import LOOPS, Node
from gradclinic_worker.trace.ranks import Collective

# The counts show that a test differs between ranks, but not which part of an `and` does.
_ABOUT_RANKS = ("*rank*", "*RANK*", "*main*", "*master*", "*primary*", "*chief*", "gpu", "gpu_id")


def proposals(
    context: Context, call: Collective, divergence: Divergence, other: Process
) -> list[Proposal]:
    if divergence.kind == "loop":
        return list(_joining(context, call, divergence))
    if divergence.kind == "error":
        return []
    # If the other rank never comes there, this is one rank's own job, which a vote would cancel.
    is_shared_work = hits_of(other.facts, divergence.statement) > 0
    if is_shared_work and (divergence.jump or call.part == "backward"):
        return list(_voting(context, divergence))
    if call.part in ("forward", "batch-norm") and not is_shared_work:
        return list(_without_ddp(context, call, divergence))
    statement = context.outline.statement_at(call.stack.at)
    is_in_helper = divergence.jump is not None or statement is not divergence.statement
    if call.operator == "barrier" and is_in_helper and not hits_of(other.facts, statement):
        summary = "Remove the barrier that only some ranks reach"
        return [Proposal(summary, [edits.Remove(statement.at)])]
    return [] if call.part or divergence.jump else list(_on_every_rank(context, call, divergence))


def _joining(context: Context, call: Collective, divergence: Divergence) -> Iterator[Proposal]:
    """Around all epochs: a rank that goes on after a join has missed updates of its optimizer."""
    names = models.model_names(context)
    if not call.part or len(names) != 1 or context.outline.has("join_context", "Join"):
        return
    for at in call.stack.locations:
        statement = context.outline.statement_at(at)
        loops = [e for e in statement.blocks if e.kind in LOOPS and e.scope is statement.scope]
        if loops and statement.scope.whole.uses(names[0]):
            edit = edits.Enclose(loops[-1].at, loops[-1].at, f"{names[0]}.join()")
            yield Proposal("Let ranks that run out of batches join the others", [edit])


def _voting(context: Context, divergence: Divergence) -> Iterator[Proposal]:
    """All leave or skip if any would. Objects are gathered, as they need no device."""
    block, package = divergence.block, models.package_name(context)
    test = block.part("test")
    if block.role == "orelse" or test.has("votes*"):
        return
    votes = context.outline.unused_name("votes")
    is_in_body = any(each.covers(divergence.statement.at) for each in block.parts("body"))
    is_skip_in_body = (
        block.part("body") in divergence.jump.siblings if divergence.jump else not is_in_body
    )
    changes = [
        edits.Insert(block.at, "before", f"{votes} = [None] * {package}.get_world_size()"),
        edits.Insert(
            block.at, "before", f"{package}.all_gather_object({votes}, bool({test.code}))"
        ),
        edits.Replace(test, f"any({votes})" if is_skip_in_body else f"all({votes})"),
    ]
    yield Proposal("Let all ranks decide together", changes)


def _without_ddp(context: Context, call: Collective, divergence: Divergence) -> Iterator[Proposal]:
    summary = "Use the model inside the DDP wrapper on this rank"
    for name in models.model_names(context):
        if divergence.jump is None and divergence.statement.uses(name):
            uses = divergence.statement.uses(name)
            yield Proposal(summary, [edits.Wrap(each, "{}.module") for each in uses])
    forward = context.outline.expression_at(models.outside_layers(context, call.stack)).part("func")
    if forward.name:
        yield Proposal(summary, [edits.Wrap(forward, "{}.module")])


def _on_every_rank(
    context: Context, call: Collective, divergence: Divergence
) -> Iterator[Proposal]:
    """A helper may save a file, so only one whose result is kept is run by all."""
    statement = divergence.statement
    is_direct = statement.value is context.outline.expression_at(call.stack)
    if statement.parent is divergence.block and (is_direct or statement.kind == "assignment"):
        yield from out_of_rank_test(statement, "Call the collective on every rank")


def out_of_rank_test(statement: Node, summary: str) -> Iterator[Proposal]:
    test = statement.parent.part("test")
    if statement.parent.kind != "if" or not test.has(*_ABOUT_RANKS):
        return
    parts = test.children if test.word == "and" else [test]
    # A part such as `a or b` needs its brackets again.
    codes = {e: f"({e.code})" if e.kind == "other" and e is not test else e.code for e in parts}
    kept = [code for each, code in codes.items() if not each.has(*_ABOUT_RANKS)]
    others = [code for code in codes.values() if code not in kept]
    for with_inputs in (False, True):
        edit = edits.TakeOutOfBranch(statement.at, kept, others, with_inputs)
        yield Proposal(summary, [edit])
