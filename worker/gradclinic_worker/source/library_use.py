"""What a project's text shows of its use of libraries. It is searched, never parsed."""

import re
from collections.abc import Mapping

from gradclinic_worker.sandbox.inside.libraries import HEAVY
from gradclinic_worker.source.cuda_use import mentions

_IMPORT = re.compile(rb"(?:^|;)[ \t]*(?:from[ \t]+(\w+)|import[ \t]+([\w \t.,]+))", re.MULTILINE)
_IMPORTS_PYPLOT = re.compile(rb"import [^\n]{0,200}pyplot|pyplot import")
_COMPILES = re.compile(rb"^[^#\n]*?(torch\.compile\b|torch_compile ?= ?True)", re.MULTILINE)
_ASKS_FOR_WORKERS = re.compile(rb"num_workers(?!\s*=\s*0\b)")
_ASKS_FOR_FULL_GRAPH = re.compile(rb"fullgraph(?!\s*=\s*False)")
# The libraries read these as they are imported, so a script that sets one must import them itself.
_SETS_A_CACHE = re.compile(
    rb"""environ(?:\[|\.setdefault\()["'](?:HF_HOME|\w*(?:HF|HUB|TRANSFORMERS)\w*_CACHE)\b"""
)


def heavy_libraries(files: Mapping[str, bytes]) -> list[str]:
    """Those that may be imported ahead of the script."""
    sources = [data for name, data in files.items() if name.endswith(".py")]
    if any(_SETS_A_CACHE.search(source) for source in sources):
        return []
    imported = {
        module.strip().partition(b" ")[0].partition(b".")[0].decode()
        for source in sources
        for origin, listed in _IMPORT.findall(source)
        for module in (origin or listed).split(b",")
    }
    if any(_COMPILES.search(source) for source in sources):
        imported.add("torch.compile")
    if not any(_IMPORTS_PYPLOT.search(source) for source in sources):
        imported.discard("matplotlib")  # a script that forgets this import must fail
    return sorted(imported & HEAVY.keys())


def asks_for_workers(files: Mapping[str, bytes]) -> bool:
    return mentions(files, _ASKS_FOR_WORKERS)


def asks_for_full_graph(files: Mapping[str, bytes]) -> bool:
    return mentions(files, _ASKS_FOR_FULL_GRAPH)
