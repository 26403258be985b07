"""What a rule is, and what it gives back."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from gradclinic_worker.analysis.context import Context
from gradclinic_worker.analysis.experiments import Standard
from gradclinic_worker.edits import Keeps, Proposal
from gradclinic_worker.model.location import Location
from gradclinic_worker.model.report import Figure, FindingGroup, Severity
from gradclinic_worker.model.rule_page import GROUP_TITLES, RulePage
from gradclinic_worker.model.wording import sentence_case
from gradclinic_worker.trace.fact import Sketch


@dataclass(frozen=True)
class FixRules:
    """What the verifier asks of any edit for a rule's problem, beside its usual checks."""

    keeps: Keeps = "nothing"
    """For a person's edit, where the rule has no proposal that says so."""
    same_gradients: Literal["all", "first", "none"] = "none"
    """Those that were right before the edit, and so must not change."""
    reaches_every_weight: bool = False
    lowers_peak: bool = True
    """For a problem of memory. False where too little piles up to show in the peak."""
    free_value: Literal["epsilon", "first-values"] | None = None
    """A value that a right fix may choose, so that two right fixes differ a little."""
    may_change_first_loss: Literal["always", "by-moving-lines", "never"] = "never"
    may_step_less: bool = False
    """The problem is that some steps are made twice."""
    signs_of_a_wrong_edit: Sequence[str] = ()
    """Codes that say, if they are found after an edit, that it only moved the problem."""
    remains: Callable[[Context], Location] | None = None
    """Finds a line that an edit has left out, even in a run that is too short for the rule."""


@dataclass
class Problem:
    """A finding, with its places still as locations."""

    severity: Severity
    at: Location
    label: str
    title: str
    """It may start with a name or a phrase in lower case, which its rule capitalises."""
    explanation: str
    related: list[tuple[Location, str]] = field(default_factory=list)
    evidence: dict[str, Figure] = field(default_factory=dict)
    sketch: Sketch | None = None
    proposals: list[Proposal] = field(default_factory=list)
    """Best first. Empty where only the author can know the right edit."""
    rival_kinds: tuple[str, ...] = ()
    """The kinds of mistake, from `fixes/rivals/listing.py`, that could explain it as well."""
    popular_edit: Proposal | None = None
    """What people often try. It is run to say why it is no fix. Its summary is the edit itself."""
    standard: Standard | None = None
    """If an experiment showed the problem: what a fix has to improve, and by how much."""
    ranks: list[int] = field(default_factory=list)
    """With several processes: those on which it was seen."""
    # Its rule fills these in.
    code: str = ""
    group: FindingGroup | None = None
    fix_rules: FixRules = field(default_factory=FixRules)

    @property
    def has_rivals(self) -> bool:
        return bool(self.rival_kinds) or any(each.stands_alone for each in self.proposals)

    def left_open(self, is_open: bool, what_may_come: str) -> "Problem":
        """Only a note, if the part of the script that did not run may put it right."""
        if not is_open:
            return self
        explanation = f"{self.explanation} The run was stopped early, and {what_may_come}."
        return replace(self, severity="note", explanation=explanation, proposals=[])

    def moved_to(self, at: Location, label: str) -> "Problem":
        """Its old line stays among the related ones. Its edits were for that line, and go."""
        related = [(self.at, self.label), *self.related]
        return replace(self, at=at, label=label, related=related, proposals=[], popular_edit=None)


DependsOn = Literal["graph", "loop", "shapes", "values"]
Check = Callable[[Context], Iterable[Problem]]
Finder = Callable[[Context], Problem | None]
Refiner = Callable[[Context, Problem], Problem | None]


@dataclass(frozen=True)
class Rule:
    page: RulePage
    check: Check
    group: FindingGroup
    causes: Sequence[str]
    explains: Sequence[str]
    fix: FixRules
    walkthrough: Literal["graphs", "writes"] | None
    depends_on: DependsOn
    runs_last: bool
    finders: Sequence[Finder]
    refiners: Sequence[Refiner]

    @property
    def code(self) -> str:
        return self.page.code

    def leads_to(self, code: str) -> bool:
        return code in self.causes or code in self.explains

    def problems(self, context: Context) -> Iterator[Problem]:
        found = [problem for find in self.finders if (problem := find(context))]
        for problem in found or (self._refined(context, each) for each in self.check(context)):
            yield replace(problem, title=sentence_case(problem.title))

    def _refined(self, context: Context, problem: Problem) -> Problem:
        return next(filter(None, (refine(context, problem) for refine in self.refiners)), problem)


def rule(
    code: str,
    title: str,
    broken: str,
    fixed: str,
    *,
    causes: Sequence[str] = (),
    explains: Sequence[str] = (),
    fix: FixRules | None = None,
    walkthrough: Literal["graphs", "writes"] | None = None,
    depends_on: DependsOn = "values",
    runs_last: bool = False,
    finders: Sequence[Finder] = (),
    refiners: Sequence[Refiner] = (),
) -> Callable[[Check], Rule]:
    """Makes a rule of a function named `check`. Its docstring is the page that users read.

    `broken` is a script that gets the finding, and `fixed` is that script put right.
    `causes`: the codes of what its problem can lead to. Those rules run, and are shown, after it.
    `explains`: like `causes`, and once it has found something they see `context.is_explained`.
    `walkthrough`: the report steps through the graph. With `writes`, it shows in-place writes too.
    `depends_on`: what must be the author's own for a finding to count, where the rest is made up.
    `graph` is how the tensors are connected, `loop` is the whole training loop with its model and
    optimizer, `shapes` is the tensors' shapes, and `values` is everything.
    `runs_last`: its edit can make up for many other faults, so all other rules come first.
    `finders`: look for a cause in a library's settings. `check` runs only if they find none.
    `refiners`: move a problem to the script's own line. The first that gives a problem counts.
    """

    def make(check: Check) -> Rule:
        paragraphs = (inspect.getdoc(check) or "").split("\n\n")
        folder: Any = check.__module__.split(".")[-2]
        page = RulePage(
            code=code,
            group=GROUP_TITLES[folder],
            title=title,
            explanation="\n\n".join(" ".join(each.split()) for each in paragraphs),
            broken=inspect.cleandoc(broken) + "\n",
            mended=inspect.cleandoc(fixed) + "\n",
        )
        traits = (causes, explains, fix or FixRules(), walkthrough, depends_on, runs_last)
        return Rule(page, check, folder, *traits, finders, refiners)

    return make
