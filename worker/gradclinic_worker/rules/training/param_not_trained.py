import dataclasses
from collections import Counter
from collections.abc import Iterator

from gradclinic_worker import edits
from gradclinic_worker.analysis import later_work, tracing
from gradclinic_worker.analysis.context import Context
from gradclinic_worker.catalog.graphs import NO_PARAMETERS
from gradclinic_worker.edits import Proposal, identities
from gradclinic_worker.model.location import NOWHERE, Location
from gradclinic_worker.rules.common import graph_cuts, sampling, unregistered_layers
from gradclinic_worker.rules.common.untrained_weights import (
    MAY_TRAIN,
    MIN_PASSES,
    Suspect,
    names_of,
    warning,
)
from gradclinic_worker.rules.libraries import accumulation, adapters, training_steps
from gradclinic_worker.rules.rule import FixRules, Problem, rule
from gradclinic_worker.rules.training import not_in_optimizer, updates, without_backward
from gradclinic_worker.source.nodes import first
from gradclinic_worker.trace.fact import last_of
from gradclinic_worker.trace.first_pass import LeafFact
from gradclinic_worker.trace.lens import LineageLens, TrainingLens, WeightLens
from gradclinic_worker.trace.lineage import Lineage

_BROKEN = """
    import torch
    from torch import nn

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.hidden = [nn.Linear(4, 4)]
            self.head = nn.Linear(4, 1)

        def forward(self, x):
            return self.head(self.hidden[0](x).tanh())

    model = Model()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step in range(5):
        optimizer.zero_grad()
        model(torch.randn(8, 4)).square().mean().backward()
        optimizer.step()
"""
_FIXED = _BROKEN.replace("[nn.Linear(4, 4)]", "nn.ModuleList([nn.Linear(4, 4)])")
_FLAT = ("round", "sign", "floor", "ceil", "trunc", "sgn")


@rule(
    "param-not-trained",
    "Parameters never train",
    _BROKEN,
    _FIXED,
    fix=FixRules(reaches_every_weight=True),
    depends_on="loop",
    finders=[
        accumulation.cleared_too_soon,
        accumulation.never_accumulates,
        accumulation.divided_twice,
        adapters.new_head_frozen,
        training_steps.step_gives_no_loss,
        training_steps.no_optimizer_given,
    ],
    refiners=[
        adapters.optimizer_before_adapter,
        training_steps.rate_in_arguments,
        training_steps.part_left_out,
    ],
)
def check(context: Context) -> Iterator[Problem]:
    """The script runs and the loss may even fall, but some weights keep their first values. There
    are four usual causes. The optimizer did not get these weights, because they are in a plain list
    or were made later. The script never calls `step()`. The gradients are cleared before the step.
    Or the weights are not connected to the loss.

    Weights that are frozen with `requires_grad=False`, and models in `eval()` mode, are not
    reported. If the run was stopped early and a later line may still train the weights, you get
    only a note.
    """
    training = context.run.training
    if context.failed_with(NO_PARAMETERS):
        yield unregistered_layers.none_registered(context)
    if not context.ran_through or context.is_explained:
        return
    if context.run.was_stopped and (context.run.options.steps or 0) < MIN_PASSES:
        context.open_questions.append(
            f"Most checks of the training need at least {MIN_PASSES} steps. Raise `steps` "
            "(`--steps` on the command line)."
        )
    yield from without_backward.find(context)
    if context.run.numerics.is_scale_settling:
        return
    idle = [leaf for leaf in training.leaves if _is_idle(context, leaf)]
    yield from updates.without_effect(context)
    if not idle:
        return
    lenses = (_lineage_lens(context), TrainingLens(), WeightLens([leaf.number for leaf in idle]))
    purpose = "to see why some weights never change"
    replay = context.replay(purpose, *lenses, patience_s=context.audit_patience_s)
    weights, lineage = replay.facts(WeightLens), replay.facts(LineageLens)
    if weights is None or lineage is None:
        return
    by_number = {leaf.number: leaf for leaf in idle}
    suspects = [
        Suspect(by_number[weight.number], weight, step)
        for weight in weights.weights
        if weight.number in by_number
        for step in lineage.find([weight.step])
    ]
    inside = [each for each in suspects if each.leaf.optimizers]
    outside = [
        each
        for each in suspects
        if not each.leaf.optimizers
        and (
            each.leaf.is_parameter
            or each.weight.unregistered
            or tracing.acts_as_weight(each.step, lineage.steps)
        )
    ]
    problem = (
        updates.never_stepped(context, inside)
        or updates.erased(context, inside, weights.erased_at)
        or _unregistered(context, outside)
        or _remade(context, outside)
        or not_in_optimizer.explain(context, inside, outside, lineage)
        or _cut_off(context, inside, lineage)
        or _outdated(context, inside, outside)
        or _unused(context, inside)
    )
    if problem is not None:
        yield problem


