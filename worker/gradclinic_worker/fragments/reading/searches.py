"""Finds the line that a message or a complaint points to. The catalog says what to look for."""

import ast
import builtins
import difflib
import re
from collections.abc import Callable, Iterator

from gradclinic_worker.catalog import details
from gradclinic_worker.catalog.matching import Decoded
from gradclinic_worker.catalog.message import Search
from gradclinic_worker.catalog.suspects import CONVERTED
from gradclinic_worker.fragments.reading.flow import is_loss_name, is_model_name
from gradclinic_worker.source.posted_code import Place, PostedCode, parts_of, written_by
from gradclinic_worker.source.syntax import FUNCTIONS, LOOPS, called_name, constant, dotted

Found = Iterator[tuple[Place, str]]
_COUNTER = re.compile(r"loss|total|count|correct|running|step|acc|iter|epoch|^[^x]$|idx|num|sum")
_WRITE = (
    r"^(?!.*\.data\b|.*init)(?:[\w.]+(?:\[.*\])? [-+*/]= |[\w.]+\[(?!').*\] = "
    r"|(?:\w+ = )?[\w.\[\]:, ]+\."
    r"(?!requires_grad_|detach_|zero_|clip_grad|unscale_)[a-z_]*[a-z]_\()"
)
_LAYER = r"\bnn\.(?!\w*Loss|ReLU|Dropout|\w*Pool|Sigmoid|Tanh)[A-Z]\w+\(|\b(?:Linear|Conv\dd)\("
_MAKES_TENSOR = (
    r"torch\.(?:zeros|ones|randn?|arange|eye|full|empty|linspace|from_numpy|\w*[tT]ensor)\("
)
_MOVES = r"\.cuda\(|\.to\(|device=|\.type_as\(|torch\.cuda\.\w+Tensor|\.type\("
_CUT = re.compile(r"argmax|argmin|item|detach|numpy|tolist|round|long|int|sign|\w*[tT]ensor")
_TARGET = re.compile(r"target|label|true|^y$|^gt$|mask")
_OUTPUT = re.compile(r"out|logit|score|(?:y_)?pred|y_hat")
_RECORD = re.compile(r"acc|correct|running|hist|hidden|^h\d?$|best|target|label")


def find_cause(post: PostedCode, pasted: Decoded) -> tuple[Place, str] | None:
    if not post.failing and (guess := find_failure(post, pasted)):
        ends = [each for each in post.statements if guess[0] in parts_of(each)]
        post.leading = list(dict.fromkeys(post.leading_to(ends) + post.statements))
    for suspect in pasted.message.suspects:
        if isinstance(suspect, str):
            found = next(SEARCHES[suspect](post), None)
        elif re.search(suspect.when, post.message):
            among = post.leading + post.statements * (not suspect.must_lead_there)
            places = post.matching(_filled(suspect.pattern, pasted), among)
            found = next(((each, suspect.label.format_map(pasted.parts)) for each in places), None)
        else:
            continue
        if found:
            return found
    return None


def find_failure(post: PostedCode, pasted: Decoded) -> tuple[Place, str] | None:
    if post.failing:
        return post.failing[0], "the error is raised here"
    patterns = (_filled(pasted.message.raised_by, pasted), *["."] * (len(post.statements) == 1))
    places = (each for pattern in filter(None, patterns) for each in post.matching(pattern))
    return next(((each, "the error is probably raised here") for each in places), None)


def _filled(pattern: str, pasted: Decoded) -> str:
    def part(name: re.Match[str]) -> str:
        return re.escape(pasted.parts.get(name[1], "").replace(" x ", ", ")) or "(?!)"

    return re.sub(r"<([a-z]+)>", part, pattern)


def _each(post: PostedCode, pattern: str, among: list[ast.stmt] | None = None) -> list[ast.stmt]:
    among = post.statements if among is None else among
    return [each for each in among if re.search(pattern, post.texts[each])]


