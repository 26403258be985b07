from collections.abc import Iterator

from gradclinic_worker.analysis.context import Context
from gradclinic_worker.rules.libraries import accumulation, arguments, model_inputs
from gradclinic_worker.rules.rule import Problem, rule

_BROKEN = """
    import torch

    recurrent, head = torch.nn.GRU(3, 8), torch.nn.Linear(8, 1)
    output = recurrent(torch.randn(5, 3))
    print(head(output))
"""
_FIXED = _BROKEN.replace("output =", "output, state =")


@rule(
    "wrong-argument",
    "A call gets an argument that it does not take",
    _BROKEN,
    _FIXED,
    finders=[
        accumulation.backward_without_scale,
        arguments.refused,
        model_inputs.no_attention_mask,
        model_inputs.column_dropped,
    ],
)
def check(context: Context) -> Iterator[Problem]:
    """A function or a layer is called with too many or too few arguments, with a keyword that it
    does not know, or with the wrong kind of value. Often it gets a tuple, a list, a NumPy array or
    `None` where it needs a tensor.

    Print the `type` of each argument, and compare the call with the function's documentation.
    """
    yield from ()  # the message says all that is known, so the catalog gives the finding
