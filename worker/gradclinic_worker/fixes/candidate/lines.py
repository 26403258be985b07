"""The lines of a program by their text, as an edit changes their numbers."""

import re
from collections import Counter

from gradclinic_worker.intake.program import Program
from gradclinic_worker.probe.spots import SPOTS_PER_FILE

_STRING_OR_COMMENT = re.compile(r"""("[^"\n]*"|'[^'\n]*')|#.*""")


def changes(old: Program, new: Program) -> tuple[Counter[str], Counter[str]]:
    """The lines that were added, and those that were removed. A moved line is neither."""
    before, after = statements(old), statements(new)
    return after - before, before - after


def only_reorders(old: Program, new: Program) -> bool:
    """Within its lines, as when two arguments change places."""
    added, removed = (sorted("".join(each.elements())) for each in changes(old, new))
    return bool(added) and added == removed


def statements(program: Program) -> Counter[str]:
    spots = (
        index * SPOTS_PER_FILE + line
        for index, (name, data) in enumerate(program.files.items())
        if name.endswith(".py")
        for line in range(1, data.count(b"\n") + 2)
    )
    return Counter(filter(None, (plain(program.line_text(spot)) for spot in spots)))


def plain(line: str) -> str:
    return _STRING_OR_COMMENT.sub(r"\1", line).strip()
