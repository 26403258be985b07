"""The lines of a program by their text, as an edit changes their numbers."""

import re
from collections import Counter

from gradclinic_worker.source.project import Project

_STRING_OR_COMMENT = re.compile(r"""("[^"\n]*"|'[^'\n]*')|#.*""")


def changes(old: Project, new: Project) -> tuple[Counter[str], Counter[str]]:
    """The lines that were added, and those that were removed. A moved line is neither."""
    before, after = statements(old), statements(new)
    return after - before, before - after


def only_reorders(old: Project, new: Project) -> bool:
    """Within its lines, as when two arguments change places."""
    added, removed = (sorted("".join(each.elements())) for each in changes(old, new))
    return bool(added) and added == removed


def statements(project: Project) -> Counter[str]:
    """Other scripts in the same folder do not count."""
    return Counter(filter(None, map(plain, project.imported_text.split("\n"))))


def plain(line: str) -> str:
    return _STRING_OR_COMMENT.sub(r"\1", line).strip()
