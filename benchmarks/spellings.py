"""Whether a case keeps its findings when it is reprinted, decorated and imported from another file.

python -m benchmarks.spellings [--fixes] [SET | CASE | FOLDER ...]
"""

import argparse
import ast

from benchmarks.accuracy import SETS, cases_called
from gradclinic_worker.model.report import Report
from gradclinic_worker.model.submission import FileContent, Options, Submission
from gradclinic_worker.pipeline.diagnosis import diagnose
from gradclinic_worker.sandbox import Sandbox

MODULE = "train"
# Code that would change a finding, if a rule took a comment or a string for code.
_DECOYS = (
    "loss.backward(retain_graph=True); optimizer.zero_grad(); optimizer.step(); w.grad = None; "
    "w.grad.zero_(); sigmoid; BatchNorm1d; bidirectional; x.detach(); time.time(); inplace"
)


def respelled(code: str) -> str:
    """As a module in which each argument has its own line, and each line ends in a comment."""
    text = ast.unparse(ast.parse(code)).replace("'__main__'", repr(MODULE))
    tree, lines = ast.parse(text), text.encode().split(b"\n")
    strings = [each for each in ast.walk(tree) if isinstance(each, ast.JoinedStr)]
    quoted = {node for each in strings for node in ast.walk(each)}
    calls = [each for each in ast.walk(tree) if isinstance(each, ast.Call) and each not in quoted]
    arguments: list[ast.expr | ast.keyword] = [each for call in calls for each in call.args]
    arguments += [each for call in calls for each in call.keywords]
    breaks = {(each.lineno, each.col_offset, b"\n") for each in arguments}
    ends = (each for each in calls if each.args or each.keywords)
    breaks |= {(each.end_lineno or 0, (each.end_col_offset or 0) - 1, b",\n") for each in ends}
    for line, column, added in sorted(breaks, reverse=True):
        lines[line - 1] = lines[line - 1][:column] + added + lines[line - 1][column:]
    spread = b"\n".join(lines).decode().replace("\n", f"  # {_DECOYS}\n")
    return f'"""{_DECOYS}"""\n{spread}\n'


def findings_in(report: Report, code: str) -> list[tuple[str, str, set[int], bool]]:
    """Each with the numbers of the statements on its line, and whether its fix is verified."""
    nodes = ast.walk(ast.parse(code))
    statements = [e for e in nodes if isinstance(e, ast.stmt) and not _is_docstring(e)]
    starts = sorted(each.lineno for each in statements)

    def numbers(line: int) -> set[int]:
        start = max((each for each in starts if each <= line), default=0)
        return {number for number, each in enumerate(starts) if each == start}

    return [
        (each.code, each.severity, numbers(each.line or 0), bool(each.fix and each.fix.verified))
        for each in report.findings
    ]


def _is_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def fixed_programs(report: Report) -> list[str]:
    """Each finding's fix, or else its alternatives, without layout, comments and docstring."""
    fixes = (fix for each in report.findings for fix in (each.fix, *each.alternatives) if fix)
    return [_plain(each.files.get(f"{MODULE}.py", each.code)) for each in fixes]


def _plain(code: str) -> str:
    statements = (each for each in ast.parse(code).body if not _is_docstring(each))
    return "\n".join(map(ast.unparse, statements)).replace("'__main__'", repr(MODULE))


def difference(plain: Report, code: str, other: Report) -> str:
    """`other` is the report of the respelled `code`. Empty if they agree."""
    old, new = findings_in(plain, code), findings_in(other, respelled(code))
    if [each[:2] for each in old] != [each[:2] for each in new]:
        return "findings"
    if not all(one[2] & two[2] for one, two in zip(old, new, strict=True)):
        return "lines"
    if [each[3] for each in old] != [each[3] for each in new]:
        return "verified"
    return "fixes" if fixed_programs(plain) != fixed_programs(other) else ""


def _compare(code: str, sandbox: Sandbox, *, fix: bool) -> str:
    options = Options(fix=fix, files={f"{MODULE}.py": FileContent(text=respelled(code))})
    plain = diagnose(Submission(code.encode(), Options(fix=fix)), sandbox)
    other = diagnose(Submission(f"import {MODULE}".encode(), options), sandbox)
    return difference(plain, code, other)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("names", nargs="*", help="sets, cases or folders (default: every set)")
    parser.add_argument("--fixes", action="store_true", help="compare the code of the fixes too")
    options = parser.parse_args()
    names = options.names or SETS
    cases = [case for name in names for case in cases_called(name)]
    scripts = sorted({each for case in cases for each in (case.script, case.correct_script)})
    alike = 0
    with Sandbox() as sandbox:
        for script in scripts:
            if what := _compare(script.read_text(), sandbox, fix=options.fixes):
                print(f"differs ({what}): {script.name}", flush=True)
            alike += not what
    print(f"{alike} of {len(scripts)} scripts keep their findings")


if __name__ == "__main__":
    main()
