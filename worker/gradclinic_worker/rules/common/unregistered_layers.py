"""Layers that their model does not know of."""

from collections.abc import Iterable

from gradclinic_worker import edits
from gradclinic_worker.analysis import tracing
from gradclinic_worker.analysis.context import Context
from gradclinic_worker.edits import Proposal
from gradclinic_worker.model.location import Location
from gradclinic_worker.rules.rule import Problem
from gradclinic_worker.source.nodes import Node, first
from gradclinic_worker.source.outline import Outline
from gradclinic_worker.trace.lineage import Step


def made_once(parameters: Iterable[Step]) -> list[Proposal]:
    """For the parameters of one layer. Its weight tells the sizes that it was made with."""
    weight = max(map(tracing.creation_of, parameters), key=lambda step: len(step.shape or ()))
    sizes = (weight.shape or [])[:2]
    if (weight.layer or "").startswith(("Linear", "Conv1", "Conv2", "Conv3")):
        sizes.reverse()
    elif weight.layer != "Embedding" and len(sizes) > 1:
        sizes = []
    edit = edits.MakeInConstructor(weight.stack, sizes)
    return [Proposal("Make the layer once, in `__init__`", [edit], "nothing", may_cut=True)]


def none_registered(context: Context) -> Problem:
    """The optimizer has refused an empty list. No weight was used, so only the outline can tell."""
    problem = Problem(
        "error",
        context.error_at,
        "given no weights",
        "The optimizer is given no weights.",
        "A module does not find plain tensors, or layers in a plain list or dict. Use "
        "`nn.Parameter`, `nn.ModuleList` or `nn.ModuleDict`. Also check that not all weights are "
        "frozen. The result of `parameters()` can be read only once, so check that no earlier "
        "loop has read it.",
    )
    holders = {
        each: kind
        for each in context.outline.assignments()
        if each.target.value.name == "self" and (kind := _container_for(context.outline, each))
    }
    if misspelled := first(context.outline.find("def", "_init_", "__init", "_init__", "__int__")):
        problem.related = [(context.error_at, "the optimizer refuses an empty list")]
        problem.at, problem.label = misspelled.at, "must be spelled `__init__`"
        problem.explanation = (
            "Python never runs this constructor, so the module has no layers. Write `__init__` "
            "with two underscores on each side, also after `super()`."
        )
    elif holders:
        problem.related = [(context.error_at, "the optimizer refuses an empty list")]
        problem.at, problem.label = next(iter(holders)).at, "not registered"
        changes = [edits.Wrap(each.value, f"nn.{kind}({{}})") for each, kind in holders.items()]
        problem.proposals = [Proposal("Register them with the module", changes)]
    return problem


def registering(outline: Outline, attribute: str, kind: str, near: Location) -> list[edits.Edit]:
    """Wraps the value of the only `self.<attribute> = ...` in an `nn.<kind>`."""
    found = outline.assignments(f"self.{attribute}")
    own = [each for each in found if each.scope.parent.covers(near)] or found
    return [edits.Wrap(own[0].value, f"nn.{kind}({{}})")] if len(own) == 1 else []


def _container_for(outline: Outline, store: Node) -> str:
    if store.value.kind not in ("list", "dict"):
        is_leaf = any(each.keyword("requires_grad").word == "True" for each in store.calls())
        return "Parameter" * is_leaf
    fillings = (store, *(each.statement for each in outline.uses(store.target.name)))
    made = first(e for each in fillings for e in each.calls() if e.word[:1].isupper())
    kind = "Parameter" if made.word == "Parameter" else "Module"
    return kind + store.value.kind.title() if made else ""
