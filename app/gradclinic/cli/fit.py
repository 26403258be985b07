"""`gradclinic fit`."""

from dataclasses import replace
from typing import Annotated

import typer

from gradclinic._signatures import sharing
from gradclinic.cli import flags


@sharing(flags.Job, without=("device", "gpu_memory_mb", "steps"))
def fit(
    job: flags.Job,
    file: flags.Script,
    gpu_memory_mb: Annotated[
        int | None,
        typer.Option(metavar="MIB", help="The memory of your GPU.", show_default="24576"),
    ] = None,
    with_options: Annotated[
        bool,
        typer.Option("--options/--no-options", help="Look for edits that lower the need."),
    ] = True,
) -> None:
    """Estimate the GPU memory that a script needs, and what would make it fit. It needs no GPU.

    Exit 0: it fits. 1: it does not. 2: that is not known.
    """
    from gradclinic.cli import diagnosis, submitting, terminal, workflow
    from gradclinic.render.text.fit import render_fit

    job = replace(job, gpu_memory_mb=gpu_memory_mb)
    with submitting.refusing():
        code, bundle = submitting.load(file, job)
        report = diagnosis.obtain(code, bundle, job, fit=True, fix=with_options)
    name = "<stdin>" if file == "-" else file
    if job.report_format is flags.Format.TEXT:
        columns, glyphs = terminal.columns(), terminal.glyphs()
        terminal.show(render_fit(report, columns=columns, glyphs=glyphs, script_name=name))
    elif job.report_format is flags.Format.GITHUB:
        workflow.show(report, submitting.path_of(file, job.project), code, bundle)
    else:
        diagnosis.show(report, job.report_format, script_name=name)
    fits = report.fit.fits if report.fit else None
    raise typer.Exit({True: 0, False: 1, None: terminal.EXIT_NOT_DIAGNOSED}[fits])
