"""`gradclinic mcp`: its flags. The tools are in `gradclinic.assistants`."""

from typing import Annotated

import typer


def mcp(
    server: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            help="Run on this gradclinic server, with the key in GRADCLINIC_API_KEY if it is set.",
        ),
    ] = None,
) -> None:
    """Serve a coding assistant: the Model Context Protocol, on standard input and output."""
    import sys

    from gradclinic.assistants.tools import build_server

    if sys.stdin.isatty():
        typer.echo(
            "An assistant starts this command; see docs/assistants.md. Ctrl-D ends it.", err=True
        )
    build_server(server).run()
