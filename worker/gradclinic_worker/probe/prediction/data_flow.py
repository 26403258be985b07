"""Which variable may get its value from which expression, and which expressions are sizes.

It reads the script's text, so it also follows a value through NumPy and plain Python. It takes no
account of the order in which statements run.
"""

import ast
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from gradclinic_worker.probe.cuda.names import names
from gradclinic_worker.probe.prediction import syntax

Variable = tuple[ast.AST | None, str]
"""A function and a name in it. A global `name`, an `.attribute` and a `result()` have None."""
Effect = Literal["assign", "count", "store", "append"]
"""`x = ...`, `x += ...`, `x[...] = ...`, and a call that changes the length of `x`."""
Flags = defaultdict[Variable, int]

_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_FUNCTIONS = (ast.FunctionDef, ast.Lambda)
_CHANGE_LENGTH = names("append appendleft extend insert add remove discard put")
_KEEP_ARGUMENTS = names("update fit partial_fit")
_TAKE_ONLY_SIZES = names(
    "zeros ones empty rand randn randperm eye new_zeros new_ones new_empty standard_normal"
)
_TAKE_TENSOR_AND_SIZES = names("repeat expand tile repeat_interleave topk pad interpolate one_hot")
_SIZE_AT = {"full": 0, "new_full": 0, "linspace": 2, "narrow": -1, "multinomial": -1}
_SIZE_KEYWORD = re.compile(r"k|scale_factor|num_\w+|(\w+_)?(size|shape|len|length|tokens)")


class Flow(NamedTuple):
    variable: Variable
    value: ast.expr
    effect: Effect
    conditions: Sequence[ast.expr]
    """They decide whether it happens. For a store, the index is one of them."""


