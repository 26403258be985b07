"""Words and edits for the operation that cut a tensor off from its graph."""

import re
from dataclasses import dataclass, field

from gradclinic_worker.fixes import edits, identities
from gradclinic_worker.fixes.edits import Proposal
from gradclinic_worker.rules import tracing
from gradclinic_worker.rules.case import Case
from gradclinic_worker.trace.fact import StackFact
from gradclinic_worker.trace.lineage import Step

_REBUILDS = frozenset(("tensor", "as_tensor", "new_tensor", "asarray"))
_NEW_LAYER = re.compile(r"\s*\w+\.[\w.]*(\[-?\d+\])? = (torch\.)?nn\.")
_PART = re.compile(r"\((\w+(?:\.\w+|\[-?\d+\])+)\.parameters\(\)")
_OVER_PARAMETERS = re.compile(r"\s*for \w+ in ([\w.]+)\.parameters\(\):")
# Of one product only: `w -= a - b` is not `w = w - a - b`.
REBINDING_UPDATE = r"^\s*(\w+) = \1 ([-+]) (?=(?:[^-+]|e-)*\.grad\b(?:[^-+]|e-)*$)"
_DELIBERATE = ("detach", "data")


@dataclass
class Cut:
    spot: int
    label: str
    cause: str
    """A clause: `.detach() returns a tensor without history`."""
    advice: str
    related: list[tuple[int, str]] = field(default_factory=list)
    proposals: list[Proposal] = field(default_factory=list)


def has_one_class(step: Step) -> bool:
    """A softmax over a single value, which is 1 whatever that value is."""
    shape = (step.inputs[0].shape if step.inputs else None) or []
    if step.verb == "cross_entropy":
        return shape[1:2] == [1]
    axis = re.match(r"(?:dim=)?(-?\d+)", step.arguments)
    is_softmax = step.verb in ("softmax", "log_softmax")
    return is_softmax and axis is not None and shape[int(axis[1]) :][:1] == [1]


def likeliest(cuts: list[Step]) -> Step:
    """A target is often detached on purpose, so an accidental kind of cut comes first."""
    return min(cuts, key=lambda cut: cut.op in _DELIBERATE or cut.grad_off is not None)


def explain(case: Case, cut: Step, downstream: Step) -> Cut:
    if cut.grad_off is not None:
        return _explain_grad_mode(case, cut, *cut.grad_off)
    if cut.requires_grad and has_one_class(cut):
        return _explain_one_class(case, cut)
    if cut.op == "normal":
        cause = "`torch.normal` gives its mean and deviation a gradient of 0"
        advice = "Draw with `Normal(mean, std).rsample()`, or as `mean + std * noise`."
        edit = edits.restate(cut.spot, identities.REPARAMETERISED)
        proposals = [Proposal("Draw with `rsample`", [edit], "nothing")]
        return Cut(cut.spot, "drawn without a gradient", cause, advice, [], proposals)
    if cut.op in ("set requires_grad", "requires_grad_"):
        advice = "Freeze only the layers that should stay fixed, or add the new ones afterwards."
        cause = "it freezes every weight that the loss uses"
        proposals = _thawed(case, cut.spot) or _new_layer_last(case, cut.spot)
        return Cut(cut.spot, "frozen here", cause, advice, [], proposals)
    if cut.op in _REBUILDS or (cut.op == "lift_fresh" and cut.inputs):
        advice = "Use the tensor itself, or `torch.stack` for a list of tensors."
        itself = [Proposal("Use the tensor itself instead of a copy", [edits.unwrap(cut.stack)])]
        stacked = [
            Proposal("Stack the tensors instead of copying them", [each])
            for each in _stackings(cut.stack)
        ]
        is_copy = len(cut.inputs) == 1 and cut.inputs[0].shape == cut.shape
        cause = f"`torch.{cut.op}` copies the values and drops their history"
        proposals = itself + stacked if is_copy else stacked + itself
        return Cut(cut.spot, "history dropped here", cause, advice, [], proposals)
    if cut.op == "Parameter":
        cause = "`nn.Parameter` makes a new leaf of the values, without their history"
        advice = "Use the tensor itself, with the layer's function from `torch.nn.functional`."
        proposals = [Proposal("Use the tensor itself", [edits.unwrap(cut.stack)], may_cut=True)]
        return Cut(cut.spot, "history dropped here", cause, advice, [], proposals)
    if tracing.is_escape(cut) or cut.op in _DELIBERATE or cut.op == "detach_":
        return _explain_detachment(case, cut, downstream)
    kind = (
        f"its result is {cut.dtype}, which"
        if not cut.dtype.startswith(("float", "bfloat"))
        else "it"
    )
    cause = f"`{cut.verb}` is not differentiable: {kind} carries no gradient"
    advice = "Compute the loss from the continuous values (logits or probabilities) instead."
    is_cast = cut.verb in tracing.CASTS
    proposals = [Proposal("Leave the values unrounded", [edits.unwrap(cut.stack)], "nothing")]
    proposals = proposals if is_cast else _without_threshold(case, cut)
    return Cut(cut.spot, "the graph ends here", cause, advice, [], proposals)


