"""How a run ended. The warden's account comes first, as the script cannot forge it."""

import re
import signal
from collections.abc import Sequence
from dataclasses import replace

from gradclinic_worker.catalog.details import HOST_IS_FULL, NO_GPU
from gradclinic_worker.model.location import Location
from gradclinic_worker.model.report import Outcome
from gradclinic_worker.model.wording import format_limit
from gradclinic_worker.runs.device import Device
from gradclinic_worker.runs.emulation import describe_limit
from gradclinic_worker.sandbox import Limits, RunResult
from gradclinic_worker.source.project import Project
from gradclinic_worker.trace.first_pass import ErrorFact
from gradclinic_worker.trace.spots import Spots

_ARGUMENT_PARSER = re.compile(r"(argparse|optparse)\.py|(absl|click|fire|jsonargparse|typer|tyro)/")
_SYNTAX_ERRORS = ("SyntaxError", "IndentationError", "TabError")
_PROFILER_NOISE = re.compile(
    r"\[W\d+ [\d:.]+ \w+\.cpp:\d+\] (Memory block of unknown size|disableProfiler called).*\n"
    r"|\[W\d+ [\d:.]+ socket\.cpp:\d+\] \[c10d\] The (hostname|\w+ socket cannot be init).*\n"
    r"|Exception ignored .*(MemoryRecorder|unraisablehook).*\n"
    r"(Traceback.*\n(  .*\n)*)?RecursionError.*\n"
)
_MAX_TRACEBACK_CHARACTERS = 20_000
_TRACEBACK_START = "Traceback (most recent call last):\n"
_RAISED = re.compile(r"^([A-Za-z_][\w.]{0,80})(?::|$)", re.MULTILINE)
# What the sandbox lacks. Each pattern is matched against `Type: message`.
_WANTS = {
    r"OSError: We couldn't connect to 'https://huggingface": (
        "The model that is needed{where} is not in the model cache, and the sandbox has no "
        "network. Download it first, or build a small model from a config."
    ),
    r"\w+: .*(name resolution|Name or service not known|Network is unreachable"
    r"|couldn't connect to 'https)": (
        "The script needs the network{where}, and the sandbox has none. "
        "Submit the data among the further files, or make up data of the same shape."
    ),
    r"EOFError: EOF when reading a line": (
        "The script waits for typed input{where}, and there is none. Put the value in the code."
    ),
    r"\w+: .*No space left on device": (
        "The script filled the sandbox's small disk{where}. Write less, or use smaller batches."
    ),
    r"OSError: \[Errno 30\] Read-only file system": (
        "The script writes outside its own folder{where}, which the sandbox does not allow. "
        "Use a relative path."
    ),
    r"PermissionError: \[Errno 13\]": (
        "The script may not open a file{where}. Files that may hold passwords are kept from it. "
        "Under root it runs as `nobody`, so large files must be readable by all (`chmod a+r`)."
    ),
    r"RuntimeError: can't start new thread|BlockingIOError: .*Resource temporarily unavailable": (
        "The script starts more threads or processes{where} than the sandbox allows. Use fewer."
    ),
    r"\w+: .*(InvalidCxxCompiler|No working C\+\+ compiler|Ninja is required)": (
        "The script needs a C++ compiler{where}, and the sandbox has none."
    ),
    rf"\w+: ({NO_GPU.pattern})": "The script needs a GPU{where}, and this run had none.",
}


def without_probe_noise(result: RunResult) -> RunResult:
    """What torch logs about our profiler and IPv6, and Python about a callback that recursed."""
    return replace(result, stderr=_PROFILER_NOISE.sub("", result.stderr))


def describe_ending(
    result: RunResult, errors: Sequence[ErrorFact], limits: Limits, project: Project, device: Device
) -> tuple[Outcome, str]:
    """`errors` is the exception that ended the script, and those that it is chained to."""
    error = errors[0] if errors else None
    at = error.at if error else Spots(project.files).unpack(result.last_position[0])
    where = f" on {project.line_name(at)}" if project.place(at)["line"] else ""
    if result.killed_for == "time" and result.was_starved:
        return "timeout", (
            f"The script was stopped{where} after {result.duration_s:.0f} s. This machine was too "
            "busy to give the script its full time."
        )
    if result.killed_for == "time":
        return "timeout", f"The script was stopped{where} at its limit of {limits.timeout_s:g} s."
    if device.is_filled_by(error):
        size = format_limit(device.capacity_bytes or 0)
        return "out-of-memory", f"The script ran out of GPU memory{where}: the GPU has {size}."
    if result.killed_for == "memory" or (result.exit_code != 0 and _lacked_memory(result, error)):
        size = format_limit(limits.memory_bytes)
        return "out-of-memory", f"The script ran out of memory{where}: its limit is {size}."
    if result.exit_code == 0:
        caveat = (
            ""
            if _is_traced(result)
            else " The recording of the run is incomplete, so the script was not checked."
        )
        return "ok", f"The script ran to its end.{caveat}"
    if result.signal is not None:
        name = signal.strsignal(result.signal) or "unknown"
        return "crashed", f"The process was killed{where} by signal {result.signal} ({name})."
    if error is None:
        return _describe_unrecorded(result, project, where)
    if limit := describe_limit(error, where, device):
        return "not-runnable", limit
    if refusal := _refusal_of_arguments(errors, result):
        return "not-runnable", refusal
    return _describe_exception(errors, where, result.exit_code)


