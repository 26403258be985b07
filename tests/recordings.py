"""Recorded runs, so that a test of a rule or a fix does not have to run its script.

A run that has no recording is made in the real sandbox, and so is every run once the probe has
changed. `scripts/record` makes the recordings again. Parsing is never recorded.
"""

import dataclasses
import hashlib
import json
import lzma
from functools import cache
from pathlib import Path

from gradclinic_worker import probe
from gradclinic_worker.sandbox import RunResult

FOLDER = Path(__file__).with_name("recorded_runs")


class RecordedSandbox:
    def __init__(self, sandbox, recordings, is_recording):
        self._sandbox = sandbox
        self._recordings = recordings
        self._is_recording = is_recording

    def __getattr__(self, name):
        return getattr(self._sandbox, name)

    def has_room_for(self, limits):
        """A run that was only expected has no recording."""
        return False

    def run(self, request, limits, is_cancelled=lambda: False):
        if "function" in request:
            return self._sandbox.run(request, limits, is_cancelled)

        asked = json.dumps([_probe_digest(), request, limits], sort_keys=True, default=str)
        key = hashlib.sha256(asked.encode()).hexdigest()[:16]
        if (fields := self._recordings.get(key)) is not None:
            position, trace = tuple(fields["last_position"]), fields["trace"].encode("latin-1")
            return RunResult(**{**fields, "last_position": position, "trace": trace})
        result = self._sandbox.run(request, limits, is_cancelled)
        if self._is_recording:
            trace = result.trace.decode("latin-1")
            self._recordings[key] = {**dataclasses.asdict(result), "trace": trace}
        return result


@cache
def _probe_digest():
    files = sorted(Path(probe.__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(each.read_bytes() for each in files)).hexdigest()


def file_for(test_module):
    return FOLDER / f"{test_module.removeprefix('tests.')}.json.xz"


@cache
def load(path):
    return json.loads(lzma.decompress(path.read_bytes())) if path.exists() else {}


def save(path, recordings):
    FOLDER.mkdir(exist_ok=True)
    path.write_bytes(lzma.compress(json.dumps(recordings, sort_keys=True).encode()))
