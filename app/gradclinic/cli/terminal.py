"""Standard output and standard error, whatever they are connected to."""

import io
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn, Protocol

import typer
from rich.console import Console
from rich.text import Text

from gradclinic.render.inert import inert, split_lines
from gradclinic.render.text.sheet import ASCII, UNICODE, Glyphs, Sheet

EXIT_NOT_DIAGNOSED = 2
EXIT_INTERRUPTED = 130
PIPE_COLUMNS = 100


def columns() -> int:
    # Rich would also ask standard error, and so let the window decide how a file is wrapped.
    return Console().width if sys.stdout.isatty() or "COLUMNS" in os.environ else PIPE_COLUMNS


def glyphs() -> Glyphs:
    return UNICODE if sys.stdout.encoding.lower().startswith("utf") else ASCII


def new_sheet() -> Sheet:
    return Sheet(columns(), glyphs())


def show(text: Text) -> None:
    """Print lines that are already wrapped, in colour if standard output takes it."""
    printed = io.StringIO()
    Console(file=printed, force_terminal=Console().is_terminal).print(text, soft_wrap=True)
    write(printed.getvalue(), sys.stdout.encoding)


def write(document: str, encoding: str = "utf-8") -> None:
    """Write to standard output: in `encoding`, unless it is a terminal, which has its own."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        encoding = sys.stdout.encoding if sys.stdout.isatty() else encoding
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    try:
        sys.stdout.write(document)
        sys.stdout.flush()
    except OSError as error:
        # Python flushes again at exit, and would complain then.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        # A reader such as `head` has had enough. That leaves the exit status as it is.
        if not isinstance(error, BrokenPipeError):
            fail(f"Cannot write to standard output: {error.strerror}.")


def fail(message: str, status: int = EXIT_NOT_DIAGNOSED) -> NoReturn:
    typer.echo("\n".join(map(inert, split_lines(f"gradclinic: {message}"))), err=True)
    raise typer.Exit(status)


class Say(Protocol):
    def __call__(self, message: str, *, stays: bool = False) -> None:
        """A message that `stays`, such as a finding, remains in view below the later ones."""


def in_place(show: Callable[[str], object]) -> Say:
    """For a display that each message writes over."""
    lines = ["", ""]

    def say(message: str, *, stays: bool = False) -> None:
        lines[stays] = inert(message)
        show("\n".join(filter(None, lines)))

    return say


@contextmanager
def progress(quiet: bool = False) -> Iterator[Say]:
    """Yield a function that says on standard error what is going on."""
    console = Console(stderr=True)
    if quiet:
        yield lambda message, stays=False: None
    elif sys.stderr.isatty() and not console.is_dumb_terminal:
        spinner = "dots" if console.encoding.startswith("utf") else "line"
        with console.status("", spinner=spinner) as status:
            yield in_place(lambda text: status.update(Text(text)))
    else:
        yield lambda message, stays=False: typer.echo(inert(message), err=True)
