from collections.abc import Iterator

from gradclinic_worker import edits
from gradclinic_worker.analysis.context import Context
from gradclinic_worker.catalog.distributed import READY_TWICE
from gradclinic_worker.edits import Proposal
from gradclinic_worker.rules.distributed import models
from gradclinic_worker.rules.rule import Problem, rule
from gradclinic_worker.trace.ranks import LastGradient, Replica

_MODEL = """\
    from torch.utils.checkpoint import checkpoint

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.stem = nn.Linear(4, 4)
            self.block = nn.Linear(4, 4)

        def forward(self, x):
            x = self.stem(x)
            for _ in range(2):
                x = checkpoint(self.block, x, use_reentrant=True)
            return x
"""
_LOOP = """
    model = DistributedDataParallel(Model())
    model(torch.randn(8, 4)).square().mean().backward()
"""
_BROKEN = models.example(_LOOP, _MODEL)
_FIXED = _BROKEN.replace("use_reentrant=True", "use_reentrant=False")
_OPTION = "`find_unused_parameters=True`"


@rule("ddp-ready-twice", "DDP is told twice that a gradient is ready", _BROKEN, _FIXED)
def check(context: Context) -> Iterator[Problem]:
    """`DistributedDataParallel` sends each gradient to the other ranks as soon as backward has
    computed it. This may happen only once in a step. A checkpoint with `use_reentrant=True` runs
    its own backward pass, so a weight that is used in two such checkpoints gets its gradient twice.
    With `find_unused_parameters=True`, DDP treats a weight as finished if the model's output does
    not depend on it. That weight must not get a gradient later.

    Pass `use_reentrant=False`, and use the model's weights only inside its `forward`.
    """
    if not context.failed_with(READY_TWICE):
        return
    for process, model in models.all_replicas(context):
        if process is context.run.process and (last := model.twice):
            problem = _explain(context, model, last)
            problem.related += [
                (last.parameter.made.at, "made here"),
                (model.made.at, "DDP expects one gradient for each parameter"),
                (context.error_at, "backward fails here"),
            ]
            yield problem


def _explain(context: Context, model: Replica, last: LastGradient) -> Problem:
    name = models.name_layers([last.parameter])
    if last.checkpoints:
        return _in_checkpoints(context, model, last, name)
    if model.finds_unused and last.gradients == 1 and last.use:
        problem = Problem(
            "error",
            last.use.at,
            "used outside the model's output",
            f"DDP treated {name} as unused, but it then got a gradient from this line.",
            f"With {_OPTION}, DDP looks only at what the model's `forward` returns. Move this work "
            "into `forward` and return its result. If every step uses all weights, leave the "
            "option out instead.",
        )
        if option := models.with_option(context, model, "find_unused_parameters", None):
            problem.proposals = [Proposal("Leave out `find_unused_parameters`", option)]
        return problem
    return Problem(
        "error",
        context.error_at,
        "a second backward for one forward",
        f"This backward gives {name} a second gradient while DDP still waits for others.",
        "DDP allows one backward for each forward pass. Add the losses, and call `backward()` "
        "once.",
    )


def _in_checkpoints(context: Context, model: Replica, last: LastGradient, name: str) -> Problem:
    if len(last.checkpoints) > 1:
        title = f"{name} is used in two reentrant checkpoints, so DDP gets its gradient twice."
    elif last.gradients > 1:
        title = f"{name} is used both inside and outside a reentrant checkpoint."
    else:
        title = f"A reentrant checkpoint hides {name} from {_OPTION}, so DDP treats it as unused."
    advice = (
        "A reentrant checkpoint runs its own backward pass, and DDP allows only one gradient for "
        "each weight in a step. With `use_reentrant=False`, there is only one backward pass."
    )
    at = last.checkpoints[-1].at
    calls = [context.outline.expression_at(each) for each in last.checkpoints]
    proposals = []
    if all(each.is_called("*checkpoint*") or each.keyword("use_reentrant") for each in calls):
        # The script's other reentrant checkpoints would fail next, for the same reason.
        alike = [e for e in context.outline.calls(calls[0].word) if e.callee == calls[0].callee]
        changes = [edits.SetArgument(each, "use_reentrant", "False") for each in alike]
        proposals.append(Proposal("Use checkpoints that are not reentrant", changes))
    elif switches := context.outline.calls("gradient_checkpointing_enable"):
        at, value = switches[0].at, '{"use_reentrant": False}'
        change = edits.SetArgument(switches[0], "gradient_checkpointing_kwargs", value, 0)
        proposals.append(Proposal("Use checkpoints that are not reentrant", [change]))
    related = [(each.at, "gives it a gradient") for each in last.checkpoints]
    return Problem(
        "error", at, "a reentrant checkpoint", title, advice, related, proposals=proposals
    )
