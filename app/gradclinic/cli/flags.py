"""The flags that several commands share."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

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


ReportFormat = Annotated[Format, typer.Option("--format", "-f", help="How to print the report.")]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Show no progress.")]
WhereToRun = Annotated[
    Device | None, typer.Option(help="Where to run.", show_default="auto", rich_help_panel=JOB)
]
TimeLimit = Annotated[
    float | None,
    typer.Option(metavar="S", help="Time limit.", show_default="20", rich_help_panel=JOB),
]
MemoryLimit = Annotated[
    int | None,
    typer.Option(metavar="MIB", help="Memory limit.", show_default="2048", rich_help_panel=JOB),
]
GpuMemoryLimit = Annotated[
    int | None,
    typer.Option(
        metavar="MIB",
        help="Cap on the GPU's memory, real or emulated.",
        show_default=False,
        rich_help_panel=JOB,
    ),
]
Seed = Annotated[
    int | None,
    typer.Option(
        metavar="N", help="For torch, NumPy and random.", show_default="0", rich_help_panel=JOB
    ),
]
Project = Annotated[
    Path | None,
    typer.Option(
        "--project",
        metavar="DIR",
        help="The folder that the script runs in. It can read it, and cannot change it.",
        show_default="the current one, if the script lies below it",
        rich_help_panel=JOB,
    ),
]
Readable = Annotated[
    list[Path] | None,
    typer.Option(
        "--read",
        metavar="PATH",
        help="A further file or folder that the script may read, where it is. May be repeated.",
        rich_help_panel=JOB,
    ),
]
Files = Annotated[
    list[Path] | None,
    typer.Option(
        "--file",
        metavar="PATH",
        help="A file or folder to put into the job, as a server needs it. May be repeated.",
        rich_help_panel=JOB,
    ),
]
Processes = Annotated[
    int | None,
    typer.Option(
        metavar="N",
        help="Start this many copies, as torchrun --nproc-per-node does.",
        show_default="1",
        rich_help_panel=JOB,
    ),
]
Steps = Annotated[
    int | None,
    typer.Option(
        metavar="N",
        help="Stop after this many optimizer steps, and diagnose that much.",
        show_default=False,
        rich_help_panel=JOB,
    ),
]


class Commands(TyperGroup):
    """Notes what follows `--`, which the parser would treat like any other argument."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        ctx.meta["after_dashes"] = len(args) - args.index("--") - 1 if "--" in args else 0
        return super().parse_args(ctx, args)


def _follow_dashes(context: typer.Context, args: list[str] | None) -> list[str] | None:
    """Else `gradclinic run *.py` would check one script, and seem to have checked them all."""
    if args and len(args) > context.meta["after_dashes"]:
        raise typer.BadParameter(
            f"{args[0]!r} is one argument too many. Put the script's own arguments after `--`."
        )
    return args


ScriptArgs = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[-- ARGS]",
        help="The script's own arguments.",
        show_default=False,
        callback=_follow_dashes,
    ),
]


@dataclass(frozen=True)
class Job:
    """The flags of each command that runs a script."""

    args: ScriptArgs = None
    report_format: ReportFormat = Format.TEXT
    server: Server = None
    quiet: Quiet = False
    device: WhereToRun = None
    timeout_s: TimeLimit = None
    memory_mb: MemoryLimit = None
    gpu_memory_mb: GpuMemoryLimit = None
    seed: Seed = None
    steps: Steps = None
    processes: Processes = None
    project: Project = None
    read: Readable = None
    files: Files = None


Script = Annotated[str, typer.Argument(metavar="FILE", help="The script; - reads standard input.")]
