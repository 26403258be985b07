"""What a rule is, and what it gives back."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from gradclinic_worker.fixes.edits import Proposal
from gradclinic_worker.report import Figure, Severity
from gradclinic_worker.rules.case import Case
from gradclinic_worker.rules.page import Group, RulePage
from gradclinic_worker.trace.fact import Sketch

ANY_SLIP = ("order", "names", "sizes", "settings", "layout")


@dataclass
class Diagnosis:
    """A finding, with its places still as spots."""

    severity: Severity
    spot: int
    label: str
    title: str
    explanation: str
    related: list[tuple[int, str]] = field(default_factory=list)
    evidence: dict[str, Figure] = field(default_factory=dict)
    sketch: Sketch | None = None
    proposals: list[Proposal] = field(default_factory=list)
    """Best first. Empty where only the author can know the right edit."""
    slips: tuple[str, ...] = ()
    """The kinds of slip, from `fixes/rivals/listing.py`, that could explain it as well."""
    code: str = ""

    @property
    def has_rivals(self) -> bool:
        return bool(self.slips) or any(each.stands_alone for each in self.proposals)


Check = Callable[[Case], Iterable[Diagnosis]]


@dataclass(frozen=True)
class Rule:
    page: RulePage
    check: Check


def rule(code: str, group: Group, title: str, broken: str, mended: str) -> Callable[[Check], Rule]:
    """The check's docstring is the explanation that users read."""

    def make(check: Check) -> Rule:
        paragraphs = (inspect.getdoc(check) or "").split("\n\n")
        page = RulePage(
            code=code,
            group=group,
            title=title,
            explanation="\n\n".join(" ".join(each.split()) for each in paragraphs),
            broken=inspect.cleandoc(broken) + "\n",
            mended=inspect.cleandoc(mended) + "\n",
        )
        return Rule(page, check)

    return make
