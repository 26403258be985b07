"""The report and the progress, in a notebook's page or in a terminal."""

import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from IPython.display import display
from rich.console import Console
from rich.terminal_theme import TerminalTheme
from rich.text import Text

from gradclinic.cli import terminal
from gradclinic.notebook.replay import Replay, cell_name
from gradclinic.render.cells import by_cell
from gradclinic.render.text import render_text
from gradclinic.render.text.sheet import Sheet
from gradclinic_worker.model.report import Finding, Report
from gradclinic_worker.model.wording import listed

PAGE_COLUMNS = 100
MAX_NOTES = 12
# Middle tones, which can be read on a light page and on a dark one.
_TONES = [(128, 128, 128), (220, 70, 70), (40, 150, 80), (180, 130, 20)]
_TONES += [(70, 125, 225), (180, 90, 200), (20, 145, 160), (128, 128, 128)]
_THEME = TerminalTheme((255, 255, 255), (0, 0, 0), _TONES)
_PAGE = '<pre style="line-height:1.25;white-space:pre;overflow-x:auto">{code}</pre>'


def show(report: Report, replay: Replay, *, has_page: bool) -> None:
    columns = PAGE_COLUMNS if has_page else terminal.columns()
    text = _as_text(report, replay, columns)
    if not has_page:
        terminal.show(text + "\n")
        return
    console = Console(file=io.StringIO(), record=True, force_jupyter=False)
    console.print(text, soft_wrap=True)
    page = console.export_html(theme=_THEME, inline_styles=True, code_format=_PAGE)
    display({"text/plain": text.plain, "text/html": page}, raw=True)


def _as_text(report: Report, replay: Replay, columns: int) -> Text:
    body = render_text(_for_notebook(report, replay), columns=columns)
    sheet = Sheet(columns)
    numbers = ", ".join(map(str, replay.cells))
    sheet.prose((f"Ran these cells again, in a sandbox: In [{numbers}].", "dim"))
    for note in replay.notes[-MAX_NOTES:]:
        sheet.prose(note, first=["- "])
    if len(replay.notes) > MAX_NOTES:
        sheet.prose(f"There are {len(replay.notes) - MAX_NOTES:,} more such cells.", first=["- "])
    return sheet.text() + "\n\n" + body


def _for_notebook(report: Report, replay: Replay) -> Report:
    shown = by_cell(report, replay.named_cells)
    shown.plots = []  # the notebook has shown them already
    if quoted := shown.quoted_error:
        quoted.verdict = quoted.verdict.replace("the post", "the notebook")
    for finding in shown.findings:
        _allow_for_repeats(finding, replay.repeats)
    shown.coverage += replay.gaps
    if replay.gaps and shown.verdict == "clean":
        shown.verdict = "inconclusive"
    return shown


def _allow_for_repeats(finding: Finding, repeats: Mapping[int, int]) -> None:
    """The program has a copy of a cell for each of its runs, and the notebook has only one."""
    named = {place.file for place in (finding, *finding.related)}
    for first in dict.fromkeys(repeats.values()):
        runs = [cell_name(it) for it in (first, *repeats) if repeats.get(it, it) == first]
        if len(involved := [run for run in runs if run in named]) > 1:
            finding.explanation = (
                f"{listed(involved)} are runs of the same code. If you did not mean to run it "
                "again, restart the kernel and run each cell once.\n\n"
                f"{finding.explanation}"
            )
        fix = finding.fix
        if fix and fix.verified and 0 < sum(f"@@ {run} @@" in fix.diff for run in runs) < len(runs):
            fix.verified = False
            fix.summary += ". The checks edited only one run of this cell"


@contextmanager
def progress(*, has_page: bool) -> Iterator[terminal.Say]:
    if not has_page:
        with terminal.progress() as say:
            yield say
        return
    line = display({"text/plain": ""}, raw=True, display_id=True)
    try:
        yield terminal.in_place(lambda text: line.update({"text/plain": text}, raw=True))
    finally:
        line.update({"text/plain": ""}, raw=True)
