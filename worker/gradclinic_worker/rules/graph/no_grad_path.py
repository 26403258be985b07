from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from gradclinic_worker import edits
from gradclinic_worker.analysis import data_flow, tracing
from gradclinic_worker.analysis.context import Context
from gradclinic_worker.catalog.details import ABOUT_NONE
from gradclinic_worker.catalog.graphs import INPUT_WITHOUT_GRAD, NO_HISTORY
from gradclinic_worker.edits import Proposal
from gradclinic_worker.rules.common import backward_calls, graph_cuts, manual_updates, sampling
from gradclinic_worker.rules.graph import other_losses, refused_tensors
from gradclinic_worker.rules.libraries import adapters, model_inputs, samples, training_steps
from gradclinic_worker.rules.rule import FixRules, Problem, rule
from gradclinic_worker.source.nodes import NOTHING
from gradclinic_worker.trace.lineage import Lineage, Step

_BROKEN = """
    import torch

    model = torch.nn.Linear(3, 1)
    losses = [model(row).square().sum() for row in torch.randn(4, 3)]
    torch.tensor(losses).mean().backward()
"""
_FIXED = _BROKEN.replace("torch.tensor(", "torch.stack(")
# Frozen weights are meant to be constants, and gradients have a rule of their own.
_NOT_CUTS_OF_A_TERM = ("autograd.grad", "grad", "set requires_grad", "requires_grad_")
_MAX_EXITS = 6


@rule(
    "no-grad-path",
    "The loss is not connected to the weights",
    _BROKEN,
    _FIXED,
    explains=["param-not-trained"],
    fix=FixRules(reaches_every_weight=True),
    depends_on="graph",
    finders=[
        adapters.reentrant_checkpoints,
        model_inputs.no_labels_given,
        samples.sample_with_history,
        training_steps.loss_is_no_tensor,
    ],
    refiners=[adapters.made_for_inference],
)
def check(context: Context) -> Iterator[Problem]:
    """Each operation adds to a graph, and backward follows that graph from the loss to the weights.
    The graph ends at `.detach()`, `.item()`, `.data`, `.numpy()`, `torch.tensor(...)`, an integer
    or boolean result, and a frozen weight. No graph is recorded inside `torch.no_grad()`. If the
    whole loss has no graph, backward raises an error. If one term has none, that term is a constant
    and trains nothing. The graph also ends at the `sample()` of a distribution. That is correct
    only if the loss uses the `log_prob` of the sample, as REINFORCE does.

    Remove the operation that ends the graph. `loss.requires_grad_()` only hides the error, and the
    weights still get no gradient.

    You also get this finding if a tensor that requires grad is given to NumPy, or if a tensor that
    was made under `inference_mode` is used in training.
    """
    if context.failed_with(NO_HISTORY, INPUT_WITHOUT_GRAD):
        problem = _explain_error(context)
        problem.proposals = [*problem.proposals, *other_losses.proposals(context)]
        if call := backward_calls.call_at(context.outline, context.error_at):
            edit = edits.WrapOperand(call, 0, "{}.requires_grad_()")
            problem.popular_edit = Proposal("`requires_grad_()` on the loss", [edit])
        yield problem
    elif (refusal := refused_tensors.explain(context)) is not None:
        yield refusal
    elif (lineage := context.audit_lineage) is not None:
        earlier: set[Step] = set()
        for backward, loss in lineage.losses():
            old = (step for step in loss.ancestors() if step.number < backward.first_fresh_step)
            earlier.update(step for step in old if not step.is_parameter)
            for problem in (
                *_constant_terms(context, loss, earlier),
                *_loss_made_a_leaf(context, loss),
            ):
                problem.related.append((backward.stack.at, "backward does not reach it"))
                problem.sketch = backward.graph
                yield problem
                return
            earlier.update(step for step in loss.ancestors() if not step.is_parameter)
        yield from _sample_without_gradient(context, lineage)
        yield from _term_from_numpy(context, lineage)
    else:
        yield from _no_gradient_to_read(context)


