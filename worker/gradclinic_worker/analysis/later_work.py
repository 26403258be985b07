"""What a script that was cut off may still do. For a run that ended, every answer is no."""

from collections.abc import Iterable, Sequence

from gradclinic_worker.analysis import data_flow
from gradclinic_worker.analysis.context import Context
from gradclinic_worker.analysis.learning import falls, late_loss
from gradclinic_worker.model.location import Location
from gradclinic_worker.source.nodes import LOOPS, Node, first
from gradclinic_worker.trace.fact import last_of
from gradclinic_worker.trace.first_pass import OptimizerFact

_MOST_CALLERS = 4
_OPTIMIZERS = ("SGD", "Adam", "AdamW", "RMSprop", "LBFGS")
_SCHEDULERS = ("*LR", "*Scheduler", "get_*schedule*", "*OnPlateau", "*WarmRestarts")
_COLLECTIVES = ("all_reduce", "reduce", "broadcast*", "all_gather*", "gather*", "*send", "*recv")
_WEIGHTS = ("parameters", "named_parameters", "state_dict", "parameters_to_vector", "weight")
# These count the steps themselves, so their line runs long before they average.
_AVERAGERS = ("average_parameters", "PostLocalSGDOptimizer")
# As multiples of the loss of a model that has learnt nothing.
_HIGH_LOSS, _EXPLODED_LOSS, _EXPLODED_PEAK = 2.0, 20.0, 100.0
_STEPS_OF_A_JOLT, _STEPS_OF_A_START = 20, 200


def may_go_backward(context: Context) -> bool:
    """From a line that has not done so yet."""
    return context.run.has_code_left and bool(_not_yet_run(context, _backwards(context)))


def may_use_graph_of(context: Context, variable: str) -> bool:
    """A line that has not run gives it to a backward, or to a function that has one."""
    if not context.run.has_code_left:
        return False
    backwards = _backwards(context)
    functions = {each.scope.word for each in backwards} - {""}
    calls = _not_yet_run(
        context, backwards + (context.outline.calls(*functions) if functions else [])
    )
    names = data_flow.holders_of_graph(context.outline, variable) if calls else set()
    given = (e for call in calls for e in (call.receiver, *call.arguments, *call.parts("keywords")))
    return any(data_flow.passes_graph_on(each, names) for each in given)


def may_step(context: Context, optimizer: OptimizerFact) -> bool:
    """Under its own name, or under another if the script hands it on."""
    if not context.run.has_code_left:
        return False
    outline = context.outline
    own = _name_of(context, optimizer)
    stepped = {(first(e.arguments) or e.receiver).word for e in outline.calls("step")}
    stepped |= {each.receiver.word for each in outline.calls("step") if each.receiver.word == own}
    known = {_name_of(context, each) for each in context.run.training.optimizers}
    known |= {each.statement.target.word for each in outline.calls(*_SCHEDULERS, "GradScaler")}
    uses = (each for each in outline.find(None, own) if not each.is_stored) if own else ()
    is_handed_on = not own or any(
        each.parent.kind != "attribute" and not each.parent.is_called(*_SCHEDULERS) for each in uses
    )
    return own in stepped or (is_handed_on and bool(stepped - (known - {""})))


def may_optimize_more(context: Context) -> bool:
    """It makes another optimizer, or gives more weights to one."""
    if not context.run.has_code_left:
        return False
    outline, optimizers = context.outline, context.run.training.optimizers
    calls = outline.calls(*{each.kind for each in optimizers}, *_OPTIMIZERS, "add_param_group")
    made = [at for each in optimizers for at in each.made]
    return bool(_to_come(context, calls, made)) or may_call_again(context, made)


def may_call_again(context: Context, stack: Sequence[Location]) -> bool:
    """Another line calls one of its functions, and so may give it other arguments."""
    if not context.run.has_code_left:
        return False
    functions = {context.outline.function_around(at) for at in stack} - {"", "__init__"}
    return bool(functions and _to_come(context, context.outline.calls(*functions), stack))


def may_change_rate(context: Context) -> bool:
    if not context.run.has_code_left:
        return False
    outline = context.outline
    is_set = any(each.parent.is_stored for each in outline.strings("lr"))
    is_updated = any(each.mentions("lr") for each in outline.calls("update"))
    return is_set or is_updated or bool(outline.calls(*_SCHEDULERS))


def may_recover(context: Context) -> bool:
    """Many runs that end well begin with a loss that jumps, and then stays high for a while."""
    learning = context.learning
    if not (context.run.has_code_left and (curve := learning.curve)):
        return False
    start = abs(curve.points[0].loss or 0.0)
    has_peak = any(e.loss is None or e.loss > _EXPLODED_PEAK * start for e in curve.points)
    is_high = learning.share_left > _HIGH_LOSS and curve.steps >= _STEPS_OF_A_JOLT
    has_grown = late_loss(curve) > start
    if has_grown and (learning.share_left > _EXPLODED_LOSS or (is_high and has_peak)):
        return False
    if may_change_rate(context) or falls(curve, since=0.5):
        return True
    return not (is_high and has_grown) and curve.steps < _STEPS_OF_A_START