def _refusal_of_arguments(errors: Sequence[ErrorFact], result: RunResult) -> str:
    """The parser has printed why, and exited."""
    error = errors[0]
    is_in_parser = any(not f.at and _ARGUMENT_PARSER.match(f.file) for f in error.frames[-2:])
    is_usage = re.search(r"^usage:", result.stderr + result.stdout, re.IGNORECASE | re.MULTILINE)
    if not (error.type in ("SystemExit", "FireExit") and (is_in_parser or is_usage)):
        return ""
    lines = (result.stderr.strip() or result.stdout.strip()).split("\n")
    said = next((each for each in reversed(lines) if "error" in each.lower()), lines[-1])
    reason = re.sub(r"(?i)^.*?\berror: ", "", said).strip().removesuffix(".")[:300]
    return (
        f"The script refused its arguments: {reason}. Its arguments go after `--` on the command "
        "line, or into the option `args`."
    )


def _is_traced(result: RunResult) -> bool:
    return result.trace.rfind(b'"kind":"end"') >= 0


def _describe_unrecorded(result: RunResult, project: Project, where: str) -> tuple[Outcome, str]:
    """A script that closes every descriptor closes the trace's too, and leaves only its output."""
    last = result.stderr[-_MAX_TRACEBACK_CHARACTERS:].rpartition(_TRACEBACK_START)[2]
    raised = _RAISED.search(last) if _TRACEBACK_START in result.stderr else None
    if result.exit_code != 1 or raised is None or _is_traced(result):
        return "crashed", f"The process exited{where} with status {result.exit_code}."
    script_line = rf'^  File ".*/{re.escape(project.entry)}", line (\d{{1,6}})'
    if lines := re.findall(script_line, last, re.MULTILINE):
        where = f" on {project.line_name(Location(project.entry, int(lines[-1])))}"
    return "exception", (
        f"The script raised {raised[1]}{where}. It closed the file that gradclinic records the "
        "run in, for example with `os.closerange`. Remove that call to get a diagnosis."
    )


def _lacked_memory(result: RunResult, error: ErrorFact | None) -> bool:
    if error is None:
        return "MemoryError" in result.stderr[-200:] or "std::bad_alloc" in result.stderr[-200:]
    # The parser also raises MemoryError, for nesting that is too deep. No line has run then.
    is_raised = error.type.endswith("MemoryError") or HOST_IS_FULL.search(error.message)
    return bool(is_raised and error.frames)


def _describe_exception(
    errors: Sequence[ErrorFact], where: str, exit_code: int | None
) -> tuple[Outcome, str]:
    error = errors[0]
    if error.type in _SYNTAX_ERRORS and error.subject and error.frames and error.frames[-1].at:
        stop = "" if error.message.endswith(("?", ".")) else "."
        return "not-runnable", f"The code is not valid Python{where}: {error.message}{stop}"
    if not error.frames:
        return "not-runnable", "The code is nested too deeply for Python to compile."
    if error.type == "ModuleNotFoundError" and error.subject:
        return "not-runnable", (
            f"The module `{error.subject}`, imported{where}, is not installed here. "
            "If it is your own, submit it among the further files."
        )
    if error.type == "FileNotFoundError" and error.subject:
        return "not-runnable", (
            f"The file `{error.subject}`, needed{where}, was not submitted. "
            "Submit it among the further files, or make up data of the same shape."
        )
    for pattern, want in _WANTS.items():
        # A library often raises an error of its own for what it met.
        if any(re.match(pattern, f"{each.type}: {each.message}", re.DOTALL) for each in errors):
            return "not-runnable", want.format(where=where)
    own = max((index for index, frame in enumerate(error.frames) if frame.at), default=-1)
    loading = next((each for each in error.frames[own + 1 :] if each.function == "<module>"), None)
    if loading and loading.file.endswith(".py") and error.type != "SystemExit":
        library = loading.file.partition("/")[0].removesuffix(".py") or loading.file
        return "not-runnable", (
            f"The library `{library}`, imported{where}, fails to load here with {error.type}. "
            "That is a fault of its installation, and not of the script."
        )
    if error.type == "SystemExit":
        return "exception", f"The script exited{where} with status {exit_code}."
    return "exception", f"The script raised {error.type}{where}."