def _explain_error(context: Context) -> Problem:
    lineage, operands = context.failure_lineage, context.failed_operands
    dead = next((each for each in operands if not each.requires_grad), None)
    here = (context.error_at, "this tensor has no graph")
    if dead is None:
        title = "The tensor that backward starts from has no graph."
        return Problem(
            "error",
            *here,
            title,
            "gradclinic ran the script again, but could not find where the graph was lost.",
        )
    name = context.name_of(dead, "the loss")
    if found := tracing.cuts_behind(dead) or _lost_outside(context, lineage):
        step = graph_cuts.likeliest(found)
        effect = f"{name} is disconnected from the weights here"
        problem = graph_cuts.explain(context, step, dead).as_problem("error", effect, here)
        return replace(problem, evidence={"operation": step.verb})
    source = dead if dead is not operands[0] else _meant_to_train(context, dead)
    if source is None:
        title = f"{name} is computed only from tensors that do not require grad."
        advice = (
            "Give `requires_grad=True` to the tensors that you want to train, before you use them."
        )
        return Problem("error", *here, title, advice)
    return Problem(
        "error",
        tracing.creation_of(source).at,
        "made without `requires_grad`",
        f"{context.name_of(source)} does not require grad, so no graph is recorded.",
        "Give the tensor `requires_grad=True` before you use it.",
        [here],
        proposals=[
            Proposal(
                "Make the tensor require grad", [edits.Wrap(step.stack, "{}.requires_grad_()")]
            )
            for step in (source, tracing.creation_of(source))
            if not source.layer
        ],
    )


def _lost_outside(context: Context, lineage: Lineage | None) -> list[Step]:
    """A number that has been through `math` or NumPy no longer tells where it came from."""
    escapes = lineage.find(lineage.failure.escapes) if lineage and lineage.failure else []
    return [
        each
        for each in escapes
        for call in context.outline.on_line(each.at).calls()
        if call.callee.startswith(("math.", "np.", "numpy."))
    ]


def _meant_to_train(context: Context, loss: Step) -> Step | None:
    """A frozen parameter, or the tensor whose gradient the script goes on to read or apply."""
    named = [step for step in loss.ancestors() if step.name and step.dtype.startswith("float")]
    outline = context.outline
    optimizers = [each for each in outline.calls() if "optim" in each.callee.split(".")[:-1]]
    wanted = (
        step
        for step in named
        if step.is_parameter
        or outline.uses(f"{step.name}.grad")
        or any(each.uses(step.name or "") for each in optimizers)
    )
    return next(wanted, None)


def _no_gradient_to_read(context: Context) -> Iterator[Problem]:
    """The script failed on the `None` in the `.grad` of a tensor that does not require grad."""
    if (
        context.error is None
        or not context.failed_with(ABOUT_NONE)
        or not context.run.memory_facts.backwards
    ):
        return
    failing = context.outline.statement_at(context.error_at)
    tensors = (each.name for each in context.error.tensors if not each.requires_grad)
    name = next((each for each in tensors if failing.uses(f"{each}.grad")), "")
    stores = (each.statement for each in context.outline.uses(name) if each.is_stored)
    near = [e for e in stores if e.number <= failing.number and e.scope is failing.scope]
    if not near:
        return
    at, here = near[-1].at, (context.error_at, "its `.grad` is `None`")
    if manual_updates.rebinding(near[-1]):
        title = f"This update makes `{name}` a new tensor, which does not require grad."
        advice, proposals = (
            "Update the tensor in place, with `-=`.",
            manual_updates.made_in_place(context.outline),
        )
    else:
        title = f"`{name}` does not require grad, so backward gives it no `.grad`."
        advice = "Give the tensor `requires_grad=True` before you use it."
        is_loop = near[-1].kind == "for"
        edit = edits.Insert(at, "loop-start" if is_loop else "after", f"{name}.requires_grad_()")
        proposals = [Proposal("Make the tensor require grad", [edit])]
    yield Problem("error", at, "gets no `.grad`", title, advice, [here], proposals=proposals)


