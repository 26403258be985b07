"""Weights that never move, and words for them."""

from dataclasses import dataclass

from gradclinic_worker.analysis import tracing
from gradclinic_worker.model.location import Location
from gradclinic_worker.model.report import Figure
from gradclinic_worker.model.wording import counted, listed
from gradclinic_worker.rules.rule import Problem
from gradclinic_worker.trace.fact import last_of
from gradclinic_worker.trace.first_pass import LeafFact
from gradclinic_worker.trace.lineage import Step
from gradclinic_worker.trace.replays import Weight

MIN_PASSES = 3
MAY_TRAIN = "a later stage may train them"


@dataclass
class Suspect:
    leaf: LeafFact
    weight: Weight
    step: Step

    @property
    def made_at(self) -> Location:
        return last_of(self.leaf.made) or tracing.creation_of(self.step).at


def names_of(suspects: list[Suspect]) -> str:
    owners = [
        (each.weight.name or "").removesuffix(".weight").removesuffix(".bias") for each in suspects
    ]
    return (
        listed(
            [f"`{name}`" for name in dict.fromkeys(owners) if name and ".param_groups" not in name]
        )
        or "some weights"
    )


def warning(suspects: list[Suspect], at: Location, label: str, title: str, advice: str) -> Problem:
    evidence: dict[str, Figure] = {
        "untrained": counted(len(suspects), "tensor"),
        "elements": sum(each.leaf.size for each in suspects),
    }
    return Problem("warning", at, label, title, advice, evidence=evidence)
