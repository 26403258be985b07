"""The library runs the loop, and calls the script's functions for each step."""

from dataclasses import replace

from gradclinic_worker import edits
from gradclinic_worker.analysis.context import Context
from gradclinic_worker.catalog.graphs import BACKWARD_TWICE
from gradclinic_worker.edits import Proposal
from gradclinic_worker.model.location import NOWHERE
from gradclinic_worker.rules.common import operands, return_values, settings
from gradclinic_worker.rules.common.untrained_weights import MIN_PASSES
from gradclinic_worker.rules.rule import FixRules, Problem
from gradclinic_worker.source.nodes import Node, first
from gradclinic_worker.source.outline import Outline
from gradclinic_worker.trace.lineage import Step

_LOOPS = ("fit", "train", "validate", "test", "evaluate", "predict")
_STEPS = ("compute_loss", "training_step")
_NUMBERS = ("float", "int", "float32", "float64", "ndarray")


def _manual_switch(outline: Outline) -> Node:
    stores = outline.find(None, "automatic_optimization")
    return first(e.statement for e in stores if e.is_stored and e.statement.value.word == "False")


def step_gives_no_loss(context: Context) -> Problem | None:
    """Lightning takes `None` to mean that this batch is to be skipped."""
    if not context.ran_through or context.run.memory_facts.backwards:
        return None
    function = first(context.outline.find("def", "training_step"))
    seen = return_values.of(context, "training_step", calls=MIN_PASSES) if function else []
    if not seen:
        return None
    function = context.outline.scope_at(seen[0].results[0].at) or function
    is_empty = all(each.type == "NoneType" for each in seen[0].results)
    if switch := _manual_switch(context.outline):
        edit: edits.Edit = edits.Replace(switch.value, "True")
        return Problem(
            "warning",
            switch.at,
            "leaves the update to `training_step`",
            "Automatic optimization is off, and `training_step` never runs a backward pass.",
            "Turn automatic optimization on, or call `self.manual_backward` and the optimizer's "
            "`step` in `training_step`.",
            [(function.at, "makes no update")],
            proposals=[Proposal("Let Lightning make the updates", [edit])] * (not is_empty),
        )
    if not is_empty:
        return None
    named = [e for e in function.whole.assignments() if "loss" in e.target.word.lower()]
    return Problem(
        "warning",
        function.at,
        "returns `None`",
        "`training_step` returns no loss, so Lightning skips every batch and nothing trains.",
        "Logging the loss is not enough. Return it.",
        [(each.at, "the loss is computed here") for each in named[-1:]],
        proposals=[_returning(function, each.target.code, "loss") for each in named[-1:]],
    )


def no_optimizer_given(context: Context) -> Problem | None:
    if not (context.ran_through and context.run.memory_facts.backwards):
        return None
    training = context.run.training
    if any(leaf.moves for leaf in training.leaves if leaf.is_parameter):
        return None
    function = first(context.outline.find("def", "configure_optimizers"))
    seen = return_values.of(context, "configure_optimizers", calls=1) if function else []
    if not seen or seen[0].results[0].type != "NoneType":
        return None
    made = (e.made[-1] for e in training.optimizers if e.made and function.covers(e.made[-1]))
    name = context.outline.assigned_on(next(made, NOWHERE))
    return Problem(
        "warning",
        function.at,
        "returns `None`",
        "`configure_optimizers` returns no optimizer, so nothing trains.",
        "Return the optimizer.",
        proposals=[_returning(function, name, "optimizer")] if name else [],
        fix_rules=FixRules("first-loss", may_step_less=True),  # Lightning stepped a stand-in
    )


def _returning(function: Node, name: str, what: str) -> Proposal:
    edit = edits.Insert(function.parts("body")[0].at, "block-end", f"return {name}")
    return Proposal(f"Return the {what}", [edit])


def loss_is_no_tensor(context: Context) -> Problem | None:
    outline = context.outline
    if not settings.failing_library(context) or context.run.memory_facts.backwards:
        return None
    if not outline.find("def", *_STEPS) or _manual_switch(outline):
        return None
    for function in return_values.of(context, *_STEPS, calls=1):
        result = function.results[0]
        loss = next((each for each in result.parts if each.key == "'loss'"), None)
        value = return_values.returned_at(context, result.at, "'loss'")
        at = result.at
        changes: list[edits.Edit] = []
        if (loss or result).type in _NUMBERS:
            title, advice = "a plain number, which has no graph", "Return the tensor itself."
            feeding = settings.statements_feeding(outline, at)
            exits = [call for each in feeding for call in each.calls("item", "numpy")][:1]
            at, changes = first(exits).at or at, [edits.Unwrap(each) for each in exits]
        elif result.type == "dict" and loss is None and function.name == "training_step":
            title, advice = "a dict without the key `loss`", "Give the loss that key."
            keys = [each for each in value.parts("keys") if "loss" in each.text]
            changes = [edits.Replace(each, '"loss"') for each in keys if len(keys) == 1]
        elif result.type == "tuple" or (result.type, function.name) == ("NoneType", "compute_loss"):
            title, advice = f"a `{result.type}`, and not the loss", "Return the loss alone."
            changes = [edits.Replace(value, e.code) for e in value.parts("elts")[:1]]
        else:
            continue
        return Problem(
            "error",
            at,
            "not a tensor",
            f"`{function.name}` returns {title}.",
            f"The library calls `backward()` on what this method returns. {advice}",
            [(context.error_at, "fails here")],
            proposals=[Proposal(advice.rstrip("."), [each]) for each in changes],
        )
    return None


