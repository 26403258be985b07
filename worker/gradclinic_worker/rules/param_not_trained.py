import re
from collections import Counter
from collections.abc import Iterator

from gradclinic_worker.fixes import doubts, edits, identities
from gradclinic_worker.fixes.edits import Proposal
from gradclinic_worker.investigation import Observers
from gradclinic_worker.rules import cuts, draws, layers, tracing, updates
from gradclinic_worker.rules.case import Case
from gradclinic_worker.rules.rule import Diagnosis, rule
from gradclinic_worker.rules.suspects import MIN_PASSES, Suspect, names_of, warning
from gradclinic_worker.trace.fact import StackFact, last_of
from gradclinic_worker.trace.first_pass import LeafFact, OptimizerFact, TrainingFacts
from gradclinic_worker.trace.lenses import Weights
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
_MENDED = _BROKEN.replace("[nn.Linear(4, 4)]", "nn.ModuleList([nn.Linear(4, 4)])")
_FLAT = ("round", "sign", "floor", "ceil", "trunc", "sgn")
_NEW_PARAMETER = re.compile(
    r"(\w[\w.\[\]]*\.\w+) = (?:torch\.)?nn\.Parameter\((.*?)(?:, requires_grad=True)?\)$"
)
_EXPLAINED_BY = {
    "nan-forward",
    "nan-backward",
    "non-leaf-grad",
    "no-grad-path",
    "missing-create-graph",
    "uninitialized-tensor",
    "custom-function-gradient",
}


@rule(
    "param-not-trained", "Training that silently fails", "Parameters never train", _BROKEN, _MENDED
)
def check(case: Case) -> Iterator[Diagnosis]:
    """The script runs and the loss may even fall, while some weights keep their first values. The
    optimizer was never given them (a plain list of layers, a layer made later or in `forward`), it
    never steps, their gradients are erased before it does, or the graph is cut on the way to them.

    Weights that are frozen with `requires_grad=False`, and models in `eval()` mode, are left alone.
    """
    training = case.run.training
    if case.failed_with("optimizer got an empty parameter list"):
        yield layers.none_registered(case)
    if not case.ran_through or case.codes_found & _EXPLAINED_BY:
        return
    if case.run.numerics.is_scale_settling:
        return
    idle = [leaf for leaf in training.leaves if _is_idle(case, leaf)]
    yield from updates.without_effect(case)
    if not idle:
        return
    lenses: Observers = {
        "lineage": _settings(case),
        "training": {},
        "weights": {"numbers": [leaf.number for leaf in idle]},
    }
    replay = case.replay("to see why some weights never move", lenses, case.audit_patience_s)
    weights, lineage = replay.facts("weights", Weights), replay.facts("lineage", Lineage)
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
    diagnosis = (
        updates.never_stepped(case, inside)
        or updates.erased(case, inside, weights.erased_at)
        or _unregistered(case, outside)
        or _remade(case, outside)
        or _left_out(case, inside, outside, lineage)
        or _cut_off(case, inside, lineage)
        or _outdated(case, inside, outside)
        or _unused(inside)
    )
    if diagnosis is not None:
        yield diagnosis


def _settings(case: Case) -> dict[str, object]:
    """A model that takes another's place shows only once the optimizer steps in vain."""
    training, settings = case.run.training, case.audit_settings
    for optimizer in training.optimizers:
        fed = max((leaf.steps_with_gradient for leaf in training.members(optimizer)), default=0)
        until = settings["until_backward"]
        if fed and optimizer.steps >= fed + MIN_PASSES and isinstance(until, int):
            settings["until_backward"] = max(until, fed + MIN_PASSES)
    return settings


def _is_idle(case: Case, leaf: LeafFact) -> bool:
    if leaf.moves or leaf.is_frozen or case.run.memory_facts.backwards < MIN_PASSES:
        return False
    optimizer = case.run.training.optimizer_of(leaf)
    if optimizer is not None:
        return max(optimizer.steps, leaf.gradients) >= MIN_PASSES
    if leaf.is_differentiated_by:
        return False
    return bool(case.run.training.optimizers) and (
        leaf.is_parameter or leaf.gradients >= MIN_PASSES
    )


