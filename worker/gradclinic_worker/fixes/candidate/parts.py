"""Takes an edit apart into changes that can each be taken back alone."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from itertools import product

from gradclinic_worker.fixes.candidate.pieces import Piece, changed_files, lines_of, own_names
from gradclinic_worker.model.location import Location
from gradclinic_worker.runs.run import Run
from gradclinic_worker.source.project import Project

MAX_PARTS = 100
_LEAST_LIKENESS = 0.6
_MAX_PAIRS = 400
_BETWEEN_ARGUMENTS = re.compile(r"(,|(?<=\w)=(?!=))")
_RENAMED = "?"


@dataclass(eq=False)
class Hunk:
    at: Location
    """Where the new pieces start, or where the old ones would stand."""
    old: list[Piece]
    new: list[Piece]


@dataclass(eq=False)
class Part:
    """Several hunks, if a statement was moved."""

    hunks: list[Hunk] = field(default_factory=list)

    @property
    def old(self) -> list[Piece]:
        return [piece for each in self.hunks for piece in each.old]

    @property
    def new(self) -> list[Piece]:
        return [piece for each in self.hunks for piece in each.new]


class Parts:
    """Layout, comments and new names for the same things are no change."""

    def __init__(self, old: Run, new: Run) -> None:
        self._new = new
        was, now = own_names(old), own_names(new)
        self.new_names = now - was
        self._free_names = was ^ now
        self._renames: dict[str, str] = {}
        self.all: list[Part] = []
        for hunk in (each for pair in changed_files(old, new) for each in self._hunks(*pair)):
            part = next((e for e in self.all[:MAX_PARTS] if self._shares_a_move(e, hunk)), None)
            if part is None:
                self.all.append(part := Part())
            part.hunks.append(hunk)

    def key(self, piece: Piece) -> tuple[str, ...]:
        return tuple(_RENAMED if each in self._free_names else each for each in piece.words)

    def by_argument(self, part: Part) -> Iterator[Part]:
        """One statement may change in several places, such as two arguments of a call."""
        if not len(part.hunks) == len(part.old) == len(part.new) == 1:
            return
        (hunk,), (old,), (new,) = part.hunks, part.old, part.new
        was, now = (_BETWEEN_ARGUMENTS.split("\n".join(each.lines)) for each in (old, new))
        changed = [n for n, each in enumerate(was) if len(was) == len(now) and each != now[n]]
        if len({_difference(was[n], now[n]) for n in changed}) == 1:
            return  # it is one change, made in each of these places
        for n in changed[:MAX_PARTS]:
            piece = replace(old, lines="".join([*now[:n], was[n], *now[n + 1 :]]).split("\n"))
            if self.key(piece) not in (self.key(old), self.key(new)):
                yield Part([replace(hunk, old=[piece])])

    def without(self, parts: list[Part]) -> Project:
        """The edited project, with these parts as they were before."""
        project = self._new.project
        hunks = sorted((each for part in parts for each in part.hunks), key=lambda each: each.at)
        for name in {each.at.file for each in hunks}:
            lines = lines_of(self._new, name)
            for hunk in (each for each in reversed(hunks) if each.at.file == name):
                start = hunk.at.line - 1
                lines[start : start + sum(len(e.lines) for e in hunk.new)] = self._as_it_was(hunk)
            text = "\n".join(lines)
            if name in project.texts:
                project = project.edited({name: text})
            else:
                files = project.further_files | {name: text.encode("latin-1")}
                project = replace(project, further_files=files)
        return project

    def _as_it_was(self, hunk: Hunk) -> Iterator[str]:
        # The block around a changed statement may be new.
        is_pair = len(hunk.old) == len(hunk.new) == 1 and not self._is_shift(hunk)
        for piece in hunk.old:
            indent = hunk.new[0].indent if is_pair else piece.indent
            for line in (indent + piece.lines[0].lstrip(), *piece.lines[1:]):
                yield re.sub(r"\w+", lambda word: self._renames.get(word[0], word[0]), line)

    def _hunks(self, old: list[Piece], new: list[Piece]) -> Iterator[Hunk]:
        """A block that is indented anew stays together with its first line."""
        at, hunk = new[0].at, None
        for was, now in self._aligned(old, new):
            step = Hunk(at, [*was], [*now])
            at = Location(at.file, at.line + sum(len(each.lines) for each in now))
            if hunk and self._is_shift(step) and was[0].depth != now[0].depth:
                hunk.old += was
                hunk.new += now
                continue
            if hunk:
                yield hunk
            is_same = self._placed(was) == self._placed(now)
            hunk = None if is_same else step
        yield from filter(None, [hunk])

    def _aligned(
        self, old: list[Piece], new: list[Piece]
    ) -> Iterator[tuple[list[Piece], list[Piece]]]:
        matcher = SequenceMatcher(None, [*map(self.key, old)], [*map(self.key, new)])
        for kind, start, end, new_start, new_end in matcher.get_opcodes():
            was, now = old[start:end], new[new_start:new_end]
            if kind != "equal":
                yield from self._paired(was, now)
                continue
            for one, other in zip(was, now, strict=True):
                pairs = zip(one.words, other.words, strict=True)
                self._renames |= {name: new_name for name, new_name in pairs if name != new_name}
                yield [one], [other]

    def _paired(
        self, old: list[Piece], new: list[Piece]
    ) -> Iterator[tuple[list[Piece], list[Piece]]]:
        """Changes on neighbouring lines need not belong together."""
        pairs = product(enumerate(old), enumerate(new)) if len(old) * len(new) <= _MAX_PAIRS else ()
        likeness, i, j = max(
            ((self._likeness(a, b), i, j) for (i, a), (j, b) in pairs), default=(0, 0, 0)
        )
        if likeness >= _LEAST_LIKENESS:
            yield from self._paired(old[:i], new[:j])
            yield [old[i]], [new[j]]
            yield from self._paired(old[i + 1 :], new[j + 1 :])
        elif old or new:
            yield old, new

    def _likeness(self, one: Piece, other: Piece) -> float:
        if other.statement.target.word in self.new_names and not one.statement.target:
            return 0  # it belongs with the lines that use the new name
        return SequenceMatcher(None, self.key(one), self.key(other)).ratio()

    def _placed(self, pieces: Sequence[Piece]) -> list[tuple[int, tuple[str, ...]]]:
        return [(each.depth, self.key(each)) for each in pieces if each.words]

    def _is_shift(self, hunk: Hunk) -> bool:
        return [*map(self.key, hunk.old)] == [*map(self.key, hunk.new)]

    def _shares_a_move(self, part: Part, hunk: Hunk) -> bool:
        old, new = part.old + hunk.old, part.new + hunk.new
        if len(old) == len(new) == 1 and (name := old[0].statement.target.name):
            return name == new[0].statement.target.name  # it was moved, and also changed
        sides = ((part.old, hunk.new), (part.new, hunk.old))
        return any({*map(self.key, one)} & {*map(self.key, other)} - {()} for one, other in sides)


def _difference(old: str, new: str) -> tuple[frozenset[str], frozenset[str]]:
    """The words that go, and those that come."""
    was, now = (Counter(re.findall(r"\w+", each)) for each in (old, new))
    return frozenset(was - now), frozenset(now - was)
