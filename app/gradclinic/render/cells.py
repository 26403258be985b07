"""A report counts the lines of a whole notebook. This names them by cell, as `cell 3:2`."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby, pairwise
from typing import Any

from gradclinic.render.hunks import file_diffs
from gradclinic_worker.model.report import Report

Cells = Mapping[str, Sequence[str]]
"""The lines of each cell by its name, in the order of the report's source."""

_LINE = re.compile(r"\b[Ll]ine (\d+)\b(?! of \S+\.py)")
_HUNK = re.compile(r"@@ -(\d+)")
# A diff may show a change of the first of several equal lines as a removal of the last.
_AMONG_EQUAL_LINES = re.compile(r"^((?:\+.*\n)+)( (.*\n)(?: \3)*)-\3", re.MULTILINE)
# The script's own words, an edit with lines of its own, and pictures that text does not show.
_KEPT = {
    "source",
    "stdout",
    "stderr",
    "code",
    "files",
    "message",
    "candidate",
    "graph",
    "walkthrough",
}


def with_cell_places(report: Report) -> Report:
    """Any report but that of a notebook stays as it is."""
    source = report.source
    if not source.cells:
        return report
    lines = source.text.removesuffix("\n").split("\n")
    bounds = pairwise([*(cell.first_line - 1 for cell in source.cells), len(lines)])
    pairs = zip(source.cells, bounds, strict=True)
    return by_cell(report, {f"cell {cell.number}": lines[a:b] for cell, (a, b) in pairs})


def by_cell(report: Report, cells: Cells) -> Report:
    """Each cell becomes a further file."""
    places = _places(cells)

    def renamed(part: Any, key: str = "") -> Any:
        if key in _KEPT:
            return part
        if key == "diff":
            return _diff_by_cell(part, report.source.name, places)
        if isinstance(part, str):
            return _in_words(part, places)
        if isinstance(part, list):
            return [renamed(item) for item in part]
        if not isinstance(part, dict):
            return part
        fields = {name: renamed(value, name) for name, value in part.items()}
        for file, line in (("file", "line"), ("peak_file", "peak_line")):
            if file in part and part[file] in (None, report.source.name) and part.get(line):
                fields[file], fields[line] = _place(part[line], places)
        return fields

    shown = Report.model_validate(renamed(report.model_dump()))
    shown.source.files |= {name: "\n".join(lines) for name, lines in cells.items()}
    shown.source.cells = []
    return shown


def in_words(text: str, cells: Cells) -> str:
    return _in_words(text, _places(cells))


def _places(cells: Cells) -> list[tuple[str, int]]:
    return [(name, at + 1) for name, lines in cells.items() for at in range(len(lines))] or [
        ("", 1)
    ]


def _in_words(text: str, places: Sequence[tuple[str, int]]) -> str:
    return _LINE.sub(lambda found: "{}:{}".format(*_place(int(found[1]), places)), text)


def _place(line: int, places: Sequence[tuple[str, int]]) -> tuple[str, int]:
    return places[min(max(line, 1), len(places)) - 1]


def _diff_by_cell(diff: str, script_name: str, places: Sequence[tuple[str, int]]) -> str:
    return "\n".join(
        row
        for name, rows in file_diffs(_AMONG_EQUAL_LINES.sub(r"-\3\1\2", diff))
        for row in (
            _rows_by_cell(rows, places) if name == script_name else [f"@@ {name} @@", *rows]
        )
    )


def _rows_by_cell(diff: list[str], places: Sequence[tuple[str, int]]) -> Iterator[str]:
    """Each changed cell under its name, without the lines of the cells around it."""
    rows: list[tuple[int, str, str]] = []
    hunk = line = 0
    for row in diff:
        if start := _HUNK.match(row):
            hunk, line = hunk + 1, int(start[1]) - 1
            continue
        line += row.startswith((" ", "-"))
        rows.append((hunk, _place(line, places)[0], row))
    for (_, cell), group in groupby(rows, lambda each: each[:2]):
        texts = [row for *_, row in group]
        if any(text.startswith(("+", "-")) for text in texts):
            yield from (f"@@ {cell} @@", *texts)
