"""`gradclinic run`: its flags. The work is in `diagnosis`, which is slower to import."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

JOB = "Job options"
Server = Annotated[
    str | None,
    typer.Option(
        metavar="URL",
        help="Run on this gradclinic server, with the key in GRADCLINIC_API_KEY if it is set.",
    ),
]


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"
    MARKDOWN = "markdown"
    HTML = "html"
    GITHUB = "github"


class Device(StrEnum):
    AUTO = "auto"
    CPU = "cpu"
    CUDA = "cuda"


def run(
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="The script; - reads standard input.")
    ],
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
        typer.Option(metavar="MIB", help="Memory limit.", show_default="2048", rich_help_panel=JOB),
    ] = None,
    gpu_memory_mb: Annotated[
        int | None,
        typer.Option(
            metavar="MIB",
            help="Cap on the GPU's memory, real or emulated.",
            show_default=False,
            rich_help_panel=JOB,
        ),
    ] = None,
    fix: Annotated[
        bool | None,
        typer.Option(
            help="Write a verified fix into FILE; or look for none.",
            show_default="show it",
            rich_help_panel=JOB,
        ),
    ] = None,
    seed: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="For torch, NumPy and random.", show_default="0", rich_help_panel=JOB
        ),
    ] = None,
    files: Annotated[
        list[Path] | None,
        typer.Option(
            "--file",
            metavar="PATH",
            help="A module or data file that the script needs. May be repeated.",
            rich_help_panel=JOB,
        ),
    ] = None,
) -> None:
    """Diagnose one script, in a sandbox.

    Exit 0: nothing is wrong. 1: it failed, or has a problem. 2: it could not be checked in full.
    """
    from gradclinic import GradclinicError
    from gradclinic.cli import diagnosis, inputs, mending, neighbours, terminal, workflow

    flags = {
        "device": device,
        "timeout_s": timeout_s,
        "memory_mb": memory_mb,
        "gpu_memory_mb": gpu_memory_mb,
        "seed": seed,
    }
    # A server may have other defaults than ours, so only what was asked for is sent.
    options: dict[str, object] = {name: it for name, it in flags.items() if it is not None}
    options["fix"] = fix is not False
    if fix and file == "-":
        terminal.fail("--fix writes into the script, so it needs a file. Name one instead of -.")
    try:
        code = inputs.read_script(file)
        modules = [] if file == "-" else neighbours.imported_by(Path(file), code)
        if paths := list({path.resolve(): path for path in (*modules, *(files or []))}.values()):
            options["files"] = inputs.read_files(paths, beside=Path(file).parent)
        report = diagnosis.obtain(code, options, server=server, quiet=quiet)
    except GradclinicError as error:
        terminal.fail(str(error))
    except KeyboardInterrupt:
        terminal.fail("Interrupted.", terminal.EXIT_INTERRUPTED)
    if report_format is Format.GITHUB:
        workflow.show(report, file, code, paths)
    else:
        diagnosis.show(report, report_format.value, script_name="<stdin>" if file == "-" else file)
    if fix:
        typer.echo(mending.write_fix(report, Path(file), code), err=True)
    raise typer.Exit(diagnosis.exit_status(report))
