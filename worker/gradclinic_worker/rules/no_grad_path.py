import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from gradclinic_worker.fixes import edits
from gradclinic_worker.fixes.edits import Proposal
from gradclinic_worker.rules import cuts, draws, other_losses, readers, refusals, tracing
from gradclinic_worker.rules.case import Case
from gradclinic_worker.rules.rule import Diagnosis, rule
from gradclinic_worker.trace.lineage import Lineage, Step
from gradclinic_worker.wording import sentence_case

_BROKEN = """
    import torch

    model = torch.nn.Linear(3, 1)
    losses = [model(row).square().sum() for row in torch.randn(4, 3)]
    torch.tensor(losses).mean().backward()
"""
_MENDED = _BROKEN.replace("torch.tensor(", "torch.stack(")
NO_GRAD_FN = r"does not require grad and does not have a grad_fn|differentiated Tensors does not"
# Frozen weights are meant to be constants, and gradients have a rule of their own.
_NOT_CUTS_OF_A_TERM = ("autograd.grad", "grad", "set requires_grad", "requires_grad_")
_TO_NUMPY = r"\.(detach\(\)|data)(\.cpu\(\))?\.numpy\(\)"
_MAX_EXITS = 6


@rule("no-grad-path", "The graph", "The loss is cut off from the weights", _BROKEN, _MENDED)
def check(case: Case) -> Iterator[Diagnosis]:
    """Backward follows the history that each operation records. That history ends at `.detach()`,
    `.item()`, `.data`, `.numpy()`, `torch.tensor(...)`, an integer or boolean result, a frozen
    weight, and within `torch.no_grad()`. If the whole loss is cut off, backward raises. If one term
    is, that term is a constant and trains nothing. A distribution's `sample()` ends it too, which
    is right only where the loss weighs the sample's `log_prob`, as REINFORCE does.

    Remove the cut. `loss.requires_grad_()` only silences the error: no weight gets a gradient.

    The same code marks a tensor with a history that is given to NumPy, and one that was made under
    `inference_mode` and is used in training.
    """
    if case.failed_with(NO_GRAD_FN):
        diagnosis = _explain_error(case)
        diagnosis.proposals = [*diagnosis.proposals, *other_losses.proposals(case)]
        yield diagnosis
    elif (refusal := refusals.explain(case)) is not None:
        yield refusal
    elif (lineage := case.audit_lineage) is not None:
        earlier: set[Step] = set()
        for backward, loss in lineage.losses():
            old = (step for step in loss.ancestors() if step.number < backward.first_fresh_step)
            earlier.update(step for step in old if not step.is_parameter)
            for diagnosis in (*_constant_terms(case, loss, earlier), *_revived_loss(case, loss)):
                diagnosis.related.append((backward.stack.spot, "backward does not reach it"))
                diagnosis.sketch = backward.graph
                yield diagnosis
                return
            earlier.update(step for step in loss.ancestors() if not step.is_parameter)
        yield from _starving_draw(case, lineage)
        yield from _term_from_numpy(case, lineage)
    else:
        yield from _no_gradient_to_read(case)