def may_share_weights(context: Context) -> bool:
    """A line that has not run sends weights between ranks, as local SGD does after some steps."""
    if not context.run.has_code_left:
        return False
    outline = context.outline
    calls = [each for each in outline.calls(*_COLLECTIVES) if _is_given_weights(each)]
    functions = {each.scope.word for each in calls} - {""}
    calls += outline.calls(*functions) if functions else []
    ran = (at for each in context.run.ranks for at in each.facts.hits)
    return bool(outline.calls(*_AVERAGERS) or _to_come(context, calls, ran))


def may_take_another_branch(context: Context, stack: Sequence[Location]) -> bool:
    """An `if` within the training, or a function that was given as an argument, leads there."""
    if not context.run.has_code_left:
        return False
    statements = [context.outline.statement_at(at) for at in stack]
    given = {e.word for each in statements for e in each.find("name") if e.role != "func"}
    if any(each.scope.word in given for each in statements) and may_call_again(context, stack):
        return True
    way = [block for each in statements for block in (*each.blocks[::-1], each)]
    start = next((number for number, each in enumerate(way) if each.kind in LOOPS), 0)
    tests = (node for each in way[start:] for node in each.find(None) if node.role == "test")
    # Around a backward, it only says when to train.
    branches = (e for e in tests if e.parent.kind != "while" and not e.parent.whole.has("backward"))
    return any(_may_change(context, word) for each in branches for word in each.find(None))


def _is_given_weights(call: Node) -> bool:
    names = (each.name for given in call.arguments for each in given.find("name"))
    values = [each.value for name in names for each in call.scope.whole.assignments(name)]
    sources = [call, *values, *(each.part("iter") for each in call.blocks)]
    return any(e.has(*_WEIGHTS) for e in sources) and not any(e.has("grad") for e in sources)


def _name_of(context: Context, optimizer: OptimizerFact) -> str:
    """Empty if it goes into a container, or is returned. One line may make and name several."""
    target = context.outline.statement_at(last_of(optimizer.made)).target
    twins = (each for each in context.run.training.optimizers if each.made == optimizer.made)
    named = zip(twins, target.children if target.kind == "tuple" else (), strict=False)
    return next((name for each, name in named if each is optimizer), target).word


def _may_change(context: Context, part: Node) -> bool:
    """A call may give anything. A setting gets its value once, before the training."""
    if part.kind not in ("name", "attribute") or part.parent.kind == "attribute":
        return part.kind == "call"
    uses = context.outline.find(None, part.word)
    stores = [each for each in uses if each.is_stored or each.kind == "parameter"]
    if not stores:  # a library may count it, as Lightning does with `self.current_epoch`
        return part.name.startswith("self.") and part.word != "training"
    return any(
        each.is_in_loop or each.statement.kind == "for" or each.scope.word not in ("", "__init__")
        for each in stores
    )


def _backwards(context: Context) -> list[Node]:
    return context.outline.calls("backward", "manual_backward", "grad")


def _not_yet_run(context: Context, calls: list[Node]) -> list[Node]:
    """Of calls that lead to a backward."""
    if not calls:
        return []
    audited = context.audit_lineage.backwards if context.audit_lineage else []
    ran = [*_training_lines(context), *(at for each in audited for at in each.stack.locations)]
    return _to_come(context, calls, ran)


def _training_lines(context: Context) -> set[Location]:
    return {at for leaf in context.run.training.leaves for at in leaf.backward}


def _to_come(context: Context, calls: Iterable[Node], ran: Iterable[Location]) -> list[Node]:
    """Those calls that have not run, and that the script can still reach."""
    done = {each for at in set(ran) for each in context.outline.statements_at(at)}
    running = [context.outline.statement_at(at) for at in _training_lines(context)]
    left = (each for each in calls if each.statement not in done)
    return [each for each in left if _is_ahead(context, each.statement, running, _MOST_CALLERS)]


def _is_ahead(context: Context, node: Node, running: list[Node], depth: int) -> bool:
    scope = node.scope
    if here := [each for each in running if each.scope is scope]:
        loops = (block for each in here for block in each.blocks if block.kind in LOOPS)
        if any(node.at > e.at for e in here) or any(each.covers(node.at) for each in loops):
            return True
    if not scope.word or not depth:
        return not here
    name = scope.parent.word if scope.word == "__init__" else scope.word
    uses = [each for each in context.outline.find(None, name) if not each.is_statement]
    if not uses:  # a library may call a method
        return scope.parent.kind == "class" and not here
    callers = {each.statement for each in uses}.difference(running)
    return any(_is_ahead(context, each, running, depth - 1) for each in callers)
