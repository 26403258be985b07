"""Two versions of a project, as the options `files` and `candidate` need them."""

from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

from gradclinic._errors import GradclinicError
from gradclinic.projects.bundle import Bundle, encoded, gather
from gradclinic.projects.folder import Folder
from gradclinic_worker.source.decoding import decode


def candidate(before: Bundle, code: bytes, name: str, files: dict[str, bytes]) -> dict[str, Any]:
    """`files` go with the edited script, which is called `name`. Only changed ones are sent."""
    text = decode(code)
    if text is None or not text.strip():
        raise GradclinicError(f"{name} is {'not text' if text is None else 'empty'}.")
    changed = {path: data for path, data in files.items() if before.files.get(path) != data}
    return {"code": text, "files": encoded(changed)}


def files_in_copy(before: Bundle, code: bytes, copy: Folder) -> dict[str, bytes]:
    """`copy` is the whole project after the edit. What it lacks stays as it was."""
    after = gather(code, copy, args=before.args, is_local=before.view is not None)
    named = {name: copy.root / name for name in before.paths if (copy.root / name).is_file()}
    inside = {
        name: path.read_bytes()
        for name, path in named.items()
        if path.resolve().is_relative_to(copy.root)
    }
    return _without_script(before, modules_of_script(before, code, None) | inside | after.files)


def modules_of_script(before: Bundle, code: bytes, saved: Folder | None) -> dict[str, bytes]:
    """The edited script has the modules of the other one, unless it has its own beside it."""
    if before.folder is None:
        return _without_script(before, saved.modules_imported_by(code) if saved else {})
    files = before.folder.modules_imported_by(code)
    if saved and saved.script_folder != before.folder.script_folder:
        own = replace(saved, root=saved.script_folder, entry=PurePosixPath(saved.script_name).name)
        place = PurePosixPath(before.folder.script_name).parent
        files |= {str(place / name): data for name, data in own.modules_imported_by(code).items()}
    return _without_script(before, files)


def _without_script(before: Bundle, files: dict[str, bytes]) -> dict[str, bytes]:
    script = before.folder and before.folder.script_name
    return {name: data for name, data in files.items() if name != script}
