"""How the pipeline tells its caller what it is doing."""

from typing import Literal

from pydantic import Field

from gradclinic_worker.model.report import Finding, Part

Stage = Literal["starting", "running", "replaying", "fixing"]


class Progress(Part):
    stage: Stage
    message: str
    findings: list[Finding] = Field(
        default=[],
        description="What has been found so far, in the event that first tells of it. A long run "
        "has such an event early, and the search for fixes starts with one. They replace those of "
        "an earlier event, and the report may still differ.",
    )
