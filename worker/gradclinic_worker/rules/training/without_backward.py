"""Weights that could never train, in a script that does not try to train them."""

from collections.abc import Iterator

from gradclinic_worker import edits
from gradclinic_worker.analysis.context import Context
from gradclinic_worker.edits import Proposal
from gradclinic_worker.rules.rule import Problem
from gradclinic_worker.source.nodes import first


def find(context: Context) -> Iterator[Problem]:
    if context.run.outcome == "ok" and not context.run.memory_facts.backwards:
        yield from _converted_parameters(context)
        yield from _checkpoints_without_graph(context)


def _converted_parameters(context: Context) -> Iterator[Problem]:
    """A conversion that changes nothing returns the parameter itself."""
    if not context.outline.has("Parameter"):
        return
    has_gpu = context.run.device.kind != "none" and context.run.device.is_offered
    conversions = ("double", "half", "bfloat16", *("cuda",) * has_gpu)
    for at in map(context.run.project.location_of, context.run.memory.lines):  # these lines ran
        store = context.outline.statement_at(at)
        made, verb = store.value.receiver, store.value.word
        is_converted = verb in conversions and not made.has("dtype", "device", verb, "from_numpy")
        values = first(made.arguments if made.word == "Parameter" else ())
        if store.target.value.name == "self" and values and is_converted:
            converted = store.value.code_with({made: values.operand_code})
            edit = edits.Replace(store.value, made.code_with({values: converted}))
            yield Problem(
                "warning",
                at,
                "the result is a plain tensor",
                f"`{store.target.name}` is not a parameter, because `{verb}` returns a plain "
                "tensor.",
                "So `parameters()` and `state_dict()` leave it out, and it is never trained or "
                "saved. Convert the tensor first, and call `nn.Parameter` last.",
                proposals=[Proposal("Call `nn.Parameter` last", [edit], may_cut=True)],
            )


def _checkpoints_without_graph(context: Context) -> Iterator[Problem]:
    """A script that only predicts needs no graph, so this one must ask about gradients."""
    outline = context.outline
    if not outline.has("*checkpoint*"):
        return
    if all(each.is_stored for each in outline.find("attribute", "requires_grad", "grad_fn")):
        return
    for note in context.audit.notes:
        flag = first(outline.on_line(note.at).calls("checkpoint*")).keyword("use_reentrant")
        if note.what == "checkpoint-without-gradient":
            yield Problem(
                "warning",
                note.at,
                "records no graph",
                "This checkpoint records no graph, so the weights inside it can get no gradient.",
                "A reentrant checkpoint records a graph only if one of its tensor arguments "
                "requires grad. Pass `use_reentrant=False`.",
                proposals=[Proposal("Pass `use_reentrant=False`", [edits.Replace(flag, "False")])]
                * bool(flag),
            )
            return
