"""Where one rank went another way than a second one, and so came to a collective alone.

It compares how often each of them ran each line, and so needs no name such as `rank`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from gradclinic_worker.model.location import Location
from gradclinic_worker.source.nodes import LOOPS, Node, first
from gradclinic_worker.source.outline import Outline
from gradclinic_worker.trace.fact import StackFact
from gradclinic_worker.trace.ranks import RankFacts

_JUMPS = ("break", "continue")


@dataclass(frozen=True)
class Divergence:
    kind: Literal["branch", "jump", "error", "loop"]
    """The other rank skipped an `if`, jumped past the call, caught an error or left a loop."""
    block: Node
    """The `if`, the `except` or the loop."""
    statement: Node
    """The one that leads to the collective, in the function that has the block."""
    jump: Node | None = None


def find_divergence(
    outline: Outline, stack: StackFact, own: RankFacts, other: RankFacts
) -> Divergence | None:
    """`stack` is of a collective that `own` called, and that `other` did not call with it."""
    statements = [outline.statement_at(at) for at in stack.locations[::-1]]
    ranks = _Pair(own, other)
    searches = (ranks.branches, ranks.jumps, ranks.errors, ranks.loops)
    return next(
        (found for search in searches for s in statements if s for found in search(s)), None
    )


def hits_of(facts: RankFacts, node: Node) -> int:
    """How often it ran. Python comes to some lines of a long statement more than once."""
    lines = range(node.span[0], node.span[2] + 1) if not node.part("body") else [node.span[0]]
    counts = [facts.hits.get(Location(node.at.file, line), 0) for line in lines[:50]]
    return min(filter(None, counts), default=0)


def _blocks(statement: Node) -> Iterator[tuple[Node, Node]]:
    """Each block around it within its function, with the block's statement that holds it."""
    inner = statement
    for block in statement.blocks:
        if block.kind in ("def", "class"):
            return
        yield block, inner
        inner = block


def _is_jump(statement: Node) -> bool:
    is_exit = statement.kind == "expression" and statement.value.is_called("exit", "quit", "_exit")
    return statement.kind in ("return", *_JUMPS) or is_exit


@dataclass
class _Pair:
    own: RankFacts
    other: RankFacts

    def _lead(self, node: Node) -> int:
        """How much more often the rank with the collective ran it."""
        return hits_of(self.own, node) - hits_of(self.other, node)

    def branches(self, statement: Node) -> Iterator[Divergence]:
        for block, inner in _blocks(statement):
            if block.kind != "if" or self._lead(block.part("test")) > 0:
                continue
            start = block.part(inner.role)
            if start.at != block.at:
                is_skipped = self._lead(start) > 0
            else:  # on one line, the counts of the test and the body are one
                waiting = self.other.waiting
                is_skipped = not (waiting and start.at in waiting.stack.locations)
            if is_skipped:
                yield Divergence("branch", block, statement)

    def jumps(self, statement: Node) -> Iterator[Divergence]:
        for jump in (each for each in statement.scope.walk() if each.is_statement):
            guard = first(each for each, _ in _blocks(jump) if each.kind in ("if", "except"))
            if not (guard and jump.scope is statement.scope and _is_jump(jump)):
                continue
            if self._has_jumped_more(guard, jump) and _passes_by(jump, statement):
                yield Divergence("jump" if guard.kind == "if" else "error", guard, statement, jump)

    def _has_jumped_more(self, guard: Node, jump: Node) -> bool:
        if jump.at != guard.at:
            return self._lead(jump) < 0
        following = first(guard.siblings[guard.siblings.index(guard) + 1 :])
        return bool(following) and self._lead(guard) < self._lead(following)

    def errors(self, statement: Node) -> Iterator[Divergence]:
        for block, inner in _blocks(statement):
            for handler in block.parts("handlers") if inner.role == "body" else ():
                if self._lead(handler.part("body")) < 0:
                    yield Divergence("error", handler, statement)

    def loops(self, statement: Node) -> Iterator[Divergence]:
        """A loop's first line runs once for each pass, and once more when the loop ends."""
        for block, _ in _blocks(statement):
            if block.kind in LOOPS and self._lead(block.part("body")) > max(self._lead(block), 0):
                yield Divergence("loop", block, statement)


def _passes_by(jump: Node, statement: Node) -> bool:
    is_earlier = jump.number < statement.number
    if jump.kind in _JUMPS:
        return jump.loop.covers(statement.at) and (is_earlier or jump.kind == "break")
    return is_earlier or any(e.kind in LOOPS and e.covers(statement.at) for e, _ in _blocks(jump))
