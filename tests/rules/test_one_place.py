"""Each rule's code and each torch message is in one place, and no rule searches source text."""

import ast
import re
from functools import cache
from pathlib import Path
from typing import get_args

from gradclinic_worker.catalog import MESSAGES, code_faults, described_problems, details, general
from gradclinic_worker.catalog.message import TorchMessage, Wording
from gradclinic_worker.model.report import Outcome
from gradclinic_worker.rules import RULES
from gradclinic_worker.trace.screening import Oddity

ROOT = Path(__file__).parents[2]
WORKER = ROOT / "worker" / "gradclinic_worker"
# An outcome and an oddity are spelled like a code.
CODES = RULES.keys() - {*get_args(Outcome), *get_args(Oddity)}


@cache
def strings_in(path):
    """But for those in a rule's declaration, and in the fixed list for stored reports."""
    found, pending = [], [ast.parse(path.read_text())]
    for node in pending:
        match node:
            case ast.Call(ast.Name("rule")) | ast.Assign([ast.Name("_MEMORY_CODES_OF_VERSION_1")]):
                pass
            case ast.Constant(str(text)):
                found.append(text)
            case _:
                pending += ast.iter_child_nodes(node)
    return found


def files_in(folder, *left_out):
    return [each for each in folder.rglob("*.py") if not set(left_out) & set(each.parts)]


def test_no_other_file_names_a_code():
    files = files_in(WORKER, "catalog") + files_in(ROOT / "app")
    named = [(each.name, text) for each in files for text in strings_in(each) if text in CODES]
    for each in (ROOT / "frontend" / "src").rglob("*.ts*"):
        named += [(each.name, code) for code in CODES if f'"{code}"' in each.read_text()]
    assert named == []


def test_each_code_that_is_referred_to_has_a_rule():
    faults = [each for each in vars(code_faults).values() if isinstance(each, TorchMessage)]
    entries = [*MESSAGES, *general.MESSAGES, *described_problems.DESCRIBED_PROBLEMS]
    codes = {each.code for each in (*entries, *faults, *code_faults.LOST_WEIGHTS)}
    for rule in RULES.values():
        codes.update(rule.causes, rule.explains, rule.fix.signs_of_a_wrong_edit)
    assert codes <= RULES.keys()


def test_no_other_file_repeats_the_words_of_a_message():
    """A finding may quote a message within its own sentence. The emulation raises some itself."""
    wordings = [each for each in vars(details).values() if isinstance(each, Wording)]
    patterns = "\n".join(each.pattern for each in (*MESSAGES, *wordings))
    repeated = [
        (each.name, part)
        for each in files_in(WORKER, "catalog", "probe", "inside")
        for text in strings_in(each)
        for part in text.split("|")
        if len(re.findall(r"[A-Za-z]{2,} ", part)) >= 3 and part in patterns
    ]
    assert repeated == []


def searches_text(node):
    """A node's `code` may be quoted in an edit, but not compared, cut or searched."""
    match node:
        case ast.Attribute(attr="may_have" | "line_text" | "texts"):
            return True
        case ast.Attribute(value=part) | ast.Subscript(value=part):
            parts = [part]
        case ast.Compare():
            parts = [node.left, *node.comparators]
        case ast.Call(ast.Attribute(attr="search" | "match" | "fullmatch" | "findall" | "sub")):
            parts = node.args
        case _:
            return False
    return any(getattr(each, "attr", "") in ("code", "operand_code") for each in parts)


def test_no_rule_searches_source_text():
    files = [*WORKER.glob("rules/*/*.py"), *WORKER.glob("analysis/*.py")]
    nodes = ((each.name, node) for each in files for node in ast.walk(ast.parse(each.read_text())))
    assert [(name, node.lineno) for name, node in nodes if searches_text(node)] == []
