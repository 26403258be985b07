"""What a run and its replays left unchecked, although the script did not fail."""

import itertools
import math
import re
from collections.abc import Iterator

from gradclinic_worker import emulation
from gradclinic_worker.rules.case import Case
from gradclinic_worker.rules.suspects import MIN_PASSES
from gradclinic_worker.trace.first_pass import WarningFact
from gradclinic_worker.trace.lenses import Guards

_MORE_TIME = "Raise `timeout_s` (`--timeout-s` on the command line), or let the script do less."
_MANY_NODES = 300
_CHECKPOINT_WARNING = "None of the inputs have requires_grad=True"
_TARGET_SIZE = re.compile(r"Using a target size \(torch.Size\((.*?)\)\).*?Size\((.*?)\)\)")
# Python also prints the errors of destructors, such as a DataLoader's, which end nothing.
_PRINTED_ERROR = re.compile(
    r"(?:\A|^(?!Exception ignored).*\n)Traceback \(most recent call last\):", re.MULTILINE
)
_FEW_BACKWARD_CALLS = 20
_BRANCHES = {"if", "elif", "else", "except"}
_GUARD = r"\bis(nan|inf|finite)\b"
_BACKWARD_CALL = r"""^[^'"]*\.backward\("""


def find_gaps(case: Case) -> list[str]:
    """Once the rules have run."""
    if case.run.outcome not in ("ok", "timeout"):
        return []
    gaps = [*_stopped_by_a_guard(case), *_out_of_reach(case), *_swallowed_errors(case)]
    # The rest add nothing to a run that was cut off, or to a finding.
    if case.run.outcome == "ok":
        gaps += _blind_spots(case)
    if not case.codes_found:
        gaps += [*_unexplained(case), *_checkpoints_without_gradient(case), *_warnings(case)]
    return list(dict.fromkeys(gaps))


def _stopped_by_a_guard(case: Case) -> Iterator[str]:
    """A loss that the script itself rejects never comes to backward, where the first pass looks."""
    if case.run.outcome != "ok" or case.codes_found or not any(case.lines_with(_GUARD)):
        return
    found = case.replay("to see whether the loss became NaN", {"guards": {}}).facts(
        "guards", Guards
    )
    if found and found.tripped_at:
        yield (
            f"The loss{_where(case, found.tripped_at)} was NaN or infinite, and the script did not "
            "train after that. Take its own check out and run it again, to find the cause."
        )


def _blind_spots(case: Case) -> Iterator[str]:
    for spot in case.blind_spots:
        advice = _MORE_TIME if "time" in spot else "Run it again, or try a shorter script."
        yield f"Some checks are missing, because {spot}. {advice}"
    gaps = case.run.memory_facts.gaps
    if "stopped" in gaps and "rested" not in gaps:
        yield f"Memory was recorded only in the first part of the run. {_MORE_TIME}"


