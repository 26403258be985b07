"""What a run did in place of a keyboard, a screen, loggers and output folders."""

from typing import Annotated

from pydantic import Field

from gradclinic_worker.model.location import NOWHERE
from gradclinic_worker.model.report import Plot, Repair, Report
from gradclinic_worker.pipeline.images import reencode
from gradclinic_worker.runs.runner import Runner
from gradclinic_worker.source.project import Project
from gradclinic_worker.trace.fact import At, Fact, Name
from gradclinic_worker.trace.lens import Lens
from gradclinic_worker.trace.reader import Trace


class KeyboardFacts(Fact):
    answers: list[tuple[At, Name]] = Field(default=[], max_length=100)
    gave_up: bool = False


class ScreenFacts(Fact):
    figures: list[tuple[At, Annotated[str, Field(max_length=2_100_000)]]] = Field(
        default=[], max_length=4
    )
    shown_at: list[At] = Field(default=[], max_length=20)


class ScratchFacts(Fact):
    made_folders: list[tuple[At, Name]] = Field(default=[], max_length=20)


class LoggerFacts(Fact):
    replaced: list[tuple[At, Name]] = Field(default=[], max_length=10)


class LoggerLens(Lens[LoggerFacts], name="loggers"): ...


class ScratchLens(Lens[ScratchFacts], name="scratch"): ...


class KeyboardLens(Lens[KeyboardFacts], name="keyboard"): ...


class ScreenLens(Lens[ScreenFacts], name="screen"): ...


def add_inputs_and_plots(report: Report, trace: Trace, project: Project, runner: Runner) -> None:
    keyboard = trace.facts(KeyboardLens) or KeyboardFacts()
    screen = trace.facts(ScreenLens) or ScreenFacts()
    done = [(at, f"Answered `input()` with `{answer}`.") for at, answer in keyboard.answers]
    done += (
        [(NOWHERE, "Ended the script, because it kept asking for input.")]
        if keyboard.gave_up
        else []
    )
    done += [(at, "Kept the plot instead of opening a window.") for at in screen.shown_at]
    made = (trace.facts(ScratchLens) or ScratchFacts()).made_folders
    done += [(at, f"Made the folder `{name}`, which the script writes into.") for at, name in made]
    loggers = (trace.facts(LoggerLens) or LoggerFacts()).replaced
    done += [
        (at, f"`{name}` is not installed here, so its calls did nothing.") for at, name in loggers
    ]
    report.repairs += [Repair(**project.place(at), description=text) for at, text in done]
    if keyboard.gave_up:
        report.coverage.append(
            "The script was ended while it asked for input, so the rest did not run. Put the "
            "values in the code."
        )
    if screen.figures:
        images = runner.call(reencode, images=[png for _, png in screen.figures]) or []
        report.plots = [
            Plot(**project.place(at), png_base64=image[0], width=image[1], height=image[2])
            for (at, _), image in zip(screen.figures, images, strict=False)
            if image
        ]