def _named(post: PostedCode, pattern: str, name: str) -> list[ast.stmt]:
    """`NAME` in the pattern stands for the variable."""
    return _each(post, pattern.replace("NAME", rf"(?<![\w.]){re.escape(name)}\b"))


def _target(statement: ast.stmt) -> str:
    return next(iter(written_by(statement)), "")


# ---- The graph


def _flow(post: PostedCode, *, stops_at_cuts: bool) -> Iterator[tuple[ast.stmt, bool]]:
    """Each statement in order, and whether its value seems to be computed from weights."""
    used = {each.id for each in ast.walk(post.tree) if isinstance(each, ast.Name)}
    names = set(filter(_OUTPUT.match, used))

    def has_history(node: ast.AST) -> bool:
        # `torch.tensor(data, requires_grad=True)` makes a leaf, and cuts nothing.
        is_leaf = "requires_grad" in map(_keyword, ast.iter_child_nodes(node))
        is_cut = stops_at_cuts and _is_cut(node)
        is_new = called_name(node) != "Variable" and not names & set(map(dotted, ast.walk(node)))
        is_cut = is_cut and not (is_leaf and is_new)
        if is_cut or getattr(node, "attr", "") in ("shape", "size"):
            return False
        path = dotted(node.func) if isinstance(node, ast.Call) and node.args else ""
        is_unknown = re.fullmatch(r"self\.\w+|[a-z_\d]+", path) and not hasattr(builtins, path)
        is_layer = is_unknown and not (is_loss_name(path) or "load" in path)
        is_source = bool(is_layer) or is_model_name(path) or _keyword(node) == "requires_grad"
        return (
            is_source or dotted(node) in names or any(map(has_history, ast.iter_child_nodes(node)))
        )

    for each in post.statements:
        if isinstance(each, FUNCTIONS) and re.search("(?i)forward|loss|__call__", each.name):
            given = (one.arg for one in each.args.args if not _TARGET.search(one.arg))
            names.update(name for name in given if name != "self")
        elif isinstance(each, ast.Assign | ast.AugAssign | ast.Return | ast.Expr) and each.value:
            is_computed = has_history(each.value)
            yield each, is_computed
            if is_computed:
                names.update(written_by(each))
            elif isinstance(each, ast.Assign) and not isinstance(each.targets[0], ast.Subscript):
                names.difference_update(written_by(each))


def _keyword(node: ast.AST) -> str | None:
    return node.arg if isinstance(node, ast.keyword) else None


def _is_cut(node: ast.AST) -> bool:
    if isinstance(node, ast.Subscript):  # the indices of `max`
        return called_name(node.value) in ("max", "min", "topk") and constant(node.slice) == 1
    if isinstance(node, ast.Call) and called_name(node) == "Variable" and node.args:
        return _is_cut(node.args[0]) or is_loss_name(dotted(node.args[0]))
    is_data = getattr(node, "attr", "") == "data"
    return is_data or isinstance(node, ast.Compare) or bool(_CUT.fullmatch(called_name(node)))


def _losses(post: PostedCode) -> list[ast.stmt]:
    returns = [
        e for e in _each(post, "^return") if re.search("(?i)forward|loss", post.function_of(e))
    ]
    return _each(post, r"\.backward\(|\bgrad\(") or returns


def _cuts(post: PostedCode) -> Found:
    """A statement that takes something with a history, and gives something without one."""
    among = post.leading_to(_losses(post))
    is_loss_shown = any(isinstance(each, ast.Assign | ast.Return) for each in among)
    takes, gives = (dict(_flow(post, stops_at_cuts=each)) for each in (False, True))
    for statement in among if is_loss_shown else post.statements:
        name, text = _target(statement), post.texts[statement]
        if _RECORD.search(name) or re.search(r"print\(|\.grad\b|\.(?:weight|bias)\b", text):
            continue
        block = post.around(statement, ast.With)
        if isinstance(block, ast.With) and is_loss_name(name) and "no_grad" in post.texts[block]:
            yield block, "turns gradients off for the loss"
        is_index = re.match(r"\(?_, \w+\)? = .*max\(", text)
        is_lost = any(map(_is_cut, parts_of(statement))) and not gives.get(statement)
        if takes.get(statement) and (is_lost or is_index):
            yield statement, "no gradient passes through this line"


