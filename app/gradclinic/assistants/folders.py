"""The folders that an assistant may name files in, and the scripts that it names there."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from gradclinic._errors import GradclinicError
from gradclinic.assistants.parameters import Job
from gradclinic.projects.bundle import Bundle, gather
from gradclinic.projects.folder import Folder
from gradclinic.projects.reading import read_file, read_script
from gradclinic_worker.model.submission import SCRIPT_NAME


@dataclass(frozen=True)
class Script:
    code: bytes
    bundle: Bundle
    name: str = SCRIPT_NAME
    """What to call it in an answer."""


class Folders:
    def __init__(self, root_uris: Iterable[str]) -> None:
        addresses = (urlsplit(uri) for uri in root_uris)
        self._allowed = [Path(url2pathname(it.path)).resolve() for it in addresses if not it.netloc]
        # Desktop programs start their servers at the top of the disk, which nobody chose to share.
        if (working := Path.cwd().resolve()) != working.parent:
            self._allowed.append(working)

    def script(self, code: str | None, path: str | None, wanted: Job, *, is_local: bool) -> Script:
        """In the project that `path` lies in. `code` replaces that file's text."""
        named = [self._find(each) for each in wanted.file_paths]
        read = [self._find(each, os.path.exists) for each in wanted.read]
        project = self._find(wanted.project, os.path.isdir) if wanted.project else None
        given = None if code is None else code.encode(errors="replace")
        folder: Folder | None
        if path is None:
            content, name = given or b"", wanted.entry or SCRIPT_NAME
            folder = Folder.chosen(project, wanted.entry) if project else None
        else:
            is_in_project = project is not None and os.path.isfile(project / path)  # noqa: PTH113
            file = self._find(str(project / path) if project and is_in_project else path)
            content = read_script(str(file)) if given is None else given
            folder = Folder.around(file, project, here=self._holding(file))
            name = file.relative_to(folder.root).as_posix()
            # The lines of a notebook's report are not those of its file.
            name += " (code cells, joined)" * (file.suffix == ".ipynb")
        own = named if folder else []
        bundle = gather(content, folder, named=own, read=read, args=wanted.args, is_local=is_local)
        for each in () if folder else named:
            bundle.files[each.relative_to(self._holding(each)).as_posix()] = read_file(each)
        return Script(content, bundle, name)

    def _find(self, path: str, is_wanted: Callable[[Path], bool] = os.path.isfile) -> Path:
        if "\0" in path:
            raise GradclinicError("A path cannot hold a null character.")
        places = [Path(os.path.realpath(folder / path)) for folder in self._allowed]
        inside = [place for place in places if any(map(place.is_relative_to, self._allowed))]
        folders = ", ".join(map(str, dict.fromkeys(self._allowed))) or "none"
        if not inside:
            raise GradclinicError(
                f"{path} lies outside the folders that may be read ({folders}): the client's "
                "roots and the working folder."
            )
        # Only a plain file: reading a pipe would never end.
        if (file := next(filter(is_wanted, inside), None)) is None:
            kind = "file" if is_wanted is os.path.isfile else "file or folder"
            raise GradclinicError(f"There is no {kind} {path}. The folders looked in: {folders}.")
        return file

    def _holding(self, file: Path) -> Path:
        return next(filter(file.is_relative_to, self._allowed))
