"""Does an edit that is meant for backward leave the forward values alone, NaN and infinity too?"""

from collections.abc import Iterator

from gradclinic_worker.fixes.trial import Attempt
from gradclinic_worker.model.report import Check
from gradclinic_worker.trace.lens import ScreeningLens
from gradclinic_worker.trace.screening import Screened, are_close


def expect(attempt: Attempt) -> None:
    if lens := _lens_for(attempt):
        attempt.after.run.expect_replay(lens)


def unchanged(attempt: Attempt) -> Iterator[Check]:
    """The script before the edit cannot tell, as its NaN gradients spoil all that comes later."""
    if (lens := _lens_for(attempt)) is None:
        return
    found = attempt.after.run.replay("to compare the forward values", lens).facts(ScreeningLens)
    if found is None or len(found.results) < len(lens.forms):
        yield Check(name="forward values", passed=False, detail="they could not be compared")
    elif found.results[1].error is None:
        passed = _are_alike(*found.results)
        detail = "" if passed else "a value that was NaN or infinite has become a number"
        yield Check(name="forward values", passed=passed, detail=detail)


def _lens_for(attempt: Attempt) -> ScreeningLens | None:
    if attempt.exact is None:
        return None
    run = attempt.after.run
    exact = {run.project.entry: attempt.exact.text} | run.project.further_changes(attempt.exact)
    # A script that had no time to end is compared as far as a quarter of its run.
    backwards = attempt.after.effects.backwards
    most_backwards = 1 + (backwards if attempt.after.has_ended else backwards // 4)
    return run.screening_lens([{}, exact], most_backwards)


def _are_alike(one: Screened, other: Screened) -> bool:
    are_like_figures = are_close(one.losses, other.losses) and are_close(one.norms, other.norms)
    return are_like_figures and one.printed == other.printed
