"""Rewrites spellings that parse, but that Python 3, NumPy or torch no longer know."""

import ast
import re
from collections.abc import Collection

from gradclinic_worker.source.draft import Draft, Span
from gradclinic_worker.source.syntax import called_name, constant, dotted, names_bound

_BUILTINS = {
    "xrange": "range",
    "raw_input": "input",
    "unicode": "str",
    "basestring": "str",
    "long": "int",
    "display": "print",
}
_ATTRIBUTES = {
    "np.float": "float",
    "np.int": "int",
    "np.object": "object",
    "np.Inf": "np.inf",
    "np.NaN": "np.nan",
    "time.clock": "time.perf_counter",
    "itertools.izip": "zip",
    "sys.maxint": "sys.maxsize",
    "np.bool": "bool",
    "np.float_": "np.float64",
    "collections.Iterable": '__import__("collections").abc.Iterable',
    "torch.btrifact": "torch.linalg.lu_factor",
    "torch.matrix_rank": "torch.linalg.matrix_rank",
}
# Calls that torch has removed. `{0}` is the first argument.
_CALLS = {
    "torch.symeig": "torch.linalg.eigh({0}, 'U')",
    "torch.potrf": "torch.linalg.cholesky({0}).mT",
    "torch.solve": "(torch.linalg.solve({1}, {0}), None)",
    "torch.gesv": "(torch.linalg.solve({1}, {0}), None)",
}
_KEYWORDS = {
    ("backward", "retain_variables"): "retain_graph",
    ("backward", "grad_variables"): "grad_tensors",
    ("cuda", "device_id"): "device",
}
_SCHEDULER = re.compile(r"\w+LR|ReduceLROnPlateau|CosineAnnealingWarmRestarts")
_METHODS = {"iteritems": "items", "itervalues": "values", "iterkeys": "keys"}
_MODULES = {"cPickle": "pickle", "tqdm.notebook": "tqdm", "tqdm.autonotebook": "tqdm"}
_LOSS = re.compile(r"loss|cost|^err", re.IGNORECASE)
_UNREDUCED = re.compile(r"reduction *= *.none|reduce *= *False")
_ANY_OLD_SPELLING = re.compile(
    "|".join(map(re.escape, [*_BUILTINS, *_ATTRIBUTES, *_METHODS, *_MODULES, *_CALLS]))
    + r"|_variables|device_id|verbose|\.creator|multinomial\(\)"
    + r"|\.next\(|\[0\]|get_ipython|\binit\(|\bname\s*=="
)


def modernise(draft: Draft, scalars: Collection[str] = ()) -> None:
    """`scalars` are expressions like `x.data[0]` that a run saw index a tensor of no dimensions."""
    if not _ANY_OLD_SPELLING.search(draft.text):
        return
    bound = names_bound(ast.walk(draft.tree))
    losses_are_scalars = not _UNREDUCED.search(draft.text)
    edits: list[tuple[Span, str]] = []
    logged = _logged_beside_a_loss(draft.tree) if losses_are_scalars else set()
    for node in ast.walk(draft.tree):
        if not isinstance(node, ast.expr | ast.stmt):
            continue
        new = _current_spelling(node, bound)
        if scalar := _first_of_data(node):
            is_loss = losses_are_scalars and _is_loss(scalar)
            if is_loss or node in logged or ast.unparse(node) in scalars:
                new = ast.unparse(ast.Call(ast.Attribute(scalar, "item"), [], []))
        if new is not None:
            edits.append((node, new))
            draft.note(node, f"Wrote `{ast.unparse(node)}` as `{new}`.")
    draft.replace(edits)
    _restore_dunders(draft, bound)


