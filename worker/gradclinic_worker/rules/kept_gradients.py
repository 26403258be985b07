"""Who keeps the graphs that `backward(create_graph=True)` puts in `.grad`, and how to let go."""

from gradclinic_worker.fixes import edits
from gradclinic_worker.fixes.edits import Keeps, Proposal
from gradclinic_worker.rules.case import Case
from gradclinic_worker.rules.rule import Diagnosis
from gradclinic_worker.trace.first_pass import CycleFacts, GradCycle, GradHolder
from gradclinic_worker.wording import listed

_ZEROING = (
    r"(?:^|:)\s*([\w.\[\]]+\.grad)((?:\.data|\.detach\(\))?\.(?:zero_\(\)|fill_\(0\.?0?\)))\s*$"
)


def holders_at(case: Case, site: GradCycle) -> list[GradHolder]:
    lens = {"cycles": {"names_at": site.stack.spots, "names_chains": site.chained_leaves > 0}}
    facts = case.replay("to see whose `.grad` keeps a graph", lens).facts("cycles", CycleFacts)
    return facts.holders if facts else []


def name_of(holders: list[GradHolder]) -> str:
    names = [
        f"the `.grad` of the weights of `{each.name}`" if each.is_model else f"`{each.name}.grad`"
        for each in holders
    ]
    return listed(names) if names else "a tensor's `.grad`"


def zeroings(case: Case) -> list[int]:
    """Lines that clear a gradient's values, and leave its graph."""
    return [spot for spot, _ in case.lines_with(_ZEROING)]


def ways_to_let_go(
    case: Case, site: GradCycle, holders: list[GradHolder], keeps: Keeps
) -> list[Proposal]:
    to_none = [
        edits.substitute(spot, found[1] + found[2], f"{found[1]} = None")
        for spot, found in case.lines_with(_ZEROING)
    ]
    clearings = [(_spot_in_scope(case, site, each), _clearing(each)) for each in holders]
    ways = [
        ("Set the gradient to `None`", to_none if site.chained_leaves else []),
        ("Use `autograd.grad`", [edits.backward_to_grad(site.stack)]),
        ("Clear `.grad` after use", [edits.after_gradients(c, spot) for spot, c in clearings]),
        ("Clear `.grad` after use", [edits.insert(c, "loop-end", s) for s, c in clearings]),
        ("Clear `.grad` after use", [edits.clear_read_grad(site.stack)]),
        ("Clear `.grad` first", [edits.insert(c, "before", spot) for spot, c in clearings]),
        ("Leave out `create_graph`", [edits.set_argument(site.stack, "create_graph", None)]),
    ]
    # Clearing changes what adds up in a `.grad` that no optimizer reads, as it is meant to.
    return [
        Proposal(summary, changes, keeps, may_cut=summary.startswith("Clear"))
        for summary, changes in ways
        if changes
    ]


def carried_into_failure(case: Case) -> Diagnosis | None:
    """The backward that failed came into an earlier pass's graph, by way of a `.grad`."""
    failed = case.run.failure.backward if case.run.failure.origin else -1
    site = next((each for each in case.run.grad_cycles if each.reused_by == failed), None)
    if site is None:
        return None
    holders = holders_at(case, site)
    return Diagnosis(
        "error",
        site.stack.spot,
        "adds to the last pass's `.grad`, and to its graph",
        f"The previous pass's graph is carried into this one by {name_of(holders)}.",
        "`backward` adds to `.grad`, and with `create_graph=True` the sum keeps the graph of every "
        "term. Nothing sets this `.grad` to `None`. Do that in each pass, or use "
        "`torch.autograd.grad(..., create_graph=True)`, which sets no `.grad`.",
        [(case.error_spot, "goes backward into the previous pass's graph")],
        {"carried_by": name_of(holders).replace("`", "")},
        # Without its graph the gradient would be a constant, and the error would only be hidden.
        proposals=ways_to_let_go(case, site, holders, "first-loss")[:-1],
    )


def _clearing(holder: GradHolder) -> str:
    return holder.name + (".zero_grad()" if holder.is_model else ".grad = None")


def _spot_in_scope(case: Case, site: GradCycle, holder: GradHolder) -> int:
    """The backward, or the call that leads to it from the function that has the variable."""
    spots = site.stack.spots[::-1]
    own = (each for each in spots if case.function_around(each) == holder.function)
    return next(own, site.stack.spot)