def _unregistered(case: Case, outside: list[Suspect]) -> Diagnosis | None:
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
    diagnosis = warning(hidden, hidden[0].made_at, "not registered", title, advice)
    edit = edits.wrap_attribute_value(place.attribute, holder.removeprefix("torch.") + "({})")
    spot = hidden[0].made_at
    leaves = [edits.make_leaf(spot), edits.restate(spot, identities.PARAMETER)]
    changes = leaves * (place.kind == "tensor") + [edit]
    diagnosis.proposals = [Proposal("Register it with the module", [each]) for each in changes]
    return diagnosis


def _remade(case: Case, outside: list[Suspect]) -> Diagnosis | None:
    """A line that makes new weights for each backward."""
    brief = [each for each in outside if each.leaf.gradients == 1 and each.step.layer]
    counts = Counter((tuple(each.leaf.made), tuple(each.step.shape or ())) for each in brief)
    remade = [
        each
        for each in brief
        if counts[tuple(each.leaf.made), tuple(each.step.shape or ())] >= MIN_PASSES
        and (each.weight.name is None or case.function_around(each.made_at) == "forward")
    ]
    if not remade:
        return None
    title = f"This `{remade[0].step.layer}` is made anew, with random weights, on every pass."
    advice = "Make it once, in `__init__`."
    diagnosis = warning(remade, remade[0].made_at, "a new layer each time", title, advice)
    diagnosis.proposals = _made_once(remade)
    return diagnosis


def _made_once(suspects: list[Suspect]) -> list[Proposal]:
    """For the first layer among them."""
    return layers.made_once(each.step for each in suspects if each.made_at == suspects[0].made_at)


def _written_in_place(case: Case, spot: int) -> list[Proposal]:
    """A new `Parameter` takes the place of the one that the optimizer holds."""
    found = _NEW_PARAMETER.search(case.code(spot).rstrip())
    if found is None or found[1].rpartition(".")[2] not in found[2]:
        return []
    edit = edits.substitute(spot, found[0], f"{found[1]}.data = {found[2]}")
    return [
        Proposal("Give the values to the parameter that the optimizer holds", [edit], may_cut=True)
    ]


