"""`gradclinic mcp`: its flags. The tools are in `gradclinic.assistants`."""

import typer

from gradclinic.cli.flags import Server


def mcp(server: Server = None) -> None:
    """Serve a coding assistant: the Model Context Protocol, on standard input and output."""
    import sys

    from gradclinic.assistants.tools import build_server

    if sys.stdin.isatty():
        typer.echo(
            "An assistant starts this command; see docs/assistants.md. Ctrl-D ends it.", err=True
        )
    build_server(server).run()
