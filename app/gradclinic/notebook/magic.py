"""The magic's flags, and its work from the history to the report."""

import re
import sys
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from IPython.core.interactiveshell import InteractiveShell
from IPython.core.magic import Magics, line_cell_magic, magics_class
from IPython.core.magic_arguments import argument, magic_arguments, parse_argstring

from gradclinic._dispatch import diagnose_at, given
from gradclinic._errors import GradclinicError
from gradclinic.notebook import showing
from gradclinic.notebook.history import Cell, History
from gradclinic.notebook.replay import Replay, replay_of, to_python
from gradclinic.projects.bundle import gather
from gradclinic.projects.explaining import list_sent
from gradclinic.projects.folder import Folder
from gradclinic.render.cells import in_words
from gradclinic.render.inert import inert, split_lines
from gradclinic_worker.model.submission import MAX_CODE_BYTES

_OPTIONS = ("device", "timeout_s", "memory_mb", "gpu_memory_mb", "seed", "steps", "fix", "fit")
_OWN_CALL = re.compile(r"^get_ipython\(\)\.run_line_magic\('gradclinic'", re.MULTILINE)


def register(shell: InteractiveShell) -> None:
    magics = GradclinicMagics(shell)
    shell.register_magics(magics)
    shell.events.register("post_run_cell", magics.history.note_result)


@magics_class
class GradclinicMagics(Magics):
    def __init__(self, shell: InteractiveShell) -> None:
        super().__init__(shell)
        self.history = History(shell)
        self._has_page = hasattr(shell, "kernel")

    @magic_arguments()
    @argument("--server", metavar="URL", help="Send the cells to this server, and run them there.")
    @argument("--since", type=int, default=0, metavar="N", help="Start with the cell In [N].")
    @argument("--file", action="append", default=[], metavar="PATH", help="A data file or module.")
    @argument("--project", metavar="DIR", help="The folder to run in, if not the current one.")
    @argument("--read", action="append", default=[], metavar="PATH", help="A further path to read.")
    @argument("--steps", type=int, metavar="N", help="Stop after this many optimizer steps.")
    @argument("--device", choices=["auto", "cpu", "cuda"])
    @argument("--timeout-s", type=float, metavar="S", help="Time limit.")
    @argument("--memory-mb", type=int, metavar="MB", help="Memory limit.")
    @argument("--gpu-memory-mb", type=int, metavar="MB", help="Cap on the GPU's memory.")
    @argument("--seed", type=int, metavar="N")
    @argument("--no-fix", dest="fix", action="store_false", help="Do not look for a fix.")
    @argument("--fit", action="store_true", default=None, help="Estimate the GPU memory needed.")
    @argument("args", nargs="*", metavar="-- ARGS", help="What the cells find in sys.argv[1:].")
    @line_cell_magic
    def gradclinic(self, line: str, cell: str | None = None) -> None:
        """Run this session's cells again in a sandbox, and name the line that is the cause.

        %%gradclinic adds its own cell after them. That cell does not run in the kernel.
        """
        flags = parse_argstring(self.gradclinic, line)
        # An exception from here would replace the user's own, which `%debug` still needs.
        try:
            self._diagnose(self._replay(flags.since, cell), flags)
        except GradclinicError as error:
            print(*map(inert, split_lines(f"gradclinic: {error}")), sep="\n", file=sys.stderr)
        except KeyboardInterrupt:
            print("gradclinic: Interrupted.", file=sys.stderr)

    def _replay(self, since: int, body: str | None) -> Replay:
        *earlier, current = self.history.cells()
        last = None
        if body is not None:
            # The first line of the cell is the magic's own.
            last = Cell(current.number, f"\n{body}", to_python(body))
        if own_call := _OWN_CALL.search(current.python):  # what follows it has not run yet
            current = replace(current, python=current.python[: own_call.start()])
        return replay_of([cell for cell in (*earlier, current) if cell.number >= since], last)

    def _diagnose(self, replay: Replay, flags: Namespace) -> None:
        if not replay.cells:
            raise GradclinicError("No cell with Python code has run yet. Run your cells first.")
        code = replay.as_notebook()
        if len(code) > MAX_CODE_BYTES:
            raise GradclinicError(
                "The cells that have run are too long. Use `--since N` to start with In [N]."
            )
        options = given(**{name: getattr(flags, name) for name in _OPTIONS})
        project = flags.project and Path(_unquoted(flags.project)).expanduser()
        bundle = gather(
            "\n".join(replay.lines).encode(errors="replace"),
            Folder.chosen(project) if project else Folder.around(Path("notebook.ipynb")),
            named=[Path(_unquoted(each)).expanduser() for each in flags.file],
            read=[Path(_unquoted(each)).expanduser() for each in flags.read],
            args=[_unquoted(each) for each in flags.args],
            is_local=not flags.server,
        )
        if flags.server and bundle.files:
            print(inert(list_sent(bundle)), file=sys.stderr)
        with showing.progress(has_page=self._has_page) as say:
            options["on_progress"] = lambda progress: say(
                in_words(progress.message, replay.named_cells), stays=bool(progress.findings)
            )
            report = diagnose_at(flags.server and _unquoted(flags.server), code, bundle, **options)
        showing.show(report, replay, has_page=self._has_page)


def _unquoted(word: str) -> str:
    """IPython splits a magic's line at spaces, and leaves the quotes on."""
    return word.strip("'\"")
