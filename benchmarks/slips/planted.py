"""A script with a slip, and its files: `NAME.py`, `NAME.fixed.py` (the original), `NAME.json`."""

import json
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Planted:
    name: str
    kind: str
    code: str
    original: str
    lines: list[int]
    exception: str | None
    """What the script raises, if it does."""

    @classmethod
    def labelled_by(cls, path: Path) -> "Planted":
        label = json.loads(path.read_text())
        code, original = (path.with_suffix(each).read_text() for each in (".py", ".fixed.py"))
        return cls(path.stem, label["kind"], code, original, label["lines"], label["exception"])

    def keep_in(self, folder: Path) -> None:
        label = {"kind": self.kind, "lines": self.lines, "exception": self.exception}
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{self.name}.py").write_text(self.code)
        (folder / f"{self.name}.fixed.py").write_text(self.original)
        (folder / f"{self.name}.json").write_text(json.dumps(label) + "\n")