def _out_of_reach(case: Case) -> Iterator[str]:
    run, facts = case.run, case.run.memory_facts
    if run.outcome == "timeout" and case.audited_backwards < facts.backwards_until_routine:
        yield (
            "Faults such as a silent broadcast were looked for only in the first "
            f"{case.audited_backwards:,} backward calls."
        )
    if run.training.trains_in_child:
        yield "Training in a child process was not checked. Run it in the script's own process."
    elif run.outcome == "ok" and run.trace.end is not None and not facts.backwards:
        for spot in itertools.islice(_backward_calls(case), 1):
            yield (
                f"The call of `backward` on {case.line(spot)} did not run in the script's own "
                "process, so training was not checked. Let the script reach it, in one process."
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
    is_scripted = any(case.lines_with(r"\bjit\.(script|load)\b"))
    if is_scripted and emulation.was_emulated(run.trace, run.card):
        yield (
            "CUDA was emulated, and emulation cannot see whether TorchScript code mixes devices. "
            "Run it without TorchScript, or on a GPU."
        )


def _backward_calls(case: Case) -> Iterator[int]:
    """But for those in a docstring, or in code that is switched off by quotes around it."""
    for spot, _ in case.lines_with(_BACKWARD_CALL):
        before = "".join(map(case.text, range(1, spot)))
        if not any(before.count(quote * 3) % 2 for quote in "'\""):
            yield spot


def _swallowed_errors(case: Case) -> Iterator[str]:
    run = case.run
    if run.failure.origin is not None:
        yield (
            f"Backward raised an error for the operation{_where(case, run.failure.origin.spot)}. "
            "The script caught it, so its cause was not looked for. Let the error end the script."
        )
    elif _PRINTED_ERROR.search(run.result.stderr):
        yield (
            "A thread, a child process or the script itself printed a traceback, so some work did "
            "not finish and was not checked. Mend that error, and run it again."
        )
    elif spot := _backward_skipped_in_try(case):
        yield (
            f"The call of `backward` on {case.line(spot)} never ran. The `try` around it may have "
            "caught an error. Take the `try` out, and run it again."
        )


def _backward_skipped_in_try(case: Case) -> int:
    """Only where nothing but an error can have kept the script from it."""
    lineage = case.audit_lineage if case.run.outcome == "ok" else None
    if lineage is None or not 0 < len(lineage.backwards) < _FEW_BACKWARD_CALLS:
        return 0
    ran = {spot for each in lineage.backwards for spot in each.stack.spots}
    called = {case.function_around(spot) for stack in lineage.stacks for spot in stack.spots[-1:]}
    for spot in _backward_calls(case):
        headers = (each for each in case.headers_around(spot) if "__main__" not in each)
        blocks = {re.split(r"\W", each.strip())[0] for each in headers}
        is_due = "try" in blocks and blocks & {"for", "while"} and not blocks & _BRANCHES
        if is_due and spot not in ran and case.function_around(spot) in {"", *called}:
            return spot
    return 0


def _unexplained(case: Case) -> Iterator[str]:
    """What the first pass saw, and no rule could account for."""
    numerics, training = case.run.numerics, case.run.training
    if moment := numerics.first_loss or numerics.harmful_gradient:
        yield (
            f"The {'loss' if numerics.first_loss else 'gradient'}{_where(case, moment.spot)} was "
            "NaN or infinite, and a replay did not show why. Give every source of random numbers "
            "a seed, and run it again."
        )
    has_stepped = any(each.steps for each in training.optimizers)
    is_short = 0 < case.run.memory_facts.backwards < MIN_PASSES
    if has_stepped and is_short and not any(leaf.moves for leaf in training.leaves):
        yield (
            "The optimizer stepped without a gradient, and the run was too short to show why. "
            f"Let the script train for {MIN_PASSES} steps or more."
        )


def _checkpoints_without_gradient(case: Case) -> Iterator[str]:
    """torch warns under `no_grad` too, where no gradient is wanted. The audit tells them apart."""
    notes = case.audit.notes
    spots = [each.spot for each in notes if each.what == "checkpoint-without-gradient"]
    if not any(each.what == "checkpoint-under-no-grad" for each in notes):
        warnings = case.run.failure.warnings
        spots += [each.spot for each in warnings if _CHECKPOINT_WARNING in each.message]
    for spot in spots[:1]:
        yield (
            f"No input of the reentrant checkpoint{_where(case, spot)} requires grad, so weights "
            "inside it get no gradient. Pass `use_reentrant=False`, and run it again."
        )


def _warnings(case: Case) -> Iterator[str]:
    for warning in case.run.failure.warnings:
        if meaning := _meaning_of(case, warning):
            yield meaning.format(where=_where(case, warning.spot))


def _meaning_of(case: Case, warning: WarningFact) -> str:
    """Empty for a warning that casts no doubt on the run."""
    message = warning.message
    # torch.compile reads `.grad` of every tensor that enters compiled code.
    if "not a leaf Tensor" in message and case.run.failure.compiled_at is None:
        return (
            "The `.grad` that is read{where} stays `None`, as its tensor is not a leaf. "
            "Check whether the script needs that gradient."
        )
    if "an autograd kernel was not registered" in message:
        return (
            "An operator{where} has no derivative, so the gradients behind it may be missing. "
            "Register its derivative, and run it again."
        )
    if (sizes := _TARGET_SIZE.match(message)) and _repeats_values(*sizes.groups()):
        return (
            "The loss{where} gets an input and a target of different shapes, and only you can "
            "tell whether that is meant. If it is, use `expand_as` to give both the same shape."
        )
    return ""


def _repeats_values(*shapes: str) -> bool:
    """`[1]` against `[]`, as in a last batch of one sample, compares just what it should."""
    first, second = ([int(n) for n in re.findall(r"\d{1,19}", each)][::-1] for each in shapes)
    whole = math.prod(map(max, itertools.zip_longest(first, second, fillvalue=1)))
    return whole > min(math.prod(first), math.prod(second))


def _where(case: Case, spot: int) -> str:
    return f" on {case.line(spot)}" if case.run.program.place(spot)["line"] else ""
