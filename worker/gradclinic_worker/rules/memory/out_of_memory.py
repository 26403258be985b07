from collections.abc import Iterator

from gradclinic_worker.analysis.context import Context
from gradclinic_worker.catalog.details import BYTES_ASKED, BYTES_RESERVED_AND_IDLE
from gradclinic_worker.catalog.message import Wording
from gradclinic_worker.model.location import Location
from gradclinic_worker.model.wording import format_bytes, format_limit, format_need, listed
from gradclinic_worker.rules.common import operand_edits
from gradclinic_worker.rules.rule import Problem, rule
from gradclinic_worker.runs.timeline import lines_at_peak

_BROKEN = """
    import torch

    points = torch.randn(4000, 256)
    distances = (points[:, None] - points).norm(dim=-1)
"""
_FIXED = _BROKEN.replace("(points[:, None] - points).norm(dim=-1)", "torch.cdist(points, points)")
_UNITS_BYTES = {"bytes": 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30}
# A script that needs less than this runs on an ordinary computer or GPU.
_ORDINARY_BYTES = 16 * 10**9
_OUT_OF_PROPORTION = 10
_GIVEN_SIZE = ("rand*", "zeros", "ones", "empty", "full", "load", "[A-Z]*")
_KINDS = {
    "parameters": "parameters",
    "gradients": "gradients",
    "optimizer_state": "optimizer state",
    "saved_for_backward": "activations saved for backward",
    "other": "other tensors",
}


@rule("out-of-memory", "The script needs more memory than it may use", _BROKEN, _FIXED)
def check(context: Context) -> Iterator[Problem]:
    """Either one tensor is too large, often from a broadcast or a layer with too many inputs, or
    many live at once. The finding names the allocation that failed and the lines that held the
    most.

    Work in chunks, use an operation that avoids the large intermediate, or lower the batch size.

    A script that only passes the job's own `memory_mb` is not at fault, and gets a note. It is at
    fault if it fills the GPU, needs over 16 GB, or computes one tensor that is above the limit and
    ten times as large as all else.
    """
    run = context.run
    if run.outcome == "timeout":
        yield from _on_its_way_there(context)
    if run.outcome != "out-of-memory":
        return
    message, limit_bytes = run.error.message if run.error else "", run.memory_limit_bytes
    asked_bytes = _size_in(message, BYTES_ASKED)
    is_gpu_full = run.device.is_filled_by(run.error)
    failed_at = run.error.at if run.error else run.stopped_at
    if run.failure.origin is not None:
        failed_at = run.failure.origin.at
    held = lines_at_peak(run.trace.chunks)[:3]
    related = [(at, f"holds {format_bytes(size)}") for at, size in held if size * 20 > limit_bytes]
    if asked_bytes is not None and (not held or asked_bytes >= held[0][1]):
        at, label = failed_at, f"asks for {format_bytes(asked_bytes)}"
        title = f"This line asks for one tensor of {format_bytes(asked_bytes)}."
        advice = "Check its shape for a broadcast that you did not mean, or work in chunks."
    elif related:
        at, label = related[0]
        title = f"Memory runs out with {format_bytes(held[0][1])} held by what this line allocates."
        advice = "Keep fewer of its results alive at once, or make them smaller."
    elif is_gpu_full:
        at, label = failed_at, "memory runs out here"
        title = "The GPU fills up, and no one line holds much of it."
        advice = "Lower the batch size, or make the model smaller."
    elif run.memory.is_cut_short or run.memory.peak_bytes * 2 > limit_bytes:
        at, label = failed_at, "memory runs out here"
        title = "Memory runs out, and no one line is known to hold much of it."
        advice = "Look for what a loop keeps from every pass."
    else:
        at, label = failed_at, "memory runs out here"
        title = "Memory runs out, and tensors are only a small part of it."
        advice = "Look for large lists, NumPy arrays or worker processes."
    is_explained = context.is_explained
    is_at_fault = is_gpu_full or _needs_too_much(context, failed_at, asked_bytes or 0)
    if not (is_at_fault or is_explained):
        advice = "That limit is gradclinic's own, and the script may be correct. Raise `memory_mb`."
    yield Problem(
        "error" if is_at_fault and not is_explained else "note",
        at,
        label,
        title,
        f"{_what_filled_the_gpu(context) if is_gpu_full else _limit(limit_bytes)} {advice}",
        [*related, (failed_at, "memory runs out here")],
        {
            "requested_bytes": asked_bytes,
            "live_bytes": run.memory.peak_bytes,
            "limit_bytes": limit_bytes,
        },
        proposals=operand_edits.smaller_form(at),
    )


def _needs_too_much(context: Context, at: Location, asked_bytes: int) -> bool:
    """Whether a higher limit would be the wrong answer."""
    memory = context.run.memory
    if max(memory.peak_bytes + asked_bytes, memory.predicted_peak_bytes or 0) > _ORDINARY_BYTES:
        return True
    modest_bytes = max(context.run.memory_limit_bytes, _OUT_OF_PROPORTION * memory.peak_bytes)
    calls = context.outline.on_line(at).calls(*_GIVEN_SIZE)
    is_given = any(each.receiver.word in ("torch", "nn") for each in calls)
    return asked_bytes > modest_bytes and not is_given


def _limit(limit_bytes: int) -> str:
    return f"The limit is {format_limit(limit_bytes)}."


def _size_in(message: str, wording: Wording) -> int | None:
    found = wording.search(message)
    return round(float(found[1]) * _UNITS_BYTES[found[2]]) if found else None


def _what_filled_the_gpu(context: Context) -> str:
    run = context.run
    capacity_bytes = run.memory_limit_bytes
    sentences = [f"The GPU has {format_limit(capacity_bytes)}."]
    peak = max(run.memory.timeline, key=lambda point: point.bytes, default=None)
    shares = sorted(peak.by_category if peak else (), key=lambda share: -share[1])
    if parts := [
        f"{format_bytes(size)} of {_KINDS[kind]}"
        for kind, size in shares
        if size * 20 > capacity_bytes
    ]:
        sentences.append(f"At its fullest it held {listed(parts, most=5)}.")
    idle_bytes = _size_in(run.error.message if run.error else "", BYTES_RESERVED_AND_IDLE)
    if idle_bytes and idle_bytes * 10 > capacity_bytes:
        sentences.append(
            f"Another {format_bytes(idle_bytes)} was reserved, in pieces too small for the "
            "request: try `PYTORCH_ALLOC_CONF=expandable_segments:True`."
        )
    return " ".join(sentences)


def _on_its_way_there(context: Context) -> Iterator[Problem]:
    """Time ran out first, but the predicted peak is over the limit."""
    run = context.run
    needed_bytes, limit_bytes = run.memory.predicted_peak_bytes or 0, run.memory_limit_bytes
    held = lines_at_peak(run.trace.chunks)
    if needed_bytes <= limit_bytes or not held:
        return
    at, held_bytes = held[0]
    is_explained = context.is_explained
    fits = needed_bytes <= (run.device.capacity_bytes or _ORDINARY_BYTES)
    yield Problem(
        "note" if is_explained or fits else "warning",
        at,
        f"held at least {format_bytes(held_bytes)} when time ran out",
        f"Memory keeps growing, and the script would need {format_need(run.memory)}.",
        f"The limit is {format_limit(limit_bytes)}. Keep fewer of this line's results alive at "
        "once, in variables or saved for backward, or make them smaller.",
        evidence={"predicted_peak_bytes": needed_bytes, "limit_bytes": limit_bytes},
    )
