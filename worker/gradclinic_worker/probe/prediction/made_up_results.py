"""What stands in for values that were not computed."""

from typing import Any

import torch
from torch import Tensor

from gradclinic_worker.probe.cuda.names import names
from gradclinic_worker.probe.prediction.storages import Layout
from gradclinic_worker.probe.spots import Json

GIVE_INDICES = names("argmax argmin max min topk sort multinomial")


def indices(name: str, args: Any, shape: torch.Size) -> Tensor:
    """Spread evenly, as a router spreads tokens over experts. Each pass of a loop gets the same."""
    source: Tensor = args[0]
    position = {"topk": 2, "multinomial": len(args)}.get(name, 1)
    dim = args[position] if position < len(args) and type(args[position]) is int else -1
    is_flat = source.dim() == 0 or (name.startswith("arg") and args[1:2] in ((), (None,)))
    choices = source.numel() if is_flat else source.shape[dim]
    generator = torch.default_generator.clone_state().manual_seed(0)
    if name not in ("topk", "sort") or is_flat:
        return torch.randint(choices, shape, generator=generator)
    rows = list(shape)
    rows[dim], along = 1, [1] * len(shape)
    along[dim] = shape[dim]
    first = torch.randint(choices, rows, generator=generator)
    return (first + torch.arange(shape[dim]).view(along)) % choices


def largest_result(name: str, args: Any, kwargs: Json) -> Any:
    """As if a mask were all true, and all values differed. None if there is no such bound."""
    source: Tensor = args[0]
    count = source.numel()
    if name == "nonzero":
        return _layout((count, source.dim()), torch.int64)
    if name == "masked_select":
        return _layout((torch.broadcast_shapes(source.shape, args[1].shape).numel(),), source.dtype)
    if name in ("_unique2", "unique_consecutive"):
        values, counts = _layout((count,), source.dtype), _layout((count,), torch.int64)
        return values, _layout(tuple(source.shape), torch.int64), counts
    if name == "bincount" and len(args) > 2:
        return _layout((args[2],), torch.int64 if args[1] is None else args[1].dtype)
    if name == "repeat_interleave" and kwargs.get("output_size"):
        return _layout((kwargs["output_size"],), source.dtype)
    return None


def _layout(shape: tuple[int, ...], dtype: torch.dtype) -> Layout:
    return Layout.of(torch.empty(shape, dtype=dtype, device="meta"))
