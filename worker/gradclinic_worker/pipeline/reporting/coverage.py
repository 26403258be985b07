"""What a run and its replays left unchecked, although the script did not fail."""

import itertools
import math
import re
from collections.abc import Iterator

from gradclinic_worker.analysis.context import Context
from gradclinic_worker.catalog import details, nan_and_memory
from gradclinic_worker.model.location import NOWHERE, Location
from gradclinic_worker.rules.common.untrained_weights import MIN_PASSES
from gradclinic_worker.runs import emulation
from gradclinic_worker.source.nodes import LOOPS, Node
from gradclinic_worker.trace.first_pass import WarningFact
from gradclinic_worker.trace.lens import GuardLens

_MORE_TIME = "Raise `timeout_s` (`--timeout-s` on the command line), or let the script do less."
_MANY_NODES = 300
# Python also prints the errors of destructors, such as a DataLoader's, which end nothing.
_PRINTED_ERROR = re.compile(
    r"(?:\A|^(?!Exception ignored).*\n)Traceback \(most recent call last\):", re.MULTILINE
)
_FEW_BACKWARD_CALLS = 20


def find_gaps(context: Context) -> list[str]:
    """Once the rules have run."""
    if context.run.outcome not in ("ok", "timeout"):
        return []
    gaps = [*_stopped_by_a_guard(context), *_out_of_reach(context), *_swallowed_errors(context)]
    # The rest add nothing to a run that was cut off, or to a finding.
    if context.run.outcome == "ok":
        gaps += _blind_spots(context)
    if not context.codes_found:
        gaps += [
            *(context.open_questions or _unexplained(context)),
            *_checkpoints_without_gradient(context),
            *_warnings(context),
        ]
    if context.run.ranks:
        gaps += context.run.processes.gaps() if context.run.outcome == "ok" else []
        for other in context.other_ranks:
            other.codes_found |= context.codes_found
            gaps += find_gaps(other)
    return list(dict.fromkeys(gaps))


def _stopped_by_a_guard(context: Context) -> Iterator[str]:
    """A loss that the script itself rejects never comes to backward, where the first pass looks."""
    is_quiet = context.run.outcome == "ok" and not context.codes_found
    if not (is_quiet and context.outline.calls("isnan", "isinf", "isfinite")):
        return
    found = context.look("to see whether the loss became NaN", GuardLens())
    if found and found.tripped_at:
        yield (
            f"The loss{_where(context, found.tripped_at)} was NaN or infinite, and the script did "
            "not train after that. To find the cause, remove the script's own check of the loss "
            "and run it again."
        )


def _blind_spots(context: Context) -> Iterator[str]:
    for reason in context.blind_spots:
        advice = _MORE_TIME if "time" in reason else "Run it again, or try a shorter script."
        yield f"Some checks are missing, because {reason}. {advice}"
    gaps = context.run.memory_facts.gaps
    if "stopped" in gaps and "rested" not in gaps:
        yield f"Memory was recorded only in the first part of the run. {_MORE_TIME}"


def _out_of_reach(context: Context) -> Iterator[str]:
    run, facts = context.run, context.run.memory_facts
    if run.outcome == "timeout" and context.audited_backwards < facts.backwards_until_routine:
        yield (
            "Bugs that raise no error, such as a wrong broadcast, were looked for only in the "
            f"first {context.audited_backwards:,} backward calls."
        )
    if run.training.trains_in_child:
        yield "Training in a child process was not checked. Run it in the script's own process."
    elif any(each.has_trained for each in run.processes.ranks):
        pass  # a rank may have another job
    elif run.outcome == "ok" and run.trace.end is not None and not facts.backwards:
        for at in (each.at for each in _backward_calls(context)[:1]):
            yield (
                f"The call of `backward` on {context.line(at)} did not run in the script's own "
                "process, so training was not checked. Change the script so that this line runs "
                "in its main process."
            )
    if run.training.trains_on_thread:
        yield "Training on another thread was not checked for leaks. Run it on the main thread."
    elif "threads" in facts.gaps and facts.final_nodes >= _MANY_NODES:
        yield "Graphs made on another thread were not checked for leaks. Use the main thread."
    if run.training.is_full:
        yield (
            "The script has so many weights or optimizers that some were not checked. Try it with "
            "fewer layers."
        )
    is_emulated = emulation.was_emulated(run.trace, run.device) and context.outline.has("jit")
    if is_emulated and any(e.value.word == "jit" for e in run.outline.find(None, "script", "load")):
        yield (
            "CUDA was emulated, and emulation cannot see whether TorchScript code mixes devices. "
            "Run it without TorchScript, or on a GPU."
        )


def _backward_calls(context: Context) -> list[Node]:
    return [each for each in context.outline.calls("backward") if each.receiver]


