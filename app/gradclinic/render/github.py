"""The report as workflow commands, which GitHub Actions shows on the lines of a pull request."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial

from gradclinic.render import wording
from gradclinic.render.cells import with_cell_places
from gradclinic.render.hunks import code_hunks
from gradclinic.render.inert import inert, shorten, split_lines
from gradclinic_worker.model.report import Finding, Judgement, Place, Report
from gradclinic_worker.model.verdict import coverage_of, verdict_of

MAX_MESSAGE_CHARS = 4000
_LEVELS = {"error": "error", "warning": "warning", "note": "notice"}
_EDIT_LEVELS = {"rejected": "error", "undecided": "warning", "verified": "notice"}
_IN_MESSAGE = str.maketrans({"%": "%25", "\n": "%0A"})
_IN_PROPERTY = str.maketrans({"%": "%25", ":": "%3A", ",": "%2C"})


def render_github(
    report: Report, paths: Mapping[str | None, str], *, has_lines: bool = True
) -> str:
    """`paths` has the repository's path for each `file` of a place.

    Without `has_lines`, the script's lines are not those of its file, as in a notebook.
    """
    report = with_cell_places(report)
    paths = {
        **paths,
        **{name: paths[None] for name in report.source.files if _is_cell(name) and None in paths},
    }
    annotation = partial(_annotation, paths, has_lines)
    lines = [
        annotation(_LEVELS[finding.severity], finding, finding.code, _paragraphs(finding))
        for finding in report.findings
    ]
    verdict, ending = verdict_of(report), wording.how_it_ended(report)
    is_explained = any(finding.severity == "error" for finding in report.findings)
    if report.outcome in ("exception", "crashed") and not is_explained:
        error = report.traceback
        place = error or report.stopped_at or Place()
        message = f"{error.type}: {error.message}" if error else ending
        lines.append(annotation("error", place, "the script failed", [message]))
    gaps = coverage_of(report)
    if verdict == "inconclusive":
        place = report.stopped_at or Place()
        lines.append(annotation("warning", place, "inconclusive", [ending, *gaps]))
    elif verdict == "clean":
        lines.append(f"{wording.NOTHING_FOUND}\n")
    elif gaps:
        lines.append(annotation("notice", Place(), wording.NOT_CHECKED.lower(), gaps))
    return "".join(lines)


def render_github_judgement(
    judgement: Judgement, paths: Mapping[str | None, str], *, has_lines: bool = True
) -> str:
    """For `gradclinic verify`. The paths and lines are those of the edited script."""
    annotation = partial(_annotation, paths, has_lines)
    failed = "\n".join(
        f"Failed: {wording.spaced(check.name)}. {wording.check_result(check)}"
        for check in judgement.checks
        if not check.passed and not (check.detail and check.detail[1:] in judgement.summary)
    )
    words = [wording.EDIT_VERDICTS[judgement.verdict], judgement.summary, failed]
    return annotation(_EDIT_LEVELS[judgement.verdict], Place(), judgement.verdict, words) + "".join(
        annotation(_LEVELS[finding.severity], finding, finding.code, _paragraphs(finding))
        for finding in judgement.findings
    )


def _annotation(
    paths: Mapping[str | None, str],
    has_lines: bool,
    level: str,
    place: Place,
    title: str,
    paragraphs: Iterable[str],
) -> str:
    path = paths.get(place.file)
    line = place.line if path and (has_lines or (place.file and not _is_cell(place.file))) else None
    if place.line and not line:
        title += f" ({wording.place_name(place)} of the code)"
    properties = {"file": path, "line": line, "title": f"gradclinic: {title}"}
    settings = ",".join(
        f"{name}={inert(str(value)).translate(_IN_PROPERTY)}"
        for name, value in properties.items()
        if value
    )
    # On a line of its own, text from the script could be a command to the runner.
    message = "\n".join(map(inert, split_lines("\n\n".join(filter(None, paragraphs)))))
    return f"::{level} {settings}::{shorten(message, MAX_MESSAGE_CHARS).translate(_IN_MESSAGE)}\n"


def _is_cell(file: str) -> bool:
    return not file.endswith(".py")


def _paragraphs(finding: Finding) -> Iterator[str]:
    yield finding.title
    yield "\n".join(f"{wording.place_name(it)}: {it.label}" for it in finding.related)
    yield finding.explanation
    yield wording.BASES[finding.basis]
    if fix := finding.fix:
        proof = "verified by running it" if fix.verified else "not verified"
        yield "\n".join([f"Fix ({proof}): {fix.summary}", *code_hunks(fix)])
    if finding.alternatives:
        yield f"{wording.ALTERNATIVES} {finding.question}".strip()
    for number, edit in enumerate(finding.alternatives, 1):
        yield "\n".join([f"Possible edit {number}: {edit.summary}", *code_hunks(edit)])