def _whole_cuts(post: PostedCode) -> Found:
    """Without an error, a cut is a fault only if no other way leads to the loss."""
    gives = dict(_flow(post, stops_at_cuts=True))
    if _losses(post) and not any(map(gives.get, _losses(post))):
        yield from _cuts(post)


def _reused_results(post: PostedCode) -> Found:
    backwards, computed = _each(post, r"\.backward\("), dict(_flow(post, stops_at_cuts=True))
    for statement in post.leading_to(backwards):
        if not (isinstance(statement, ast.Assign | ast.AugAssign) and computed[statement]):
            continue
        read = {dotted(each) for each in ast.walk(statement.value)}
        loop = post.around(statement, *LOOPS)
        for name in written_by(statement):
            is_carried = name in read or isinstance(statement, ast.AugAssign)
            is_reset = any(
                each is not statement and name in written_by(each) and post.around(each, *LOOPS)
                for each in post.statements
            )
            lasts = name.startswith("self.") or (loop and not is_reset)
            if is_carried and lasts and not _named(post, r"NAME.*(?:detach|\.data)", name):
                yield statement, f"`{name}` keeps its graph for the next step"
    for backward in backwards:
        if isinstance(loop := post.around(backward, *LOOPS), LOOPS):
            for each in post.leading_to([backward]):
                is_above = each.lineno < loop.lineno and not post.around(each, ast.ClassDef)
                is_leaf = re.search(r"requires_grad|\b[A-Z]\w+\(", post.texts[each])
                is_object = _named(post, r"NAME(?:\(|\.zero_grad)", _target(each))
                if is_above and computed.get(each) and not (is_leaf or is_object):
                    yield each, "is computed once, and every backward goes through it"
    yield from ((each, "frees the graph") for each in backwards[:-1])


def _early_steps(post: PostedCode) -> Found:
    calls = _each(post, r"\.backward\(|(?<!scheduler)\.step\(")
    is_weight = details.OVERWRITTEN_WEIGHT.search(post.message)
    for first, step, second in zip(calls, calls[1:], calls[2:], strict=False):
        texts = [post.texts[each] for each in (first, step, second)]
        is_between = [".backward(" in each for each in texts] == [True, False, True]
        if is_between and (is_weight or "retain_graph" in texts[0]):
            yield step, "changes weights that the next backward needs"
    for each in _each(post, "retain_graph=True") if is_weight else ():
        yield each, "keeps a graph whose weights the next step changes"


def _overwrites(post: PostedCode) -> Found:
    """A write to the result of the operation that the message names comes first."""
    named = details.OVERWRITTEN_OUTPUT_OF.search(post.message)
    operation = named[1].lower() if named and len(named[1]) > 1 else "(?!)"
    writes = [
        each
        for each in _each(post, _WRITE, post.leading + post.statements)
        if post.function_of(each) != "__init__"
    ]
    for write in writes:
        makers = _named(post, r"^NAME = ", _target(write))
        before = [post.texts[each] for each in makers if each.lineno < write.lineno]
        if before and re.search(operation, before[-1].lower()):
            yield write, "overwrites it"
    writes.sort(key=lambda each: not post.around(each, *LOOPS))
    yield from ((each, "writes in place") for each in writes if not _COUNTER.search(_target(each)))
    yield from ((each, "writes in place") for each in post.matching("inplace=True"))


