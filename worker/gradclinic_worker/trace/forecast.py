"""The facts of a run on fake tensors."""

from typing import Literal

from pydantic import Field

from gradclinic_worker.trace.fact import At, Count, Fact, Name, StackFact

Category = Literal[
    "parameters", "gradients", "optimizer_state", "activations", "temporary", "other"
]
Kind = Literal[
    "autocast",
    "batch_norm",
    "child_process",
    "compile",
    "dropout",
    "fused_cpu_lstm",
    "ranks",
    "recurrent",
]


class Crossing(Fact):
    bytes: Count
    at: At
    """The loop, if there is an `iteration`; else the line that was running."""
    iteration: Count | None


class Peak(Fact):
    """Of one device."""

    peak_bytes: Count
    peak_at: At
    by_category: dict[Category, Count]
    lines: list[tuple[At, Count]] = Field(max_length=12)
    """What each allocated of the peak, the largest first."""
    crossings: list[Crossing] = Field(max_length=8)


class CutLoop(Fact):
    """A loop that was ended although it grew, or although its passes differed."""

    at: At
    passes: Count
    length: Count | None
    growth_bytes: Count | None
    """In each pass, if that is even."""
    growing_at: At
    """A size or a cache there may grow in the passes that were left out."""
    reached_bytes: Count
    has_work_after: bool


class Branch(Fact):
    """Values decide it, and it went only one way."""

    at: At
    outcome: bool
    may_hide_more: bool


class ModuleCall(Fact):
    """All calls of one class of module, from one place, within one other such call."""

    number: Count
    parent: int
    """-1 for a call of a whole model."""
    kind: Name
    stack: StackFact | None
    """None if a library makes the call."""
    layers: Count
    """How many, if it is a `Sequential`."""
    input_shape: list[Count] = Field(max_length=64)
    count: Count
    kept_bytes: Count
    """Allocated within the calls, and alive at their ends."""
    records_graph: bool
    is_trained: bool


class BackwardSite(Fact):
    stack: StackFact
    variables: dict[Name, Count] = Field(max_length=200)
    """The first size of each tensor that has a name there."""


class OptimizerSite(Fact):
    kind: Name
    stack: StackFact


class ForecastFacts(Fact):
    host: Peak
    gpu: Peak
    allocated_bytes: Count
    reserved_bytes: Count
    fitting_rooms_bytes: list[Count] = Field(max_length=16)

    stopped_at: At
    """Nowhere if the script ran to its end."""
    is_cut_off: bool
    """Code that may allocate did not run."""
    lacked_memory: bool
    unsupported: Name
    """An operation that could not run. The script may have caught that error."""
    caught_at: At
    """The script caught an error there, and so left out some work."""
    cuts: list[CutLoop] = Field(max_length=16)
    skipped_passes: Count
    backwards_to_peak: Count
    """The backward calls that had begun when the GPU first came close to its peak."""
    work: Count
    """Roughly, the elements that the real script computes."""
    branches: list[Branch] = Field(max_length=16)
    made_up_sizes: list[At] = Field(max_length=16)
    made_up_masks: list[At] = Field(max_length=16)
    made_up_indices: list[At] = Field(max_length=16)

    calls: list[ModuleCall] = Field(max_length=200)
    backwards: list[BackwardSite] = Field(max_length=8)
    optimizers: list[OptimizerSite] = Field(max_length=8)
    batch_sizes: list[Count] = Field(max_length=200)
    """Of the loaders, and of the layers that take the steps first."""
    kinds: set[Kind]
