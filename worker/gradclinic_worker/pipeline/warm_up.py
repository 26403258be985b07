"""Each kind of parsing once, in the server that forks the calls. It fills their caches."""

from gradclinic_worker.edits.rewriting.editor import rewrite
from gradclinic_worker.fixes.rivals.listing import KINDS, list_rivals
from gradclinic_worker.fragments.preparation import prepare
from gradclinic_worker.source.flattening import flatten

_SCRIPT = """\
# The kinds of syntax that most scripts have.
import torch.nn.functional as F
from torch import nn

class Net(nn.Module):
    def forward(self, x, *more, scale=1.0):
        x += self.layers[0](x[:, None, 1:]) * -scale @ x / 2 ** 2 - 1
        return x, {"all": [each for each in more if not each]}

for step, (x, y) in enumerate(data):
    with torch.no_grad():
        loss = F.mse_loss(nn.Linear(3, 4)(x).view(-1, 4), y)
    if step % 10 == 0 and loss < 1:
        print(f"{step}: {loss:.2f}")
"""
_EDITS: list[dict[str, object]] = [
    {"action": "out_of_place", "line": 7, "span": [7, 8, 7, 69]},
    {"action": "wrap_name", "line": 12, "name": "x", "template": "{}.clone()"},
    {"action": "insert", "line": 12, "side": "loop-end", "statement": "x = x.detach()"},
]
_LINES = list(range(1, _SCRIPT.count("\n") + 1))
_CLUES = {"lines": _LINES, "scopes": {"lines": _LINES, "locals": {}, "globals": {}}}


def run() -> None:
    prepare(_SCRIPT, [], [], in_full=True)
    flatten([_SCRIPT])
    rewrite({"": _SCRIPT}, [[{**edit, "file": ""}] for edit in _EDITS])
    list_rivals(_SCRIPT, list(KINDS), {**_CLUES, "conflicts": [(3, 4)]}, [_SCRIPT])
