"""The parameters that several tools share. A description is what the model reads."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from gradclinic_worker.model.submission import FileContent

Code = Annotated[str | None, Field(description="The text of the script.")]
ScriptPath = Annotated[
    str | None,
    Field(description="A script or notebook in the workspace. It runs in its project."),
]
Files = Annotated[
    dict[str, FileContent] | None, Field(description="Further files by name, with their content.")
]


@dataclass(frozen=True)
class Job:
    file_paths: Annotated[
        tuple[str, ...], Field(description="Further modules or data files in the workspace.")
    ] = ()
    project: Annotated[
        str | None, Field(description="The folder that the script runs in. Usually the workspace.")
    ] = None
    read: Annotated[
        tuple[str, ...], Field(description="Paths in the workspace, outside the project, to read.")
    ] = ()
    entry: Annotated[str | None, Field(description="The path that `code` has in the project.")] = (
        None
    )
    args: Annotated[tuple[str, ...], Field(description="The script's command-line arguments.")] = ()
    steps: Annotated[
        int | None,
        Field(description="Stop after this many optimizer steps. Real training needs it."),
    ] = None
    processes: Annotated[
        int | None, Field(description="Start this many copies, as torchrun does.")
    ] = None
    device: Literal["auto", "cpu", "cuda"] | None = None
    timeout_s: Annotated[
        float | None, Field(description="The script's time limit. Usually 20.")
    ] = None
    memory_mb: Annotated[
        int | None, Field(description="The script's memory limit. Usually 2048.")
    ] = None
    gpu_memory_mb: Annotated[
        int | None, Field(description="Caps the GPU's memory, real or emulated.")
    ] = None
    seed: int | None = None
