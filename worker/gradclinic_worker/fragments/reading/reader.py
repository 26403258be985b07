"""Reads a post: its pasted error first, then the patterns in its code, then its complaint."""

from collections.abc import Sequence

from gradclinic_worker.catalog.code_faults import LOST_WEIGHTS
from gradclinic_worker.catalog.described_problems import DESCRIBED_PROBLEMS
from gradclinic_worker.catalog.matching import Decoded, decode_pasted
from gradclinic_worker.catalog.message import TorchMessage
from gradclinic_worker.catalog.nan_and_memory import OUT_OF_MEMORY
from gradclinic_worker.fragments.reading import searches
from gradclinic_worker.fragments.reading.observation import Observation
from gradclinic_worker.fragments.reading.patterns import find_patterns
from gradclinic_worker.intake.tracebacks import PastedError
from gradclinic_worker.source.draft import Draft, Line
from gradclinic_worker.source.posted_code import PostedCode


def read(
    draft: Draft, quoted: list[Line], error: PastedError | None, whole_text: str, words: str
) -> list[Observation]:
    """`quoted` is the code within sentences, and `words` is all that is not code."""
    pasted = decode_pasted(error.message, whole_text) if error else None
    if error is None:
        post = PostedCode(draft, quoted, [], draft.text)
    else:
        post = PostedCode(draft, quoted + error.listing, error.frames, error.message)
    observations = [
        *find_patterns(draft, pasted, whole_text),
        *_first_fitting(post, LOST_WEIGHTS, words),
    ]
    if error is None or pasted is None:
        return observations or ([] if error else _first_fitting(post, DESCRIBED_PROBLEMS, words))
    is_full = pasted.message is OUT_OF_MEMORY
    alike = (e for e in observations if (e.is_leak if is_full else e.code == pasted.message.code))
    cause = next(alike, None)
    if cause is None or pasted.message.stands_apart:
        cause = _decoded(post, pasted)
        if cause.line is None and error.frames:  # the frame shows only a piece of a statement
            cause.line, cause.label = error.frames[-1].origin, "the error is raised here"
    cause.explains_error = True
    cause.severity = "warning" if pasted.message.type == "UserWarning" else "error"
    others = (each for each in observations if each is not cause and each.line != cause.line)
    return [cause, *others]


def _decoded(post: PostedCode, pasted: Decoded) -> Observation:
    cause, failure = searches.find_cause(post, pasted), searches.find_failure(post, pasted)
    lines = [(post.draft.origin(at.lineno), label) for at, label in filter(None, (cause, failure))]
    line, label = next(iter(lines), (None, ""))
    return Observation(
        pasted.message.code,
        line,
        pasted.title,
        pasted.advice,
        f"likely cause: {label}" if cause else label,
        [each for each in lines[1:] if each[0] != line],
        certainty="suspect" if cause else "message",
    )


def _first_fitting(
    post: PostedCode, messages: Sequence[TorchMessage], words: str
) -> list[Observation]:
    for each in messages:
        if each.search(words) and (found := searches.find_cause(post, Decoded(each, {}, ""))):
            line = post.draft.origin(found[0].lineno)
            return [Observation(each.code, line, each.title, each.advice, found[1])]
    return []
