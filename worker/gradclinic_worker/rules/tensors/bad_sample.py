from collections.abc import Iterator, Sequence

from gradclinic_worker import edits
from gradclinic_worker.analysis.context import Context
from gradclinic_worker.catalog.details import ABOUT_IMAGES, FROM_LOADER_WORKER, NO_LOSS_FROM_MODEL
from gradclinic_worker.catalog.matching import decode_message
from gradclinic_worker.edits import Proposal
from gradclinic_worker.rules.common import return_values, settings
from gradclinic_worker.rules.rule import Problem, rule
from gradclinic_worker.source.nodes import first
from gradclinic_worker.trace.library_calls import Returning, Value

_BROKEN = """
    import torch

    class Rows(torch.utils.data.Dataset):
        def __len__(self):
            return 4

        def __getitem__(self, index):
            if index < 3:
                return torch.ones(2)

    print(list(torch.utils.data.DataLoader(Rows(), batch_size=2)))
"""
_FIXED = _BROKEN.replace("return 4", "return 3")
_INPUTS = ("input_ids", "attention_mask", "token_type_ids")
_BATCHABLE = ("Tensor", "ndarray", "dict", "tuple", "list", "str", "bytes", "bool", "BatchEncoding")


@rule("bad-sample", "A dataset gives a sample that cannot be used", _BROKEN, _FIXED)
def check(context: Context) -> Iterator[Problem]:
    """A `DataLoader` can put tensors, arrays, numbers and strings into a batch. They may also be
    inside tuples and dicts. It fails on `None`, on an image that is not yet a tensor, and on
    samples with different keys. The traceback then shows your training loop, although the cause is
    in the dataset. The same is true of any error in one of the loader's worker processes.

    Convert each sample in `__getitem__`, and remove the samples that you cannot use when you make
    the dataset.
    """
    if context.error is None:
        return
    here = (context.error_at, "fails here")
    for function in return_values.of_failed_batch(context):
        if problem := _unusable(function):
            problem.related = [here]
            yield problem
            return
    if return_values.is_from_collate(context) and context.failed_with(ABOUT_IMAGES):
        yield from _not_converted(context)
    if context.failed_with(NO_LOSS_FROM_MODEL):
        yield from _without_labels(context)
    # The catalog has better words for an error that it knows.
    raised = context.run.errors_as_raised
    is_from_worker = raised[1:] and FROM_LOADER_WORKER.search(raised[0].message) and raised[1].at
    if is_from_worker and not decode_message(context.error.message):
        title = f"A loader's worker raised {raised[1].type} here."
        said = "Python says: " + raised[1].message.strip().partition("\n")[0][:200]
        related = [(raised[0].at, "gets the error from the worker")]
        yield Problem("error", raised[1].at, "fails in a worker", title, said, related)


def _unusable(function: Returning) -> Problem | None:
    for result in function.results:
        values: Sequence[Value] = result.parts
        for value in values or (result,):
            if not (value.type in _BATCHABLE or value.type.startswith(("int", "uint", "float"))):
                what = "`None`" if value.type == "NoneType" else f"a `{value.type}`"
                title = f"A sample has {what}, which a loader cannot put into a batch."
                advice = "Convert it to a tensor, or remove that sample when you make the dataset."
                return Problem("error", result.at, f"gives {what}", title, advice)
        if {e.key for e in result.parts} != {e.key for e in function.results[0].parts}:
            title = (
                "The samples do not all have the same parts, so a loader cannot put them into a "
                "batch."
            )
            advice = "Give each sample the same keys, or the same number of items."
            return Problem("error", result.at, "gives different parts", title, advice)
    return None


def _not_converted(context: Context) -> Iterator[Problem]:
    """For a library's dataset, which converts its images only with the transforms that it gets."""
    feeding = settings.statements_feeding(context.outline, context.error_at)
    calls = [call for each in feeding for call in each.calls()]
    compose = first(each for each in calls if each.word == "Compose")
    steps = first(compose.arguments)
    steps = settings.definition_of(context.outline, steps).value if steps.name else steps
    at = steps.at or first(each for each in calls if "datasets" in each.callee).at
    converting = compose.callee.replace("Compose", "ToTensor()")
    extended = ", ".join([*(each.code for each in steps.parts("elts")), converting])
    proposal = Proposal("Convert the images", [edits.Replace(steps, f"[{extended}]")])
    yield Problem(
        "error",
        at or context.error_at,
        "does not make tensors",
        "The samples are PIL images, which a loader cannot put into a batch.",
        "Give the dataset a transform that ends with `ToTensor()`.",
        [(context.error_at, "fails here")],
        proposals=[proposal] * bool(steps.parts("elts")),
    )


def _without_labels(context: Context) -> Iterator[Problem]:
    """`Trainer` drops each column that the model's `forward` has no parameter for."""
    inputs = first(settings.values_of(context.outline, "input_ids"))
    keys = inputs.parent.parts("keys")
    misnamed = [e for e in keys if e.text not in _INPUTS]
    if not inputs or any(each.text in ("labels", "label") for each in keys):
        return
    edit = edits.Replace(first(misnamed), '"labels"')
    yield Problem(
        "error",
        first(misnamed).at or inputs.at,
        "has no `labels`",
        "The samples have no `labels`, so the model computes no loss.",
        "`Trainer` gives the model only the keys that it knows. Put the targets under `labels`.",
        [(context.error_at, "fails here")],
        proposals=[Proposal("Rename the targets to `labels`", [edit])] * (len(misnamed) == 1),
    )
