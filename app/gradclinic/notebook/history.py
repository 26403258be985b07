"""What the kernel has run, and which cells failed. It is only read, and no object is kept."""

import re
import traceback
from dataclasses import dataclass

from IPython.core.interactiveshell import ExecutionResult, InteractiveShell

from gradclinic.render.inert import output_lines

# The outermost frame of a formatted traceback.
_CELL_LINE = re.compile(r"Cell In ?\[\d+\](?:, line |:)(\d+)")


@dataclass(frozen=True)
class Failure:
    type: str
    message: str
    line: int
    """The cell's own line that was running; 1 if that is not known."""


@dataclass(frozen=True)
class Cell:
    number: int
    text: str
    """As it was typed."""
    python: str
    """As it ran, with each magic and shell line turned into a call."""
    failure: Failure | None = None


class History:
    def __init__(self, shell: InteractiveShell) -> None:
        assert shell.history_manager is not None
        self._shell = shell
        self._manager = shell.history_manager
        self._failures: dict[int, Failure] = {}

    def note_result(self, result: ExecutionResult | None) -> None:
        """For the event `post_run_cell`."""
        if result is None or result.info is None or not result.info.store_history:
            return
        if (error := result.error_before_exec or result.error_in_exec) is None:
            return
        lines = (
            line
            for frame, line in traceback.walk_tb(error.__traceback__)
            if frame.f_globals is self._shell.user_global_ns
        )
        summary = traceback.TracebackException(type(error), error, None)
        failure = Failure(type(error).__name__, str(summary), next(lines, 1))
        self._failures[len(self._manager.input_hist_raw) - 1] = failure

    def cells(self) -> list[Cell]:
        texts = zip(self._manager.input_hist_raw, self._manager.input_hist_parsed, strict=False)
        return [
            Cell(number, text, python, self._failures.get(number) or self._earlier_failure(number))
            for number, (text, python) in enumerate(texts)
        ]

    def _earlier_failure(self, number: int) -> Failure | None:
        """From before the extension was loaded. Only IPython 9 keeps these."""
        if (stored := getattr(self._manager, "exceptions", {}).get(number)) is None:
            return None
        found = _CELL_LINE.search("\n".join(output_lines("\n".join(stored["traceback"]))))
        has_run = found and not stored["ename"].endswith(("SyntaxError", "IndentationError"))
        return Failure(stored["ename"], stored["evalue"], int(found[1]) if found and has_run else 1)
