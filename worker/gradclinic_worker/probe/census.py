"""What is alive now, as far as Python's own objects lead to it."""

import gc
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from torch import Tensor
from torch.nn import Parameter

from gradclinic_worker.probe import graph, private
from gradclinic_worker.probe.tensors import is_finite, storage_of


def live_tensors() -> list[Tensor]:
    # What torch had made before the fork is frozen, so this sees the script's objects only.
    return [each for each in gc.get_objects() if issubclass(type(each), Tensor)]


def gradients_of(tensors: list[Tensor]) -> list[Tensor]:
    return [each.grad for each in tensors if graph.is_leaf(each) and each.grad is not None]


def saved_by(nodes: Iterable[private.Node]) -> Iterator[Tensor]:
    return (each for node in nodes for _, each in private.saved_tensors(node) if each is not None)


@dataclass(frozen=True)
class Census:
    storages: int
    size_bytes: int
    nodes: int
    non_finite_weights: int
    """Their gradients count too."""

    @classmethod
    def take(cls) -> "Census":
        tensors = live_tensors()
        weights: list[Tensor] = [each for each in tensors if isinstance(each, Parameter)]
        sizes_bytes = dict(map(storage_of, tensors + gradients_of(tensors)))
        return cls(
            storages=len(sizes_bytes),
            size_bytes=sum(sizes_bytes.values()),
            nodes=len(graph.walk(graph.root_nodes(tensors)).nodes),
            non_finite_weights=sum(not is_finite(e) for e in weights + gradients_of(weights)),
        )