def _explain_error(case: Case) -> Diagnosis:
    lineage = case.failure_lineage
    operands = lineage.operands if lineage else []
    dead = next((each for each in operands if not each.requires_grad), None)
    here = (case.error_spot, "has nothing to go backward through")
    if dead is None:
        title = "The tensor given to backward has no history."
        return Diagnosis("error", *here, title, "A replay did not show where it was lost.")
    name = case.name_of(dead, "the loss")
    if found := tracing.cuts_behind(dead) or _lost_outside(case, lineage):
        cut = cuts.explain(case, cuts.likeliest(found), dead)
        title = f"{sentence_case(name)} is cut off from the weights here: {cut.cause}."
        related = [*cut.related, here]
        evidence = {"operation": cuts.likeliest(found).verb}
        return Diagnosis(
            "error",
            cut.spot,
            cut.label,
            title,
            cut.advice,
            related,
            {**evidence},
            proposals=cut.proposals,
        )
    source = dead if dead is not operands[0] else _meant_to_train(case, dead)
    if source is None:
        title = f"Nothing that {name} is computed from requires grad."
        advice = "Make the tensors to be trained with `requires_grad=True`, before they are used."
        return Diagnosis("error", *here, title, advice)
    return Diagnosis(
        "error",
        tracing.birth_of(source).spot,
        "made without `requires_grad`",
        f"{sentence_case(case.name_of(source))} does not require grad, so no history is recorded.",
        "Give it `requires_grad=True` before it is used.",
        [here],
        proposals=[
            Proposal("Make it require grad", [edits.wrap(step.stack, "{}.requires_grad_()")])
            for step in (source, tracing.birth_of(source))
            if not source.layer
        ],
    )


def _lost_outside(case: Case, lineage: Lineage | None) -> list[Step]:
    """A number that has been through `math` or NumPy no longer tells where it came from."""
    escapes = lineage.find(lineage.failure.escapes) if lineage and lineage.failure else []
    return [each for each in escapes if re.search(r"\b(math|np)\.\w+\(", case.text(each.spot))]


def _meant_to_train(case: Case, loss: Step) -> Step | None:
    """A frozen parameter, or the tensor whose gradient the script goes on to read or apply."""
    named = [step for step in loss.ancestors() if step.name and step.dtype.startswith("float")]
    lines = case.run.program.text.splitlines()
    optimizer_lines = " ".join(line for line in lines if "optim." in line)
    wanted = (
        step
        for step in named
        if step.is_parameter
        or case.mentions(f"{step.name}.grad")
        or any(f"{left}{step.name}{right}" in optimizer_lines for left in "[ " for right in ",]")
    )
    return next(wanted, None)


def _no_gradient_to_read(case: Case) -> Iterator[Diagnosis]:
    """The script failed on the `None` in the `.grad` of a tensor that does not require grad."""
    if (
        case.error is None
        or not case.failed_with("NoneType")
        or not case.run.memory_facts.backwards
    ):
        return
    read = re.findall(r"(?<![\w.])(\w+)\.grad\b", case.text(case.error_spot))
    name = next((t.name for t in case.error.tensors if t.name in read and not t.requires_grad), "")
    bindings = case.lines_with(rf"^\s*(for [\w, ()]*\b{name}\b[\w, ()]* in |{name} = )")
    scope = case.function_around(case.error_spot)
    near = [s for s, _ in bindings if s <= case.error_spot and case.function_around(s) == scope]
    if not name or not near:
        return
    spot, here = near[-1], (case.error_spot, "its `.grad` is `None`")
    if re.match(cuts.REBINDING_UPDATE, case.code(spot)):
        title = f"This update makes `{name}` a new tensor, which does not require grad."
        advice, proposals = "Update it in place, with `-=`.", cuts.updates_in_place(case)
    else:
        title = f"`{name}` does not require grad, so backward gives it no `.grad`."
        advice = "Give it `requires_grad=True` before it is used."
        is_loop = case.text(spot).lstrip().startswith("for ")
        edit = edits.insert(f"{name}.requires_grad_()", "loop-start" if is_loop else "after", spot)
        proposals = [Proposal("Make it require grad", [edit])]
    yield Diagnosis(
        "error", spot, "does not require grad", title, advice, [here], proposals=proposals
    )


def _constant_terms(case: Case, loss: Step, earlier: set[Step]) -> Iterator[Diagnosis]:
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
            and not earlier.intersection(cut.inputs)
        ]
        if suspects:
            cut = cuts.explain(case, cuts.likeliest(suspects), loss)
            title = f"A term of the loss is a constant, and trains nothing: {cut.cause}."
            related = [*cut.related, (term.spot, "this term has no gradient")]
            yield Diagnosis(
                "warning", cut.spot, cut.label, title, cut.advice, related, proposals=cut.proposals
            )


