"""Runs the code as it is; failing that, with stand-ins; failing that, only reads it."""

import functools
from pathlib import PurePosixPath

from gradclinic_worker.catalog.details import NO_PARENT_FOLDER
from gradclinic_worker.catalog.matching import is_same_error
from gradclinic_worker.catalog.types import INDEXED_SCALAR
from gradclinic_worker.fragments import missing_parts
from gradclinic_worker.fragments.preparation import Prepared, looks_like_script, may_be_python_2
from gradclinic_worker.fragments.reading import findings
from gradclinic_worker.fragments.stand_ins.outcome import History
from gradclinic_worker.fragments.stand_ins.trust import Judge
from gradclinic_worker.intake.posts import SKIPPED_INVALID_LINE
from gradclinic_worker.model.report import Report
from gradclinic_worker.pipeline.reporting.errors import build_missing
from gradclinic_worker.pipeline.workbench import Workbench
from gradclinic_worker.rules import RULES
from gradclinic_worker.runs.parsing import expect_outline
from gradclinic_worker.runs.run import Run
from gradclinic_worker.source.draft import MADE_UP, Change, Line
from gradclinic_worker.source.nodes import Code

_WRITERS = ("*save*", "to_csv", "*dump*", "imwrite", "write_*")
_MAX_FOLDERS = 2


class RunChooser:
    def __init__(self, bench: Workbench) -> None:
        self._bench = bench

    def report(self) -> Report:
        bench = self._bench
        prepared = Prepared.untouched(bench.text)
        run = None
        if looks_like_script(bench.text):
            project = bench.project(prepared)
            expect_outline(project, bench.runner)
            if bench.options.fix:
                bench.expect_preparation()
            run = bench.run(project)
        if run is None or _needs_reading(run):
            prepared = bench.prepare(in_full=False)
            prepared, run = self._run_with_repairs(prepared, run)
        if prepared.refusal:
            return bench.refusal(prepared.refusal)
        if run is not None and _has_run_its_course(run, prepared):
            report = self._report_on_whole_script(run, prepared)
        else:
            report = self._report_on_fragment(run, prepared)
        if prepared.pasted:
            findings.add_verdict(report, prepared.pasted)
        return report

    def _run_with_repairs(self, prepared: Prepared, run: Run | None) -> tuple[Prepared, Run | None]:
        if not prepared.lines or prepared.needs_dataset:
            return prepared, None
        if run is None or run.project.lines != prepared.lines:
            run = self._bench.run(self._bench.project(prepared))
        if scalar := _indexed_scalar(run):
            self._bench.scalars.append(scalar)
            prepared = self._bench.prepare(in_full=False)
            run = self._bench.run(self._bench.project(prepared))
        for _ in range(_MAX_FOLDERS):
            if not prepared.pasted and (folder := _folder_to_write_into(run)):
                _make_folder(prepared, folder)
                run = self._bench.run(self._bench.project(prepared))
        return prepared, run

    def _report_on_whole_script(self, run: Run, prepared: Prepared) -> Report:
        report = self._bench.report(run, prepared.changes)
        if prepared.is_indentation_guessed and run.error is None:
            # The other findings depend on where a loop ends.
            report.findings = [f for f in report.findings if RULES[f.code].depends_on == "shapes"]
            report.graph = None
            report.coverage.append(
                "The code had lost its indentation, so what ran was a guess. Paste it again with "
                "its indentation."
            )
        report.coverage += [
            f"Line {change.line} is not valid Python and was skipped. Fix it, and run it again."
            for change in prepared.changes
            if change.description == SKIPPED_INVALID_LINE
        ][:1]
        is_explained = _has_problems(report)
        pasted = prepared.pasted
        if findings.has_message_alone(report) and pasted:
            findings.move_to_cause(report, self._bench.fully_prepared.explanations)
        if pasted and not (is_explained and findings.is_reproduced(pasted, report)):
            has_trained = run.outcome == "ok" and run.memory_facts.backwards > 0
            explanations = self._bench.fully_prepared.explanations
            # The error may be gone only because an old spelling on its line was repaired.
            repaired = {
                each.line for each in prepared.changes if each.description.startswith("Wrote")
            }
            is_repaired = any(each.line in repaired for each in explanations)
            as_notes = (has_trained and not is_repaired) or is_explained
            findings.add_observations(report, explanations, as_notes=as_notes)
        return report

    def _report_on_fragment(self, run: Run | None, prepared: Prepared) -> Report:
        report = None
        # A run that got as far as training may have seen the fault before it met the gap.
        if run and run.memory_facts.backwards and not prepared.is_indentation_guessed:
            report = self._bench.report(run, prepared.changes)
        if not (report and _has_problems(report)):
            report = self._report_with_stand_ins()
        if report is None and run and _is_worth_showing(run, prepared):
            report = self._bench.report(run, prepared.changes)
        if report is None:
            report = self._bench.refusal("")
            report.source.text = prepared.source
        missing_parts.describe(
            report, prepared, build_missing(run.error, run.project) if run else []
        )
        findings.join_reading(report, self._bench.fully_prepared)
        return report

    def _report_with_stand_ins(self) -> Report | None:
        """None if they cannot be made, or if the runs showed only what they may have caused."""
        bench, full = self._bench, self._bench.fully_prepared
        stand_ins = bench.find_stand_ins(full)
        if stand_ins is None:
            return None
        is_guesswork = full.is_indentation_guessed or any(
            change.description == SKIPPED_INVALID_LINE for change in stand_ins.changes
        )
        if is_guesswork and not stand_ins.reproduced_under:
            return None

        @functools.cache
        def report_under(history: History) -> Report:
            project = bench.project(full).with_lines(stand_ins.under(history))
            run = bench.run(project, tells_early=False)
            run.has_made_up_values = stand_ins.has_made_up_values
            return bench.report(run, stand_ins.changes)

        pasted = full.pasted.message if full.pasted else ""
        report = Judge(stand_ins, report_under, pasted, full.words).report()
        is_untouched = not stand_ins.errors and full.fragment and stand_ins.lines == full.lines
        return None if is_untouched else report


