"""What a script that was too large to finish would need, as the report's `memory` gives it."""

import itertools

from gradclinic_worker.analysis.estimate import Estimate, Estimator, Placement
from gradclinic_worker.model.location import NOWHERE
from gradclinic_worker.model.report import CardFill, Memory, Prediction, TimelinePoint
from gradclinic_worker.model.submission import Options
from gradclinic_worker.model.wording import format_bytes, format_need
from gradclinic_worker.runs.device import Device
from gradclinic_worker.runs.run import Run

_MIN_PATIENCE_S = 8.0
_SEVERAL = 4
_AGREEING_SHARE = 0.95


def is_too_large(run: Run) -> bool:
    """It ran out of memory, or was still growing at its timeout."""
    is_growing = run.outcome == "timeout" and _grows(run.memory.timeline)
    return run.outcome == "out-of-memory" or is_growing


def patience_s(options: Options) -> float:
    """For one run on fake tensors."""
    return max(options.timeout_s / 2, _MIN_PATIENCE_S)


def placement_on(device: Device) -> Placement:
    """With a GPU's kernels if the script asks for one."""
    return "host" if device.kind == "none" else "as-written"


def estimator_for(run: Run) -> Estimator:
    return Estimator(run.launcher, patience_s(run.options))


def estimate_for(run: Run) -> Estimate | None:
    run.announce("Replaying on fake tensors, to see what it needs")
    return estimator_for(run).estimate(placement_on(run.device))


def with_prediction(run: Run, estimate: Estimate | None) -> Memory:
    peak_bytes, prediction = _predict(run, estimate)
    if peak_bytes is not None and peak_bytes < run.memory.peak_bytes * _AGREEING_SHARE:
        peak_bytes, prediction = run.memory.peak_bytes, _as_measured(peak_bytes)
    update = {"predicted_peak_bytes": peak_bytes, "prediction": prediction}
    memory = run.memory.model_copy(update=update)
    # The rules' own replays of so large a script take a while.
    if peak_bytes is not None and peak_bytes > run.memory.peak_bytes:
        run.announce(f"To finish, the script would need {format_need(memory)}")
    return memory


def is_far_too_slow(run: Run) -> bool:
    """At the pace at which its memory grew, it would not get to its peak in several time limits."""
    memory = run.memory
    if not (memory.predicted_peak_bytes and memory.peak_bytes):
        return False
    half, peak = (
        next(point for point in memory.timeline if point.bytes >= memory.peak_bytes * share)
        for share in (0.5, 1)
    )
    s_per_byte = (peak.t_ms - half.t_ms) / 1000 / max(peak.bytes - half.bytes, peak.bytes / 4)
    return s_per_byte * memory.predicted_peak_bytes > _SEVERAL * run.limits.timeout_s


def _grows(timeline: list[TimelinePoint]) -> bool:
    """Each quarter of the time in which it allocated peaked above the one before."""
    if not timeline:
        return False
    start_ms = next((point.t_ms for point in timeline if point.bytes), 0.0)
    quarter_ms = (timeline[-1].t_ms - start_ms) / 4 + 1e-6
    peaks: dict[int, int] = {}
    for point in timeline:
        quarter = max(0, int((point.t_ms - start_ms) / quarter_ms))
        peaks[quarter] = max(peaks.get(quarter, 0), point.bytes)
    return len(peaks) > 2 and all(a < b for a, b in itertools.pairwise(peaks.values()))


def _predict(run: Run, estimate: Estimate | None) -> tuple[int | None, Prediction]:
    if estimate is None:
        return None, _no_estimate("The run on fake tensors broke off.")
    facts, growth, gaps = estimate.facts, estimate.growth, estimate.gaps
    is_host_larger = facts.host.peak_bytes > 2 * facts.gpu.peak_bytes
    is_on_host = is_host_larger and estimate.placement != "host"
    peak = facts.host if is_host_larger else facts.gpu
    peak_bytes = peak.peak_bytes if is_host_larger else estimate.needs_bytes
    if run.outcome == "out-of-memory" and peak_bytes <= run.memory_limit_bytes and not growth:
        # Under emulation, the host's copy of each tensor counts against the limit too.
        if gaps or peak_bytes <= run.memory_limit_bytes / 3:
            return None, _no_estimate(next(iter(gaps), _spent_elsewhere(peak_bytes)))
        if is_host_larger:
            gaps = ["It does not account for all the memory that ran out."]
    is_endless = growth is not None and growth.length is None
    sentences = [
        "This is from a run on tensors with shapes and no values"
        + (", and the script may need far more." if gaps else ", which ran to its end."),
        *(gaps or estimate.assumptions)[:2],
        *["That is the host's memory, and not the GPU's."] * is_on_host,
    ]
    if is_endless:
        sentences[0] = "There is no estimate of the peak."
    largest_at, largest_bytes = next(iter(peak.lines), (NOWHERE, None))
    return None if is_endless else peak_bytes, Prediction(
        **run.project.place(largest_at),
        method="extrapolation" if growth else "fake-tensors",
        explanation=" ".join(sentences),
        line_bytes=None if is_endless else largest_bytes,
        growth_bytes_per_iteration=growth.growth_bytes if growth else None,
        is_lower_bound=bool(gaps) and not is_endless,
        cards=[] if is_on_host else _cards(run, estimate, is_whole=not gaps),
    )


def _no_estimate(reason: str) -> Prediction:
    explanation = f"There is no estimate of what the script needs. {reason}"
    return Prediction(method="none", explanation=explanation)


def _spent_elsewhere(counted_bytes: int) -> str:
    return (
        f"Its tensors come to {format_bytes(counted_bytes)}, so the memory went to something "
        "else, such as NumPy arrays, Python objects or a kernel's workspace."
    )


def _as_measured(counted_bytes: int) -> Prediction:
    explanation = (
        f"This is what the script held when it stopped. A count of its tensors came to only "
        f"{format_bytes(counted_bytes)}, so it may need far more."
    )
    return Prediction(method="none", explanation=explanation, is_lower_bound=True)


def _cards(run: Run, estimate: Estimate, is_whole: bool) -> list[CardFill]:
    """A GPU that is neither full nor known to be large enough is left out."""
    crossings, growth = {each.bytes: each for each in estimate.peak.crossings}, estimate.growth
    cards = []
    for card_bytes in estimator_for(run).round_cards_bytes:
        fills, at, iteration = False, NOWHERE, None
        if crossing := crossings.get(card_bytes):
            fills, at, iteration = True, crossing.at, crossing.iteration
        elif growth and growth.growth_bytes:
            due = growth.passes + (card_bytes - growth.reached_bytes) // growth.growth_bytes + 1
            if growth.length is None or due <= growth.length:
                fills, at, iteration = True, growth.at, due
        if fills or (is_whole and estimate.fits(card_bytes)):
            place = run.project.place(at)
            cards.append(CardFill(**place, card_bytes=card_bytes, fills=fills, iteration=iteration))
    return cards