def _lineage_lens(context: Context) -> LineageLens:
    """A model that takes another's place shows only once the optimizer steps in vain."""
    training, until = context.run.training, context.audited_backwards
    for optimizer in training.optimizers:
        fed = max((leaf.steps_with_gradient for leaf in training.members(optimizer)), default=0)
        if fed and optimizer.steps >= fed + MIN_PASSES:
            until = max(until, fed + MIN_PASSES)
    return dataclasses.replace(context.audit_lens, until_backward=until)


def _is_idle(context: Context, leaf: LeafFact) -> bool:
    if leaf.moves or leaf.is_frozen or context.run.memory_facts.backwards < MIN_PASSES:
        return False
    optimizer = context.run.training.optimizer_of(leaf)
    if optimizer is not None:
        return max(optimizer.steps, leaf.gradients) >= MIN_PASSES
    if leaf.is_differentiated_by:
        return False
    return bool(context.run.training.optimizers) and (
        leaf.is_parameter or leaf.gradients >= MIN_PASSES
    )


def _unregistered(context: Context, outside: list[Suspect]) -> Problem | None:
    hidden = [
        each
        for each in outside
        if each.weight.unregistered
        and each.leaf.gradients >= MIN_PASSES
        and each.weight.owner_is_training
    ]
    if not hidden or (place := hidden[0].weight.unregistered) is None:
        return None
    if place.kind == "tensor":
        kind, advice, holder = (
            "a plain tensor",
            "Wrap its final value in `nn.Parameter`, after any `.to(...)`.",
            "torch.nn.Parameter",
        )
    else:
        holder = "Module" if hidden[0].step.layer or hidden[0].weight.owner else "Parameter"
        holder = f"torch.nn.{holder}{'Dict' if 'ict' in place.kind else 'List'}"
        kind, advice = f"a plain {place.kind}", f"Use `{holder.removeprefix('torch.')}`."
    title = (
        f"`{place.module}.{place.attribute}` is {kind}, so `parameters()` leaves it out and it "
        "never trains."
    )
    at, container = hidden[0].made_at, holder.rpartition(".")[2]
    # A block's own constructor makes the weights, and the line that stores the block loses them.
    stores = context.outline.assignments(f"self.{place.attribute}")
    store = first(each for each in stores if each.scope.parent.word == place.module)
    if store and place.kind != "tensor" and not store.scope.covers(at):
        at = store.at
    problem = warning(hidden, at, "not registered", title, advice)
    leaves: list[edits.Edit] = [edits.MakeLeaf(at), edits.Restate(at, identities.PARAMETER)]
    changes = leaves * (place.kind == "tensor")
    changes += unregistered_layers.registering(context.outline, place.attribute, container, at)
    problem.proposals = [Proposal("Register it with the module", [each]) for each in changes]
    return problem


def _remade(context: Context, outside: list[Suspect]) -> Problem | None:
    """A line that makes new weights for each backward."""
    brief = [each for each in outside if each.leaf.gradients == 1 and each.step.layer]
    counts = Counter((tuple(each.leaf.made), tuple(each.step.shape or ())) for each in brief)
    remade = [
        each
        for each in brief
        if counts[tuple(each.leaf.made), tuple(each.step.shape or ())] >= MIN_PASSES
        and (each.weight.name is None or context.outline.function_around(each.made_at) == "forward")
    ]
    if not remade:
        return None
    title = (
        f"This `{remade[0].step.layer}` is made again in every forward pass, with new random "
        "weights."
    )
    advice = "Make it once, in `__init__`."
    problem = warning(remade, remade[0].made_at, "a new layer each time", title, advice)
    problem.proposals = not_in_optimizer.made_once(remade)
    return problem


