"""A loader fails, and the cause is in the dataset."""

from gradclinic_worker import edits
from gradclinic_worker.analysis.context import Context
from gradclinic_worker.catalog.details import CUDA_IN_FORK, HISTORY_IN_WORKER, SAMPLES_DIFFER
from gradclinic_worker.edits import Proposal
from gradclinic_worker.model.wording import format_shape
from gradclinic_worker.rules.common import return_values, settings
from gradclinic_worker.rules.rule import Problem
from gradclinic_worker.source.nodes import NOTHING, Node, first

_FETCHER = "torch/utils/data/_utils/fetch.py"
_PAD = "Give them one size, or give the loader a `collate_fn` that pads them."


def samples_differ(context: Context) -> Problem | None:
    if not context.failed_with(SAMPLES_DIFFER):
        return None
    here = (context.error_at, "puts them into one batch")
    for function in return_values.of_failed_batch(context):
        one, *others = function.results
        for other in others:
            for old, new in zip([one, *one.parts], [other, *other.parts], strict=False):
                if old.shape != new.shape:
                    shapes = f"{format_shape(old.shape)} and {format_shape(new.shape)}"
                    title = f"Samples of shapes {shapes} cannot be stacked into one batch."
                    return Problem("error", other.at, "gives both shapes", title, _PAD, [here])
    if context.error is None or not return_values.is_from_collate(context):
        return None
    feeding = settings.statements_feeding(context.outline, context.error_at)
    loader = first(call for each in feeding for call in each.calls("DataLoader", "*Trainer"))
    title = "The samples differ in size, so they cannot be stacked into one batch."
    return Problem("error", loader.at, "does not pad", title, _PAD, [here]) if loader else None


def length_too_large(context: Context) -> Problem | None:
    """A loader asks for every index below the dataset's length."""
    if context.error is None or context.error.type != "IndexError" or not context.error.frames:
        return None
    failing = context.error.frames[-1]
    is_asked_by_loader = any(each.file == _FETCHER for each in context.error.frames)
    if not (is_asked_by_loader and failing.at and failing.function == "__getitem__"):
        return None
    at = failing.at
    getter = context.outline.scope_at(at)
    measure = first(each for each in getter.siblings if each.word == "__len__")
    length = first(measure.whole.find("return")).value if measure else measure
    index = first(getter.find("parameter")[1:]).word
    items = context.outline.on_line(at).find("item") if length else []
    for item in (each for each in items if each.span[3] == failing.end_column):
        key = first(item.part("slice").parts("elts")) or item.part("slice")
        offset = _beyond(key, index)
        if offset is None or not item.value.name:
            continue
        wanted = f"len({item.value.code})" + (f" - {offset.operand_code}" if offset else "")
        title = f"The loader asks for a sample that is past the end of `{item.value.code}`."
        problem = Problem("error", length.at, "counts too many samples", title, "")
        problem.related = [(at, "fails here"), (context.run.errors_as_raised[0].at, "loads them")]
        problem.explanation = f"`__len__` must be at most `{wanted}`."
        if _is_length(length, item.value, offset):
            continue
        if offset or length.uses(item.value.name) or length.kind == "constant":
            edit = edits.Replace(length, wanted)
            problem.proposals = [Proposal("Count only the samples that exist", [edit], "nothing")]
        else:  # to drop the last ones would hide that they no longer belong together
            problem.explanation += " Check that all parts of the data have the same number of rows."
        return problem
    return None


def _is_length(length: Node, data: Node, offset: Node) -> bool:
    """Whether it is `len(data) - offset`, or `len(data)` where there is no offset."""
    if offset and not (length.word == "-" and length.part("right").is_like(offset)):
        return False
    call = length.part("left") if offset else length
    return call.callee == "len" and first(call.arguments).is_like(data)


def _beyond(key: Node, index: str) -> Node | None:
    """`n` for `index + n`, and `NOTHING` for `index` itself."""
    if key.name == index:
        return NOTHING
    is_sum = key.word == "+" and key.part("left").name == index
    return key.part("right") if is_sum else None


def sample_with_history(context: Context) -> Problem | None:
    if not context.failed_with(HISTORY_IN_WORKER):
        return None
    for function in return_values.of_failed_batch(context):
        for result in function.results:
            for key, value in (("", result), *((each.key, each) for each in result.parts)):
                if not value.requires_grad:
                    continue
                part = return_values.returned_at(context, result.at, key)
                made = settings.definition_of(context.outline, part) if part.name else part
                edit = edits.Wrap(made.value if made and part.name else part, "{}.detach()")
                return Problem(
                    "error",
                    made.at or result.at,
                    "requires grad",
                    "This sample requires grad, and a loader's worker cannot send its graph to "
                    "the main process.",
                    "Detach it. If its gradient is needed, compute it after the loader instead.",
                    [(context.error_at, "fails here")],
                    proposals=[Proposal("Detach the sample", [edit])],
                )
    return None


def gpu_in_worker(context: Context) -> Problem | None:
    errors = context.run.failure.errors
    if not context.failed_with(CUDA_IN_FORK) or len(errors) < 2 or not errors[1].at:
        return None
    moves = context.outline.on_line(errors[1].at).calls("cuda", "to")
    return Problem(
        "error",
        errors[1].at,
        "runs in a loader's worker",
        "This line uses the GPU in a loader's worker, which is not allowed.",
        "Let the dataset give its samples on the CPU, and move each batch in the training loop.",
        [(context.error_at, "fails here")],
        proposals=[
            Proposal("Keep the samples on the CPU", [*map(edits.Unwrap, moves)], uncovers=True)
        ]
        * bool(moves),
    )
