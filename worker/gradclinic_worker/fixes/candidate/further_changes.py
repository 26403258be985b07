"""Does the edit also change something that its fix does not need?

Such a change must be shown to leave the results alone. To find one, each part of the edit that is
in doubt is taken back: if the script is still fixed, the fix does not need it.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from gradclinic_worker.fixes import verifier
from gradclinic_worker.fixes.candidate import same_results
from gradclinic_worker.fixes.candidate.edit import Doubt, Edit
from gradclinic_worker.fixes.candidate.lines import changes, plain
from gradclinic_worker.fixes.candidate.parts import MAX_PARTS, Part
from gradclinic_worker.fixes.candidate.pieces import Piece
from gradclinic_worker.fixes.checks import results
from gradclinic_worker.fixes.trial import Trial
from gradclinic_worker.model.report import Check
from gradclinic_worker.runs.run import Run

NAME = "further changes"
_MAX_RUNS = 12
_TOO_MANY = "it makes too many separate changes to check them one by one"
# All that these calls do shows in the results that are compared.
_PLAIN_CALLS = """
    print backward zero_grad step train eval requires_grad_ retain_grad detach_ *seed* collect
    empty_cache set_detect_anomaly
"""
_IDLE_WORDS = ("print", "import", "from", "pass")
_OTHER_OUTPUTS = ("logging", "loguru", "mlflow", "tensorboard", "wandb")


def checks(edit: Edit, fixed: Trial | None, is_confirmed: bool) -> Iterator[Check]:
    """`is_confirmed`: the edit gives the results of `fixed`, or else those from before."""
    parts = [each for each in edit.parts.all if not _only_shows_more(edit, each)]
    if len(parts) > MAX_PARTS:
        yield Doubt(name=NAME, passed=False, detail=_TOO_MANY)
        return
    own_changes = fixed and changes(edit.before.run.project, fixed.run.project)
    in_doubt = [
        each
        for each in parts
        if not (own_changes and _is_at_own_fix(each, *own_changes))
        if not is_confirmed or _why_unseen(edit, each)
    ]
    tries = [[each] for each in in_doubt if len(parts) > 1 or edit.fixes_nothing]
    if len(in_doubt) > 1:  # two changes may need each other, such as the sizes of two layers
        others = ([each for each in in_doubt if each is not kept] for kept in parts)
        tries += [each for each in others if 1 < len(each) < len(parts)]
    if not (is_confirmed or edit.problem.fix_rules.free_value):
        tries += [[each] for part in parts for each in edit.parts.by_argument(part)]
    details = (_objection(edit, each, is_confirmed) for each in tries[:_MAX_RUNS])
    detail = next(filter(None, details), None)
    if not detail and len(tries) > _MAX_RUNS:
        detail = _TOO_MANY
    if detail:
        yield Doubt(name=NAME, passed=False, detail=detail)


def _objection(edit: Edit, parts: list[Part], is_confirmed: bool) -> str | None:
    part = next((each for each in parts if _why_unseen(edit, each)), parts[0])
    reason, start = _why_unseen(edit, part), _describe(edit, part)
    if edit.fixes_nothing:
        return f"it {start}. {reason}"
    rest = Trial(Run(edit.after.run.launcher.for_edit(edit.parts.without(parts))))
    is_still_fixed = _is_still_fixed(edit, rest)
    is_unchecked = rest.run.outcome == edit.after.run.outcome and rest.blind_spot
    if is_unchecked or rest.run.runner.has_run_out:
        return f"it {start}, and gradclinic could not check whether the fix needs that"
    if not is_still_fixed:
        return None
    if difference := same_results.compare(rest, edit.after).difference:
        reason = None if is_confirmed else f"With this change, {difference.detail} without it"
    return reason and f"it also {start}, which the fix does not need. {reason}"


def _is_still_fixed(edit: Edit, rest: Trial) -> bool:
    if rest.run.outcome != edit.after.run.outcome or rest.problems:
        return False
    failed, known = (
        {each.name for each in verifier.verify([attempt]) if not each.passed}
        for attempt in (replace(edit.attempt, after=rest), edit.attempt)
    )
    return failed <= known


def _only_shows_more(edit: Edit, part: Part) -> bool:
    """A new name does nothing until another part uses it. Printed numbers have their own check."""

    def is_idle(piece: Piece) -> bool:
        statement = piece.statement
        is_new_name = statement.kind == "assignment" and not statement.word
        is_new_name &= statement.target.word in edit.parts.new_names
        return is_new_name or not piece.words or piece.words[0] in _IDLE_WORDS

    return not any(each.words for each in part.old) and all(map(is_idle, part.new))


def _is_at_own_fix(part: Part, added: Counter[str], removed: Counter[str]) -> bool:
    old, new = ([plain(x) for each in side for x in each.lines] for side in (part.old, part.new))
    return any(each in removed for each in old) or (not old and any(e in added for e in new))


def _why_unseen(edit: Edit, part: Part) -> str | None:
    """Why equal results would not show that this part changes nothing."""
    old, new = ([each for each in side if each.words] for side in (part.old, part.new))
    kept = set(map(edit.parts.key, new))
    gone = [e for e in old if edit.parts.key(e) not in kept and e.words[0] not in _IDLE_WORDS]
    if any(map(_has_other_effects, gone)) or (gone and not new):
        return "The runs do not show what that does"
    if not all(each.statement for each in old) or _differ_only_in_numbers(old, new):
        return "The new value changed nothing that was compared, so its effect was not seen"
    is_in_training = all(_is_in_each_step(edit, each) for each in new)
    if edit.after.run.was_stopped or not edit.after.has_ended:
        is_in_control = any(each.statement.kind in ("for", "while", "if") for each in old + new)
        is_seen = is_in_training and not is_in_control
        return None if is_seen else "The runs ended too soon to show all that this does"
    # One printed number, such as an accuracy, can be equal by chance.
    if is_in_training or (edit.fixes_nothing and _prints_its_results(edit.after)):
        return None
    return "It is not part of each training step, so the runs do not show all that it does"


def _has_other_effects(piece: Piece) -> bool:
    """Such as saving a file."""
    call = piece.statement.value
    is_call = piece.statement.kind == "expression" and call.kind == "call"
    return piece.words[0] == "assert" or (is_call and not call.is_called(*_PLAIN_CALLS.split()))


def _differ_only_in_numbers(old: list[Piece], new: list[Piece]) -> bool:
    was, now = ([word for each in side for word in each.words] for side in (old, new))
    pairs = [pair for pair in zip(was, now, strict=False) if pair[0] != pair[1]]
    return len(was) == len(now) and bool(pairs) and all((a[0] + b[0]).isdigit() for a, b in pairs)


def _is_in_each_step(edit: Edit, piece: Piece) -> bool:
    effects, counts = edit.after.effects, edit.line_counts(edit.after)
    calls_per_step = len(edit.after.run.outline.calls("backward", "grad")) or 1
    steps = max((each.steps for each in effects.optimizers), default=0)
    steps = steps or effects.backwards // calls_per_step
    is_plain = piece.statement.kind == "expression" and not _has_other_effects(piece)
    # A run that is stopped does not finish its last step.
    return is_plain or bool(counts and counts.hits.get(piece.at, 0) >= max(steps - 1, 1))


def _prints_its_results(trial: Trial) -> bool:
    is_hidden = results.measures_itself(trial) or trial.run.outline.has(*_OTHER_OUTPUTS)
    return bool(results.printed(trial)) and not is_hidden


def _describe(edit: Edit, part: Part) -> str:
    if piece := next((each for each in part.new if each.words), None):
        at, project = piece.at, edit.after.run.project
        where = project.line_name(at) if piece.statement else f"line {at.line} of {at.file}"
        return f"{'changes' if part.old else 'adds'} {where}"
    piece = next(each for each in part.old if each.words)
    return f"removes `{plain(piece.lines[0])}`" if piece.statement else f"changes {piece.at.file}"