def _written_in_place(context: Context, at: Location) -> list[Proposal]:
    """A new `Parameter` takes the place of the one that the optimizer holds."""
    store = context.outline.statement_at(at)
    values = first(store.value.arguments if store.value.word == "Parameter" else ())
    if store.target.kind != "attribute" or not values.has(store.target.word):
        return []
    edit = edits.Replace(store, f"{store.target.code}.data = {values.code}")
    return [
        Proposal("Give the values to the parameter that the optimizer holds", [edit], may_cut=True)
    ]


def _cut_off(context: Context, inside: list[Suspect], lineage: Lineage) -> Problem | None:
    for _, loss in lineage.losses():
        for step in loss.ancestors():
            is_cut = (
                tracing.is_cut(step)
                or step.verb in _FLAT
                or sampling.is_draw(step)
                or (graph_cuts.has_one_class(step) and not _others_learn(context))
                or (step.op == "Parameter" and any(e.requires_grad for e in step.inputs))
            )
            if not is_cut or (step.grad_off and step.grad_off[0] == "function"):
                continue
            behind = set(step.ancestors())
            unreached = [each for each in inside if each.step in behind]
            if not unreached:
                continue
            cut = graph_cuts.explain(context, step, loss)
            cause = (
                f"the derivative of `{step.verb}` is 0 everywhere"
                if step.verb in _FLAT
                else cut.cause
            )
            title = f"No gradient reaches {names_of(unreached)}: {cause}."
            problem = warning(unreached, cut.at, cut.label, title, cut.advice)
            problem.related = [
                *cut.related,
                (unreached[0].made_at, "given to the optimizer, and never trained"),
            ]
            problem.proposals = _written_in_place(context, cut.at) or cut.proposals
            if (
                step.grad_off is not None
                and step.grad_off[0] == "no_grad"
                and _others_train(context)
            ):
                problem.severity = "note"  # a usual way to freeze a backbone
            way = step.stack.locations
            may_differ = (
                later_work.may_take_another_branch(context, way)
                or later_work.may_go_backward(context)
            ) and _others_train(context)
            return problem.left_open(may_differ, MAY_TRAIN)
    return None


def _outdated(context: Context, inside: list[Suspect], outside: list[Suspect]) -> Problem | None:
    """Nothing trains: the optimizer still holds weights that the script has replaced."""
    replacements = [each for each in outside if each.leaf.is_parameter and each.leaf.gradients]
    optimizer = context.run.training.optimizer_of(inside[0].leaf) if inside else None
    if optimizer is None or not replacements or _others_train(context):
        return None
    title = (
        "The model is made again here, but the optimizer still has the weights of the old model."
    )
    advice = "Make the model only once, or make a new optimizer for each new model."
    at = replacements[0].leaf.made[0] if replacements[0].leaf.made else NOWHERE
    problem = warning(inside, at, "new weights", title, advice)
    problem.related = [(last_of(optimizer.made), "the optimizer takes its parameters here")]
    problem.proposals = _written_in_place(context, at)
    if not context.outline.statement_at(
        at
    ).blocks:  # in a loop, it may be the model that is misplaced
        edit = edits.Move(last_of(optimizer.made), "after", at)
        problem.proposals.append(Proposal("Make the optimizer after the model is complete", [edit]))
    return problem


def _others_train(context: Context) -> bool:
    return any(leaf.moves for leaf in context.run.training.leaves)


def _others_learn(context: Context) -> bool:
    """With a single key, attention gives its queries no gradient, and the rest still learns."""
    return any(leaf.nonzero_gradients for leaf in context.run.training.leaves)


def _unused(context: Context, inside: list[Suspect]) -> Problem | None:
    unused = [each for each in inside if not each.leaf.gradients]
    if not unused:
        return None
    title = f"The loss does not depend on {names_of(unused)}, so these weights never train."
    problem = warning(
        unused, unused[0].made_at, "never used", title, "Use them in `forward`, or remove them."
    )
    problem.severity = "note"
    return problem.left_open(context.run.has_code_left, "a later stage may use them")