def _left_out(
    case: Case, inside: list[Suspect], outside: list[Suspect], lineage: Lineage
) -> Diagnosis | None:
    training = case.run.training
    stepping = [each for each in training.optimizers if each.steps >= MIN_PASSES]
    left = [
        each
        for each in outside
        if each.leaf.nonzero_gradients >= MIN_PASSES
        and each.weight.owner_is_training
        and each.weight.name
    ]
    if not left or not stepping:
        return None
    misdirected = _stepped_in_vain(training, left[0].leaf)
    made = last_of((misdirected or stepping[-1]).made)
    starved = [each for each in inside if not each.leaf.gradients]
    trains_a_model = any(leaf.is_parameter and leaf.moves for leaf in training.leaves)
    is_later = (
        all(
            each.leaf.made[: len(stepping[-1].made)] > stepping[-1].made
            for each in left
            if each.leaf.made
        )
        and left[0].weight.owner_is_optimized
    )
    is_loose = left[0].weight.owner is None and (
        left[0].leaf.is_parameter or not case.mentions(f"{left[0].weight.name}.grad")
    )
    diagnosis = warning(
        left,
        left[0].made_at if is_later and not starved else made,
        "not given these weights",
        f"The optimizer was never given {names_of(left)}: gradients arrive, and nothing moves.",
        "Make the optimizer last, from all the parameters that should train. Freeze the others "
        "with `requires_grad_(False)`.",
    )
    diagnosis.related = [
        (left[0].made_at, "made here"),
        (made, "the optimizer takes its parameters here"),
    ]
    is_second_model = (
        trains_a_model
        and not left[0].weight.owner_is_optimized
        and _is_downstream(left, training.leaves)
    )
    if not (misdirected or starved or is_later or (is_loose and trains_a_model) or is_second_model):
        diagnosis.severity = "note"
    if is_later:
        later = StackFact(spots=max(each.leaf.made for each in left))
        edit = edits.move(made, "after", later.spot_beside(StackFact(spots=stepping[-1].made)))
        diagnosis.proposals = [Proposal("Make the optimizer last", [edit])]
        diagnosis.proposals += _made_once(left)
    elif given := re.search(r"[\w.]+\.parameters\(\)", case.text(made)):
        owner = left[0].weight.owner
        missing = f"{owner}.parameters()" if owner else left[0].weight.name
        both = f"[*{given[0]}, {'*' * bool(owner)}{missing}]"
        is_twin = misdirected is not None and _has_twin(training, misdirected)
        is_replaced = owner and (starved or is_twin)
        edit = edits.substitute(made, given[0], missing if is_replaced and missing else both)
        born = next((at for at in left[0].leaf.made if case.assigned_on(at) == owner), 0)
        is_too_soon = born > made and case.function_around(born) == case.function_around(made)
        moving = [edits.move(made, "after", born)] * is_too_soon
        diagnosis.proposals = [Proposal("Give the optimizer these weights", [edit, *moving])]
        if owner and not is_replaced and _has_twin(training, misdirected or stepping[-1]):
            edit = edits.substitute(made, given[0], f"{owner}.parameters()")
            summary = f"Give the optimizer only the weights of `{owner}`"
            diagnosis.proposals.insert(0, Proposal(summary, [edit, *moving], stands_alone=True))
        elif owner and not (misdirected or starved) and _may_be_fixed(left[0], outside, lineage):
            edit = edits.insert(f"{owner}.requires_grad_(False)", "after", born)
            # It leaves the losses as they were, and here that is no evidence for it.
            summary, doubt = f"Keep `{owner}` fixed", 1 + doubts.CHANGES_EARLIER_LOSSES
            fixed = Proposal(summary, [edit], may_cut=True, doubt=doubt, stands_alone=True)
            diagnosis.proposals += [fixed] * bool(born and is_second_model)
        indent = case.text(made).removesuffix(case.text(made).lstrip())
        binding = rf"^{indent}{re.escape(owner or '')} = "
        for spot, _ in case.lines_with(binding) if owner and starved else ():
            if spot > made and case.function_around(spot) == case.function_around(made):
                # The model was replaced under its old name, or copied under a new one.
                changes = [edit, edits.move(made, "after", spot)]
                diagnosis.proposals.insert(0, Proposal("Make the optimizer last", changes))
    return diagnosis


def _may_be_fixed(left: Suspect, outside: list[Suspect], lineage: Lineage) -> bool:
    """It runs on data alone, as a teacher does. A head only ever gets what the others computed."""
    own = {each.step for each in outside}
    uses = (step for step in lineage.steps if left.step in tracing.weights_in(step))
    return any(all(e in own for e in use.ancestors() if e.is_parameter) for use in uses)


def _stepped_in_vain(training: TrainingFacts, left: LeafFact) -> OptimizerFact | None:
    """The optimizer whose step follows this weight's backward, and was plainly meant for it."""
    numbers = list(range(len(training.optimizers)))
    optimizer = training.optimizer_after(left.backward, numbers)
    if len(numbers) == 1:  # a second loop may step it again, further down
        optimizer = training.optimizers[0]
    members = training.members(optimizer) if optimizer else []
    if optimizer is None or not members:
        return None
    if _has_twin(training, optimizer):
        # In two phases with one backbone, the backbone gets a gradient whenever the head does.
        return optimizer if all(leaf.gradients != left.gradients for leaf in members) else None
    empty_steps = optimizer.steps - max(leaf.steps_with_gradient for leaf in members)
    is_apart = all(leaf.backward != left.backward for leaf in members)
    return optimizer if is_apart and empty_steps >= max(left.gradients, MIN_PASSES) else None


