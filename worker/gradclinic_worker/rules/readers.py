"""Follows a value through the script's text, for when it has left torch and has no lineage."""

import re

from gradclinic_worker.rules.case import Case

_MAX_LINES = 2000
_PASSES = 3
_NAME = re.compile(r"[^\W\d]\w*")
_STORE = re.compile(r"\s*(?:for (.*?) in |([^=(]*?)(?:[-+*/]?=(?!=)|\.(?:append|extend)\())")


def of_line(case: Case, spot: int) -> set[int]:
    """It, and the lines that may read what it computes. Scopes are ignored: it errs on more."""
    spots = range(1, min(len(case.run.program.lines), _MAX_LINES) + 1)
    read = {each: set(_NAME.findall(case.code(each))) for each in spots}
    found, names = {spot}, _written(case, spot)
    for each in [*spots] * _PASSES:
        if each not in found and read[each] & names:
            found.add(each)
            names |= _written(case, each)
    return found


def reach_a_backward(case: Case, spot: int) -> bool:
    return any(".backward(" in case.text(each) for each in of_line(case, spot))


def _written(case: Case, spot: int) -> set[str]:
    while case.code(spot - 1).rstrip().endswith(("(", "[", ",", "\\")):
        spot -= 1
    code = case.code(spot)
    if re.match(r"\s*(return|yield)\b", code):
        function = case.function_around(spot)
        # A module is called under a name that the text does not tell.
        return {"backward" if function in ("forward", "__call__") else function}
    store = _STORE.match(code)
    return set(_NAME.findall(store[1] or store[2] or "")) - {"self"} if store else set()