def _swallowed_errors(context: Context) -> Iterator[str]:
    run = context.run
    if run.failure.origin is not None:
        yield (
            f"Backward raised an error for the operation{_where(context, run.failure.origin.at)}. "
            "The script caught the error, so gradclinic did not look for its cause. Remove the "
            "`try`, and run it again."
        )
    elif _PRINTED_ERROR.search(run.result.stderr):
        yield (
            "A thread, a child process or the script itself printed a traceback, so some work did "
            "not finish and was not checked. Fix that error, and run it again."
        )
    elif at := _backward_skipped_in_try(context):
        yield (
            f"The call of `backward` on {context.line(at)} never ran. The `try` around it may "
            "have caught an error. Remove the `try`, and run it again."
        )


def _backward_skipped_in_try(context: Context) -> Location:
    """Only where nothing but an error can have kept the script from it."""
    lineage, outline = (
        context.audit_lineage if context.run.outcome == "ok" else None,
        context.outline,
    )
    if lineage is None or not 0 < len(lineage.backwards) < _FEW_BACKWARD_CALLS:
        return NOWHERE
    if not outline.may_have("try"):
        return NOWHERE
    ran = {outline.statement_at(at) for each in lineage.backwards for at in each.stack.locations}
    called = {outline.scope_at(stack.at) for stack in lineage.stacks}
    for call in _backward_calls(context):
        blocks = {each.kind for each in call.blocks if not each.has("__name__")}
        is_due = "try" in blocks and blocks & set(LOOPS) and not blocks & {"if", "except"}
        if is_due and call.statement not in ran and (not call.scope.word or call.scope in called):
            return call.at
    return NOWHERE


def _unexplained(context: Context) -> Iterator[str]:
    """What the first pass saw, and no rule could account for."""
    numerics, training = context.run.numerics, context.run.training
    if moment := numerics.first_loss or numerics.harmful_gradient:
        yield (
            f"The {'loss' if numerics.first_loss else 'gradient'}{_where(context, moment.at)} was "
            "NaN or infinite, but a second run did not show why. Set a seed for every source of "
            "random numbers, and run it again."
        )
    has_stepped = any(each.steps for each in training.optimizers)
    is_short = 0 < context.run.memory_facts.backwards < MIN_PASSES
    if has_stepped and is_short and not any(leaf.moves for leaf in training.leaves):
        yield (
            "The optimizer stepped without a gradient, and the run was too short to show why. "
            f"Let the script train for {MIN_PASSES} steps or more."
        )


def _checkpoints_without_gradient(context: Context) -> Iterator[str]:
    """torch warns under `no_grad` too, where no gradient is wanted. The audit tells them apart."""
    notes = context.audit.notes
    locations = [each.at for each in notes if each.what == "checkpoint-without-gradient"]
    if not any(each.what == "checkpoint-under-no-grad" for each in notes):
        locations += [each.at for each in context.warned_with(details.CHECKPOINT_WITHOUT_GRADIENT)]
    for at in locations[:1]:
        yield (
            f"No input of the reentrant checkpoint{_where(context, at)} requires grad, so weights "
            "inside it get no gradient. Pass `use_reentrant=False`, and run it again."
        )


def _warnings(context: Context) -> Iterator[str]:
    for warning in context.run.failure.warnings:
        if meaning := _meaning_of(context, warning):
            yield meaning.format(where=_where(context, warning.at))


def _meaning_of(context: Context, warning: WarningFact) -> str:
    """Empty for a warning that casts no doubt on the run."""
    message = warning.message
    # torch.compile reads `.grad` of every tensor that enters compiled code.
    if nan_and_memory.GRAD_OF_NON_LEAF.search(message) and context.run.failure.compiled_at is None:
        return (
            "The `.grad` that is read{where} stays `None`, because its tensor is not a leaf. "
            "Check whether the script needs that gradient."
        )
    if details.NO_AUTOGRAD_KERNEL.search(message):
        return (
            "An operator{where} has no derivative, so the layers before it may get no gradient. "
            "Register its derivative, and run it again."
        )
    if (sizes := nan_and_memory.BROADCAST_TARGET.search(message)) and _repeats_values(
        *sizes.groups()
    ):
        return (
            "The loss{where} gets an input and a target of different shapes. Only you can tell "
            "whether that is intended. If it is, use `expand_as` to give both the same shape."
        )
    return ""


def _repeats_values(*shapes: str) -> bool:
    """`[1]` against `[]`, as in a last batch of one sample, compares just what it should."""
    first, second = ([int(n) for n in re.findall(r"\d{1,19}", each)][::-1] for each in shapes)
    whole = math.prod(map(max, itertools.zip_longest(first, second, fillvalue=1)))
    return whole > min(math.prod(first), math.prod(second))


def _where(context: Context, at: Location) -> str:
    return f" on {context.line(at)}" if context.run.project.place(at)["line"] else ""
