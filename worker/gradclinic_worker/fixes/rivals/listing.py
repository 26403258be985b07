"""What the worker calls in the sandbox."""

import ast
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from gradclinic_worker.edits import penalties
from gradclinic_worker.fixes.rivals import casts, layout, names, order, settings, sizes
from gradclinic_worker.fixes.rivals.source import Rival, Source, spliced
from gradclinic_worker.fixes.rivals.unused_names import UnusedName, UnusedNames

KINDS: dict[str, Callable[[Source], Iterator[Rival]]] = {
    "order": order.swaps,
    "names": names.other_names,
    "casts": casts.other_types,
    "sizes": sizes.other_sizes,
    "settings": settings.other_settings,
    "layout": layout.other_layouts,
}
_MAX_RIVALS = 1500
# The call has 10 s, and this much takes about half of that.
_MAX_CHARACTERS_READ = 1_500_000


def list_rivals(
    text: str, kinds: list[str], clues: dict[str, Any], proposed: list[str]
) -> dict[str, Any]:
    """The rivals, and what is unused after each of them and after each text that is `proposed`."""
    source = Source(text, clues)
    unused_names = UnusedNames(text)
    before = unused_names.after()
    unchanged = _unused(before, before)
    variables = _words(map(ast.unparse, _setters(source.tree)))
    found = sorted(
        (each for kind in kinds for each in KINDS[kind](source)), key=lambda r: r.penalty
    )
    rivals: list[dict[str, object]] = []
    seen, cut_at_penalty = {hash(text)}, None
    for rival in found:
        if len(rivals) == _MAX_RIVALS or unused_names.characters_read > _MAX_CHARACTERS_READ:
            cut_at_penalty = rival.penalty
            break
        if (edited := hash(spliced(text, rival.splices))) in seen:
            continue
        seen.add(edited)
        old = _words(source.data[start:end].decode() for start, end, _ in rival.splices)
        new = _words(each for *_, each in rival.splices)
        unused = unchanged
        if any(old[name] != new[name] for name in old | new if name in variables):
            try:
                unused = _unused(before, unused_names.after(rival.splices))
            except SyntaxError:
                continue
        rivals.append({"rival": vars(rival), "unused": unused})
    return {
        "rivals": rivals,
        "proposed": [_unused(before, UnusedNames(each).after()) for each in proposed],
        "cut_at_penalty": cut_at_penalty,
    }


def _unused(before: list[UnusedName], after: list[UnusedName]) -> dict[str, object]:
    old, new = (Counter((each.name, each.kind) for each in found) for found in (before, after))
    used, unused = old - new, new - old

    return {
        "penalty": sum(penalties.LEAVES_UNUSED[kind] for _, kind in unused)
        - sum(penalties.PUTS_TO_USE[kind] for _, kind in used),
        "now_used": [name for name, _ in used],
        "now_unused": [name for name, _ in unused],
        "variables": [each.name for each in after if each.kind != "unpacked"],
    }


def _setters(tree: ast.AST) -> Iterator[ast.AST]:
    for node in ast.walk(tree):
        if isinstance(node, ast.arg) or isinstance(getattr(node, "ctx", None), ast.Store):
            yield node


def _words(texts: Iterable[str]) -> Counter[str]:
    return Counter(word for text in texts for word in re.findall(r"\w+", text))