def _leaves(post: PostedCode) -> set[str]:
    made = _each(post, r"requires_grad(?:=True|_\(| = True)|Parameter\(")
    return {_target(each).removesuffix(".requires_grad") for each in made}


def _leaf_writes(post: PostedCode) -> Found:
    leaves = _leaves(post)
    for each in _each(post, _WRITE, post.leading + post.statements):
        is_leaf = _target(each) in leaves or _target(each).endswith((".weight", ".bias"))
        block = post.around(each, ast.With)
        if is_leaf and not (isinstance(block, ast.With) and "no_grad" in post.texts[block]):
            yield each, "writes to a leaf"


def _reassigned_leaves(post: PostedCode) -> Found:
    for name in sorted(_leaves(post) - {""}):
        for each in _named(post, r"^NAME = (?!.*(?:requires_grad|Parameter)).*NAME", name):
            yield each, f"replaces the leaf `{name}` with the result of an operation"


def _grad_before_backward(post: PostedCode) -> Found:
    for backward in _each(post, r"\.backward\(")[:1]:
        for each in _each(post, r"\.grad\.", post.failing or None):
            is_beside = post.function_of(each) == post.function_of(backward)
            is_guarded = post.around(each, ast.If)
            if each.lineno < backward.lineno and is_beside and not is_guarded:
                yield each, "uses `.grad` before the first backward"


# ---- Modules


def _listed_layers(post: PostedCode) -> Found:
    for each in _each(post, r"^self\.\w+ = "):
        name, text = _target(each), post.texts[each]
        uses = " ".join(post.texts[use] for use in _named(post, "NAME", name))
        if re.search(r"= (?:[\[{]|list\(|dict\()", text) and re.search(_LAYER, uses):
            handed_on = re.sub(r"\b(?:len|enumerate|reversed|print)\(", "", uses)
            is_wrapped = re.search(rf"\w\((?:\*|OrderedDict\()?{re.escape(name)}\)", handed_on)
            if not is_wrapped and not _each(post, r"add_module\(|setattr\(|register_parameter\("):
                yield each, "a plain list or dictionary does not register its layers"


def _plain_weights(post: PostedCode) -> Found:
    yield from _listed_layers(post)
    yield from ((each, CONVERTED.label) for each in post.matching(CONVERTED.pattern))
    for each in _each(post, rf"^\w+ = (?:torch\.)?(?:{_LAYER})"):
        uses = _named(post, "NAME", _target(each))
        if [post.function_of(use) for use in uses].count("__init__") == 1:
            yield each, "is not stored in `self`"
    for each in _each(post, rf"^self\.\w+ = (?!.*Parameter)(?:Variable\(|{_MAKES_TENSOR})"):
        if post.function_of(each) == "__init__" and not re.search(_MOVES, post.texts[each]):
            yield each, "a plain tensor is neither a parameter nor a buffer"
    for each in _each(post, rf"^(?!.*(?:{_MOVES})).*(?:{_LAYER})"):
        if post.function_of(each) == "forward":
            yield each, "makes a new layer in each call"


def _misspelled_methods(post: PostedCode) -> Found:
    for owner in (each for each in post.statements if isinstance(each, ast.ClassDef)):
        methods = {each.name: each for each in owner.body if isinstance(each, FUNCTIONS)}
        for wanted in {"__init__", "forward"} - methods.keys():
            for name, method in methods.items():
                is_init = name.strip("_").lower() in ("init", "int") and name[0] + name[-1] != "it"
                is_forward = "_" not in name and difflib.get_close_matches(name, [wanted], 1, 0.8)
                if is_init if wanted == "__init__" else is_forward:
                    yield method, f"must be spelled `{wanted}`"
    for each in _each(post, r"^def forward\(self"):
        if post.function_of(each) == "__init__":
            yield each, "is indented too far, and so is inside `__init__`"


