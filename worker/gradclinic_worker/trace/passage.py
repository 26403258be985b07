"""The way that a run took through the script. See `probe/lenses/passage.py`."""

from pydantic import Field

from gradclinic_worker.trace.fact import Count, Fact, Name, Spot


class Raised(Fact):
    type: Name
    spot: Spot
    message: Name


class Passage(Fact):
    hits: dict[Spot, Count] = Field(max_length=100_000)
    raised: list[Raised] = Field(max_length=50)
    """Caught or not, and once for each line that it came through, the innermost first."""
