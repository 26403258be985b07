"""The parsed Python files of a project. Rules ask it where to edit, and never search the text."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import count

from pydantic import TypeAdapter, ValidationError

from gradclinic_worker.model.location import Location, Span
from gradclinic_worker.source.nodes import NOTHING, Code, Kind, Node, first
from gradclinic_worker.trace.fact import StackFact

_Row = tuple[int, Kind, str, str, str, bool, bool, Span]
_FILES = TypeAdapter(list[list[_Row]])


class Outline(Code):
    def __init__(self, texts: Mapping[str, str], flatten: Callable[[list[str]], object]) -> None:
        """`flatten` runs `flattening.flatten` in the sandbox. Most runs never need it."""
        self._texts = texts
        self._flatten = flatten

    @cached_property
    def statements(self) -> list[Node]:
        return [each for each in self._all if each.is_statement]

    def statements_at(self, at: Location) -> list[Node]:
        """Those that the line is a part of. A loop or a function has only its first lines."""
        return self._by_line.get(at, []) if at else []

    def statement_at(self, at: Location) -> Node:
        """For `if a: b` on one line, it is `b`."""
        found = self.statements_at(at)
        return first([each for each in found if not each.part("body")] or found[::-1])

    def on_line(self, at: Location) -> Code:
        """With the rest of a statement that takes several lines."""
        return Code(node for each in self.statements_at(at) for node in each.walk(False))

    def expression_at(self, stack: StackFact) -> Node:
        """The one that was running. In a chain of calls, a span may start at the last name."""
        if (span := stack.span) is None:
            return NOTHING
        nodes = (each for each in self.on_line(stack.at).find(None) if each.span[2:] == span[2:])
        ending = [each for each in nodes if each.kind in ("call", "item", "operation")]
        return first([each for each in ending if each.span == span] or ending[::-1])

    def scope_at(self, at: Location) -> Node:
        return self.statement_at(at).scope

    def function_around(self, at: Location) -> str:
        """Its name. Empty at the top level."""
        return self.scope_at(at).word

    def assigned_on(self, at: Location) -> str | None:
        """The variable that the line's statement assigns, if it is only one."""
        statement = self.statement_at(at)
        target = statement.target if statement.kind == "assignment" else NOTHING
        if target.kind == "tuple" and len(target.children) == 1:
            target = target.children[0]
        return target.name if target.name and "[" not in target.name else None

    def imports(self, *libraries: str) -> bool:
        return bool(self.find("import", *(f"*{each}*" for each in libraries)))

    def unused_name(self, word: str) -> str:
        """For a variable that an edit adds, which must not replace one of the script's own."""
        names = (f"{word}_{number}" if number > 1 else word for number in count(1))
        return next(name for name in names if not self.find("name", name))

    def may_have(self, word: str) -> bool:
        """A word that is nowhere in the text is in no node. Asking this spares the parsing."""
        return any(all(each in text for each in word.split("*")) for text in self._texts.values())

    def _candidates(self, words: Sequence[str]) -> Sequence[Node]:
        are_names = words and all(each.replace("*", "").isidentifier() for each in words)
        return [] if are_names and not any(map(self.may_have, words)) else self._all

    @cached_property
    def _all(self) -> list[Node]:
        try:
            files = _FILES.validate_python(self._flatten(list(self._texts.values())))
        except ValidationError:  # the parser crashed, or the files are too large
            return []
        nodes = [
            node
            for (name, text), rows in zip(self._texts.items(), files, strict=False)
            for node in _nodes_of(name, text, rows)
        ]
        for number, statement in enumerate(each for each in nodes if each.is_statement):
            statement.number = number
        return nodes

    @cached_property
    def _by_line(self) -> dict[Location, list[Node]]:
        found = defaultdict(list)
        for statement in self.statements:
            own = list(statement.walk(False))
            # Parts without a place of their own, such as a list of parameters, have their parent's.
            parts = [each for each in own if each.span != statement.span]
            start = min(each.span[0] for each in own)
            end = max((each.span[2] for each in parts), default=start)
            end = end if statement.part("body") else statement.span[2]
            for line in range(start, min(end, start + 10_000) + 1):
                found[Location(statement.at.file, line)].append(statement)
        return found


def _nodes_of(file: str, source: str, rows: list[_Row]) -> list[Node]:
    lines, nodes = source.encode(errors="replace").split(b"\n"), list[Node]()
    for parent, kind, role, word, text, is_statement, is_stored, span in rows:
        node = Node(nodes[parent] if 0 <= parent < len(nodes) else None, lines)
        node.kind, node.role, node.word, node.text = kind, role, word, text
        node.is_statement, node.is_stored = is_statement, is_stored
        node.span, node.at = span, Location(file, span[0])
        if node.parent:
            node.parent.children.append(node)
        nodes.append(node)
    return nodes
