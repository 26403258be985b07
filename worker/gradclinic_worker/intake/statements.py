"""Sorts the lines of a post into statements, comments, broken code and everything else."""

import ast
import keyword
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal

from gradclinic_worker.intake.syntax_repairs import REPAIRS, STRING_OR_COMMENT, plain_typography
from gradclinic_worker.source.draft import Change, Line, indent_of, parse

Kind = Literal["code", "broken", "comment", "blank", "other", "output"]
"""`output` is what a session printed: unlike `other`, it does not end a block."""

_TOKEN = re.compile(r"""\#.*|\"\"\"|'''|"(?:[^"\\]|\\.)*+"?|'(?:[^'\\]|\\.)*+'?|[][(){}]""")
_STRING_ENDS = {
    quotes: re.compile(rf"(?:[^\\{quotes[0]}]|\\.|(?!{quotes}){quotes[0]})*+{quotes}")
    for quotes in ('"""', "'''")
}
# What has to stand before and after a clause for it to parse alone.
_SETTINGS = {
    "elif": ("if _: pass\n", ""),
    "else": ("if _: pass\n", ""),
    "except": ("try: pass\n", ""),
    "finally": ("try: pass\n", ""),
    "try": ("", "\nfinally: pass"),
    "@": ("", "\ndef _(): pass"),
}
_FIRST_WORD = re.compile(r"\w+|@|")
_LOOKS_LIKE_CODE = re.compile(
    r"(?:def|class) \w+ *[(:]|(?:import|from) [\w.]+(?:$|,| as | import)|for [\w, ()]+ in \S"
    r"|(?:if|elif|while|with) .*[(=<>.].*[:)\w]$|(?:else|try)$|return .*[(\[]"
    r"|[a-z_][\w.\[\], ]*+[-+*/]?=(?!=)|(?:print|[a-z_]\w*+(?:\.\w++)++)\("
)
_LOOKS_LIKE_OUTPUT = re.compile(r"=<|(?<![\w.])(?:tensor|array)\(|^[^(\[]*= *[-+\d.e]+[,;\s]+\w")
_WORD_PAIR = re.compile(r"\b([A-Za-z]\w*+)[,.]?(?= +([A-Za-z]+)\b)")
_WORD_AFTER_CALL = re.compile(r"\),? +([a-z]+)(?:[ :,]|\.?$)(?! *=)")
_MAX_REPAIRED_CHARACTERS = 4000
_MAX_FRUITLESS_LINES = 50_000


@dataclass
class Statement:
    """A logical line: a simple statement, or the header of a compound one."""

    kind: Kind
    lines: list[Line]
    tree: ast.Module | None = None
    opens_block: bool = False
    changes: list[Change] = field(default_factory=list)

    @property
    def indent(self) -> str:
        return indent_of(self.lines[0].text)

    @property
    def text(self) -> str:
        return "\n".join(line.text for line in self.lines).strip()


class Scanner:
    def __init__(self) -> None:
        # Every unclosed bracket is followed to the end of the text, which would be quadratic.
        self._fruitless_lines = 0

    def scan(self, lines: list[Line]) -> list[Statement]:
        raw = [line.text for line in lines]
        plain = [plain_typography(text) for text in raw]
        statements: list[Statement] = []
        start = 0
        while start < len(lines):
            statements.append(self._statement_at(start, lines, raw, plain))
            start += len(statements[-1].lines)
        return statements

    def _statement_at(
        self, start: int, lines: list[Line], raw: list[str], plain: list[str]
    ) -> Statement:
        first = plain[start].strip()
        if not first or first.startswith("#"):
            return Statement("comment" if first else "blank", [lines[start].holding(plain[start])])
        own = lines[start : self._end_of(raw, start)]
        if parsed := _parse_clause("\n".join(line.text for line in own).lstrip(" \t")):
            return Statement("code", own, *parsed)
        end = self._end_of(plain, start)
        indent, text = indent_of(plain[start]), "\n".join(plain[start:end]).lstrip(" \t")
        repaired, descriptions = _repair(text)
        texts = (indent + repaired).split("\n")
        if len(texts) == end - start and (parsed := _parse_clause(repaired)):
            changes = [Change(lines[start].origin, each) for each in descriptions]
            if raw[start:end] != plain[start:end]:
                changes.append(Change(None, "Straightened quotes, and removed stray characters."))
            return Statement(
                "code", list(map(Line.holding, lines[start:end], texts)), *parsed, changes
            )
        self._fruitless_lines += end - start - 1
        line = lines[start].holding(plain[start])
        return Statement("broken" if _is_meant_as_code(first) else "other", [line])

    def _end_of(self, texts: Sequence[str], start: int) -> int:
        """Just after the line that closes the brackets and strings opened at `start`."""
        depth, quotes = 0, ""
        last = len(texts) if self._fruitless_lines < _MAX_FRUITLESS_LINES else start + 1
        for index in range(start, last):
            text, position = texts[index], 0
            while token := (_STRING_ENDS[quotes].match if quotes else _TOKEN.search)(
                text, position
            ):
                position = token.end()
                if quotes or token[0] in _STRING_ENDS:
                    quotes = "" if quotes else token[0]
                else:
                    depth += (token[0] in ("(", "[", "{")) - (token[0] in (")", "]", "}"))
            if depth <= 0 and not quotes and not text.endswith("\\"):
                return index + 1
        self._fruitless_lines += last - start
        return start + 1


@lru_cache(maxsize=256)
def _parse_clause(text: str) -> tuple[ast.Module, bool] | None:
    """The tree, and whether the clause is a header that an indented block has to follow."""
    word = _FIRST_WORD.findall(text[:10])[0]
    before, after = _SETTINGS.get(word, ("", ""))
    if tree := parse(before + text + after):
        return tree, False
    if ":" not in text:
        return None
    if word == "case":
        before = "match _:\n "
    body = "\n  case _: pass" if word == "match" else "\n  pass"
    tree = parse(before + text + body + after)
    return (tree, True) if tree else None


def _repair(text: str) -> tuple[str, list[str]]:
    descriptions: list[str] = []
    if len(text) <= _MAX_REPAIRED_CHARACTERS and not _parse_clause(text):
        for description, repair in REPAIRS:
            if (repaired := repair(text)) != text:
                text = repaired
                descriptions.append(description)
                if _parse_clause(text):
                    break
    return text, descriptions


def _is_meant_as_code(text: str) -> bool:
    code = re.sub(STRING_OR_COMMENT, "''", text[:400].partition("  #")[0]).rstrip()
    if not _LOOKS_LIKE_CODE.match(code) or _LOOKS_LIKE_OUTPUT.search(code):
        return False
    if (word := _WORD_AFTER_CALL.search(code)) and not keyword.iskeyword(word[1]):
        return False  # as in "loss.backward() says: ..."
    return not any(
        not keyword.iskeyword(pair[1]) and not keyword.iskeyword(pair[2]) and "," not in pair[0]
        for pair in _WORD_PAIR.finditer(code)
    )
