"""What a script's text shows of its use of CUDA. It is searched, never parsed."""

import re
from collections.abc import Mapping, Sequence

from gradclinic_worker.model.submission import SCRIPT_NAME, SETTINGS_SUFFIXES, Submission

_STRING_OR_COMMENT = re.compile(rb"""("[^"\n]*+"|'[^'\n]*+')|#.*""")
_ASKS_FOR_MPS = re.compile(rb"""["']mps(:0)?["']|\b(torch|backends)\.mps\b""")
_ASKS_FOR_CUDA = re.compile(
    rb"cuda|pin_memory\(|nccl|device_ids=|\.to\(0\)|device=0\b"
    rb"""|\baccelerator\b(?!=["']cpu)|\b(bf16|fp16|tf32)=True"""
)
_DEVICE_SETTING = re.compile(
    rb"""(?:^|[=:,\[])[ \t"']*+(cuda|mps)(?::\d+)?[ \t"']*+(?:$|[,\]}#\r])""", re.MULTILINE
)
_READS_MEMORY = re.compile(rb"memory_(allocated|reserved|cached|stats|summary)|mem_get_info")


def asks_for_cuda(files: Mapping[str, bytes]) -> bool:
    return mentions(files, _ASKS_FOR_CUDA)


def asks_for_mps(files: Mapping[str, bytes]) -> bool:
    return mentions(files, _ASKS_FOR_MPS)


def devices_set(args: Sequence[str], files: Mapping[str, bytes]) -> set[str]:
    """`cuda` and `mps`, as in `--device cuda`, or in `device: cuda` in a file of settings."""
    settings = (data for name, data in files.items() if name.endswith(SETTINGS_SUFFIXES))
    words = (each.encode(errors="replace") for each in args)
    return {name.decode() for text in (*words, *settings) for name in _DEVICE_SETTING.findall(text)}


def reads_cuda_memory(files: Mapping[str, bytes]) -> bool:
    return mentions(files, _READS_MEMORY)


def seems_to_ask_for_cuda(submission: Submission) -> bool:
    """Before intake, so the code may still be UTF-16, or a notebook's JSON on one line."""
    code = submission.code.replace(b"\0", b"").replace(b"\\n", b"\n").replace(b'"source"', b"\n")
    options = submission.options
    kinds = (".py", *SETTINGS_SUFFIXES)
    files = {name: file.content() for name, file in options.files.items() if name.endswith(kinds)}
    return asks_for_cuda(files | {SCRIPT_NAME: code}) or "cuda" in devices_set(options.args, files)


def mentions(files: Mapping[str, bytes], pattern: re.Pattern[bytes]) -> bool:
    sources = (data for name, data in files.items() if name.endswith(".py"))
    return any(pattern.search(_STRING_OR_COMMENT.sub(rb"\1", source)) for source in sources)