def _missing_super(post: PostedCode) -> Found:
    for each in _each(post, r"^def __init__"):
        if ".__init__(" not in ast.unparse(each) and re.search(r"nn\.", ast.unparse(each)):
            yield each, "does not call `super().__init__()`"


def _missing_returns(post: PostedCode) -> Found:
    for each in _each(post, r"^def (?:forward|\w*loss\w*)\("):
        if not any(isinstance(part, ast.Return) and part.value for part in ast.walk(each)):
            yield each, "returns nothing"


# ---- Devices


def _dropped_moves(post: PostedCode) -> Found:
    for each in _each(post, r"^[\w.]+\.(?:to|cuda)\("):
        name = _target(each)
        is_module = _named(post, r"NAME(?:\(|\.(?:parameters|train|eval)\()", name)
        if not (is_module or is_model_name(name) or is_loss_name(name) or name == "self"):
            yield each, "the moved copy is thrown away"


def _unmoved(post: PostedCode) -> Found:
    """The message may say which side is on the CPU."""

    def is_moved(name: str) -> bool:
        return bool(_named(post, rf"NAME[\w.()\[\]]*(?:{_MOVES})|^NAME.* = .*(?:{_MOVES})", name))

    weights = list(_plain_weights(post))
    layers = _each(post, rf"^self\.\w+ = .*(?:{_LAYER})")
    left = [each for each in layers if not is_moved(_target(each))]
    weights += [
        (each, "this layer is not moved like the others") for each in left if left != layers
    ]
    for each in _each(post, r"^\w+ = [\w.]+\(", post.leading):
        is_model = is_model_name(_target(each)) and not is_moved(_target(each))
        weights += [(each, "this model is never moved to the GPU")] if is_model else []
    inputs: list[tuple[Place, str]] = []
    for each in _each(
        post, rf"^(?!.*(?:{_MOVES}|Parameter|buffer)).*{_MAKES_TENSOR}", post.leading
    ):
        is_data = not post.function_of(each) or post.function_of(each).startswith("__")
        if not is_moved(_target(each) or "?") and not (is_data and _each(post, "DataLoader")):
            inputs.append((each, "makes a tensor on the CPU"))
    for loop in _each(post, r"(?i)^for .* in .*(?:loader|_dl|iter)", post.leading):
        for name in (name for name in written_by(loop) if not is_moved(name)):
            uses = _named(post, r"(?i:model|net|criterion|loss\w*)\((?:.*, )?NAME[,)]", name)
            inputs += [(each, f"`{name}` is never moved to the GPU") for each in uses]
    if details.WEIGHTS_ON_CPU.search(post.message):
        inputs = []
    yield from inputs if details.WEIGHTS_ON_GPU.search(post.message) else weights + inputs


def _piled_models(post: PostedCode) -> Found:
    for each in _each(post, r"^(?:\w+ = )?\w+\.(?:to|cuda)\("):
        name, loop = _target(each), post.around(each, ast.For)
        sources = _named(post, r"^NAME = \w+\[|^for .*NAME.* in ", name)
        if loop and sources and is_model_name(name) and not _each(post, r"^del |\.cpu\(\)$"):
            yield each, "moves one more model to the GPU"


SEARCHES: dict[Search, Callable[[PostedCode], Found]] = {
    "cuts": _cuts,
    "dropped-moves": _dropped_moves,
    "early-steps": _early_steps,
    "grad-before-backward": _grad_before_backward,
    "leaf-writes": _leaf_writes,
    "listed-layers": _listed_layers,
    "missing-returns": _missing_returns,
    "missing-super": _missing_super,
    "misspelled-methods": _misspelled_methods,
    "overwrites": _overwrites,
    "piled-models": _piled_models,
    "plain-weights": _plain_weights,
    "reassigned-leaves": _reassigned_leaves,
    "reused-results": _reused_results,
    "unmoved": _unmoved,
    "whole-cuts": _whole_cuts,
}
