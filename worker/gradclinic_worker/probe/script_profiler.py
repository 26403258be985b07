"""Only one profiler can run, so ours makes way for the script's."""

from collections.abc import Callable
from typing import Any

from gradclinic_worker.probe import private
from gradclinic_worker.probe.patching import wrap
from gradclinic_worker.probe.session import Session


class ScriptProfiler:
    def __init__(
        self, session: Session, yields: bool, pause: Callable[[], None], resume: Callable[[], None]
    ) -> None:
        """Without `yields`, the script's profiler is started only as it is stopped."""
        self.is_running = False
        self.has_taken_events = False
        self._session = session
        self._yields = yields
        self._pause, self._resume = pause, resume
        self._held_starts: list[Callable[[], object]] = []

    def install(self) -> None:
        starts, stops = private.profiler_switches()
        for owner, name in starts:
            wrap(owner, name, self._start)
        for owner, name in stops:
            wrap(owner, name, self._stop)

    def _start(self, start: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if not self._yields:
            self._held_starts.append(lambda: start(*args, **kwargs))
            return None
        self.has_taken_events = True
        if not self.is_running and self._session.lines.on_main_thread:
            self._make_way()
        return start(*args, **kwargs)

    def _stop(self, stop: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if self._held_starts:
            self._make_way()
            while self._held_starts:
                self._held_starts.pop(0)()
        result = stop(*args, **kwargs)
        if self.is_running and self._session.lines.on_main_thread:
            self.is_running = False
            self._session.aside(self._resume)
        return result

    def _make_way(self) -> None:
        self.is_running = True
        self._session.aside(self._pause)
