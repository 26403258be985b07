"""From an estimate to the report's `fit`."""

from collections.abc import Callable

from gradclinic_worker.analysis.estimate import GPUS, Estimate, Estimator, context_bytes
from gradclinic_worker.fit.largest_batch import BatchSearch
from gradclinic_worker.fit.options import OptionSearch
from gradclinic_worker.model.report import Fit, FitCard, FitLine, FitShares
from gradclinic_worker.model.submission import Options
from gradclinic_worker.model.wording import fit_headline
from gradclinic_worker.runs.parsing import outline_of

_NO_FACTS = "The run on fake tensors broke off, so nothing was counted."
_EVERYTHING_ON_GPU = "The script puts nothing on a GPU, so all its tensors were counted."
_OUT_OF_TIME = "Time ran out before every option was tried and proved. `timeout_s` sets that time."


def options_budget_s(options: Options) -> float:
    """No option is tried after this."""
    return max(options.timeout_s * 0.4, 2)


def build_fit(estimator: Estimator, estimate: Estimate | None, say: Callable[[str], None]) -> Fit:
    card_bytes, options = estimator.card_bytes, estimator.launcher.options
    fit = Fit(card_bytes=card_bytes, context_bytes=context_bytes(card_bytes))
    if estimate is None or not estimate.is_on_gpu:
        gaps = estimate.gaps if estimate else [_NO_FACTS]
        return fit.model_copy(update={"gaps": gaps or ["The script makes no tensors."]})
    _add_figures(fit, estimate)
    say(fit_headline(fit))
    outline = outline_of(estimate.project, estimator.launcher.runner, estimate.project.imported)
    search = BatchSearch(estimator, estimate)
    if estimate.is_complete:
        search.run(outline)
    fit.batch_size = search.reading.size if search.reading else None
    fit.largest_batch = search.largest or None
    fit.is_too_large_for_any_batch = search.largest == 0
    if options.fix and not estimate.facts.is_cut_off:
        finder = OptionSearch(search, outline, options_budget_s(options), say)
        fit.options = finder.options()
        fit.assumptions += [_OUT_OF_TIME] * finder.is_cut_short
    return fit


def _add_figures(fit: Fit, estimate: Estimate) -> None:
    peak, project = estimate.peak, estimate.project
    shares = dict(peak.by_category)
    # The allocator hands out a little more than was asked for.
    shares["other"] = shares.get("other", 0) + estimate.needs_bytes - peak.peak_bytes
    fit.needs_bytes, fit.reserved_bytes = estimate.needs_bytes, estimate.facts.reserved_bytes
    fit.is_complete, fit.fits = estimate.is_complete, estimate.fits(fit.card_bytes)
    fit.line, fit.file = (place := project.place(peak.peak_at))["line"], place["file"]
    fit.by_category = FitShares.model_validate(shares)
    fit.lines = [FitLine(**project.place(at), bytes=size) for at, size in peak.lines]
    fit.cards = [
        FitCard(name=name, card_bytes=size_bytes, fits=estimate.fits(size_bytes))
        for name, size_bytes in GPUS.items()
    ]
    fit.gaps = estimate.gaps
    fit.assumptions = [
        *estimate.advice_on_fragmentation(fit.card_bytes),
        *[_EVERYTHING_ON_GPU] * (estimate.placement == "gpu"),
        *estimate.assumptions,
    ]
