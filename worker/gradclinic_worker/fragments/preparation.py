"""All the reading of a submitted text, in one call. It parses, so it runs confined."""

import re
from dataclasses import asdict, dataclass, field
from typing import Any

from gradclinic_worker.fragments.reading.observation import Observation
from gradclinic_worker.fragments.reading.reader import read
from gradclinic_worker.fragments.stand_ins.callers import is_idle
from gradclinic_worker.fragments.stand_ins.plan import dataset_calls
from gradclinic_worker.intake.division import restore_integer_division
from gradclinic_worker.intake.modernising import modernise
from gradclinic_worker.intake.names import Absence, add_conventional_imports, find_absences
from gradclinic_worker.intake.notebooks import looks_like_notebook, read_notebook
from gradclinic_worker.intake.posts import Post, read_cells, read_post
from gradclinic_worker.intake.quoted_errors import main_error
from gradclinic_worker.intake.tracebacks import PastedError, error_within
from gradclinic_worker.source.draft import Change, Draft, Line, join
from gradclinic_worker.source.syntax import only_defines

_SCRIPT_START = re.compile(r'''(?:#.*+|\n)*+(?:import |from |""")''')
_PYTHON_2 = re.compile(r"\bxrange\(|\.iteritems\(|\bcPickle\b|(?i:python ?2\b)")
_NEEDS_READING = re.compile(r"```|>>> |Error:|torchvision|\.data\[0\]")
_ABOUT_TORCH = re.compile(r"(?i)torch|nn\.|backward|grad|cuda|tensor|loss|model|memory|\bRAM\b")
_MAX_LINES = 3000
_MAX_MISSING_NAMES = 50


@dataclass
class Prepared:
    source: str
    lines: list[Line]
    """Empty if the text holds no code."""
    changes: list[Change] = field(default_factory=list)
    absences: list[Absence] = field(default_factory=list)
    pasted: PastedError | None = None
    is_idle: bool = False
    is_indentation_guessed: bool = False
    needs_dataset: bool = False
    refusal: str = ""
    observations: list[Observation] = field(default_factory=list)
    fragment: Draft | None = None
    """The code to run with stand-ins, if that is worth a try."""
    words: str = ""
    """All that is not code."""

    @property
    def explanations(self) -> list[Observation]:
        """What accounts for the pasted error."""
        return [each for each in self.observations if each.explains_error]

    @classmethod
    def untouched(cls, text: str) -> "Prepared":
        return cls(text, [Line(number, each) for number, each in enumerate(text.split("\n"), 1)])


def looks_like_script(text: str) -> bool:
    """Whether it is worth running unread. This only matches patterns, so any process may ask."""
    return bool(_SCRIPT_START.match(text)) and not _NEEDS_READING.search(text)


def may_be_python_2(text: str) -> bool:
    return _PYTHON_2.search(text) is not None


def prepare(text: str, files: list[str], scalars: list[str], in_full: bool) -> dict[str, Any]:
    """Only `in_full` is the code read for faults, which most never need."""
    if not looks_like_notebook(text):
        return asdict(_prepare(text, read_post(text), files, scalars, in_full))
    notebook = read_notebook(text)
    if notebook is None:
        refusal = "This notebook is damaged or cut short. Save it again, or submit its code."
        return asdict(Prepared(text, [], refusal=refusal))
    post = read_cells(notebook.cells)
    post.errors += filter(None, (error_within(Line(0, each)) for each in notebook.errors))
    return asdict(_prepare(notebook.text, post, files, scalars, in_full))


def _prepare(
    source: str, post: Post, files: list[str], scalars: list[str], in_full: bool
) -> Prepared:
    draft = post.draft
    is_python_2 = may_be_python_2(source) or any(
        "Python 2" in change.description for change in draft.changes
    )
    as_posted = draft.copy()
    modernise(draft, scalars)
    if is_python_2:
        restore_integer_division(draft)
    undefined = add_conventional_imports(draft)
    undefined = {
        name: line for name, line in undefined.items() if name not in post.bound_by_broken_lines
    }
    runnable = post.with_syntax_errors or draft
    prepared = Prepared(
        source,
        runnable.lines,
        runnable.changes,
        find_absences(draft, undefined, files),
        main_error(post.errors, post.prose, source),
        is_idle(draft.tree) or (bool(undefined) and only_defines(draft.tree)),
        post.is_indentation_guessed,
        needs_dataset=not files and bool(dataset_calls(draft.tree)),
    )
    if in_full:
        prepared.observations = read(
            as_posted, post.quoted_code, prepared.pasted, source, join(post.prose)
        )
        if post.is_indentation_guessed:  # the patterns turn on what lies within a loop
            prepared.observations = prepared.explanations
        # An error from further on shows that the author's own copy was valid Python.
        ran_for_author = prepared.pasted and prepared.pasted.type != "SyntaxError"
        is_small = len(draft.lines) <= _MAX_LINES and len(undefined) <= _MAX_MISSING_NAMES
        is_about_torch = _ABOUT_TORCH.search(source) and draft.tree.body
        if is_small and is_about_torch and (ran_for_author or not post.with_syntax_errors):
            prepared.fragment, prepared.words = draft, join(post.prose)
    return prepared
