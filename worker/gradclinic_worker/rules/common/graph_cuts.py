"""Words and edits for the operation that cut a tensor off from its graph."""

from dataclasses import dataclass, field

from gradclinic_worker import edits
from gradclinic_worker.analysis import tracing
from gradclinic_worker.analysis.context import Context
from gradclinic_worker.edits import Proposal, identities
from gradclinic_worker.model.location import Location
from gradclinic_worker.model.report import Severity
from gradclinic_worker.rules.common import dimensions, manual_updates
from gradclinic_worker.rules.rule import Problem
from gradclinic_worker.source.nodes import Node, first
from gradclinic_worker.source.outline import Outline
from gradclinic_worker.trace.fact import StackFact
from gradclinic_worker.trace.lineage import Step

_REBUILDS = frozenset(("tensor", "as_tensor", "new_tensor", "asarray"))
_STATEMENTS_BACK = 9
_DELIBERATE = ("detach", "data")


@dataclass
class Cut:
    at: Location
    label: str
    cause: str
    """A clause: `.detach() returns a tensor without history`."""
    advice: str
    related: list[tuple[Location, str]] = field(default_factory=list)
    proposals: list[Proposal] = field(default_factory=list)

    def as_problem(self, severity: Severity, effect: str, *more: tuple[Location, str]) -> Problem:
        """`effect` starts the title, and the cause ends it."""
        title, related = f"{effect}: {self.cause}.", [*self.related, *more]
        return Problem(
            severity, self.at, self.label, title, self.advice, related, proposals=self.proposals
        )


def has_one_class(step: Step) -> bool:
    """A softmax over a single value, which is 1 whatever that value is."""
    shape = (step.inputs[0].shape if step.inputs else None) or []
    if step.verb == "cross_entropy":
        return shape[1:2] == [1]
    dim = dimensions.dim_of(step) if step.verb in ("softmax", "log_softmax") else None
    return dim is not None and shape[dim] == 1


def likeliest(cuts: list[Step]) -> Step:
    """A target is often detached on purpose, so an accidental kind of cut comes first."""
    # What a checkpoint hides does require grad, so the frozen weights beside it are meant.
    hidden = [cut for cut in cuts if cut.grad_off and cut.grad_off[0] == "checkpoint"]
    return min(hidden or cuts, key=lambda cut: cut.op in _DELIBERATE or cut.grad_off is not None)


def explain(context: Context, cut: Step, downstream: Step) -> Cut:
    if cut.grad_off is not None:
        return _explain_grad_mode(context, cut, *cut.grad_off)
    if cut.requires_grad and has_one_class(cut):
        return _explain_one_class(context, cut)
    if cut.op == "normal":
        cause = "`torch.normal` gives a gradient of 0 to its mean and its standard deviation"
        advice = "Sample with `Normal(mean, std).rsample()`, or compute `mean + std * noise`."
        edit = edits.Restate(cut.at, identities.REPARAMETERISED)
        proposals = [Proposal("Sample with `rsample`", [edit], "nothing")]
        return Cut(cut.at, "sampled without a gradient", cause, advice, [], proposals)
    if cut.op in ("set requires_grad", "requires_grad_"):
        advice = (
            "Freeze only the layers that should stay fixed, or add the new layers after you "
            "freeze the others."
        )
        cause = "this line freezes every weight that the loss uses"
        proposals = _unfrozen(context, cut.at) or _new_layer_last(context, cut.at)
        return Cut(cut.at, "frozen here", cause, advice, [], proposals)
    if cut.op in _REBUILDS or (cut.op == "lift_fresh" and cut.inputs):
        advice = "Use the tensor itself, or `torch.stack` for a list of tensors."
        itself = [Proposal("Use the tensor itself instead of a copy", [edits.Unwrap(cut.stack)])]
        stacked = [
            Proposal("Stack the tensors instead of copying them", [each])
            for each in _stackings(cut.stack)
        ]
        is_copy = len(cut.inputs) == 1 and cut.inputs[0].shape == cut.shape
        cause = f"`torch.{cut.op}` copies the values without their graph"
        proposals = itself + stacked if is_copy else stacked + itself
        return Cut(cut.at, "detached from the graph here", cause, advice, [], proposals)
    if cut.op == "Parameter":
        cause = "`nn.Parameter` makes a new leaf tensor from the values, without their graph"
        advice = "Use the tensor itself, with the layer's function from `torch.nn.functional`."
        proposals = [Proposal("Use the tensor itself", [edits.Unwrap(cut.stack)], may_cut=True)]
        return Cut(cut.at, "detached from the graph here", cause, advice, [], proposals)
    if tracing.is_escape(cut) or cut.op in _DELIBERATE or cut.op == "detach_":
        return _explain_detachment(context, cut, downstream)
    kind = (
        f"its result is {cut.dtype}, which"
        if not cut.dtype.startswith(("float", "bfloat"))
        else "it"
    )
    cause = f"`{cut.verb}` is not differentiable: {kind} carries no gradient"
    advice = "Compute the loss from the continuous values (logits or probabilities) instead."
    is_cast = cut.verb in tracing.CASTS
    proposals = [Proposal("Do not round the values", [edits.Unwrap(cut.stack)], "nothing")]
    proposals = proposals if is_cast else _without_threshold(context, cut)
    return Cut(cut.at, "the graph ends here", cause, advice, [], proposals)


