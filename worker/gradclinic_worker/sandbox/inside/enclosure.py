"""What sets one tier apart from another, on the inside."""

from collections.abc import Sequence
from typing import Protocol


class Enclosure(Protocol):
    """Made once, by the fork server; that raises OSError if the machine refuses the tier.

    The methods are in the order of a job's life. A job is forked ahead of its turn.
    """

    may_outlast_report: bool
    """Whether the result may be reported before the script's process has ended."""

    def fork_warden(self) -> int:
        """In the fork server. Like `os.fork`."""

    def furnish(self) -> None:
        """In the warden, ahead of its turn."""

    def confine_early(self) -> None:
        """In the script's process, ahead of its turn."""

    def set_up(self) -> None:
        """In the warden, when its turn has come."""

    def confine_late(self) -> None:
        """In the script's process, just before the script."""

    def open_loopback(self) -> None:
        """In the warden, for a job that is to have one."""

    def confine_network(self, has_loopback: bool) -> None:
        """In the script's process, just before the script."""

    def processes(self, script_pid: int) -> Sequence[int]:
        """In the warden, as are the rest."""

    def stored_bytes(self, pids: Sequence[int]) -> float:
        """What the job holds outside of its processes. Infinite if it has too many files."""

    def kill(self, script_pid: int) -> None:
        """Every process of the job."""

    def clean_up(self) -> None:
        """Once they have all ended."""
