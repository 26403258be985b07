"""Who keeps the graphs that `backward(create_graph=True)` puts in `.grad`, and how to let go."""

from collections.abc import Sequence

from gradclinic_worker import edits
from gradclinic_worker.analysis.context import Context
from gradclinic_worker.edits import Keeps, Proposal
from gradclinic_worker.model.location import Location
from gradclinic_worker.model.wording import listed
from gradclinic_worker.rules.rule import Problem
from gradclinic_worker.source.nodes import Node, first
from gradclinic_worker.trace.first_pass import GradCycle, GradHolder
from gradclinic_worker.trace.lens import CycleLens


def holders_at(context: Context, site: GradCycle) -> list[GradHolder]:
    lens = CycleLens(site.stack.locations, names_chains=site.chained_leaves > 0)
    facts = context.look("to see whose `.grad` keeps a graph", lens)
    return facts.holders if facts else []


def name_of(holders: list[GradHolder]) -> str:
    names = [
        f"the `.grad` of the weights of `{each.name}`" if each.is_model else f"`{each.name}.grad`"
        for each in holders
    ]
    return listed(names) if names else "a tensor's `.grad`"


def zeroings(context: Context) -> dict[Node, str]:
    """Statements that clear a gradient's values and leave its graph, each with that gradient."""
    found = {}
    for call in context.outline.calls("zero_", "fill_"):
        gradient = first(call.receiver.find("attribute", "grad")).name
        are_zeros = all(each.word in ("0", "0.0") for each in call.arguments)
        if gradient and are_zeros and call.parent.kind == "expression":
            found[call.statement] = gradient
    return found


def ways_to_free(
    context: Context, site: GradCycle, holders: list[GradHolder], keeps: Keeps
) -> list[Proposal]:
    to_none = [edits.Replace(e, f"{name} = None") for e, name in zeroings(context).items()]
    clearings = [(_line_in_scope(context, site, each), _clearing(each)) for each in holders]
    ways: list[tuple[str, Sequence[edits.Edit]]] = [
        ("Set the gradient to `None`", to_none if site.chained_leaves else []),
        ("Use `autograd.grad`", [edits.BackwardToGrad(site.stack)]),
        ("Clear `.grad` after use", [edits.AfterGradients(at, c) for at, c in clearings]),
        ("Clear `.grad` after use", [edits.Insert(s, "loop-end", c) for s, c in clearings]),
        ("Clear `.grad` after use", [edits.ClearReadGrad(site.stack)]),
        ("Clear `.grad` first", [edits.Insert(at, "before", c) for at, c in clearings]),
        ("Leave out `create_graph`", [edits.SetArgument(site.stack, "create_graph", None)]),
    ]
    # Clearing changes what adds up in a `.grad` that no optimizer reads, as it is meant to.
    return [
        Proposal(summary, changes, keeps, may_cut=summary.startswith("Clear"))
        for summary, changes in ways
        if changes
    ]


def carried_into_failure(context: Context) -> Problem | None:
    """The backward that failed came into an earlier pass's graph, by way of a `.grad`."""
    failed = context.run.failure.backward if context.run.failure.origin else -1
    site = next((each for each in context.run.grad_cycles if each.reused_by == failed), None)
    if site is None:
        return None
    holders = holders_at(context, site)
    return Problem(
        "error",
        site.stack.at,
        "adds to the `.grad` of the last iteration, and to its graph",
        "The graph of the previous iteration is still part of this one, through "
        f"{name_of(holders)}.",
        "`backward` adds to `.grad`. With `create_graph=True`, the sum keeps the graph of every "
        "gradient that was added. The script never sets this `.grad` to `None`. Set it to `None` "
        "in each iteration, or use `torch.autograd.grad(..., create_graph=True)`, which does not "
        "set `.grad`.",
        [(context.error_at, "backward reaches the graph of the previous iteration")],
        {"carried_by": name_of(holders).replace("`", "")},
        # Without its graph the gradient would be a constant, and the error would only be hidden.
        proposals=ways_to_free(context, site, holders, "first-loss")[:-1],
    )


def _clearing(holder: GradHolder) -> str:
    return holder.name + (".zero_grad()" if holder.is_model else ".grad = None")


def _line_in_scope(context: Context, site: GradCycle, holder: GradHolder) -> Location:
    """The backward, or the call that leads to it from the function that has the variable."""
    locations = site.stack.locations[::-1]
    own = (each for each in locations if context.outline.function_around(each) == holder.function)
    return next(own, site.stack.at)