def _explain_one_class(context: Context, cut: Step) -> Cut:
    cause = f"`{cut.verb}` over a single value always gives the same result"
    advice = (
        "For a model with one output, use a sigmoid with a binary loss, or use a regression loss."
    )
    at, outline = cut.at, context.outline
    changes: list[edits.Edit] = [edits.Recast(cut.stack, "{}.sigmoid()")]
    if not outline.on_line(at).calls("*oftmax"):  # a layer within a `Sequential`
        layers = outline.calls("Softmax")
        changes = [edits.Replace(e, e.callee.replace("Softmax", "Sigmoid()")) for e in layers]
        at = layers[0].at if len(layers) == 1 and cut.verb == "softmax" else at
    is_binary = cut.verb == "softmax" and outline.has("BCELoss", "binary_cross_entropy")
    proposals = [Proposal("Use a sigmoid", [each], "nothing") for each in changes if is_binary]
    return Cut(at, "has only one class", cause, advice, [], proposals)


def _without_threshold(context: Context, cut: Step) -> list[Proposal]:
    """Not if the script also counts its right answers, for which it needs the decisions."""
    given = cut.back_along(lambda s: s.inputs[:1] * (s is cut or s.verb in tracing.RESHAPES))
    if given.verb != "sigmoid" or _counts_right_answers(context.outline):
        return []
    edit = edits.Restate(cut.at, identities.UNDECIDED)
    return [Proposal("Train on the probabilities", [edit], "nothing")]


def _counts_right_answers(outline: Outline) -> bool:
    tests = outline.find("comparison", "==", "!=")
    are_of_tensors = (e.part("comparators").kind not in ("constant", "text") for e in tests)
    return any(are_of_tensors) or bool(outline.calls("eq", "*_score"))


def _stackings(call: StackFact) -> list[edits.Edit]:
    """`torch.tensor` takes items of shape `[]` and `[1]` alike."""
    return [edits.StackItems(call, "stack"), edits.StackItems(call, "cat")]


def _freezing(context: Context, frozen_at: Location) -> Node:
    """The statement that freezes, or the loop whose first statement it is."""
    statement = context.outline.statement_at(frozen_at)
    is_looped = statement.parent.kind == "for" and statement.siblings[0] is statement
    return statement.parent if is_looped else statement


def _unfrozen(context: Context, frozen_at: Location) -> list[Proposal]:
    """A model that is frozen for one part of each pass has to be unfrozen for the next pass."""
    freezing = _freezing(context, frozen_at)
    model = first(freezing.calls("parameters", "requires_grad_")).receiver.name
    if not (model and freezing.is_in_loop and context.run.memory_facts.backwards):
        return []
    edit = edits.Insert(freezing.at, "block-end", f"{model}.requires_grad_(True)")
    return [Proposal("Unfreeze the weights at the end of each iteration", [edit])]


def _new_layer_last(context: Context, frozen_at: Location) -> list[Proposal]:
    """A layer that was put into a finished model just before it was frozen is meant to train."""
    freezing = _freezing(context, frozen_at)
    for each in context.outline.assignments()[::-1]:
        is_near = (
            each.scope is freezing.scope and 0 < freezing.number - each.number <= _STATEMENTS_BACK
        )
        if is_near and "." in each.target.name and "nn" in each.value.callee.split(".")[:2]:
            edit = edits.Move(each.at, "after", freezing.at)
            return [Proposal("Add the new layer after the others are frozen", [edit])]
    # An optimizer that is given one part of the model names what is meant to train.
    made = [each.made[-1] for each in context.run.training.optimizers if each.made]
    return [
        Proposal(
            "Unfreeze the weights that the optimizer trains",
            [edits.Insert(at, "before", f"{call.receiver.name}.requires_grad_(True)")],
        )
        for at in made
        for call in context.outline.on_line(at).calls("parameters")[:1]
        if call.receiver.name and call.receiver.kind != "name" and call.role == "args"
    ]