def _starving_draw(case: Case, lineage: Lineage) -> Iterator[Diagnosis]:
    for draw, loss in draws.starving(lineage):
        cut = cuts.explain(case, draw, loss)
        title = f"What the loss makes of this sample cannot train its distribution: {cut.cause}."
        related = [(loss.spot, "only a regulariser in this loss reaches the distribution")]
        yield Diagnosis(
            "warning", cut.spot, cut.label, title, cut.advice, related, proposals=cut.proposals
        )


def _term_from_numpy(case: Case, lineage: Lineage) -> Iterator[Diagnosis]:
    """A number is added to the loss, changes from pass to pass, and comes from a detached array."""
    exits = [spot for spot, _ in case.lines_with(_TO_NUMPY)][:_MAX_EXITS]
    by_place: dict[tuple[object, ...], list[Step]] = defaultdict(list)
    for _, loss in lineage.losses() if exits else ():
        for step in filter(tracing.is_summing, loss.ancestors(tracing.is_summing)):
            if len(step.inputs) == 1 and step.verb in ("add", "sub", "mul", "div"):
                by_place[step.verb, *step.stack.spans].append(step)
    changing = [each[0] for each in by_place.values() if len({s.arguments for s in each}) > 1]
    for term in (step for step in changing if step.verb in ("add", "sub")):
        # A likelihood with an estimated variance is scaled by it, and gains its logarithm.
        if any(step.verb in ("mul", "div") and step.spot == term.spot for step in changing):
            continue
        # What is computed further down is from the last pass: a baseline, or a multiplier.
        scope = case.function_around(term.spot)
        fresh = (
            at for at in exits if at <= term.spot or case.function_around(at) not in (scope, "")
        )
        for spot in (each for each in fresh if term.spot in readers.of_line(case, each)):
            yield Diagnosis(
                "warning",
                spot,
                "history dropped here",
                "A term of the loss is a constant, and trains nothing: NumPy computes it.",
                "Keep the computation in torch operations, on the tensor itself.",
                [(term.spot, "it is added as a plain number here")],
                proposals=[Proposal("Compute it with torch", [edits.stay_in_torch(spot)])],
            )
            return


def _revived_loss(case: Case, loss: Step) -> Iterator[Diagnosis]:
    """The loss was cut off and then told to require grad, so backward reaches no weight."""
    optimized = [leaf for leaf in case.run.training.leaves if leaf.optimizers]
    if not optimized or any(leaf.gradients for leaf in optimized):
        return
    for leaf in loss.ancestors(lambda step: step.requires_grad and not _is_new_leaf(step)):
        if not _is_new_leaf(leaf):
            continue
        is_cut_itself = any(each.requires_grad for each in leaf.inputs)
        behind = [cut for each in leaf.inputs for cut in tracing.cuts_behind(each)]
        sources = [leaf] if is_cut_itself else behind
        if sources:
            cut = cuts.explain(case, cuts.likeliest(sources), loss)
            title = f"The loss is cut off from every weight, so nothing trains: {cut.cause}."
            related = [*cut.related, (leaf.spot, "a new leaf, which only silences the error")]
            undoing = [edits.remove(leaf.spot)] * (leaf.op == "set requires_grad")
            yield Diagnosis(
                "warning",
                cut.spot,
                cut.label,
                title,
                cut.advice,
                related,
                {"untrained_tensors": len(optimized)},
                proposals=[
                    replace(each, edits=each.edits + undoing, may_cut=True)
                    for each in cut.proposals
                ],
            )


def _is_new_leaf(step: Step) -> bool:
    is_fresh = step.op == "tensor" or not any(each.requires_grad for each in step.inputs)
    return step.requires_grad and is_fresh and not step.is_parameter
