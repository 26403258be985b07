"""A script that trains until its time limit is fixed on only the steps that show its problem."""

from collections.abc import Iterator

from gradclinic_worker.runs.run import Run

_SHORTEST_S = 0.25
_MIN_STEPS = 10
_FACTOR = 4


def steps_to_try(run: Run) -> Iterator[int]:
    """Fewest first, as long as they save half of the run. A slow leak needs more steps to show.

    They go well past the last work of a new kind, so an edit meets all that the script did.
    """
    facts = run.memory_facts
    steps = max((each.steps for each in run.training.optimizers), default=0)
    if run.outcome != "timeout" or not (steps and facts.backwards) or run.options.candidate:
        return
    last_new = max([facts.backwards_until_routine, *facts.backwards_before_new_lines])
    share = max(run.share_of(_SHORTEST_S), 2 * last_new / facts.backwards)
    enough = max(round(share * steps), _MIN_STEPS)
    while 2 * enough <= steps:
        yield enough
        enough *= _FACTOR
