"""Runs a diagnosis for a tool call, with its progress and its cancellation."""

import itertools
import math
import re
import threading
from contextlib import suppress
from typing import Any

import anyio
from mcp.server.mcpserver import Context

from gradclinic._dispatch import diagnose_at, given, settings_in
from gradclinic.assistants.folders import Script
from gradclinic.assistants.parameters import Job
from gradclinic.render.inert import inert
from gradclinic_worker.model.progress import Progress
from gradclinic_worker.model.report import Report

_PARAMETERS = {"file": "file_paths", "read": "read", "project": "project", "steps": "steps"}
_FLAG = re.compile(rf"`--({'|'.join(_PARAMETERS)})(?: ([^`]+))?`")


async def run_job(
    context: Context, server: str | None, script: Script, job: Job, **options: Any
) -> Report:
    options = settings_in(job) | given(entry=job.entry, **options)
    sender, messages = anyio.create_memory_object_stream[str](math.inf)
    is_over = threading.Event()

    def on_progress(progress: Progress) -> None:
        with suppress(anyio.BrokenResourceError):  # the call was cancelled
            anyio.from_thread.run_sync(sender.send_nowait, inert(progress.message))

    def work() -> Report:
        return diagnose_at(
            server,
            script.code,
            script.bundle,
            on_progress=on_progress,
            is_cancelled=is_over.is_set,
            **options,
        )

    async def pass_on_progress() -> None:
        """A cancellation ends this task, which then tells the thread."""
        steps = itertools.count(1)
        try:
            with messages:
                async for message in messages:
                    await context.report_progress(next(steps), message=message)
        finally:
            is_over.set()

    try:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(pass_on_progress)
            with sender:
                report = await anyio.to_thread.run_sync(work)
    except ExceptionGroup as group:
        raise group.exceptions[0] from None
    report.summary = _with_parameters(report.summary)
    if report.candidate:
        report.candidate.summary = _with_parameters(report.candidate.summary)
    report.coverage = [*map(_with_parameters, report.coverage)]
    return report


def _with_parameters(advice: str) -> str:
    """A tool has parameters where the command has flags."""

    def reworded(found: re.Match[str]) -> str:
        name = f"`{_PARAMETERS[found[1]]}`"
        return f"{name} with `{found[2]}`" if found[2] else name

    return _FLAG.sub(reworded, advice)
