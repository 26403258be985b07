"""A backward that fails may have been called on the wrong variable."""

import re

from gradclinic_worker.fixes import edits
from gradclinic_worker.fixes.edits import Proposal
from gradclinic_worker.rules.case import Case

_ROOT = re.compile(r"(?<![\w.])(\w+)\)?\.backward\(")
_LOSS = re.compile(r"(?i)loss|cost|objective|^err|elbo|penalty")
_REPORTS = re.compile(r"\b(print|log\w*|info|debug|write|add_scalar|append|return|yield)\b|\+=")
_MAX_PROPOSALS = 2


def proposals(case: Case, of_a_sum: bool = False) -> list[Proposal]:
    """One for each loss that has a graph when backward fails, and that is only ever reported."""
    call = _ROOT.search(case.code(case.error_spot))
    if case.error is None or call is None:
        return []
    names = [
        name
        for name in case.error.scalars_with_history
        if name != call[1] and _LOSS.search(name) and _is_only_reported(case, name)
        if of_a_sum or not _is_part_of_a_root(case, name)
    ]
    return [
        Proposal(
            f"Go backward from `{name}`",
            [edits.substitute(case.error_spot, call[0], call[0].replace(call[1], name, 1))],
            "nothing",
            cuts_failed_loss=True,
            stands_alone=True,
            cause=(
                case.error_spot,
                f"This goes backward from `{call[1]}`, and the loss is `{name}`.",
            ),
        )
        for name in names[:_MAX_PROPOSALS]
    ]


def _reads(case: Case, name: str) -> list[str]:
    uses = case.lines_with(rf"(?<![\w.]){re.escape(name)}\b")
    binding = re.compile(rf"\s*(\w+, *)*{re.escape(name)}(, *\w+)* *[-+*/]?=(?!=)")
    return [case.code(spot) for spot, _ in uses if not binding.match(case.code(spot))]


def _is_only_reported(case: Case, name: str) -> bool:
    numbers = (f"{name}.item()", f"float({name})", f"{{{name}")
    return all(
        ".backward(" not in code and (_REPORTS.search(code) or any(e in code for e in numbers))
        for code in _reads(case, name)
    )


def _is_part_of_a_root(case: Case, name: str) -> bool:
    """A loss that goes backward is made from it, or from a list that it is put in."""
    roots = "|".join(found[1] for _, found in case.lines_with(_ROOT.pattern))
    lists = re.findall(r"(\w+)\.append\(", " ".join(_reads(case, name)))
    parts = "|".join(map(re.escape, [name, *lists]))
    return any(case.lines_with(rf"^\s*({roots}) *\+?=.*\b({parts})\b"))
