"""`gradclinic verify`: its flags. The work is in `judging`, which is slower to import."""

from pathlib import Path
from typing import Annotated

import typer

from gradclinic._signatures import sharing
from gradclinic.cli import flags


@sharing(flags.Job)
def verify(
    job: flags.Job,
    before: Annotated[Path, typer.Argument(help="The script as it was; - reads standard input.")],
    after: Annotated[Path, typer.Argument(help="The edited script; - reads standard input.")],
    entry: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="BEFORE and AFTER are folders, and this is the script."),
    ] = None,
) -> None:
    """Put your own edit, or an assistant's, through the checks of a verified fix.

    Exit 0: it is verified. 1: it is rejected. 2: the runs cannot tell, or could not be made.
    """
    from gradclinic.cli import diagnosis, judging, submitting

    copy = after if entry else None
    with submitting.refusing():
        project = judging.project_of(before, after, entry, job.project)
        before, after = judging.scripts(before, after, entry, project)
        code, bundle = judging.load(before, after, project, job)
        candidate = judging.candidate(bundle, after, copy)
        report = diagnosis.obtain(code, bundle, job, candidate=candidate)
    judging.show(report, job.report_format, before, after, copy, bundle)
    raise typer.Exit(judging.exit_status(report))
