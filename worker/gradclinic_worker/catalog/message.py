"""One kind of message, and what to tell someone who has met it."""

import re
from dataclasses import dataclass
from typing import Literal

Search = Literal[
    "cuts",
    "dropped-moves",
    "early-steps",
    "grad-before-backward",
    "leaf-writes",
    "listed-layers",
    "missing-returns",
    "missing-super",
    "misspelled-methods",
    "overwrites",
    "piled-models",
    "plain-weights",
    "reassigned-leaves",
    "reused-results",
    "unmoved",
    "whole-cuts",
]
"""A search for a cause that needs more than one statement. See `fragments/reading/searches.py`."""


@dataclass(frozen=True)
class Wording:
    pattern: str

    def search(self, text: str) -> re.Match[str] | None:
        return _search(self.pattern, text)


@dataclass(frozen=True)
class Suspect:
    """A statement that often causes a message, for code that cannot be run."""

    pattern: str
    """For the code as `ast.unparse` writes it, with known sizes worked out. `<name>` stands for a
    named group of the message."""
    label: str
    when: str = ""
    """Only if the message has these words. For a complaint, the code must have them."""
    must_lead_there: bool = True
    """If the failing line is known, the statement must be one that this line depends on."""


@dataclass(frozen=True)
class TorchMessage:
    code: str
    """Of the rule that explains it."""
    pattern: str
    """Its named groups are filled into the title and the advice."""
    title: str
    advice: str
    history: str = ""
    """What changed between versions of torch."""
    type: str = "RuntimeError"
    """For a post that quotes the message alone."""
    stands_apart: bool = False
    """It shares its code with other messages, but is not another wording of them."""
    suspects: tuple[Suspect | Search, ...] = ()
    """Where to look for the cause, the most likely first."""
    raised_by: str = ""
    """A pattern like a suspect's for the failing line, for a post that shows no frames."""
    needs: str = ""
    """Any Python code can raise it. It has this meaning only if the code matches this pattern."""

    def search(self, text: str) -> re.Match[str] | None:
        return _search(self.pattern, text)

    def is_like(self, other: "TorchMessage") -> bool:
        """The same rule explains both."""
        return self.code == other.code


def _search(pattern: str, text: str) -> re.Match[str] | None:
    """A post may have broken the message's lines, or changed its `x` or its quotes."""
    return re.search(pattern, " ".join(text.split()).translate(_PLAIN))


_PLAIN = str.maketrans("\xd7\u2018\u2019\u201c\u201d", "x''\"\"")
