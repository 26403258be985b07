"""The pieces of a parsed file, and the questions that rules ask about them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import pairwise
from typing import Literal

from gradclinic_worker.model.location import NOWHERE, Location, Span

Kind = Literal[
    "assignment",
    "attribute",
    "break",
    "call",
    "class",
    "comparison",
    "constant",
    "continue",
    "def",
    "dict",
    "except",
    "expression",
    "for",
    "if",
    "import",
    "item",
    "keyword",
    "list",
    "module",
    "name",
    "operation",
    "other",
    "parameter",
    "return",
    "slice",
    "text",
    "try",
    "tuple",
    "while",
    "with",
]
"""An `expression` is a statement that only computes a value. An `item` is `a[b]`."""

LOOPS = ("for", "while")
_BRACKETED = ("call", "dict", "list", "tuple")


class Code:
    """Some nodes, to be asked what is among them. A word may hold `*`, as in `*Tensor`."""

    def __init__(self, nodes: Iterable["Node"] = ()) -> None:
        self._nodes = list(nodes)

    def find(self, kind: Kind | None, *words: str) -> list["Node"]:
        """In the order of the text. Without words, all of that kind."""
        return [
            node
            for node in self._candidates(words)
            if kind in (None, node.kind) and (not words or node.is_called(*words))
        ]

    def has(self, *words: str) -> bool:
        """As a name, an attribute, a keyword or an import. Comments and strings do not count."""
        return bool(self.find(None, *words))

    def strings(self, *words: str) -> list["Node"]:
        """Such as the key in `batch["labels"]`. Docstrings do not count."""
        texts = (each for each in self._candidates(words) if each.kind == "text")
        return [e for e in texts if _matches(e.text, words) and e.parent.kind != "expression"]

    def mentions(self, *words: str) -> bool:
        """As a name or as a string, as both `torch.inf` and `float("inf")` do."""
        return self.has(*words) or bool(self.strings(*words))

    def calls(self, *words: str, on: str | None = None) -> list["Node"]:
        """`calls("step", on="optimizer")` finds `optimizer.step()`."""
        return [each for each in self.find("call", *words) if on in (None, each.receiver.name)]

    def not_called(self, method: str) -> list["Node"]:
        """Statements such as `loss.backward`, which lack their `()`."""
        return [each for each in self.find("attribute", method) if each.parent.kind == "expression"]

    def uses(self, name: str) -> list["Node"]:
        """Where a variable such as `loss` or `self.state` is read or written."""
        word = [] if name.endswith("]") else [name.rpartition(".")[2]]
        return [each for each in self.find(None, *word) if name and each.name == name]

    def assignments(self, name: str | None = None) -> list["Node"]:
        if name is None:
            return self.find("assignment")
        targets = (each for each in self.uses(name) if each.role == "target")
        return [each.parent for each in targets if each.parent.kind == "assignment"]

    def _candidates(self, words: Sequence[str]) -> Sequence["Node"]:
        return self._nodes


class Node(Code):
    """A statement or a part of one. As `Code` it covers its parts, but no statement in its body.

    A part that is not there is `NOTHING`, which is false, so that questions can be chained.
    """

    kind: Kind = "other"
    word = ""
    """A name, an attribute, the name that is called or defined, an operator or a constant."""
    text = ""
    """What a short, plain string says, or the name after an import's `as`."""
    role = ""
    """Its field in the parent, as the `ast` module names it, such as `body` or `value`."""
    is_statement = False
    is_stored = False
    """It is assigned to."""
    span: Span = (0, 0, 0, 0)
    at = NOWHERE
    number = 0
    """Of a statement: how many statements of the outline come before it."""

    def __init__(self, parent: "Node | None" = None, lines: Sequence[bytes] = ()) -> None:
        self._parent = parent
        self._lines = lines
        self.children: list[Node] = []

    def __bool__(self) -> bool:
        return self is not NOTHING

    def is_called(self, *words: str) -> bool:
        return _matches(self.word, words)

    def is_like(self, other: "Node") -> bool:
        """The same code, however it is laid out."""
        mine, theirs = (
            [(n.kind, n.word, n.text, n is not each and n.role) for n in each.walk()]
            for each in (self, other)
        )
        return mine == theirs

    # ---- Its text

    @property
    def code(self) -> str:
        """As the user wrote it, to be quoted in an edit."""
        return self.code_with({})

    @property
    def operand_code(self) -> str:
        """In brackets, if an operator or a method beside it would otherwise take it apart."""
        is_loose = self.kind in ("comparison", "operation", "other") and self.integer is None
        return f"({self.code})" if is_loose else self.code

    def code_with(self, replacements: Mapping["Node", str]) -> str:
        """Its code, with new code in place of some of its parts. They must not overlap."""
        text, start = "", self.span[:2]
        for part in sorted(replacements, key=lambda each: each.span):
            text += self._text_between(*start, *part.span[:2]) + replacements[part]
            start = part.span[2:]
        text += self._text_between(*start, *self.span[2:])
        needs_brackets = "\n" in text and not (self.is_statement or self.kind in _BRACKETED)
        return f"({text})" if needs_brackets else text

    def _text_between(self, line: int, column: int, end_line: int, end_column: int) -> str:
        lines = list(self._lines[line - 1 : end_line]) or [b""]
        lines[-1] = lines[-1][:end_column]
        return b"\n".join(lines)[column:].decode(errors="replace")

    @cached_property
    def name(self) -> str:
        """`loss`, `self.layers[0]` or `stats['loss']`. Empty for any other kind of expression."""
        if self.kind == "name":
            return self.word
        owner = self.value.name if self.kind in ("attribute", "item") else ""
        if owner and self.kind == "item":
            return f"{owner}[{self.part('slice').code}]".replace('"', "'")
        return owner and f"{owner}.{self.word}"

    # ---- Its parts

    def parts(self, role: str) -> list["Node"]:
        return [each for each in self.children if each.role == role]

    def part(self, role: str) -> "Node":
        return first(self.parts(role))

    @property
    def value(self) -> "Node":
        """What is assigned or returned, or what an attribute or item is taken from."""
        return self.part("value")

    @property
    def target(self) -> "Node":
        return self.part("target")

    @property
    def callee(self) -> str:
        """`torch.zeros` for `torch.zeros(3)`."""
        return self.part("func").name

    @property
    def receiver(self) -> "Node":
        """`a.b` for `a.b.c()`."""
        return self.part("func").value

    @property
    def arguments(self) -> list["Node"]:
        """Those without a keyword."""
        return self.parts("args")

    def keyword(self, name: str) -> "Node":
        return first(each.value for each in self.parts("keywords") if each.word == name)

    @property
    def integer(self) -> int | None:
        """Of a whole number that is written out, such as `2` or `-1`."""
        is_negative = self.word == "-" and not self.part("left")
        digits = self.part("operand").word if is_negative else self.word
        return int(digits) * (-1 if is_negative else 1) if digits.isdecimal() else None

    @property
    def entries(self) -> dict["Node", "Node"]:
        """Of a dict: each value, with its key. A value after `**` has none."""
        parts = sorted(self.children, key=lambda each: each.span)
        return {value: key for key, value in pairwise(parts) if key.role in ("keys", "key")}

    @property
    def update(self) -> tuple[str, "Node"]:
        """`("+", b)` for both `a += b` and `a = a + b`. Else an empty operator."""
        if self.kind == "assignment" and self.word:
            return self.word, self.value
        is_of_itself = self.target.name and self.value.part("left").name == self.target.name
        if self.kind == "assignment" and self.value.kind == "operation" and is_of_itself:
            return self.value.word, self.value.part("right")
        return "", NOTHING

    def walk(self, into_bodies: bool = True) -> Iterator["Node"]:
        pending = [self]
        while pending:
            yield (node := pending.pop())
            pending += (
                each for each in node.children[::-1] if into_bodies or not each.is_statement
            )

    @property
    def whole(self) -> Code:
        """With the statements in its body."""
        return Code(self.walk())

    def _candidates(self, words: Sequence[str]) -> Sequence["Node"]:
        return list(self.walk(into_bodies=False)) if self else []

    # ---- What is around it

    @property
    def parent(self) -> "Node":
        return self._parent or NOTHING

    def ancestors(self) -> Iterator["Node"]:
        node = self
        while node := node.parent:
            yield node

    @property
    def statement(self) -> "Node":
        return first(each for each in (self, *self.ancestors()) if each.is_statement)

    @property
    def siblings(self) -> list["Node"]:
        """The statements of its block, itself included."""
        return self.statement.parent.parts(self.statement.role)

    @property
    def blocks(self) -> list["Node"]:
        """The statements whose bodies it is in, innermost first."""
        return [each for each in self.statement.ancestors() if each.is_statement]

    @property
    def scope(self) -> "Node":
        """The function around it, or else its file. A file has no `word`."""
        return first(each for each in self.ancestors() if each.kind in ("def", "module"))

    @property
    def loop(self) -> "Node":
        """The innermost around it, within its own function."""
        block = first(each for each in self.blocks if each.kind in (*LOOPS, "def"))
        return block if block.kind in LOOPS else NOTHING

    @property
    def is_in_loop(self) -> bool:
        return any(each.kind in LOOPS for each in self.blocks)

    def covers(self, at: Location) -> bool:
        return at.file == self.at.file and self.span[0] <= at.line <= self.span[2]


NOTHING = Node()


def _matches(word: str, patterns: Iterable[str]) -> bool:
    """A lone `*` is the operator."""
    return any(word == e or (len(e) > 1 and "*" in e and fnmatchcase(word, e)) for e in patterns)


def first(nodes: Iterable[Node]) -> Node:
    return next(iter(nodes), NOTHING)
