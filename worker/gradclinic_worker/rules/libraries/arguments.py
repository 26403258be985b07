"""A library refuses a setting or a function, often long after the line that gave it."""

import difflib
import re

from gradclinic_worker import edits
from gradclinic_worker.analysis.context import Context
from gradclinic_worker.catalog.calls import WRONG_KEYWORD
from gradclinic_worker.catalog.details import (
    NO_LOSS_FROM_MODEL,
    UNEXPECTED_KEYWORD,
    WRONG_ARGUMENT_COUNT,
)
from gradclinic_worker.catalog.matching import decode_message
from gradclinic_worker.edits import Proposal
from gradclinic_worker.rules.common import settings
from gradclinic_worker.rules.rule import Problem
from gradclinic_worker.source.nodes import NOTHING, Node, first

_LIBRARIES = ("transformers", "peft", "lightning", "accelerate")
_RENAMED = {
    "evaluation_strategy": "eval_strategy",
    "no_cuda": "use_cpu",
    "tokenizer": "processing_class",
    "warmup_ratio": "warmup_steps",
}
"""In version 5 of `transformers`."""
_QUOTED = re.compile(r"""[`'"]([\w./-]+)[`'"]""")


def refused(context: Context) -> Problem | None:
    error = context.error
    if error is None or context.failed_with(NO_LOSS_FROM_MODEL):
        return None
    if (known := decode_message(error.message)) and not known.message.is_like(WRONG_KEYWORD):
        return None
    # A call that does not fit a signature fails before any frame of the library starts.
    is_from_call = context.failed_with(UNEXPECTED_KEYWORD) and context.outline.imports(*_LIBRARIES)
    if not (settings.failing_library(context) or is_from_call):
        return None
    problem = _wrong_signature(context) or _named_in(context, error.message)
    if problem:
        problem.explanation = "The library says: " + " ".join(error.message.split())[:400]
        problem.related = [(context.error_at, "fails here")]
    return problem


def _wrong_signature(context: Context) -> Problem | None:
    outline, keyword = context.outline, context.failed_with(UNEXPECTED_KEYWORD)
    count = context.failed_with(WRONG_ARGUMENT_COUNT)
    name = keyword[2] if keyword else count[1] if count else ""
    if keyword and (given := first(outline.on_line(context.error_at).find("keyword", keyword[3]))):
        problem = Problem(
            "error", given.at, "not known", f"There is no setting `{given.word}`.", ""
        )
        if new := _RENAMED.get(given.word):
            problem.title = f"`{given.word}` is now called `{new}`."
            renamed = given.parent.code_with({given: f"{new}={given.value.code}"})
            edit: edits.Edit = edits.Replace(given.parent, renamed)
            problem.proposals = [Proposal("Use its new name", [edit])]
        return problem
    function = first(outline.find("def", name)) if name and name != "__init__" else None
    if not function or not settings.failing_library(context):
        return None
    title = f"The library calls `{name}` with arguments that it does not accept."
    problem = Problem("error", function.at, "takes other arguments", title, "")
    if keyword:
        edit = edits.AddParameter(function.at, keyword[3])
        problem.proposals = [Proposal(f"Accept `{keyword[3]}`", [edit])]
    return problem


def _named_in(context: Context, message: str) -> Problem | None:
    """What the message names first is what it is about."""
    outline, quoted = context.outline, _QUOTED.findall(message)
    words = re.findall(r"[\w/]+", message[:1000])
    names = [each for each in dict.fromkeys(words) if each in quoted or "_" in each]
    for name in names:
        if value := first(filter(_setting_of, outline.strings(name))):
            title = f"The library cannot use `{name}` for `{_setting_of(value)}`."
            problem = Problem("error", value.at, "refused", title, "")
            # The message lists the values that there are. One that is spelt much alike was meant.
            near = difflib.get_close_matches(name, set(quoted) - {name}, n=2, cutoff=0.8)
            edit = edits.Replace(value, f'"{next(iter(near), "")}"')
            problem.proposals = [Proposal("Correct the spelling", [edit])] * (len(near) == 1)
            return problem
        if node := first(outline.find("keyword", name)) or first(outline.find("def", name)):
            title = f"The library does not accept this `{name}`."
            return Problem("error", node.at, "refused", title, "")
    return None


def _setting_of(text: Node) -> str:
    """The keyword or the key that a string is given for, by itself or in a list."""
    value = text.parent if text.role == "elts" else text
    if value.parent.kind == "dict":
        return value.parent.entries.get(value, NOTHING).text
    return value.parent.word if value.parent.kind == "keyword" else ""