def _current_spelling(node: Span, bound: set[str]) -> str | None:
    match node:
        case ast.Name(id=name, ctx=ast.Load()) if name in _BUILTINS and name not in bound:
            return _BUILTINS[name]
        case ast.Attribute(ctx=ast.Load()) if dotted(node) in _ATTRIBUTES:
            return _ATTRIBUTES[dotted(node)]
        case ast.Attribute(value=owner, attr="creator") if "creator" not in bound:
            return (
                f"{ast.unparse(owner)}.grad_fn" if "Variable" in bound or _is_loss(owner) else None
            )
        case ast.Call() if (call := _current_call(node)) is not None:
            return call
        case ast.Call(func=ast.Attribute(value=owner, attr=name), args=[]) if name not in bound:
            if name in _METHODS:
                return f"{ast.unparse(owner)}.{_METHODS[name]}()"
            is_iterator = name == "next" and "iter" in ast.unparse(owner).lower()
            return f"next({ast.unparse(owner)})" if is_iterator else None
        case ast.Import(names=[alias]) if alias.name == "cPickle":
            return f"import pickle as {alias.asname or alias.name}"
        case ast.ImportFrom(module=str(module)) if module in _MODULES:
            return ast.unparse(ast.ImportFrom(_MODULES[module], node.names, 0))
        case ast.Expr(value=ast.Call(func=ast.Attribute(value=ast.Call(func=ast.Name(id=name))))):
            return "pass" if name == "get_ipython" and name not in bound else None
    return None


def _current_call(call: ast.Call) -> str | None:
    name, form = called_name(call), _CALLS.get(dotted(call.func))
    if form and len(call.args) >= form.count("{"):
        return form.format(*map(ast.unparse, call.args))
    if name == "multinomial" and not (call.args or call.keywords):
        return f"{ast.unparse(call.func)}(1)"
    keywords = [
        ast.keyword(_KEYWORDS.get((name, each.arg or ""), each.arg), each.value)
        for each in call.keywords
        if not (each.arg == "verbose" and _SCHEDULER.fullmatch(name))
    ]
    if [each.arg for each in keywords] == [each.arg for each in call.keywords]:
        return None
    return ast.unparse(ast.Call(call.func, call.args, keywords))


def _is_loss(node: ast.expr | None) -> bool:
    return bool(_LOSS.search(dotted(node).rpartition(".")[2]))


def _logged_beside_a_loss(tree: ast.Module) -> set[ast.expr]:
    """In `"%f %f" % (loss.data[0], kl.data[0])`, the second is a number of the same kind."""
    return {
        value
        for node in ast.walk(tree)
        if isinstance(node, ast.BinOp) and isinstance(node.right, ast.Tuple)
        if isinstance(form := constant(node.left), str) and "%s" not in form
        if any(_is_loss(_first_of_data(each)) for each in node.right.elts)
        for value in node.right.elts
    }


def _first_of_data(node: ast.AST) -> ast.expr | None:
    """`loss` in `loss.data[0]`, the way to a number before torch 0.4."""
    if not isinstance(node, ast.Subscript) or constant(node.slice) != 0:
        return None
    owner, is_old = node.value, False
    while isinstance(node.ctx, ast.Load):
        if isinstance(owner, ast.Attribute) and owner.attr == "data":
            owner, is_old = owner.value, True
        elif isinstance(owner, ast.Call) and getattr(owner.func, "attr", "") in ("cpu", "numpy"):
            owner = getattr(owner.func, "value", owner)
        else:
            break
    return owner if is_old else None


def _restore_dunders(draft: Draft, bound: set[str]) -> None:
    """A forum shows an unfenced `__init__` as a bold `init`, and that is what gets copied."""
    has_lost_them = re.search(r"super\([^()]*\)\.init\(", draft.text) and "__init__" not in bound
    if has_lost_them:
        draft.note(None, "Restored the underscores of `__init__`, which Markdown had removed.")
        pattern = re.compile(r"(def |\)\.)(init|len|getitem|call)(?= *\()")
        draft.rewrite(lambda text: pattern.sub(r"\1__\2__", text))
    if "name" not in bound and re.search(r"^if name *== *.main.:", draft.text, re.MULTILINE):
        draft.note(None, "Restored the underscores of `__name__`, which Markdown had removed.")
        draft.rewrite(lambda t: re.sub(r"^if name *== *.main.:", 'if __name__ == "__main__":', t))
