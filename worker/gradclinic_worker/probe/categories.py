"""Says in the line log what the blocks at known addresses are for."""

from collections.abc import Iterable

from torch import Tensor
from torch.nn import Parameter
from torch.optim import Optimizer

from gradclinic_worker.probe import balance, graph, private
from gradclinic_worker.probe.balance import Mark
from gradclinic_worker.probe.census import gradients_of, live_tensors, saved_by
from gradclinic_worker.probe.lines import LineTracer
from gradclinic_worker.probe.origins import origin_of
from gradclinic_worker.probe.tensors import storage_of, tensors_in


def tag(lines: LineTracer, tensors: Iterable[Tensor], category: int) -> None:
    for each in tensors:
        if each.is_sparse:
            tag(lines, (private.sparse_values(each), private.sparse_indices(each)), category)
        else:
            lines.mark(Mark.TAG, storage_of(each)[0], category)


def tag_graph(lines: LineTracer, walk: graph.Walk) -> None:
    tag(lines, (leaf for leaf in walk.leaves if isinstance(leaf, Parameter)), balance.PARAMETERS)
    began_ns = min((o.born_ns for o in map(origin_of, walk.nodes) if o is not None), default=0)
    for address in {storage_of(each)[0] for each in saved_by(walk.nodes)}:
        lines.mark(Mark.SAVED, address, began_ns)


def tag_optimizer(lines: LineTracer, optimizer: Optimizer) -> None:
    parameters = [each for group in optimizer.param_groups for each in group["params"]]
    tag(lines, tensors_in(list(optimizer.state.values())), balance.OPTIMIZER_STATE)
    tag(lines, parameters, balance.PARAMETERS)
    tag(lines, gradients_of(parameters), balance.GRADIENTS)


def tag_all(lines: LineTracer) -> None:
    """For the graphs that no backward visits, from the tensors that Python knows."""
    tensors = live_tensors()
    tag(lines, (each for each in tensors if isinstance(each, Parameter)), balance.PARAMETERS)
    tag_graph(lines, graph.walk(graph.root_nodes(tensors)))
