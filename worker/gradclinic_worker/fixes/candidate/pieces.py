"""Cuts two versions of a project into statements that can be compared, whatever their layout."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from gradclinic_worker.fixes.candidate.lines import plain
from gradclinic_worker.model.location import Location
from gradclinic_worker.model.submission import SETTINGS_SUFFIXES
from gradclinic_worker.runs.run import Run
from gradclinic_worker.source.nodes import NOTHING, Node

_WORD = re.compile(r'"[^"\n]*"|\d[\d_.]*(?:e[-+]?\d+)?|\w+|,(?!\s*[)\]}])|[^\s,\\]')
_MAX_SETTINGS_BYTES = 64_000


@dataclass(frozen=True, eq=False)
class Piece:
    """A statement without its body, or a line of a file of settings."""

    at: Location
    lines: list[str]
    """With the comments and empty lines that follow it."""
    statement: Node = NOTHING

    @cached_property
    def words(self) -> tuple[str, ...]:
        """None for a docstring."""
        if self.statement.kind == "expression" and self.statement.value.kind == "text":
            return ()
        return tuple(_WORD.findall("\n".join(map(plain, self.lines)).replace("'", '"')))

    @property
    def depth(self) -> int:
        return len(self.statement.blocks)

    @property
    def indent(self) -> str:
        return self.lines[0].removesuffix(self.lines[0].lstrip())


def changed_files(old: Run, new: Run) -> Iterator[tuple[list[Piece], list[Piece]]]:
    """Of the code and the settings that both have."""
    for name, data in new.project.files.items():
        earlier = old.project.files.get(name, data)
        is_small = max(len(data), len(earlier)) <= _MAX_SETTINGS_BYTES
        is_read = name in new.project.imported or (name.endswith(SETTINGS_SUFFIXES) and is_small)
        if earlier != data and is_read:
            found = [[e for e in run.outline.statements if e.at.file == name] for run in (old, new)]
            was, now = found if all(found) else ([], [])
            yield _pieces(old, name, was), _pieces(new, name, now)


def lines_of(run: Run, name: str) -> list[str]:
    """Latin-1 gives a file of settings back as the same bytes."""
    project = run.project
    text = project.texts[name] if name in project.texts else project.files[name].decode("latin-1")
    return text.split("\n")


def own_names(run: Run) -> set[str]:
    """Those that the code itself gives to something, and so may change at will."""
    kinds = ("def", "class", "parameter")
    return {each.word for each in run.outline.find(None) if each.is_stored or each.kind in kinds}


def _pieces(run: Run, name: str, statements: list[Node]) -> list[Piece]:
    lines = lines_of(run, name)
    starts = {min(part.at.line for part in e.walk(False)): e for e in reversed(statements)}
    starts = starts or dict.fromkeys(range(1, len(lines) + 1), NOTHING)
    return [
        Piece(Location(name, start), lines[start - 1 : end - 1], starts[start])
        for start, end in pairwise([*sorted(starts), len(lines) + 1])
    ]
