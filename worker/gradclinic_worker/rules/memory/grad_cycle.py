from collections.abc import Iterator

from gradclinic_worker import edits
from gradclinic_worker.analysis.context import Context
from gradclinic_worker.edits import Proposal
from gradclinic_worker.model.wording import format_bytes
from gradclinic_worker.rules.common import growth, kept_gradients
from gradclinic_worker.rules.rule import FixRules, Problem, rule
from gradclinic_worker.source.nodes import first
from gradclinic_worker.trace.first_pass import FunctionFact, GradCycle, OwnOutput

_BROKEN = """
    import torch

    scale = torch.ones(1, requires_grad=True)
    for step in range(20):
        x = torch.linspace(0, 1, 100).requires_grad_()
        (scale * x**2).sum().backward(create_graph=True)
        slope = x.grad
"""
_FIXED = _BROKEN.replace(
    "(scale * x**2).sum().backward(create_graph=True)\n        slope = x.grad",
    "(slope,) = torch.autograd.grad((scale * x**2).sum(), x, create_graph=True)",
)
_MIN_PASSES = 3


@rule(
    "grad-cycle",
    "A reference cycle keeps the graph in memory",
    _BROKEN,
    _FIXED,
    explains=["graph-grows", "graph-retained", "tensor-retained"],
    fix=FixRules("results"),
    walkthrough="graphs",
    depends_on="graph",
)
def check(context: Context) -> Iterator[Problem]:
    """After `backward(create_graph=True)`, each leaf tensor has a `.grad` whose graph refers back
    to that tensor. This reference cycle is inside torch's C++ code, so `del` and `gc.collect()` do
    not free it. If the tensor is used in every iteration, its `.grad` keeps the graphs of all
    iterations, even if you fill it with zeros. An optimizer's `zero_grad()` frees only the
    gradients of its own parameters. Use `torch.autograd.grad`, which does not set `.grad`, or set
    `.grad` to `None`.

    A custom `Function` that stores its own output on `ctx` also makes a cycle. That memory stays in
    use until Python's garbage collector runs. Use `ctx.save_for_backward`.
    """
    for site in context.run.grad_cycles:
        if site.stranded_calls >= _MIN_PASSES or _is_chained(context, site):
            yield _through_grad(context, site)
    for function in context.run.functions:
        if function.own_output is not None and function.stale_nodes >= 2:
            yield _through_context(context, function, function.own_output)


def _is_chained(context: Context, site: GradCycle) -> bool:
    """Gradients that are added up for one update, or for one later backward, are no leak."""
    if not site.chained_leaves or site.calls <= _MIN_PASSES:
        return False
    return site.steps >= _MIN_PASSES or any(
        growth.is_gradient(each) and growth.leaks_graphs(context, each)
        for each in context.growing_holders
    )


def _through_grad(context: Context, site: GradCycle) -> Problem:
    climbs = [each for each in context.run.memory_facts.byte_climbs if each.rises * 2 >= site.calls]
    size_bytes = sum(each.most // max(min(each.rises, site.calls), 1) for each in climbs)
    nodes = site.added_nodes / max(site.calls - 1, 1)
    holders = kept_gradients.holders_at(context, site)
    name, related = kept_gradients.name_of(holders), []
    if site.stranded_calls >= _MIN_PASSES:
        why = (
            "The tensor refers to its `.grad`, and the graph of that `.grad` refers back to the "
            "tensor. Python's garbage collector cannot free this cycle."
        )
    else:
        why = "Each iteration adds its graph to the graph that this `.grad` already has."
        related = [
            (e.at, "sets the values to zero, but keeps the graph")
            for e in kept_gradients.zeroings(context)
        ]
    if context.run.training.optimizers and not related:
        why += " An optimizer's `zero_grad()` clears only the tensors that it was given."
    return Problem(
        growth.severity(context),
        site.stack.at,
        "sets a `.grad` that refers back to its tensor",
        f"`backward(create_graph=True)` keeps the graph of every iteration in {name}, so memory "
        "leaks.",
        f"{why} Each iteration adds {format_bytes(size_bytes)} and {nodes:.0f} graph nodes. Use "
        "`torch.autograd.grad(..., create_graph=True)`, or set that `.grad` to `None`.",
        related,
        {
            "held_by": name.replace("`", ""),
            "bytes_per_iteration": size_bytes,
            "nodes_per_iteration": round(nodes, 1),
            "iterations": site.calls,
        },
        site.graph,
        kept_gradients.ways_to_free(context, site, holders, "results"),
    )


def _through_context(context: Context, function: FunctionFact, kept: OwnOutput) -> Problem:
    edit: edits.Edit = edits.SaveOnContext(kept.stored_at, kept.attribute)
    proposals = [Proposal("Save the output through `save_for_backward`", [edit], "results")]
    results = context.outline.scope_at(kept.stored_at).whole.find("return")
    if output := first(e for each in results for e in each.find("name")).word:
        edit = edits.WrapName(kept.stored_at, output, "{}.detach()")
        proposals.append(Proposal("Store only the values of the output", [edit], "results"))
    return Problem(
        growth.severity(context),
        kept.stored_at or function.applied_at,
        "the output refers back to `ctx`",
        f"`{function.name}` stores its own output as `ctx.{kept.attribute}`, which makes a "
        "reference cycle.",
        f"Each iteration keeps {format_bytes(kept.bytes)} until Python's garbage collector runs. "
        f"Up to {function.stale_nodes} outputs were in memory at the same time. Use "
        "`ctx.save_for_backward`.",
        [(function.applied_at, "applied here")],
        {"bytes_per_iteration": kept.bytes, "most_left_behind": function.stale_nodes},
        proposals=proposals,
    )