def _needs_reading(run: Run) -> bool:
    """A script that has trained to its end, or as far as an autograd error, is spared the cost."""
    if run.outcome == "exception" and run.failure.origin is not None:
        # The lines that it did not reach may need repairs, which only a fix's run would meet.
        return run.options.fix or may_be_python_2(run.project.text)
    return not (run.outcome == "ok" and run.memory_facts.backwards)


def _indexed_scalar(run: Run) -> str | None:
    """The `x.data[0]` of torch 0.3 on which the run failed."""
    if run.error is None or not INDEXED_SCALAR.search(run.error.message):
        return None
    frames = [frame for frame in run.error.frames if frame.at]
    texts = [run.project.line_text(f.at)[f.column : f.end_column] for f in frames[-1:]]
    return next((text for text in texts if ".data" in text), None)


def _folder_to_write_into(run: Run) -> str | None:
    """One that the author has, and that the script does not make."""
    if run.error is None:
        return None
    refused = NO_PARENT_FOLDER.search(run.error.message)
    is_missing = run.error.type == "FileNotFoundError" and run.error.subject
    folder = PurePosixPath(run.error.subject or "").parent if is_missing else None
    folder = PurePosixPath(refused[1] or refused[2]) if refused else folder
    is_plain = folder and folder.parts and ".." not in folder.parts
    return str(folder) if is_plain and _writes_file(run.outline.on_line(run.error.at)) else None


def _writes_file(code: Code) -> bool:
    texts = (each.text for call in code.calls("open") for each in call.find("text"))
    return bool(code.calls(*_WRITERS)) or any(each.rstrip("tb+") in ("w", "a") for each in texts)


def _make_folder(prepared: Prepared, folder: str) -> None:
    futures = [n for n, line in enumerate(prepared.lines, 1) if "from __future__" in line.text]
    statement = f'__import__("os").makedirs({folder!r}, exist_ok=True)'
    position = max(futures, default=0)
    prepared.lines = [
        *prepared.lines[:position],
        Line(MADE_UP, statement),
        *prepared.lines[position:],
    ]
    prepared.changes.append(Change(None, f"Added a line that makes the folder `{folder}`."))


def _has_run_its_course(run: Run, prepared: Prepared) -> bool:
    """Whether the run says all that there is to say, as it does for a whole script."""
    if missing_parts.is_from_missing_part(run.error, prepared):
        return False
    if run.outcome == "not-runnable" and run.error and run.error.type.endswith("SyntaxError"):
        return False
    if prepared.is_indentation_guessed and run.error:
        return _is_pasted_error(run, prepared)
    has_spoken = bool(run.result.stdout) and run.project.text == prepared.source
    return not (run.outcome == "ok" and prepared.is_idle) or (has_spoken and not prepared.pasted)


def _is_worth_showing(run: Run, prepared: Prepared) -> bool:
    """A fragment's NameError is not the author's question, and would only stand in its way."""
    if prepared.is_indentation_guessed:
        return False
    if run.error is None:
        return bool(run.result.stdout)
    is_script = run.project.text == prepared.source and not prepared.pasted
    return missing_parts.is_invalid_python(run.error.type, run.error.message) or (
        is_script and run.outcome == "not-runnable" and " outside " not in run.error.message
    )


def _is_pasted_error(run: Run, prepared: Prepared) -> bool:
    pasted, error = prepared.pasted, run.error
    return bool(pasted and error and is_same_error(pasted.message, error.message))


def _has_problems(report: Report) -> bool:
    return any(finding.severity != "note" for finding in report.findings)
