from collections.abc import Iterator

from gradclinic_worker import edits
from gradclinic_worker.analysis.context import Context
from gradclinic_worker.model.wording import counted
from gradclinic_worker.rules.common.hypotheses import change
from gradclinic_worker.rules.learning import model_aliases
from gradclinic_worker.rules.rule import Problem, rule
from gradclinic_worker.source.nodes import first
from gradclinic_worker.trace.learning import States
from gradclinic_worker.trace.lens import StateLens

_BROKEN = """
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for step in range(4):
        optimizer.zero_grad()
        model(torch.ones(4)).square().sum().backward()
        optimizer.step()
        if step == 1:
            best = model.state_dict()
    model.load_state_dict(best)
"""
_COPY = "{key: value.clone() for key, value in {}.items()}"
_FIXED = _BROKEN.replace("model.state_dict()", _COPY.replace("{}", "model.state_dict()"))


@rule("state-follows-weights", "The weights that are kept are not a copy", _BROKEN, _FIXED)
def check(context: Context) -> Iterator[Problem]:
    """`state_dict()` does not copy the weights. Its tensors share their memory with the model, and
    `.copy()` or `dict(...)` copies only the dictionary. If you keep the best weights in this way,
    they change with every later step. When you load them, you get the last weights. `best_model =
    model` has the same effect, because it only gives the model a second name.

    Clone each tensor, or use `copy.deepcopy`. A state that is saved at once is not reported.
    """
    yield from model_aliases.kept_as_best(context)
    for state in (context.run.trace.facts(StateLens) or States()).stale:
        # One that is taken before training and only read may be meant as a view of the model.
        if not context.ran_through or (state.how != "loaded" and not state.backwards_before):
            continue
        call = context.outline.expression_at(state.taken)
        copied = call.parent.parent if call.parent.word == "copy" else call
        edit: edits.Edit = edits.Replace(copied, _COPY.replace("{}", call.code))
        item = first(e.value for e in call.ancestors() if e.kind == "dict" and e.part("generators"))
        if state.is_derived and (not item or item.has("clone", "deepcopy")):
            continue
        if item:
            edit = edits.Wrap(item, "{}.clone()")
        yield Problem(
            "warning",
            state.taken.at,
            "keeps the model's own weights, and not a copy",
            "The `state_dict()` that is kept here changes with the model, so the last weights are "
            f"{state.how} instead.",
            "`state_dict()` shares its memory with the model. The script made "
            f"{counted(state.backwards_since, 'call')} of `backward()` after this line, and the "
            "kept values changed with it. Clone each tensor, or use `copy.deepcopy`.",
            [(state.used.at, f"the changed state is {state.how} here")],
            {"backwards_since": state.backwards_since},
            proposals=[change("Keep a copy of the weights", edit)] * call.is_called("state_dict"),
        )
