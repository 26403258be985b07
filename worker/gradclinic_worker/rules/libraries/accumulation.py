"""`accelerate` adds gradients up over several batches, by skipping `step` and `zero_grad`."""

from gradclinic_worker import edits
from gradclinic_worker.analysis.context import Context
from gradclinic_worker.catalog.details import STEP_WITHOUT_SCALE
from gradclinic_worker.edits import Proposal
from gradclinic_worker.rules.common import settings
from gradclinic_worker.rules.common.untrained_weights import MIN_PASSES
from gradclinic_worker.rules.rule import FixRules, Problem
from gradclinic_worker.source.nodes import NOTHING, Node, first
from gradclinic_worker.trace.fact import last_of


def _only_step(context: Context) -> Node:
    """The call that steps the script's one optimizer, in a loop of its own under `accelerate`."""
    if not (context.ran_through and context.outline.has("Accelerator")):
        return NOTHING
    stepped = [each for each in context.run.training.optimizers if each.steps]
    if len(stepped) != 1 or context.run.memory_facts.backwards < MIN_PASSES:
        return NOTHING
    return first(context.outline.on_line(last_of(stepped[0].step)).calls("step"))


def _accumulated(context: Context) -> Node:
    """How many batches are to add up."""
    return first(context.outline.calls("Accelerator")).keyword("gradient_accumulation_steps")


def _counts(context: Context) -> tuple[int, int]:
    steps = max(each.steps for each in context.run.training.optimizers)
    return steps, context.run.memory_facts.backwards


def cleared_too_soon(context: Context) -> Problem | None:
    step = _only_step(context)
    block = (
        first(e for e in step.blocks if e.kind == "with" and e.calls("accumulate"))
        if step
        else step
    )
    if not block:
        return None
    steps, passes = _counts(context)
    backward = first(block.whole.calls("backward"))
    for clearing in step.loop.whole.calls("zero_grad") if 3 * steps <= 2 * passes else ():
        if clearing.statement.parent not in (block, step.loop):  # the script chooses when
            continue
        edit: edits.Edit
        if "optim" not in clearing.receiver.name and clearing.receiver.name != step.receiver.name:
            advice = (
                "Only the optimizer that `prepare` returns knows when to keep the gradients. Call "
                "`zero_grad` on that optimizer."
            )
            edit = edits.Insert(step.at, "after", f"{step.receiver.code}.zero_grad()")
            changes = [edit, edits.Remove(clearing.at)]
        elif clearing.statement.parent is block and clearing.at < backward.at:
            advice = (
                "Inside `accumulate`, `zero_grad` clears the gradients only in the iteration that "
                "also makes a step. Here that happens before the step, so the gradients of the "
                "earlier batches are lost. Call it after the step."
            )
            changes = [edits.Move(clearing.at, "after", step.at)]
        else:
            continue
        return Problem(
            "warning",
            clearing.at,
            "clears the gradients that should accumulate",
            f"Only {steps} of {passes} gradients are applied, because the others are cleared "
            "before a step.",
            advice,
            [(step.at, "applies only the last gradient")],
            {"backwards": passes, "steps": steps},
            proposals=[Proposal("Clear the gradients after the step", changes)],
        )
    return None


def never_accumulates(context: Context) -> Problem | None:
    outline, step = context.outline, _only_step(context)
    value = _accumulated(context) if step else NOTHING
    count = settings.number_of(outline, value)
    if count is None or count < 2:
        return None
    steps, passes = _counts(context)
    backward = first(each for each in step.loop.whole.calls("backward") if each.arguments)
    # Each epoch ends with a step, so a loader of one batch never accumulates either.
    prepared = [each for each in outline.calls("prepare*") if each.uses(step.receiver.name)]
    if steps < passes - 1 or not backward or (prepared and outline.has("accumulate", "no_sync")):
        return None
    title = f"The optimizer steps after every batch, and not after every {count}."
    problem = Problem("warning", step.at, "steps after every batch", title, "")
    problem.related = [(value.at, "asks for accumulation")]
    problem.evidence = {"backwards": passes, "steps": steps}
    accelerator, name = backward.receiver.code, step.receiver.code
    if prepared:
        problem.explanation = f"Put the step inside `with {accelerator}.accumulate(model):`."
    elif preparing := first(outline.calls("prepare")):
        problem.at, problem.label = preparing.at, "is not given the optimizer"
        problem.explanation = (
            "Gradients accumulate only if you pass the optimizer to `prepare`, and use the one "
            "that it returns."
        )
        made = last_of(context.run.training.optimizers[0].made)
        edit = edits.Insert(
            max(made, preparing.at), "after", f"{name} = {accelerator}.prepare({name})"
        )
        problem.proposals = [Proposal("Prepare the optimizer too", [edit])]
        problem.fix_rules = FixRules("first-loss", may_step_less=True)
    return problem


def divided_twice(context: Context) -> Problem | None:
    outline, step = context.outline, _only_step(context)
    count = _accumulated(context) if step else NOTHING
    backward = (
        first(e for e in step.loop.whole.calls("backward") if e.arguments) if count else count
    )
    if not backward or 3 * _counts(context)[0] > 2 * _counts(context)[1]:
        return None
    loss = backward.arguments[0]
    made = settings.definition_of(outline, loss).value if loss.name else loss
    divisor, number = made.part("right"), settings.number_of(outline, count)
    is_count = divisor.is_like(count) or divisor.word == "gradient_accumulation_steps"
    # The mean of two losses is no such division, also where two batches add up.
    is_mean = number == len(made.part("left").find("operation", "+")) + 1
    if made.word != "/" or not is_count or is_mean:
        return None
    edit = edits.Replace(made, made.part("left").code)
    return Problem(
        "warning",
        made.at,
        "divides the loss",
        "The loss is divided twice by the number of accumulation steps.",
        f"`{backward.callee}` already divides the loss, so the gradients are too small.",
        [(count.at, "sets that number")],
        proposals=[Proposal("Leave the division to the library", [edit], "nothing")],
        fix_rules=FixRules(may_change_first_loss="always"),
    )


def backward_without_scale(context: Context) -> Problem | None:
    if not (context.failed_with(STEP_WITHOUT_SCALE) and settings.failing_library(context)):
        return None
    outline = context.outline
    made = first(outline.calls("Accelerator", "Fabric"))
    backward = first(each for each in outline.calls("backward") if not each.arguments)
    if not (made and backward and (name := outline.assigned_on(made.at))):
        return None
    edit = edits.Replace(backward, f"{name}.backward({backward.receiver.code})")
    return Problem(
        "error",
        backward.at,
        "does not scale the loss",
        "Mixed precision must scale the loss before the backward pass, but this call does not "
        "scale it.",
        f"Call `{name}.backward(loss)`.",
        [(context.error_at, "fails because the loss was not scaled")],
        proposals=[Proposal("Let the library run the backward pass", [edit], "nothing")],
    )
