"""The moments at which the probe looks at a script."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from torch import Tensor
from torch.optim import Optimizer

from gradclinic_worker.probe.graph import Walk
from gradclinic_worker.probe.origins import Origin, origin_of
from gradclinic_worker.probe.private import Node
from gradclinic_worker.probe.spots import Json, Stack

if TYPE_CHECKING:
    from gradclinic_worker.probe.session import Session


@dataclass
class BackwardCall:
    """One run of the autograd engine: `backward()`, `autograd.grad()`, or a checkpoint's own."""

    index: int
    stack: Stack
    outputs: list[Tensor]
    roots: list[Node]
    inputs: list[Tensor]
    keeps_graph: bool
    creates_graph: bool
    accumulates: bool
    """True for `backward()`, which adds to `.grad`; False for `autograd.grad()`."""
    outer: "BackwardCall | None"
    nodes_made_before: int
    walk: Walk | None = None
    """None once a long run has used up the budget for walking."""
    leaves: list[Tensor] = field(default_factory=list)
    """Those that this call gives a `.grad`. Without a walk: those of this line's last one."""
    results: list[Tensor] = field(default_factory=list)
    failed_origin: Origin | None = None
    failed_node_name: str = ""

    def failed_node(self) -> Node | None:
        if self.walk is None or self.failed_origin is None:
            return None
        return next((n for n in self.walk.nodes if origin_of(n) is self.failed_origin), None)


class Observer:
    """Its methods run with the script set aside, and an error in one never reaches the script."""

    name: str
    """The key of this observer's facts in the trace."""
    has_answer = False
    """It is done, while the run goes on for another lens."""

    def __init__(self, session: "Session", **settings: Any) -> None:
        self.session = session

    def start(self) -> None:
        pass

    def before_script(self, path: Path) -> None:
        """Every observer has started. Unlike the others, this method runs as the script would."""

    def parameter_made(self, parameter: Tensor) -> None:
        pass

    def optimizer_made(self, optimizer: Optimizer) -> None:
        pass

    def before_backward(self, call: BackwardCall) -> None:
        pass

    def after_backward(self, call: BackwardCall) -> None:
        pass

    def backward_failed(self, call: BackwardCall, error: BaseException) -> None:
        pass

    def before_step(self, optimizer: Optimizer) -> None:
        pass

    def after_step(self, optimizer: Optimizer) -> None:
        pass

    def is_steady(self) -> bool:
        """Whether more of the same training would add nothing to its facts, but for counts."""
        return True

    def before_skimming(self) -> None:
        """From here on it hears of no backward call or step. See `skimming.py`."""

    def after_skimming(self, backwards: int, steps: Counter[int]) -> None:
        """What it has missed. The steps are counted by the optimizer's `id`."""

    def before_facts(self) -> None:
        """The run is ending, and no observer has given its facts yet."""

    def forked(self) -> None:
        """This is a child process, such as a DataLoader's worker, where nothing is recorded."""

    def facts(self, error: BaseException | None) -> Json | None:
        """Called once, as the run ends, while the script's variables are still alive."""
        return None
