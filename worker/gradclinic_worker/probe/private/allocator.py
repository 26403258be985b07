"""The allocator's events, from torch's two profilers."""

import itertools
import math
import operator
import threading
from typing import Any

from torch._C import _autograd, _profiler


class _Listener(threading.local):
    is_on = False


listener = _Listener()


def _memory_config(state: _profiler.ProfilerState) -> _profiler.ProfilerConfig:
    experimental = _profiler._ExperimentalConfig()
    return _profiler.ProfilerConfig(state, False, True, False, False, False, experimental)


def start_allocator_events(with_addresses: bool) -> None:
    """Addresses come from Kineto. The legacy profiler has none, at a quarter of the cost."""
    if with_addresses:
        config = _memory_config(_profiler.ProfilerState.KINETO)
        activities = {_profiler.ProfilerActivity.CPU}
        _autograd._prepare_profiler(config, activities)
        _autograd._enable_profiler(config, activities)
    else:
        _autograd._enable_profiler_legacy(_memory_config(_profiler.ProfilerState.CPU))
    listener.is_on = True
    _autograd._enable_record_function(False)  # allocator events go on, and op events stop


def stop_allocator_events(with_addresses: bool) -> list[tuple[int, int, int]]:
    """Each event as (Unix time in ns, address or 0, bytes allocated or, if negative, freed)."""
    if with_addresses:
        return [(time_ns, each.ptr, each.alloc_size) for time_ns, each in stop_kineto()]
    _stop_listening()
    kind: Any = _autograd.ProfilerEvent
    # No Python code runs for each event: there are a million in a few seconds.
    events = list(itertools.chain.from_iterable(_autograd._disable_profiler_legacy()))
    sizes = list(map(kind.cpu_memory_usage, events))
    times_us = map(kind.start_us, itertools.compress(events, sizes))
    times_ns = map(math.trunc, map(operator.mul, times_us, itertools.repeat(1000)))
    return list(zip(times_ns, itertools.repeat(0), filter(None, sizes)))


def stop_kineto() -> list[tuple[int, Any]]:
    """The time in ns and the fields of each allocation and each free, in order."""
    _stop_listening()
    found = []
    pending: list[Any] = _autograd._disable_profiler().experimental_event_tree()
    for event in pending:
        fields = event.extra_fields
        if type(fields) is _profiler._ExtraFields_Allocation:
            found.append((event.start_time_ns, fields))
        else:
            pending.extend(event.children)
    found.sort(key=operator.itemgetter(0))
    return found


def _stop_listening() -> None:
    listener.is_on = False
    _autograd._enable_record_function(True)


def profiler_switches() -> tuple[list[tuple[object, str]], list[tuple[object, str]]]:
    """The functions through which a script's own profiler starts, and those that stop it."""
    from torch.autograd import profiler, profiler_legacy

    starts: list[tuple[object, str]] = [
        (profiler, "_prepare_profiler"),
        (profiler, "_enable_profiler"),
        (profiler_legacy, "_enable_profiler_legacy"),
    ]
    return starts, [(profiler, "_disable_profiler"), (profiler_legacy, "_disable_profiler_legacy")]
