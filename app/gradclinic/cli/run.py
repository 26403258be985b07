"""`gradclinic run`: its flags. The work is in `diagnosis`, which is slower to import."""

from typing import Annotated

import typer

from gradclinic._signatures import sharing
from gradclinic.cli import flags


@sharing(flags.Job)
def run(
    job: flags.Job,
    file: flags.Script,
    fix: Annotated[
        bool | None,
        typer.Option(
            help="Write a verified fix into your files, or do not look for a fix.",
            show_default="show it",
            rich_help_panel=flags.JOB,
        ),
    ] = None,
) -> None:
    """Diagnose one script, in a sandbox.

    Exit 0: nothing is wrong. 1: it failed, or has a problem. 2: it could not be checked in full.
    """
    from gradclinic.cli import diagnosis, submitting, terminal

    if fix and file == "-":
        terminal.fail("--fix writes into the script, so it needs a file. Name one instead of -.")
    with submitting.refusing():
        code, bundle = submitting.load(file, job)
        report = diagnosis.obtain(code, bundle, job, fix=fix is not False)
    path = submitting.path_of(file, job.project)
    if job.report_format is flags.Format.GITHUB:
        from gradclinic.cli import workflow

        workflow.show(report, path, code, bundle)
    else:
        diagnosis.show(report, job.report_format, script_name="<stdin>" if file == "-" else file)
    if fix:
        from gradclinic.cli import apply_fix

        typer.echo(apply_fix.write_fix(report, path, code, bundle), err=True)
    raise typer.Exit(diagnosis.exit_status(report))
