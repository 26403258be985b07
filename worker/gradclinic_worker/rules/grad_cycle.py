from collections.abc import Iterator

from gradclinic_worker.fixes import edits
from gradclinic_worker.fixes.edits import Proposal
from gradclinic_worker.rules import holding, kept_gradients
from gradclinic_worker.rules.case import Case
from gradclinic_worker.rules.rule import Diagnosis, rule
from gradclinic_worker.trace.first_pass import FunctionFact, GradCycle, OwnOutput
from gradclinic_worker.wording import format_bytes

_BROKEN = """
    import torch

    scale = torch.ones(1, requires_grad=True)
    for step in range(20):
        x = torch.linspace(0, 1, 100).requires_grad_()
        (scale * x**2).sum().backward(create_graph=True)
        slope = x.grad
"""
_MENDED = _BROKEN.replace(
    "(scale * x**2).sum().backward(create_graph=True)\n        slope = x.grad",
    "(slope,) = torch.autograd.grad((scale * x**2).sum(), x, create_graph=True)",
)
_MIN_PASSES = 3


@rule("grad-cycle", "Memory", "A reference cycle runs through the graph", _BROKEN, _MENDED)
def check(case: Case) -> Iterator[Diagnosis]:
    """`backward(create_graph=True)` leaves each leaf with a `.grad` whose graph points back at that
    leaf. The cycle lies in C++, so `del` and `gc.collect()` do not free it. A leaf that lasts
    collects the graph of every pass, also if its `.grad` is filled with zeros. An optimizer's
    `zero_grad()` frees only those of its own parameters. Use `torch.autograd.grad`, which sets no
    `.grad`, or set `.grad` to `None`.

    A custom Function that keeps its own output on `ctx` makes a cycle too, which lasts until
    Python's collector happens to run. Use `ctx.save_for_backward`.
    """
    for site in case.run.grad_cycles:
        if site.stranded_calls >= _MIN_PASSES or _is_chained(case, site):
            yield _through_grad(case, site)
    for function in case.run.functions:
        if function.own_output is not None and function.stale_nodes >= 2:
            yield _through_context(case, function, function.own_output)


def _is_chained(case: Case, site: GradCycle) -> bool:
    """Gradients that are added up for one update, or for one later backward, are no leak."""
    if not site.chained_leaves or site.calls <= _MIN_PASSES:
        return False
    return site.steps >= _MIN_PASSES or any(
        holding.is_gradient(each) and holding.leaks_graphs(case, each)
        for each in case.growing_holders
    )


def _through_grad(case: Case, site: GradCycle) -> Diagnosis:
    climbs = [each for each in case.run.memory_facts.byte_climbs if each.rises * 2 >= site.calls]
    size_bytes = sum(each.most // max(min(each.rises, site.calls), 1) for each in climbs)
    nodes = site.added_nodes / max(site.calls - 1, 1)
    holders = kept_gradients.holders_at(case, site)
    name, related = kept_gradients.name_of(holders), []
    if site.stranded_calls >= _MIN_PASSES:
        why = "A tensor holds its `.grad`, whose graph holds that tensor. No collector sees this."
    else:
        why = "Each pass adds its graph to the one that this `.grad` already has."
        related = [
            (e, "clears the values, and not the graph") for e in kept_gradients.zeroings(case)
        ]
    if case.run.training.optimizers and not related:
        why += " An optimizer's `zero_grad()` clears only the tensors that it was given."
    return Diagnosis(
        holding.severity(case),
        site.stack.spot,
        "sets a `.grad` that points back at its tensor",
        f"`backward(create_graph=True)` leaves every pass's graph in {name}: a leak.",
        f"{why} Each pass leaves {format_bytes(size_bytes)} and {nodes:.0f} graph nodes behind. "
        "Use `torch.autograd.grad(..., create_graph=True)`, or set that `.grad` to `None`.",
        related,
        {
            "held_by": name.replace("`", ""),
            "bytes_per_iteration": size_bytes,
            "nodes_per_iteration": round(nodes, 1),
            "iterations": site.calls,
        },
        site.graph,
        kept_gradients.ways_to_let_go(case, site, holders, "results"),
    )


def _through_context(case: Case, function: FunctionFact, kept: OwnOutput) -> Diagnosis:
    edit = edits.save_on_context(kept.attribute, kept.stored_at)
    proposals = [Proposal("Save the output through `save_for_backward`", [edit], "results")]
    returns = (
        found[1] for spot, found in case.lines_with(r"return (\w+)") if spot > kept.stored_at
    )
    if output := next(returns, None):
        edit = edits.wrap_name(kept.stored_at, output, "{}.detach()")
        proposals.append(Proposal("Keep the output's values alone", [edit], "results"))
    return Diagnosis(
        holding.severity(case),
        kept.stored_at or function.applied_at,
        "the output points back at `ctx`",
        f"`{function.name}` keeps its own output as `ctx.{kept.attribute}`, which makes a cycle.",
        f"Each pass's {format_bytes(kept.bytes)} stays until Python's collector happens to run: up "
        f"to {function.stale_nodes} were alive at once. Use `ctx.save_for_backward`.",
        [(function.applied_at, "applied here")],
        {"bytes_per_iteration": kept.bytes, "most_left_behind": function.stale_nodes},
        proposals=proposals,
    )