def _explain_one_class(case: Case, cut: Step) -> Cut:
    cause = f"`{cut.verb}` over a single value gives the same result whatever that value is"
    advice = "One output takes a sigmoid with a binary loss, or else a loss for regression."
    spot, changes = cut.spot, [edits.recast(cut.stack, "{}.sigmoid()")]
    if "softmax(" not in case.text(spot).lower():  # a layer within a `Sequential`
        layers = list(case.lines_with(r"\bSoftmax\([^()]*\)"))
        changes = [edits.substitute(at, found[0], "Sigmoid()") for at, found in layers]
        spot = layers[0][0] if len(layers) == 1 and cut.verb == "softmax" else spot
    is_binary = cut.verb == "softmax" and any(case.lines_with(r"BCELoss|binary_cross_entropy\("))
    proposals = [Proposal("Use a sigmoid", [each], "nothing") for each in changes if is_binary]
    return Cut(spot, "has only one class", cause, advice, [], proposals)


def _without_threshold(case: Case, cut: Step) -> list[Proposal]:
    """Not if the script also counts its right answers, for which it needs the decisions."""
    given = cut.back_along(lambda s: s.inputs[:1] * (s is cut or s.verb in tracing.RESHAPES))
    if given.verb != "sigmoid" or any(case.lines_with(r"(?<!__ )[=!]= (?!\d)|\.eq\(|_score\(")):
        return []
    edit = edits.restate(cut.spot, identities.UNDECIDED)
    return [Proposal("Train on the probabilities", [edit], "nothing")]


def updates_in_place(case: Case) -> list[Proposal]:
    """For `w = w - rate * w.grad` under `no_grad`. The new tensor had no gradient to clear."""
    changes = []
    for spot, found in case.lines_with(REBINDING_UPDATE):
        changes.append(edits.substitute(spot, found[0].lstrip(), f"{found[1]} {found[2]}= "))
        if not any(case.lines_with(rf"\b{found[1]}\.grad(\.data)?(\.zero_| = )|\.zero_grad\(")):
            changes.append(edits.insert(f"{found[1]}.grad = None", "after", spot))
    return [Proposal("Update the weights in place", changes, uncovers=True)] * bool(changes)


def _stackings(call: StackFact) -> list[edits.Edit]:
    """`torch.tensor` takes items of shape `[]` and `[1]` alike."""
    return [edits.stack_items(call, "stack"), edits.stack_items(call, "cat")]


def _thawed(case: Case, frozen_at: int) -> list[Proposal]:
    """A model that is frozen for one part of each pass has to thaw for the next pass."""
    loop = _OVER_PARAMETERS.match(case.text(frozen_at - 1))
    found = loop or re.match(r"\s*([\w.]+)\.requires_grad_\(False\)", case.text(frozen_at))
    start = frozen_at - bool(loop)
    is_repeated = any(re.match(r"\s*(for|while) ", each) for each in case.headers_around(start))
    if found is None or not is_repeated or not case.run.memory_facts.backwards:
        return []
    edit = edits.insert(f"{found[1]}.requires_grad_(True)", "block-end", start)
    return [Proposal("Unfreeze it at the end of each pass", [edit])]


def _new_layer_last(case: Case, frozen_at: int) -> list[Proposal]:
    """A layer that was put into a finished model just before it was frozen is meant to train."""
    loop = frozen_at - case.text(frozen_at - 1).lstrip().startswith("for ")
    earlier = range(loop - 1, max(loop - 10, 0), -1)
    scope = case.function_around(loop)
    layers = (spot for spot in earlier if _NEW_LAYER.match(case.text(spot)))
    added = next((spot for spot in layers if case.function_around(spot) == scope), 0)
    if added:
        edit = edits.move(added, "after", loop)
        return [Proposal("Add the new layer after the others are frozen", [edit])]
    # An optimizer that is given one part of the model names what is meant to train.
    made = [each.made[-1] for each in case.run.training.optimizers if each.made]
    return [
        Proposal(
            "Unfreeze what the optimizer trains",
            [edits.insert(f"{part[1]}.requires_grad_(True)", "before", spot)],
        )
        for spot in made
        if (part := _PART.search(case.text(spot)[:300]))
    ]