def step_goes_backward(context: Context) -> Problem | None:
    """Keeping the graph would make it run, and would double every gradient."""
    if not (context.failed_with(BACKWARD_TWICE) and _fails_in_library_loop(context)):
        return None
    own = context.carrier.first.stack.at if context.carrier else NOWHERE
    function = context.outline.function_around(own)
    if function not in _STEPS or not context.outline.on_line(own).calls("*backward"):
        return None
    updates = context.outline.scope_at(own).whole.calls("*backward", "step", "zero_grad")
    return Problem(
        "error",
        own,
        "frees the graph",
        f"`{function}` calls `backward()`, and then the library calls it again.",
        "Only return the loss. The library calls `backward()` and updates the weights.",
        [(context.error_at, "calls `backward()` again")],
        proposals=[
            Proposal("Let the library make the update", [edits.Remove(e.at) for e in updates])
        ],
    )


def state_in_module(context: Context, problem: Problem) -> Problem | None:
    """The step has returned when backward fails, so the state is known by the script's name."""
    carrier, outline = context.carrier, context.outline
    if not (carrier and carrier.name and _fails_in_library_loop(context)):
        return None
    path, bracket, _ = carrier.name.partition("[")
    name, function = f"self.{path.rpartition('.')[2]}", outline.scope_at(problem.at)
    stores = [each for each in function.whole.uses(name) if each.is_stored]
    if not stores:
        return None
    detached = f"tuple(each.detach() for each in {name})" if bracket else f"{name}.detach()"
    ending = first(function.whole.find("return")[::-1])
    changes = [
        edits.Insert(stores[-1].at, "after", f"{name} = {detached}"),
        edits.Insert(ending.at or problem.at, "before", f"{name} = {detached}"),
    ]
    problem.title = problem.title.replace(f"`{path}", f"`{name}")
    problem.proposals = [Proposal(f"Detach `{name}`", [e], may_cut=True) for e in changes[::-1]]
    return problem


def _fails_in_library_loop(context: Context) -> bool:
    is_loop = settings.failing_library(context) and context.outline.on_line(context.error_at).calls(
        *_LOOPS
    )
    return bool(is_loop)


def _is_in_library_loop(context: Context, problem: Problem) -> bool:
    return problem.at == context.error_at and _fails_in_library_loop(context)


def _last_own(context: Context, step: Step) -> Step | None:
    """Back to where the script made it, or what the library computed it from."""
    own = (
        e for e in step.ancestors(lambda e: e.at == context.error_at) if e.at != context.error_at
    )
    return next((each for each in own if each.at and not each.is_parameter), None)


def unreduced_in_step(context: Context, problem: Problem) -> Problem | None:
    lineage = context.failure_lineage
    if not (lineage and lineage.operands and _is_in_library_loop(context, problem)):
        return None
    if (loss := _last_own(context, lineage.operands[0])) is None:
        return None
    problem = problem.moved_to(loss.at, problem.label)
    mean = edits.Wrap(loss.stack, "{}.mean()")
    problem.proposals = [Proposal("Average this term", [mean], "nothing")]
    return problem


def data_from_script(context: Context, problem: Problem) -> Problem | None:
    lineage = context.failure_lineage
    if not (lineage and _is_in_library_loop(context, problem)):
        return None
    data = [each for each in lineage.operands if not each.has_history]
    made = next(filter(None, (_last_own(context, each) for each in data)), None)
    return problem.moved_to(made.at, "this data does not fit the model") if made else None


def values_from_script(context: Context, problem: Problem) -> Problem | None:
    """The library has made the tensor, from the plain numbers in the script's samples."""
    lineage = context.failure_lineage
    if not (lineage and _is_in_library_loop(context, problem)):
        return None
    names = ("labels", "label") if operands.is_loss(lineage) else ("input_ids",)
    if not (value := first(settings.values_of(context.outline, *names))):
        return None
    refined = problem.moved_to(value.at, "gives these values")
    shifts = (e for each in problem.proposals for e in each.edits if isinstance(e, edits.Wrap))
    if any(each.template == "{} - 1" for each in shifts):
        refined.proposals = [replace(problem.proposals[0], edits=[edits.Wrap(value, "{} - 1")])]
    return refined


def rate_in_arguments(context: Context, problem: Problem) -> Problem | None:
    outline, optimizers = context.outline, context.run.training.optimizers
    if not any(each.steps and each.highest_rate == 0 for each in optimizers):
        return None
    is_library_made = outline.on_line(problem.at).calls(*_LOOPS)
    value = settings.value_for(outline, problem.at, "learning_rate") if is_library_made else None
    return problem.moved_to(value.at, "sets the rate") if value else None


def part_left_out(context: Context, problem: Problem) -> Problem | None:
    """A Lightning module is the whole model, so a later part that its optimizer lacks is lost."""
    outline, training = context.outline, context.run.training
    if outline.function_around(problem.at) != "configure_optimizers" or not problem.proposals:
        return None
    given = outline.on_line(problem.at).calls("parameters")
    if len(training.optimizers) != 1 or len(given) != 1 or given[0].receiver.name == "self":
        return None
    first_trained = min((each.made for each in training.leaves if each.moves), default=[])
    left = [each for each in training.leaves if each.nonzero_gradients and not each.optimizers]
    if all(each.made > first_trained for each in left):
        problem.severity = "warning"
    edit = edits.Replace(given[0], "self.parameters()")
    problem.proposals = [Proposal("Give the optimizer all the weights", [edit])]
    return problem
