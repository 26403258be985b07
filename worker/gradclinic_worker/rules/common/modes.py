"""Where a script should call `train()` or `eval()`."""

from gradclinic_worker import edits
from gradclinic_worker.analysis.context import Context
from gradclinic_worker.model.location import Location
from gradclinic_worker.source.nodes import Node, first
from gradclinic_worker.trace.learning import ModeUse


def model_name(call: Node) -> str:
    """`net` for both `net(x)` and `net.forward(x)`."""
    return call.receiver.name if call.word == "forward" else call.callee


def evaluation_block(call: Node) -> Node:
    """The statement that an evaluation starts with: its `no_grad`, or else the call's own."""
    blocks = [each for each in call.blocks if each.scope is call.scope]
    return first(e for e in blocks if e.has("no_grad", "inference_mode")) or call.statement


def back_to_training(context: Context, training: ModeUse, left_at: Node) -> edits.Edit | None:
    """Before each epoch, or before each step if the mode is left within the loop over batches."""
    call = context.outline.expression_at(training.call)
    if not (name := model_name(call)):
        return None
    loop, others = call.loop, [e.switch.locations for e in context.learning.signs.modes]
    is_left_within = loop.covers(left_at.at) or any(loop.covers(at) for e in others for at in e)
    is_per_epoch = loop and not is_left_within and (loop.loop or loop.scope.word)
    if is_per_epoch and not any(loop.covers(at) for at in _evaluations(context)):
        return edits.Insert(loop.at, "before", f"{name}.train()")
    return edits.Insert(call.statement.at, "before", f"{name}.train()")


def _evaluations(context: Context) -> list[Location]:
    unused = (each for each in context.learning.signs.modes if not each.trained_passes)
    return [at for each in unused for at in each.call.locations]
