"""`gradclinic verify`: its flags. The work is in `judging`, which is slower to import."""

from pathlib import Path
from typing import Annotated

import typer

from gradclinic.cli.run import JOB, Device, Format, Server


def verify(
    before: Annotated[Path, typer.Argument(help="The script as it was.")],
    after: Annotated[Path, typer.Argument(help="The edited script; - reads standard input.")],
    entry: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="BEFORE and AFTER are folders, and this is the script."),
    ] = None,
    report_format: Annotated[
        Format, typer.Option("--format", "-f", help="How to print the report.")
    ] = Format.TEXT,
    server: Server = None,
    quiet: Annotated[bool, typer.Option("--quiet", "-q", help="Show no progress.")] = False,
    device: Annotated[
        Device | None, typer.Option(help="Where to run.", show_default="auto", rich_help_panel=JOB)
    ] = None,
    timeout_s: Annotated[
        float | None,
        typer.Option(metavar="S", help="Time limit.", show_default="20", rich_help_panel=JOB),
    ] = None,
    memory_mb: Annotated[
        int | None,
        typer.Option(metavar="MB", help="Memory limit.", show_default="2048", rich_help_panel=JOB),
    ] = None,
    gpu_memory_mb: Annotated[
        int | None,
        typer.Option(metavar="MB", help="Cap on the GPU's memory.", rich_help_panel=JOB),
    ] = None,
    seed: Annotated[
        int | None,
        typer.Option(metavar="N", help="For both runs.", show_default="0", rich_help_panel=JOB),
    ] = None,
    files: Annotated[
        list[Path] | None,
        typer.Option(
            "--file",
            metavar="PATH",
            help="A module or data file that both scripts need. May be repeated.",
            rich_help_panel=JOB,
        ),
    ] = None,
) -> None:
    """Put your own edit, or an assistant's, through the checks of a verified fix.

    Exit 0: it is verified. 1: it is rejected. 2: the runs cannot tell, or could not be made.
    """
    from gradclinic import GradclinicError
    from gradclinic.cli import diagnosis, judging, terminal

    flags = {
        "device": device,
        "timeout_s": timeout_s,
        "memory_mb": memory_mb,
        "gpu_memory_mb": gpu_memory_mb,
        "seed": seed,
    }
    options = {name: it for name, it in flags.items() if it is not None}
    try:
        before, after = judging.scripts(before, after, entry)
        code, inputs = judging.read(before, after, files or [])
        report = diagnosis.obtain(code, options | inputs, server=server, quiet=quiet)
    except GradclinicError as error:
        terminal.fail(str(error))
    except KeyboardInterrupt:
        terminal.fail("Interrupted.", terminal.EXIT_INTERRUPTED)
    judging.show(report, report_format.value, before, after)
    raise typer.Exit(judging.exit_status(report))
