"""Does the edited script learn clearly better, if an experiment showed the problem?"""

from collections.abc import Iterator

from gradclinic_worker.fixes.trial import Attempt
from gradclinic_worker.model.report import Check

NAME = "experiment"


def improved(attempt: Attempt) -> Iterator[Check]:
    standard = attempt.problem.standard
    if standard is None or attempt.after.run.outcome not in ("ok", "timeout"):
        return
    found = attempt.before.context.experiment(attempt.after.run.project, standard)
    if found is None:
        detail = "it could not be shown to learn the same task any better"
        yield Check(name=NAME, passed=False, detail=detail)
        return
    if found.helps:
        detail = f"the {found.name.rstrip(',')}, which is better with {found.good_seeds}"
    elif found.is_promising:
        detail = f"{found.in_words}, which is within the noise between seeds"
    else:
        detail = f"{found.in_words}, which is no clear gain"
    before, after = found.shown
    yield Check(name=NAME, passed=found.helps, before=before, after=after, detail=detail)