def _constant_terms(context: Context, loss: Step, earlier: set[Step]) -> Iterator[Problem]:
    """`earlier` is what the backwards before this one went through."""
    terms = list(tracing.terms_of(loss))
    constant = {term: tracing.cuts_behind(term) for term in terms if not term.requires_grad}
    found = [cut for each in constant.values() for cut in each]
    live = set(loss.ancestors(lambda step: step.requires_grad))
    # `x - x.detach()` and its kin add a gradient without a value, on purpose.
    twins = (cut for cut in found if cut.size == 1 and set(cut.inputs) & live)
    if any(cut in terms or not cut.inputs[0].is_parameter for cut in twins):
        return
    # A teacher's entropy is a constant of the very targets that the other terms train towards.
    targets = {step for term in terms if term.requires_grad for step in term.ancestors()}
    for term, behind in constant.items():
        suspects = [
            cut
            for cut in behind
            if cut.op not in _NOT_CUTS_OF_A_TERM
            and cut not in targets
            and not (cut.grad_off and cut.grad_off[0] == "function")  # such as DDP's own
            and not earlier.intersection(cut.inputs)
        ]
        if suspects:
            cut = graph_cuts.explain(context, graph_cuts.likeliest(suspects), loss)
            effect = "A term of the loss is a constant, so it trains nothing"
            yield cut.as_problem("warning", effect, (term.at, "this term has no gradient"))


def _sample_without_gradient(context: Context, lineage: Lineage) -> Iterator[Problem]:
    for draw, loss in sampling.draws_without_gradient(lineage):
        yield graph_cuts.explain(context, draw, loss).as_problem(
            "warning",
            "The loss on this sample cannot train the distribution that it comes from",
            (loss.at, "only a regularisation term of this loss trains the distribution"),
        )


def _term_from_numpy(context: Context, lineage: Lineage) -> Iterator[Problem]:
    """A number is added to the loss, changes from pass to pass, and comes from a detached array."""

    by_place: dict[tuple[object, ...], list[Step]] = defaultdict(list)
    for _, loss in lineage.losses():
        for step in filter(tracing.is_summing, loss.ancestors(tracing.is_summing)):
            if len(step.inputs) == 1 and step.verb in ("add", "sub", "mul", "div"):
                by_place[step.verb, *step.stack.spans].append(step)
    changing = [each[0] for each in by_place.values() if len({s.arguments for s in each}) > 1]
    for term in (step for step in changing if step.verb in ("add", "sub")):
        # A likelihood with an estimated variance is scaled by it, and gains its logarithm.
        if any(step.verb in ("mul", "div") and step.at == term.at for step in changing):
            continue
        # What is computed further down is from the last pass: a baseline, or a multiplier.
        outline = context.outline
        exits = [e for e in outline.calls("numpy") if e.receiver.has("detach", "data")][:_MAX_EXITS]
        adding = outline.statement_at(term.at) if exits else NOTHING
        fresh = (
            each.at
            for each in exits
            if each.statement.number <= adding.number
            or (each.scope.word and each.scope is not adding.scope)
        )
        for at in (each for each in fresh if adding in data_flow.of_line(outline, each)):
            yield Problem(
                "warning",
                at,
                "detached from the graph here",
                "A term of the loss is computed with NumPy, so it is a constant and trains "
                "nothing.",
                "Compute the result with torch operations, from the tensor itself.",
                [(term.at, "it is added as a plain number here")],
                proposals=[Proposal("Compute it with torch", [edits.StayInTorch(at)])],
            )
            return


def _loss_made_a_leaf(context: Context, loss: Step) -> Iterator[Problem]:
    """The loss was cut off and then told to require grad, so backward reaches no weight."""
    optimized = [leaf for leaf in context.run.training.leaves if leaf.optimizers]
    if not optimized or any(leaf.gradients for leaf in optimized):
        return
    for leaf in loss.ancestors(lambda step: step.requires_grad and not _is_new_leaf(step)):
        if not _is_new_leaf(leaf):
            continue
        is_cut_itself = any(each.requires_grad for each in leaf.inputs)
        behind = [cut for each in leaf.inputs for cut in tracing.cuts_behind(each)]
        sources = [leaf] if is_cut_itself else behind
        if sources:
            cut = graph_cuts.explain(context, graph_cuts.likeliest(sources), loss)
            problem = cut.as_problem(
                "warning",
                "The loss is not connected to any weight, so nothing trains",
                (leaf.at, "makes a new leaf tensor, which only hides the error"),
            )
            undoing = [edits.Remove(leaf.at)] * (leaf.op == "set requires_grad")
            proposals = [
                replace(e, edits=[*e.edits, *undoing], may_cut=True) for e in cut.proposals
            ]
            yield replace(
                problem, evidence={"untrained_tensors": len(optimized)}, proposals=proposals
            )


def _is_new_leaf(step: Step) -> bool:
    is_fresh = step.op == "tensor" or not any(each.requires_grad for each in step.inputs)
    return step.requires_grad and is_fresh and not step.is_parameter
