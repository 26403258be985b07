"""Faults that show in the code alone, so they match no message. `fragments/reading/` finds them."""

from dataclasses import replace

from gradclinic_worker.catalog import suspects
from gradclinic_worker.catalog.message import Suspect, TorchMessage

CARRIED_GRAPH = TorchMessage(
    "backward-twice",
    "",
    "`{name}` keeps its graph from one iteration to the next.",
    "The first backward pass frees that graph, so the next one fails. Detach `{name}` after each "
    "backward pass, or give it a new first value. `retain_graph=True` would only replace the error "
    "with a memory leak.",
)
RETAINED_GRAPH = replace(
    CARRIED_GRAPH,
    code="graph-grows",
    advice="With `retain_graph=True`, each backward pass goes through all earlier iterations, and "
    "their weights have changed since then. Detach `{name}` after each backward pass, or give it a "
    "new first value. Then remove `retain_graph=True`.",
)
RETAINED_OVER_A_STEP = replace(RETAINED_GRAPH, code="inplace-modified")
SHARED_GRAPH = TorchMessage(
    "backward-twice",
    "",
    "Two backward calls go through the graph of `{name}`.",
    "The first backward pass frees that graph, so the next one fails. Add the two losses and call "
    "`backward()` once. Or use `{name}.detach()` in the loss that should not train the layers that "
    "compute it.",
)
COMPUTED_ONCE = TorchMessage(
    "backward-twice",
    "",
    "`{name}` is computed once, and more than one backward pass goes through it.",
    "The first backward pass frees that graph, so the next one fails. Compute `{name}` again for "
    "each backward pass. Or use `{name}.detach()` where the layers that compute it should not "
    "train.",
)
CONSTANT_PENALTY = TorchMessage(
    "missing-create-graph",
    "",
    "A gradient goes into the loss, but is computed without `create_graph=True`.",
    "Autograd then treats it as a constant, so that term of the loss trains nothing. "
    "Pass `create_graph=True` to this call.",
)
CUT_GRAPH = TorchMessage(
    "no-grad-path",
    "",
    "The model's output reaches the loss only through a step that has no gradient.",
    "Compute the loss from the output itself, with torch's operations and with gradients switched "
    "on. Setting `requires_grad` on the loss hides the error and trains nothing.",
)
SUMMED_WITH_GRAPH = TorchMessage(
    "graph-grows",
    "",
    "`{name}` keeps the graph of every iteration.",
    "Each tensor that is added to it still has its graph, so memory grows as the loop runs. Add "
    "the tensor's `.item()` or `.detach()` instead.",
)
STORED_WITH_GRAPH = replace(SUMMED_WITH_GRAPH, code="graph-retained")
EVALUATED_WITH_GRAPH = replace(
    STORED_WITH_GRAPH,
    advice=f"{STORED_WITH_GRAPH.advice} Also run the evaluation under `with torch.no_grad():`.",
)
NEVER_CLEARED = TorchMessage(
    "missing-zero-grad",
    "",
    "The loop never clears the gradients.",
    "Backward adds to `.grad`, so each step uses the sum of all gradients so far. To check, print "
    "a weight's `.grad` just before this line. If it is not `None` or zero, call the optimizer's "
    "`zero_grad()` there.",
)
PERHAPS_NEVER_CLEARED = replace(
    NEVER_CLEARED,
    title="If the optimizer is one of torch's own, this loop never clears the gradients.",
)
CLEARED_BEFORE_STEP = TorchMessage(
    "param-not-trained",
    "",
    "The gradients are cleared before the optimizer uses them.",
    "So the step changes no weight. Move this line above the call of `backward()`.",
)
_NOT_SEEN = (
    "What it does not see is not trained, moved or saved with it. To check, print the names in "
    "`named_parameters()`."
)
LOST_WEIGHTS = (
    TorchMessage(
        "param-not-trained",
        "",
        "This constructor never runs, so the module has no layers.",
        "Write `__init__` with two underscores on each side, also after `super()`.",
        suspects=(
            Suspect(
                r"^def (?:_init_|__init|_init__|__int__)\(self",
                "must be spelled `__init__`",
                when=r"^(?![\s\S]*def __init__)[\s\S]*nn\.Module",
            ),
        ),
    ),
    TorchMessage(
        "param-not-trained",
        "",
        "The module does not see the layers in a plain list or dictionary.",
        f"{_NOT_SEEN} Use `nn.ModuleList` or `nn.ModuleDict`.",
        suspects=("listed-layers",),
    ),
    TorchMessage(
        "param-not-trained",
        "",
        "If this call changes the device or the type, the module does not see this weight.",
        f"{_NOT_SEEN} Call `nn.Parameter` last.",
        suspects=(suspects.CONVERTED,),
    ),
)
