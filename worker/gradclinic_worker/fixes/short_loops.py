"""A form of a script whose training loops end at once, so that the lines after them run."""

from dataclasses import dataclass

from gradclinic_worker import edits
from gradclinic_worker.analysis import data_flow
from gradclinic_worker.fixes.trial import Trial
from gradclinic_worker.model.location import Location
from gradclinic_worker.runs.parsing import rewritten
from gradclinic_worker.runs.run import Run
from gradclinic_worker.source.nodes import LOOPS, Node
from gradclinic_worker.source.project import Project

ITERATIONS = 2
_MOST_CALLERS = 3
_MIN_S = 5.0
# No line is added, so that each keeps its number.
_MARK = '__import__("itertools")'
_FOR = f"{_MARK}.islice({{}}, {ITERATIONS})"
_TURNS = f"{_MARK}.cycle({[True] * ITERATIONS + [False]})"
_ALWAYS = f"({{}} or bool({_MARK}))"


@dataclass(frozen=True)
class ShortLoops:
    trial: Trial
    original: Project

    def may_have_fewer_items(self, at: Location) -> bool:
        """The line uses a list that one of the loops fills."""
        outline = self.trial.run.outline
        fills = (
            e
            for loop in _training_loops(self.trial.run)
            for e in loop.whole.calls("append", "extend")
        )
        return any(outline.statement_at(at) in data_flow.of_line(outline, e.at) for e in fills)

    def restored(self, edited: Project) -> Project | None:
        """An edit of the short form, with whole loops again. None if it changed a loop's line."""
        changes = {}
        for name, short in self.trial.run.project.texts.items():
            old = dict(zip(short.split("\n"), self.original.texts[name].split("\n"), strict=False))
            lines = edited.texts[name].split("\n")
            changes[name] = "\n".join(old[e] if _MARK in e and e in old else e for e in lines)
        return None if any(_MARK in e for e in changes.values()) else self.original.edited(changes)


def run_short(run: Run) -> ShortLoops | None:
    """None if the script has no such loop of its own, as when a library trains."""
    loops = _training_loops(run)
    changes = [*map(_shortening, loops), *(edits.Wrap(e, _ALWAYS) for e in _periodic_tests(loops))]
    found = rewritten(run.project, run.runner, [changes])[0] if loops else None
    if found is None:
        return None
    timeout_s = min(run.options.timeout_s, max(_MIN_S, 2 * run.result.spent_s))
    launcher = run.launcher.for_edit(run.project.edited(found), steps=None, timeout_s=timeout_s)
    return ShortLoops(Trial(Run(launcher)), run.project)


def _training_loops(run: Run) -> list[Node]:
    """Those that lead to a backward, whether it has run or belongs to a later stage."""
    outline = run.outline
    ran = {at for leaf in run.training.leaves for at in leaf.backward}
    way = {*map(outline.statement_at, ran), *outline.calls("backward")}
    for _ in range(_MOST_CALLERS):
        functions = {each.scope.word for each in way} - {""}
        way.update(outline.calls(*functions) if functions else ())
    loops = {block for each in way for block in each.blocks if block.kind in LOOPS}
    return sorted(loops, key=lambda each: each.number)


def _shortening(loop: Node) -> edits.Edit:
    if loop.kind == "for":
        return edits.Wrap(loop.part("iter"), _FOR)
    turns = f'globals().setdefault("_turns_of_loop_{loop.number}", {_TURNS})'
    return edits.Wrap(loop.part("test"), f"next({turns}) and {{}}")


def _periodic_tests(loops: list[Node]) -> list[Node]:
    """`step % 500 == 499` guards an evaluation or a checkpoint, which two steps would not reach."""
    tests = (each.part("test") for loop in loops for each in loop.whole.find("if"))
    equalities = (each for test in tests for each in test.find("comparison", "=="))
    return list(dict.fromkeys(each for each in equalities if each.part("left").word == "%"))