def _explain_grad_mode(case: Case, cut: Step, reason: str, spot: int) -> Cut:
    if reason == "checkpoint":
        cause = "a reentrant checkpoint records nothing unless a tensor argument requires grad"
        depth = cut.stack.spots.index(spot) + 1 if spot in cut.stack.spots else 0
        call = StackFact(spots=cut.stack.spots[:depth], spans=cut.stack.spans[:depth])
        edit = edits.set_argument(call, "use_reentrant", "False")
        proposal = Proposal("Use the non-reentrant checkpoint", [edit])
        return Cut(
            spot, "no history is kept here", cause, "Pass `use_reentrant=False`.", [], [proposal]
        )
    if reason in ("sample", "choice"):
        cause = "`sample()` draws its values without recording how"
        advice = "Use `rsample()`; for a discrete distribution, train on `log_prob` of the sample."
        edit = edits.rename_callee(cut.stack, "rsample")
        proposals = [Proposal("Draw with `rsample`", [edit], "nothing")] * (reason == "sample")
        return Cut(spot, "drawn without a graph", cause, advice, [], proposals)
    if re.match(REBINDING_UPDATE, case.code(cut.spot)):
        cause = "the update makes a new tensor, which does not require grad"
        advice = "Update it in place, with `-=`, and then clear its `.grad`."
        related = [(spot, "gradients are switched off here")]
        return Cut(cut.spot, "a new tensor", cause, advice, related, updates_in_place(case))
    cause = "gradients are switched off while the model runs"
    advice = "Switch them off only around code that no loss depends on."
    related = [(cut.spot, "runs without recording a graph")]
    proposals = [Proposal("Record the graph here", [edits.with_grad(spot)])]
    if switch := re.match(r"\s*([\w.]*set_grad_enabled)\((mode=)?False\)", case.text(spot)):
        edit = edits.insert(f"{switch[1]}(True)", "block-end", spot)
        proposals = [Proposal("Switch gradients on again afterwards", [edit])]
    return Cut(spot or cut.spot, "gradients switched off here", cause, advice, related, proposals)


def _weighs_a_trained_term(cut: Step, loss: Step) -> bool:
    """As an advantage weighs a log-probability: one number for each sample, after all layers."""
    return any(
        step.verb == "mul"
        and cut in step.inputs
        and step.requires_grad
        and len(cut.shape or ()) == 1
        for step in loss.ancestors(lambda each: not tracing.weights_in(each))
    )


def _explain_detachment(case: Case, cut: Step, downstream: Step) -> Cut:
    path = list(downstream.ancestors(lambda step: step is not cut))
    escapes = [step for step in path if tracing.is_escape(step)]
    rebuilt = next((step for step in path if set(step.inputs) & set(escapes)), None)
    spelling = {"data": "`.data`", "__float__": "`float()`"}.get(cut.op, f"`.{cut.verb}()`")
    if cut.op == "detach" and "detach" not in case.text(cut.spot):
        spelling = "wrapping it in a new tensor"
    if cut.op == "detach" and ".state_dict()" in case.text(cut.spot):
        cause = "`state_dict()` gives the weights without their history"
        edit = edits.substitute(cut.spot, ".state_dict()", ".state_dict(keep_vars=True)")
        proposals = [Proposal("Take the parameters themselves", [edit])]
        return Cut(cut.spot, "history dropped here", cause, "Use `parameters()`.", [], proposals)
    cause = f"{spelling} keeps the values and drops their history"
    related = [(step.spot, "leaves torch here") for step in escapes[:1]]
    if rebuilt is not None:
        certainty = "probably comes" if rebuilt.is_guess else "comes"
        related.append((rebuilt.spot, f"{certainty} back as a constant here"))
    if cut.op in _DELIBERATE and _weighs_a_trained_term(cut, downstream):
        advice = (
            "The detached values weigh another term of the loss, so the detach is probably meant. "
            "What makes them may need a loss term of its own."
        )
        return Cut(cut.spot, "history dropped here", cause, advice, related)
    changes = [edits.unwrap(cut.stack)]
    if rebuilt is not None and rebuilt.op in _REBUILDS:
        choices = [[*changes, each] for each in _stackings(rebuilt.stack)]
        choices.insert(2 * (rebuilt.shape != cut.shape), [*changes, edits.unwrap(rebuilt.stack)])
    elif rebuilt is not None and rebuilt.op in ("from_numpy", "lift_fresh", "Tensor"):
        choices = [[*changes, edits.unwrap(rebuilt.stack)]]
    else:
        choices = [changes]
    if "Tensor(" in case.text(cut.spot):  # given a list, it takes each item as a float
        choices += [[each] for each in _stackings(cut.stack)]
    elif rebuilt is not None and "Tensor(" in case.text(rebuilt.spot):
        choices += [[*changes, each] for each in _stackings(rebuilt.stack)]
    advice = "Keep the computation in torch operations, on the tensor itself."
    # A tensor may have been detached too early, to keep one of two backwards out of its graph.
    proposals = [
        Proposal(
            "Keep the tensor attached to its graph",
            each,
            uncovers=cut.op in _DELIBERATE and not escapes,
        )
        for each in choices
    ]
    if escapes or tracing.is_escape(cut):
        translated = [edits.stay_in_torch((escapes or [cut])[0].spot)]
        proposals.insert(0, Proposal("Compute it with torch", translated))
    return Cut(cut.spot, "history dropped here", cause, advice, related, proposals)