def _explain_grad_mode(context: Context, cut: Step, reason: str, at: Location) -> Cut:
    if reason == "checkpoint":
        cause = (
            "a reentrant checkpoint records no graph unless one of its tensor arguments requires "
            "grad"
        )
        depth = cut.stack.locations.index(at) + 1 if at in cut.stack.locations else 0
        edit: edits.Edit = edits.SetArgument(cut.stack.up_to(depth), "use_reentrant", "False")
        proposal = Proposal("Use the non-reentrant checkpoint", [edit])
        return Cut(
            at, "no graph is recorded here", cause, "Pass `use_reentrant=False`.", [], [proposal]
        )
    if reason in ("sample", "choice"):
        cause = "`sample()` does not record a graph"
        advice = (
            "Use `rsample()`. For a discrete distribution, compute the loss from the `log_prob` "
            "of the sample."
        )
        edit = edits.RenameCallee(cut.stack, "rsample")
        proposals = [Proposal("Sample with `rsample`", [edit], "nothing")] * (reason == "sample")
        return Cut(at, "sampled without a graph", cause, advice, [], proposals)
    if manual_updates.rebinding(context.outline.on_line(cut.at)):
        cause = "the update makes a new tensor, which does not require grad"
        advice = "Update the tensor in place, with `-=`, and then clear its `.grad`."
        related = [(at, "gradients are switched off here")]
        return Cut(
            cut.at,
            "a new tensor",
            cause,
            advice,
            related,
            manual_updates.made_in_place(context.outline),
        )
    cause = "gradients are switched off while the model runs"
    advice = "Switch gradients off only around code that the loss does not depend on."
    related = [(cut.at, "runs without recording a graph")]
    proposals = [Proposal("Record the graph here", [edits.WithGrad(at)])]
    switch = first(context.outline.on_line(at).calls("set_grad_enabled"))
    if switch.parent.kind == "expression":
        edit = edits.Insert(at, "block-end", f"{switch.callee}(True)")
        proposals = [Proposal("Switch gradients on again afterwards", [edit])]
    return Cut(at or cut.at, "gradients switched off here", cause, advice, related, proposals)


def _weighs_a_trained_term(cut: Step, loss: Step) -> bool:
    """As an advantage weighs a log-probability: one number for each sample, after all layers."""
    return any(
        step.verb == "mul"
        and cut in step.inputs
        and step.requires_grad
        and len(cut.shape or ()) == 1
        for step in loss.ancestors(lambda each: not tracing.weights_in(each))
    )


def _explain_detachment(context: Context, cut: Step, downstream: Step) -> Cut:
    path = list(downstream.ancestors(lambda step: step is not cut))
    escapes = [step for step in path if tracing.is_escape(step)]
    rebuilt = next((step for step in path if set(step.inputs) & set(escapes)), None)
    spelling = {"data": "`.data`", "__float__": "`float()`"}.get(cut.op, f"`.{cut.verb}()`")
    line = context.outline.on_line(cut.at)
    if cut.op == "detach" and not line.has("detach*"):
        spelling = "wrapping it in a new tensor"
    if cut.op == "detach" and (call := first(line.calls("state_dict"))):
        cause = "`state_dict()` returns the weights detached from the graph"
        edit = edits.SetArgument(call, "keep_vars", "True")
        proposals = [Proposal("Use the parameters themselves", [edit])]
        return Cut(
            cut.at, "detached from the graph here", cause, "Use `parameters()`.", [], proposals
        )
    cause = f"{spelling} keeps the values and detaches them from the graph"
    related = [(step.at, "the values are taken out of torch here") for step in escapes[:1]]
    if rebuilt is not None:
        certainty = "probably comes" if rebuilt.is_guess else "comes"
        related.append((rebuilt.at, f"the result {certainty} back as a constant here"))
    if cut.op in _DELIBERATE and _weighs_a_trained_term(cut, downstream):
        advice = (
            "Another term of the loss is multiplied by the detached values, so the detach is "
            "probably intended. The layers that compute these values may need their own loss term."
        )
        return Cut(cut.at, "detached from the graph here", cause, advice, related)
    changes: list[edits.Edit] = [edits.Unwrap(cut.stack)]
    if rebuilt is not None and rebuilt.op in _REBUILDS:
        choices = [[*changes, each] for each in _stackings(rebuilt.stack)]
        choices.insert(2 * (rebuilt.shape != cut.shape), [*changes, edits.Unwrap(rebuilt.stack)])
    elif rebuilt is not None and rebuilt.op in ("from_numpy", "lift_fresh", "Tensor"):
        choices = [[*changes, edits.Unwrap(rebuilt.stack)]]
    else:
        choices = [changes]
    if line.calls("*Tensor"):  # given a list, it takes each item as a float
        choices += [[each] for each in _stackings(cut.stack)]
    elif rebuilt is not None and context.outline.on_line(rebuilt.at).calls("*Tensor"):
        choices += [[*changes, each] for each in _stackings(rebuilt.stack)]
    advice = "Compute the result with torch operations, from the tensor itself."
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
        translated = [edits.StayInTorch((escapes or [cut])[0].at)]
        proposals.insert(0, Proposal("Compute it with torch", translated))
    return Cut(cut.at, "detached from the graph here", cause, advice, related, proposals)