class DataFlow:
    def __init__(self, trees: Mapping[int, ast.Module]) -> None:
        """`trees` are by their first spots."""
        self.flows: list[Flow] = []
        self.first_spots: dict[ast.AST, int] = {}
        """Of the file of each node."""
        self.functions: defaultdict[str, list[ast.FunctionDef | ast.Lambda]] = defaultdict(list)
        """By the name in a call. For a class, that is its `__init__`."""
        self._scopes: dict[ast.AST, Mapping[str, ast.AST]] = {}
        self._calls: list[ast.Call] = []
        self._sized: list[ast.AST] = []
        for first_spot, tree in trees.items():
            self.first_spots |= dict.fromkeys(ast.walk(tree), first_spot)
            self._read(tree, {}, "", (), is_idle=False)
        for call in self._calls:
            self._pass_arguments(call)
        self.values: defaultdict[Variable, list[ast.expr]] = defaultdict(list)
        for flow in self.flows:
            self.values[flow.variable].append(flow.value)
        self.sizes = [(node, size) for node in self._sized for size in self._sizes_in(node)]
        """Each slice, call or loop, with an expression that decides how large its result is."""

    def spot(self, node: ast.AST) -> int:
        return self.first_spots[node] + int(getattr(node, "lineno", 0))

    def variable(self, node: ast.AST) -> Variable:
        while isinstance(node, ast.Subscript | ast.Starred):
            node = node.value
        if isinstance(node, ast.Name):
            return self._scopes[node].get(node.id), node.id
        if isinstance(node, ast.Call):
            return None, f"{syntax.callee(node)}()"
        return (None, f".{node.attr}") if isinstance(node, ast.Attribute) else (node, "")

    def spread(self, flags: Flags, flags_of: Callable[[Flow], int]) -> None:
        """Adds to each variable's flags, until no flow brings a new one."""
        is_changed = True
        while is_changed:
            is_changed = False
            for flow in self.flows:
                if new := flags_of(flow) & ~flags[flow.variable]:
                    flags[flow.variable] |= new
                    is_changed = True

    # ---- Flows

    def _read(
        self,
        node: ast.AST,
        scope: Mapping[str, ast.AST],
        function: str,
        conditions: tuple[ast.expr, ...],
        is_idle: bool,
    ) -> None:
        """`is_idle`: it is an argument of a call such as `print` or `plt.plot`."""
        if isinstance(node, _FUNCTIONS + _COMPREHENSIONS):
            scope = {**scope, **dict.fromkeys(_local_names(node), node)}
        if isinstance(node, ast.FunctionDef):
            function, conditions = node.name, ()
            self.functions[function].append(node)
        elif isinstance(node, ast.ClassDef):
            methods = [each for each in node.body if isinstance(each, ast.FunctionDef)]
            self.functions[node.name] += [each for each in methods if each.name == "__init__"]
        elif isinstance(node, ast.If) and not syntax.checks_finiteness(node.test):
            conditions += (node.test,)
        elif isinstance(node, ast.Call):
            self._calls.append(node)
        if not is_idle and isinstance(node, ast.Call | ast.Subscript | ast.For | ast.ListComp):
            self._sized.append(node)
        if isinstance(node, ast.Call):
            is_idle = syntax.is_idle(node)
        self._scopes[node], later_conditions = scope, conditions
        for child in ast.iter_child_nodes(node):
            self._read(child, scope, function, later_conditions, is_idle)
            if _skips_rest_of_pass(child):
                later_conditions += (child.test,)  # type: ignore[attr-defined]
        self.flows += self._flows_of(node, function, conditions)

    def _flows_of(
        self, node: ast.AST, function: str, conditions: tuple[ast.expr, ...]
    ) -> Iterator[Flow]:
        match node:
            case ast.Assign([ast.Name(name) | ast.Attribute(_, name)], ast.Lambda() as value):
                self.functions[name].append(value)
                yield Flow((None, f"{name}()"), value.body, "assign", ())
            case ast.FunctionDef(name, decorator_list=[ast.Name("property")]):
                yield Flow((None, f".{name}"), ast.Call(ast.Name(name), [], []), "assign", ())
            case ast.Assign(targets, value):
                for target in targets:
                    yield from self._assigned(target, value, conditions)
            case ast.AnnAssign(target, _, ast.expr() as value) | ast.NamedExpr(target, value):
                yield from self._assigned(target, value, conditions)
            case ast.For(target, items) | ast.comprehension(target, items):
                for each, source in syntax.loop_targets(target, items):
                    yield from self._assigned(each, source, conditions) if source else ()
            case ast.AugAssign(target, _, value):
                effect: Effect = "append" if isinstance(value, ast.List) else "count"
                yield Flow(self.variable(target), value, effect, conditions)
            case ast.Return(ast.expr() as value):
                yield Flow((None, f"{function}()"), value, "assign", conditions)
            case ast.Yield(ast.expr() as value):
                yield Flow((None, f"{function}()"), value, "append", conditions)
            case ast.Call(ast.Attribute(owner, name), [*_, value]) if name in _CHANGE_LENGTH:
                yield Flow(self.variable(owner), value, "append", conditions)
                if name in ("add", "remove", "discard"):  # the value decides the length of a set
                    yield Flow(self.variable(owner), value, "append", [value])
            case ast.Call(ast.Attribute(owner, name), [value, *_]) if name in _KEEP_ARGUMENTS:
                yield Flow(self.variable(owner), value, "assign", conditions)

    def _assigned(
        self, target: ast.expr, value: ast.expr, conditions: tuple[ast.expr, ...]
    ) -> Iterator[Flow]:
        if isinstance(target, ast.Tuple | ast.List):
            values = getattr(value, "elts", ())
            values = values if len(values) == len(target.elts) else [value] * len(target.elts)
            for each, part in zip(target.elts, values, strict=True):
                yield from self._assigned(each, part, conditions)
        elif isinstance(target, ast.Subscript):
            yield Flow(self.variable(target), value, "store", (*conditions, target.slice))
        else:
            yield Flow(self.variable(target), value, "assign", conditions)

    def _pass_arguments(self, call: ast.Call) -> None:
        functions, name = self.functions, syntax.callee(call)
        if name not in functions and (syntax.is_idle(call) or syntax.is_torch_name(name)):
            return
        # Any other call may be that of an object, such as a model.
        called = [name] if name in functions else ["forward", "__call__"]
        for function in (each for name in called for each in functions.get(name, ())):
            parameters = [each.arg for each in function.args.args if each.arg != "self"]
            given = [*zip(parameters, call.args, strict=False)]
            given += [(each.arg or "", each.value) for each in call.keywords]
            self.flows += [Flow((function, name), value, "assign", ()) for name, value in given]

    # ---- Sizes

    def _sizes_in(self, node: ast.AST) -> Iterator[ast.expr]:
        match node:
            case ast.Subscript(_, index, ast.Load()):
                for each in getattr(index, "elts", [index]):
                    if isinstance(each, ast.Slice):
                        length = self._distance(each.lower, each.upper)
                        yield ast.BinOp(length, ast.Div(), each.step) if each.step else length
            case ast.For(_, ast.Call() as items) | ast.ListComp(
                _, [ast.comprehension(_, ast.Call() as items), *_]
            ) if syntax.callee(items) == "range" and items.args:
                body = node.body if isinstance(node, ast.For) else [node.elt]
                if syntax.does_work(body):
                    yield self._length_of_range(items)
            case ast.Call() if not syntax.is_idle(node) or _is_random(node):
                yield from self.sizes_given_to(node)

    def sizes_given_to(self, call: ast.Call) -> list[ast.expr]:
        if syntax.callee(call) == "arange" and call.args:
            return [self._length_of_range(call)]
        return [] if syntax.callee(call) in self.functions else _sizes_given_to(call)

    def _length_of_range(self, call: ast.Call) -> ast.expr:
        return call.args[0] if len(call.args) == 1 else self._distance(*call.args[:2])

    def _distance(self, start: ast.expr | None, end: ast.expr | None) -> ast.expr:
        zero = ast.Constant(0)
        width = self.width(start, end) if start and end else None
        return width or ast.BinOp(end or zero, ast.Sub(), start or zero)

    def width(self, start: ast.expr, end: ast.expr) -> ast.expr | None:
        """Of `start : start + width`, also if the end has a name of its own."""
        for node in (each for root in self.meanings(end) for each in ast.walk(root)):
            if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
                for one, other in ((node.left, node.right), (node.right, node.left)):
                    if ast.dump(one) == ast.dump(start):
                        return other
        return None

    def meanings(self, node: ast.expr) -> list[ast.expr]:
        """The expression, and what is assigned to it if it is a name."""
        return [node, *(self.values[self.variable(node)] if isinstance(node, ast.Name) else ())]


