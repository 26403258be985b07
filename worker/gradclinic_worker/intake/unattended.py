"""What a run did in place of a keyboard and a screen: its repairs and its plots."""

from typing import Annotated

from pydantic import Field

from gradclinic_worker.confined import call_confined
from gradclinic_worker.intake.images import reencode
from gradclinic_worker.intake.program import Program
from gradclinic_worker.report import Plot, Repair, Report
from gradclinic_worker.sandbox import Sandbox
from gradclinic_worker.trace.fact import Fact, Name, Spot
from gradclinic_worker.trace.reader import Trace


class KeyboardFacts(Fact):
    answers: list[tuple[Spot, Name]] = Field(default=[], max_length=100)
    gave_up: bool = False


class ScreenFacts(Fact):
    figures: list[tuple[Spot, Annotated[str, Field(max_length=2_100_000)]]] = Field(
        default=[], max_length=4
    )
    shown_at: list[Spot] = Field(default=[], max_length=20)


def add_accommodations(report: Report, trace: Trace, program: Program, sandbox: Sandbox) -> None:
    keyboard = trace.facts("keyboard", KeyboardFacts) or KeyboardFacts()
    screen = trace.facts("screen", ScreenFacts) or ScreenFacts()
    done = [(spot, f"Answered `input()` with `{answer}`.") for spot, answer in keyboard.answers]
    done += [(0, "Ended the script, as it kept asking for input.")] if keyboard.gave_up else []
    done += [(spot, "Kept the plot instead of opening a window.") for spot in screen.shown_at]
    report.repairs += [Repair(**program.place(spot), description=text) for spot, text in done]
    if keyboard.gave_up:
        report.coverage.append(
            "The script was ended while it asked for input, so the rest did not run. Put the "
            "values in the code."
        )
    if screen.figures:
        images = call_confined(sandbox, reencode, images=[png for _, png in screen.figures]) or []
        report.plots = [
            Plot(**program.place(spot), png_base64=image[0], width=image[1], height=image[2])
            for (spot, _), image in zip(screen.figures, images, strict=False)
            if image
        ]
