"""What a run achieved, as the verifier of fixes compares it. See `probe/effects.py`."""

from typing import Annotated

from pydantic import Field

from gradclinic_worker.trace.fact import At, Count, Fact, Name

Leaves = Annotated[list[Name], Field(max_length=300)]
Fingerprint = Annotated[list[float | None], Field(min_length=1, max_length=4)]
"""A gradient's norm, then a few of its elements. None is what is not finite or cannot be read."""
Snapshot = Annotated[dict[Name, Fingerprint], Field(max_length=300)]


class Term(Fact):
    """A summand of a loss."""

    at: At
    first_step: Count
    reached: Leaves
    used: Leaves
    """Updated by the steps that followed its backward."""
    idle: Leaves
    """Always left out by those steps."""


class Stepper(Fact):
    steps: Count
    iterations: Count
    """The steps of its busiest call."""


class Effects(Fact):
    backwards: Count = 0
    bare_losses: Count = 0
    """Backward calls that started from a tensor without history."""
    losses: list[float | None] = Field(default=[], max_length=500)
    made_by_backward: list[Count] = Field(default=[], max_length=500)
    """At each backward: all optimizers, and the trained parameters made after the first one."""
    terms: list[Term] = Field(default=[], max_length=64)
    optimizers: list[Stepper] = Field(default=[], max_length=40)
    gradients: dict[Name, Snapshot] = Field(default={}, max_length=24)
    """By moment, such as `backward 1`."""