def _sizes_given_to(call: ast.Call) -> list[ast.expr]:
    name, given = syntax.callee(call), call.args
    named = [each.value for each in call.keywords if _SIZE_KEYWORD.fullmatch(each.arg or "")]
    if name[:1].isupper() and "nn" in syntax.words_in(call.func) and name != "Parameter":
        return [*given, *(each.value for each in call.keywords)]
    if name in _TAKE_TENSOR_AND_SIZES:
        is_method = syntax.root_name(call.func) not in ("torch", "F", "nn", "np", name)
        return [*given[0 if is_method else 1 :], *named]
    if name in _SIZE_AT:
        return [*given[_SIZE_AT[name] :][:1], *named]
    if name in _TAKE_ONLY_SIZES:
        return [*given, *named]
    if name in ("sample", "choice", "DataLoader"):
        return [*given[1:2], *named]
    return [*(each for each in given if isinstance(each, ast.Tuple) and _is_random(call)), *named]


def _is_random(call: ast.Call) -> bool:
    return "random" in syntax.words_in(call.func) or syntax.callee(call).startswith("rand")


def _local_names(scope: ast.AST) -> set[str]:
    found, outer, pending = set(), set(), list(ast.iter_child_nodes(scope))
    for node in pending:
        if isinstance(node, ast.arg):
            found.add(node.arg)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            found.add(node.id)
        elif isinstance(node, ast.Global | ast.Nonlocal):
            outer.update(node.names)
        if not isinstance(node, _FUNCTIONS + _COMPREHENSIONS):
            pending += ast.iter_child_nodes(node)
    return found - outer


def _skips_rest_of_pass(node: ast.AST) -> bool:
    is_skip = isinstance(node, ast.If) and isinstance(node.body[-1], ast.Continue)
    return is_skip and not syntax.checks_finiteness(node.test)  # type: ignore[attr-defined]
