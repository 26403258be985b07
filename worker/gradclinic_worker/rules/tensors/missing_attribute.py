from collections.abc import Iterator

from gradclinic_worker import edits
from gradclinic_worker.analysis.context import Context
from gradclinic_worker.catalog.calls import BEHIND_WRAPPER
from gradclinic_worker.edits import Proposal
from gradclinic_worker.rules.rule import Problem, rule

_BROKEN = """
    import torch

    model = torch.nn.DataParallel(torch.nn.Linear(4, 2))
    print(model.in_features)
"""
_FIXED = _BROKEN.replace("model.in_features", "model.module.in_features")


@rule("missing-attribute", "A module does not have an attribute", _BROKEN, _FIXED)
def check(context: Context) -> Iterator[Problem]:
    """A model, a tensor or torch itself does not have the name that the code asks for. The name may
    be misspelled, or `__init__` may not have set it.

    `DataParallel` and `DistributedDataParallel` keep your model in their attribute `module`, so
    write `model.module.name` for anything that your own class defines.
    """
    if found := context.failed_with(BEHIND_WRAPPER):
        uses = context.outline.on_line(context.error_at).find("attribute", found["name"])
        yield Problem(
            "error",
            context.error_at,
            f"needs `.module` before `.{found['name']}`",
            BEHIND_WRAPPER.title.format_map(found.groupdict()),
            BEHIND_WRAPPER.advice.format_map(found.groupdict()),
            proposals=[
                Proposal("Use the model inside the wrapper", [edits.Wrap(each.value, "{}.module")])
                for each in uses
            ],
        )
