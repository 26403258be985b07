"""Draws slips at random, and keeps those that change what their script does."""

import ast
import random
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import zip_longest
from pathlib import Path

from benchmarks.accuracy import CASES, Case
from benchmarks.slips.behaviour import Behaviour, observe
from benchmarks.slips.kinds import KINDS
from benchmarks.slips.planted import Planted
from benchmarks.slips.script import Script, Slip
from gradclinic_worker.sandbox import Sandbox

ORIGINALS = Path(__file__).parents[1] / "originals"
# Most slips that raise nothing leave a valid program, of which no tool can know the intent.
SILENT_SHARE = 0.15
_TRIES_IN_A_SCRIPT = 4
# An editor shows these before any run.
_NO_RUN_NEEDED = ("NameError", "UnboundLocalError")


def correct_scripts() -> list[list[Path]]:
    """Two groups, which take turns: ordinary training scripts, and the correct labelled cases."""
    cases = map(Case.labelled_by, sorted(CASES.glob("*/*.json")))
    return [sorted(ORIGINALS.glob("*.py")), [case.script for case in cases if not case.codes]]


def slips_in(code: str, kind: str, tensor_names: Sequence[str]) -> list[Slip]:
    slips = dict.fromkeys(KINDS[kind](Script(code, tensor_names)))
    return [slip for slip in slips if slip.code != code and _parses(slip.code)]


def _parses(code: str) -> bool:
    try:
        ast.parse(code)
    except SyntaxError:  # such as a block that lost its only statement
        return False
    return True


class Planter:
    def __init__(self, groups: list[list[Path]], seed: int, sandbox: Sandbox) -> None:
        self._groups = groups
        self._seed = seed
        self._sandbox = sandbox
        self._reference = cache(self._steady_behaviour)
        self._count = 0
        self._silent_count = 0

    def plant(self, kinds: Sequence[str]) -> Iterator[Planted]:
        """The kinds take turns, until no script has room for another slip."""
        for turn in zip_longest(*map(self._of_kind, kinds)):
            yield from filter(None, turn)

    def _of_kind(self, kind: str) -> Iterator[Planted]:
        """At most one in each script, so that no script weighs much."""
        chance = random.Random(f"{self._seed} {kind}")
        shuffled = [chance.sample(group, len(group)) for group in self._groups]
        for turn in zip_longest(*shuffled):
            for path in filter(None, turn):
                if planted := self._plant_in(path, kind, chance):
                    self._count += 1
                    self._silent_count += planted.exception is None
                    yield planted

    def _plant_in(self, path: Path, kind: str, chance: random.Random) -> Planted | None:
        original = path.read_text()
        if (reference := self._reference(original)) is None:
            return None
        slips = slips_in(original, kind, reference.tensor_names)
        for slip in chance.sample(slips, min(len(slips), _TRIES_IN_A_SCRIPT)):
            behaviour = observe(slip.code, self._sandbox)
            if self._is_wanted(behaviour, reference):
                name = f"{path.stem}--{kind}"
                if path.parent != ORIGINALS:  # two sets may use one name
                    name = f"{path.parent.name}-{name}"
                return Planted(name, kind, slip.code, original, list(slip.lines), behaviour.error)
        return None

    def _is_wanted(self, behaviour: Behaviour, reference: Behaviour) -> bool:
        if behaviour.error:
            return behaviour.error not in _NO_RUN_NEEDED
        has_room = self._silent_count < SILENT_SHARE * self._count
        return has_room and behaviour.has_ended and bool(behaviour.difference_from(reference))

    def _steady_behaviour(self, code: str) -> Behaviour | None:
        """None for a script that needs CUDA, or that differs from one run to the next."""
        first, second = (observe(code, self._sandbox) for _ in range(2))
        return None if second.difference_from(first) else first
