"""Adds the imports that an edit's new code needs."""

import ast

import libcst as cst

from gradclinic_worker.edits.rewriting.script import Script, require

_IMPORTS = {
    "math": "import math",
    "deepcopy": "from copy import deepcopy",
    "islice": "from itertools import islice",
    "torch": "import torch",
    "nn": "from torch import nn",
    "F": "import torch.nn.functional as F",
    "checkpoint": "from torch.utils.checkpoint import checkpoint",
    "checkpoint_sequential": "from torch.utils.checkpoint import checkpoint_sequential",
    "partial": "from functools import partial",
}


def add_imports(original: Script, text: str) -> str:
    known = original.names_in(original.module)
    new = {name for name in _IMPORTS.keys() - known if name in text}
    nodes = ast.walk(ast.parse(text)) if new else ()
    new &= {node.id for node in nodes if isinstance(node, ast.Name)}
    needed = [line for name, line in _IMPORTS.items() if name in new]
    if not needed:
        return text
    script = Script(text)
    imports = [
        statement
        for statement in script.module.body
        if isinstance(statement, cst.SimpleStatementLine)
        and isinstance(statement.body[0], cst.Import | cst.ImportFrom)
    ]
    require(imports)
    last = imports[0]
    for statement in imports[1:]:  # of the first block: later ones may come after the edit
        if script.module.body.index(statement) == script.module.body.index(last) + 1:
            last = statement
    script.after[last] += [cst.parse_statement(line) for line in needed]
    return script.changed_text()
