"""`gradclinic run`: gets the report and prints it."""

import json
from typing import Any

import typer
from pydantic import ValidationError

from gradclinic._dispatch import diagnose_at, settings_in
from gradclinic._install import require_full_install
from gradclinic.cli import terminal
from gradclinic.cli.flags import Job
from gradclinic.projects.bundle import Bundle
from gradclinic.projects.explaining import list_sent
from gradclinic.render.inert import inert
from gradclinic.render.markdown import render_markdown
from gradclinic.render.text import render_text
from gradclinic_worker.model.progress import Progress
from gradclinic_worker.model.report import Report
from gradclinic_worker.model.submission import Options
from gradclinic_worker.model.verdict import verdict_of


def obtain(code: bytes, bundle: Bundle, job: Job, **options: Any) -> Report:
    options, server = settings_in(job) | options, job.server
    _check(bundle.under(options))
    if server is not None and bundle.files:  # also with --quiet: the user did not name them all
        typer.echo(inert(list_sent(bundle)), err=True)
    with terminal.progress(job.quiet) as say:

        def tell(progress: Progress) -> None:
            say(progress.message, stays=bool(progress.findings))

        if server is None:
            require_full_install()
            from gradclinic.background import commands

            if report := commands.diagnose(code, bundle, options, tell):
                return report
        return diagnose_at(server, code, bundle, on_progress=tell, **options)


def show(report: Report, report_format: str, *, script_name: str) -> None:
    match report_format:
        case "json":
            # Pydantic's own JSON leaves C1 and bidi controls as they are.
            terminal.write(json.dumps(json.loads(report.model_dump_json()), indent=2) + "\n")
        case "markdown":
            terminal.write(render_markdown(report))
        case "html":
            from gradclinic.render.html import render_html  # slow, like the next one
            from gradclinic_worker.rules import PAGES

            terminal.write(render_html(report, PAGES))
        case _:
            columns, glyphs = terminal.columns(), terminal.glyphs()
            terminal.show(
                render_text(report, columns=columns, glyphs=glyphs, script_name=script_name)
            )


def exit_status(report: Report) -> int:
    statuses = {"clean": 0, "problems": 1, "inconclusive": terminal.EXIT_NOT_DIAGNOSED}
    return statuses[verdict_of(report)]


def _check(options: dict[str, Any]) -> None:
    """Refuse a bad option under the name of its flag."""
    try:
        Options.model_validate(options)
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0])
        flag = {"files": "--file", "args": "ARGS"}.get(name, f"--{name.replace('_', '-')}")
        message = problem["msg"].removeprefix("Value error, ")
        raise typer.BadParameter(message, param_hint=flag) from None
