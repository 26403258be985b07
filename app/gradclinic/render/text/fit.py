"""Whether a script fits on a GPU: its need, stacked by category, against the GPU."""

import itertools

from rich.cells import set_cell_size
from rich.text import Text

from gradclinic.render import wording
from gradclinic.render.inert import inert, shorten
from gradclinic.render.text.excerpt import Excerpts
from gradclinic.render.text.findings import draw_checks, draw_diff
from gradclinic.render.text.sheet import MAX_LINE_CHARS, UNICODE, Glyphs, Piece, Sheet
from gradclinic_worker.model.report import Fit, Report
from gradclinic_worker.model.wording import fit_headline, format_bytes

MAX_BAR_COLUMNS = 72
MAX_LINES = 5
MAX_DIFFS = 3
_STYLES = ("blue", "magenta", "green", "yellow", "red", "cyan", "dim")
_VERDICT_STYLES = {True: "bold green", False: "bold red", None: "bold yellow"}


def render_fit(
    report: Report, *, columns: int = 100, glyphs: Glyphs = UNICODE, script_name: str
) -> Text:
    """For `gradclinic fit`, without the diagnosis."""
    sheet = Sheet(columns, glyphs)
    if report.fit:
        draw_fit(sheet, Excerpts(report, script_name), report.fit)
    if not (report.fit and report.fit.is_complete) and report.outcome != "ok":
        ending = wording.how_it_ended(report)
        if not (report.fit and ending in report.fit.gaps):
            sheet.blank()
            sheet.prose(shorten(ending, MAX_LINE_CHARS))
    return sheet.text()


def draw_fit(sheet: Sheet, excerpts: Excerpts, fit: Fit) -> None:
    sheet.prose((fit_headline(fit), _VERDICT_STYLES[fit.fits]))
    for gap in fit.gaps:
        sheet.prose(shorten(gap, MAX_LINE_CHARS), first=["- "])
    if not fit.needs_bytes:
        return
    sheet.blank()
    draw_bars(sheet, fit)
    _draw_lines(sheet, excerpts, fit)
    sheet.blank()
    for sentence in wording.fit_sentences(fit):
        sheet.prose(sentence)
    for number, option in enumerate(fit.options, 1):
        sheet.blank()
        sheet.prose((option.summary, "bold"), first=[f"{number}. "])
        sheet.prose(wording.option_result(option), first=["   "])
        if number <= MAX_DIFFS:
            sheet.blank()
            draw_diff(sheet, option.diff, option.files)
            draw_checks(sheet, option.checks)
    if len(fit.options) > MAX_DIFFS:
        sheet.blank()
        sheet.prose(("--format json has the diffs of all options.", "dim"))
    sheet.blank()
    for sentence in [*fit.assumptions, fit.accuracy]:
        sheet.prose((shorten(sentence, MAX_LINE_CHARS), "dim"))


def draw_bars(sheet: Sheet, fit: Fit) -> None:
    """Each part has a character of its own, so that it reads without colour too."""
    parts = list(zip(wording.fit_parts(fit), sheet.glyphs.fills, _STYLES, strict=True))
    sizes_bytes = [size_bytes for (_, size_bytes), _, _ in parts]
    total_bytes = sum(sizes_bytes)
    width = min(sheet.columns - 15, MAX_BAR_COLUMNS)
    scale = width / max(total_bytes, fit.card_bytes)
    ends = [round(each * scale) for each in itertools.accumulate(sizes_bytes, initial=0)]
    stack: list[Piece] = [
        (fill * (end - start), style)
        for (_, fill, style), (start, end) in zip(parts, itertools.pairwise(ends), strict=True)
    ]
    card = sheet.glyphs.rule * (round(fit.card_bytes * scale) - 1) + sheet.glyphs.tick
    sheet.line(f"need {format_bytes(total_bytes):>8} ", *stack)
    sheet.line(f"GPU  {format_bytes(fit.card_bytes):>8} ", card)
    sheet.blank()
    for (name, size_bytes), fill, style in parts:
        if size_bytes:
            sheet.line(f"{format_bytes(size_bytes):>13} ", (fill, style), f" {name}")


def _draw_lines(sheet: Sheet, excerpts: Excerpts, fit: Fit) -> None:
    lines = [each for each in fit.lines if each.line is not None][:MAX_LINES]
    places = [inert(wording.place_name(each)) for each in lines]
    width, room = max(map(len, places), default=0), sheet.columns - 14
    sheet.blank()
    for place, line in zip(places, lines, strict=True):
        text = f"{place:{width}}  {inert(excerpts.code(line.file, line.line).strip())}"
        sheet.line(f"{format_bytes(line.bytes):>13} ", set_cell_size(shorten(text, room), room))
