"""Edits of where a layer is made."""

from collections.abc import Iterable

from gradclinic_worker.fixes import edits
from gradclinic_worker.fixes.edits import Proposal
from gradclinic_worker.rules import tracing
from gradclinic_worker.trace.lineage import Step


def made_once(parameters: Iterable[Step]) -> list[Proposal]:
    """For the parameters of one layer. Its weight tells the sizes that it was made with."""
    weight = max(map(tracing.birth_of, parameters), key=lambda step: len(step.shape or ()))
    sizes = (weight.shape or [])[:2]
    if (weight.layer or "").startswith(("Linear", "Conv1", "Conv2", "Conv3")):
        sizes.reverse()
    elif weight.layer != "Embedding" and len(sizes) > 1:
        sizes = []
    edit = edits.make_in_constructor(weight.stack, sizes)
    return [Proposal("Make the layer once, in `__init__`", [edit], "nothing", may_cut=True)]
