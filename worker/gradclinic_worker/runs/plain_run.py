"""Compiled code and a loader's workers are out of the probe's sight.

So a run that used them is made again without, and the rules look at that one. The traceback and
the output in the report are still those of the script as it is.
"""

from typing import Any

from gradclinic_worker.catalog.details import FROM_LOADER_WORKER
from gradclinic_worker.runs.device import Device
from gradclinic_worker.source.library_use import asks_for_full_graph, asks_for_workers
from gradclinic_worker.source.project import Project
from gradclinic_worker.trace.first_pass import ErrorFact, FailureFacts
from gradclinic_worker.trace.lens import CompilerLens, FailureLens, Lens, NoWorkersLens
from gradclinic_worker.trace.reader import Trace


def lenses_for(trace: Trace, project: Project) -> list[Lens[Any]]:
    """Those of the plain run, if one is needed.

    Workers stay unless the script failed: a dataset may count on them, or draw other numbers.
    """
    failure = trace.facts(FailureLens) or FailureFacts()
    is_from_worker = any(FROM_LOADER_WORKER.search(each.message) for each in failure.errors)
    has_workers = is_from_worker or (bool(failure.errors) and asks_for_workers(project.imported))
    return [CompilerLens(is_on=False)] * failure.has_compiled + [NoWorkersLens()] * has_workers


def stands_for(plain: Trace, first: Trace) -> bool:
    """Whether the plain run ended as the first one did, or in the fault that the compiler met."""
    if plain.end is None or bool(plain.errors) != bool(first.errors):
        return False
    if not first.errors or is_from_compiler(first.errors):
        return True
    error, lines = plain.errors[0], first.errors[0].locations
    is_same_type = any(each.type == error.type for each in first.errors)
    return is_same_type and error.locations[: len(lines)] == lines


def is_from_compiler(errors: list[ErrorFact]) -> bool:
    return any(each.compiling is not None for each in errors)


def may_hide_graph_break(trace: Trace, project: Project, device: Device) -> bool:
    """Emulation turns the compiler off, and only with `fullgraph` can that alone hide an error."""
    is_sound = device.kind == "emulated" and trace.end is not None and not trace.errors
    return is_sound and asks_for_full_graph(project.imported)


def has_graph_break(trace: Trace) -> bool:
    """Not any error of the compiler: compiled code that names `cuda` fails without emulation."""
    return any(each.type in ("Unsupported", "UserError") for each in trace.errors[:1])