def _has_twin(training: TrainingFacts, optimizer: OptimizerFact) -> bool:
    """Another optimizer that steps holds just the same weights."""
    others = (each for each in training.optimizers if each is not optimizer and each.steps)
    return any(training.members(each) == training.members(optimizer) for each in others)


def _is_downstream(left: list[Suspect], leaves: list[LeafFact]) -> bool:
    """A fixed feature extractor comes before what trains. An untrained head makes no sense."""
    first_trained = min((leaf.made for leaf in leaves if leaf.moves and leaf.made), default=[])
    return all(each.leaf.made > first_trained for each in left)


def _cut_off(case: Case, inside: list[Suspect], lineage: Lineage) -> Diagnosis | None:
    for _, loss in lineage.losses():
        for step in loss.ancestors():
            is_cut = (
                tracing.is_cut(step)
                or step.verb in _FLAT
                or draws.is_draw(step)
                or (cuts.has_one_class(step) and not _others_learn(case))
                or (step.op == "Parameter" and any(e.requires_grad for e in step.inputs))
            )
            if not is_cut or (step.grad_off and step.grad_off[0] == "function"):
                continue
            behind = set(step.ancestors())
            starved = [each for each in inside if each.step in behind]
            if not starved:
                continue
            cut = cuts.explain(case, step, loss)
            cause = (
                f"the slope of `{step.verb}` is 0 everywhere" if step.verb in _FLAT else cut.cause
            )
            title = f"No gradient reaches {names_of(starved)}: {cause}."
            diagnosis = warning(starved, cut.spot, cut.label, title, cut.advice)
            diagnosis.related = [
                *cut.related,
                (starved[0].made_at, "given to the optimizer, and never trained"),
            ]
            diagnosis.proposals = _written_in_place(case, cut.spot) or cut.proposals
            if step.grad_off is not None and step.grad_off[0] == "no_grad" and _others_train(case):
                diagnosis.severity = "note"  # a usual way to freeze a backbone
            return diagnosis
    return None


def _outdated(case: Case, inside: list[Suspect], outside: list[Suspect]) -> Diagnosis | None:
    """Nothing trains: the optimizer still holds weights that the script has replaced."""
    replacements = [each for each in outside if each.leaf.is_parameter and each.leaf.gradients]
    optimizer = case.run.training.optimizer_of(inside[0].leaf) if inside else None
    if optimizer is None or not replacements or _others_train(case):
        return None
    title = "The model is made anew here, and the optimizer still holds the old one's weights."
    advice = "Make the model once, or make a new optimizer with it."
    spot = replacements[0].leaf.made[0] if replacements[0].leaf.made else 0
    diagnosis = warning(inside, spot, "new weights", title, advice)
    diagnosis.related = [(last_of(optimizer.made), "the optimizer takes its parameters here")]
    diagnosis.proposals = _written_in_place(case, spot)
    if not case.text(spot)[:1].isspace():  # in a loop, it may be the model that is misplaced
        edit = edits.move(last_of(optimizer.made), "after", spot)
        diagnosis.proposals.append(Proposal("Make the optimizer last", [edit]))
    return diagnosis


def _others_train(case: Case) -> bool:
    return any(leaf.moves for leaf in case.run.training.leaves)


def _others_learn(case: Case) -> bool:
    """Attention over a single key starves its queries, and the rest of the model does not mind."""
    return any(leaf.nonzero_gradients for leaf in case.run.training.leaves)


def _unused(inside: list[Suspect]) -> Diagnosis | None:
    unused = [each for each in inside if not each.leaf.gradients]
    if not unused:
        return None
    title = f"The loss does not depend on {names_of(unused)}, which never train."
    diagnosis = warning(
        unused, unused[0].made_at, "never used", title, "Use them in `forward`, or remove them."
    )
    diagnosis.severity = "note"
    return diagnosis
