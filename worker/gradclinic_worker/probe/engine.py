"""Tells the observers about each backward call, optimizer step and new parameter."""

import contextlib
import functools
import re
import threading
import warnings
import weakref
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.nn import Parameter
from torch.optim import Optimizer
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from gradclinic_worker.probe import graph, private
from gradclinic_worker.probe.observer import BackwardCall
from gradclinic_worker.probe.origins import Origin, origin_of
from gradclinic_worker.probe.patching import wrap
from gradclinic_worker.probe.shared_status import CHILD_WENT_BACKWARD
from gradclinic_worker.probe.spots import Stack
from gradclinic_worker.probe.tensors import tensors_in

if TYPE_CHECKING:
    from gradclinic_worker.probe.session import Session
    from gradclinic_worker.probe.skimming import Skimmer

# Past this many nodes, a line's graph is walked only on its 1st to 4th, 8th, 16th... call.
_FREELY_WALKED_NODES = 40_000
_FAILED_NODE = re.compile(r"Error detected in (.+?)\. ")
_ANOMALY_WARNING = re.compile(r"Error detected in |\s*Previous calculation was induced by")
_SHOW_ANOMALY_WARNINGS = ("always", _ANOMALY_WARNING, UserWarning, None, 0)
_HINT_IN_ANOMALY_MODE = (
    "Hint: the backtrace further above shows the operation that failed to compute its gradient. "
    "The variable in question was changed in there or anywhere later. Good luck!"
)
_PLAIN_HINT = (
    "Hint: enable anomaly detection to find the operation that failed to compute its gradient, "
    "with torch.autograd.set_detect_anomaly(True, check_nan=False)."
)


class _ThreadState(threading.local):
    call: BackwardCall | None = None
    depth = 0
    held_warnings: list[warnings.WarningMessage] | None = None


class Engine:
    def __init__(self, session: "Session") -> None:
        self.backwards = 0
        self.steps = 0
        self.walks_every_graph = False
        self.is_resting = False
        """The probe has used up its time, so the observers are told of no more backward or step."""
        self.skimmer: Skimmer | None = None
        """While there is one, it is told in place of the observers."""
        self.calls_by_stack: Counter[Stack] = Counter()
        self.step_listeners: list[Callable[[Optimizer], None]] = []
        """Are told of each step after the observers, and also while those are not."""
        self._session = session
        self._walked_nodes = 0
        self._leaves_by_stack: dict[Stack, list[weakref.ref[Tensor]]] = {}
        self._stepping: set[int] = set()
        self._compiled_steps: dict[int, Optimizer] = {}
        self._thread = _ThreadState()

    def install(self) -> None:
        session = self._session

        # Neither method exists until now, so no frame of ours lies under the real constructors.
        def parameter_init(parameter: Parameter, *args: object, **kwargs: object) -> None:
            session.lines.notice_tensor_work()
            session.notify("parameter_made", parameter)

        def optimizer_new(kind: type[Optimizer], *args: object, **kwargs: object) -> Optimizer:
            optimizer = object.__new__(kind)
            session.notify("optimizer_made", optimizer)
            return optimizer

        optimizer_new.__wrapped__ = Optimizer.__init__  # type: ignore[attr-defined]
        Parameter.__init__ = parameter_init  # type: ignore[method-assign,assignment]
        Optimizer.__new__ = staticmethod(optimizer_new)  # type: ignore[method-assign,assignment]
        Origin.on_read = self._on_node_failure
        wrap(*private.ENGINE_ENTRY, self._run_backward)
        wrap(warnings, "_showwarnmsg", self._show_warning)
        register_optimizer_step_pre_hook(self._before_step)
        register_optimizer_step_post_hook(self._after_step)

    def tell_of_compiled_steps(self) -> None:
        """They are noticed late: at the next backward, or at the end."""
        while self._compiled_steps:
            self.steps += 1
            self._session.tell("after_step", optimizer := self._compiled_steps.popitem()[1])
            for listener in self.step_listeners:
                listener(optimizer)

    def leaves_of(self, stack: Stack) -> list[Tensor]:
        """Of the last graph that was walked there."""
        known = (reference() for reference in self._leaves_by_stack.get(stack, ()))
        return [leaf for leaf in known if leaf is not None]

    def _before_step(self, optimizer: Optimizer, args: Any, kwargs: Any) -> Any:
        """Lightning runs the whole training step in a closure. The update begins after that."""
        if torch.compiler.is_dynamo_compiling():
            return None
        self._stepping.add(id(optimizer))
        if self.skimmer and id(optimizer) in self.skimmer.only_counted:
            return None
        closure = kwargs.get("closure")
        if closure is None or type(optimizer).__name__ == "LBFGS":  # it calls it again and again
            return self._begin_update(optimizer)

        @functools.wraps(closure)
        def then_update() -> object:
            loss = closure()
            self._begin_update(optimizer)
            return loss

        return args, {**kwargs, "closure": then_update}

    def _begin_update(self, optimizer: Optimizer) -> None:
        if self.skimmer:
            self.skimmer.see_update(optimizer)
        elif not self.is_resting:
            self._session.notify("before_step", optimizer)

    def _after_step(self, optimizer: Optimizer, *_: object) -> None:
        # A subclass that calls `super().step()` runs the hooks twice for one step.
        if torch.compiler.is_dynamo_compiling():
            # Dynamo cannot trace the observers, but it repeats an assignment on every run.
            self._compiled_steps[id(optimizer)] = optimizer
        elif id(optimizer) in self._stepping:
            self._stepping.remove(id(optimizer))
            if self.skimmer:
                self.steps += 1
                self.skimmer.see_step(optimizer)
            elif not self.is_resting:
                self.steps += 1
                self._session.notify("after_step", optimizer)
            for listener in self.step_listeners:
                listener(optimizer)

    def _run_backward(self, run: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if self.skimmer:
            return self.skimmer.run_backward(run, args, kwargs)
        session, thread = self._session, self._thread
        if session.is_busy_here:  # a lens is trying something out
            return run(*args, **kwargs)
        if session.is_in_child:
            session.shared_status.cells[CHILD_WENT_BACKWARD] = 1
        call = None if self.is_resting else session.aside(self._begin, args, kwargs)
        outer_call, outer_stack = thread.call, session.origins.backward_stack
        thread.call = call
        thread.depth += 1
        session.origins.backward_stack = call.stack if call else None
        try:
            results = run(*args, **kwargs)
        except BaseException as error:
            self._hide_anomaly_mode(call, error)
            if call is not None:
                session.notify("backward_failed", call, error)
            raise
        finally:
            thread.depth -= 1
            thread.call, session.origins.backward_stack = outer_call, outer_stack
        if call is not None:
            session.aside(self._end, call, results)
        return results

    def _begin(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> BackwardCall | None:
        if private.is_compiling():
            return None
        self.tell_of_compiled_steps()
        given = {**dict(zip(private.ENGINE_PARAMETERS, args, strict=False)), **kwargs}
        call = BackwardCall(
            index=self.backwards,
            stack=self._session.code.stack(),
            outputs=list(tensors_in(given["outputs"])),
            roots=graph.root_nodes(given["outputs"]),
            inputs=list(tensors_in(given.get("inputs"))),
            keeps_graph=bool(given["keep_graph"]),
            creates_graph=bool(given["create_graph"]),
            accumulates=bool(given["accumulate_grad"]),
            outer=self._thread.call,
            nodes_made_before=self._session.origins.made,
        )
        self.backwards += 1
        self.calls_by_stack[call.stack] += 1
        self._walk_if_affordable(call)
        self._session.tell("before_backward", call)
        for node in call.walk.nodes if call.walk and self.walks_every_graph else ():
            if (origin := origin_of(node)) is not None:
                origin.walked_by = call.index
        return call

    def _walk_if_affordable(self, call: BackwardCall) -> None:
        count = self.calls_by_stack[call.stack]
        is_cheap = self._walked_nodes < _FREELY_WALKED_NODES
        if self.walks_every_graph or is_cheap or count <= 4 or count.bit_count() == 1:
            call.walk = graph.walk(call.roots)
            self._walked_nodes += len(call.walk.nodes)
            if call.accumulates:
                call.leaves = [leaf for leaf in call.inputs or call.walk.leaves if leaf.is_leaf]
            self._leaves_by_stack[call.stack] = [weakref.ref(leaf) for leaf in call.leaves]
        else:
            call.leaves = self.leaves_of(call.stack)

    def _end(self, call: BackwardCall, results: object) -> None:
        call.results = list(tensors_in(results))
        if call.creates_graph:
            gradients = [*call.results, *(leaf.grad for leaf in call.leaves)]
            forward_nodes = set(call.walk.nodes) if call.walk else None
            for node in graph.walk(graph.root_nodes(gradients), forward_nodes).nodes:
                private.unlink_parent(node)
        self._session.tell("after_backward", call)

    def _on_node_failure(self, origin: Origin) -> None:
        """The engine is about to warn. Hold the warning back: it has the node's name."""
        thread = self._thread
        # Within a running node, it is the script that reads the list, from a hook.
        if not thread.depth or (thread.depth == 1 and private.in_backward()):
            return
        if thread.call is not None and thread.call.failed_origin is None:
            thread.call.failed_origin = origin
        if thread.held_warnings is None:
            thread.held_warnings = []
            # Not `catch_warnings`: it is not safe among threads, and makes Python forget which
            # warnings it has shown.
            _filters().insert(0, _SHOW_ANOMALY_WARNINGS)

    def _show_warning(self, show: Callable[..., None], warning: warnings.WarningMessage) -> None:
        held = self._thread.held_warnings
        if held is not None and _ANOMALY_WARNING.match(str(warning.message)):
            held.append(warning)
        else:
            show(warning)

    def _hide_anomaly_mode(self, call: BackwardCall | None, error: BaseException) -> None:
        """Leave the error and the warnings as they would be without the probe."""
        thread = self._thread
        is_wanted = self._session.origins.script_wants_anomaly_mode
        if not is_wanted and len(error.args) == 1 and isinstance(error.args[0], str):
            error.args = (error.args[0].replace(_HINT_IN_ANOMALY_MODE, _PLAIN_HINT),)
        if thread.held_warnings is None:
            return
        held, thread.held_warnings = thread.held_warnings, None
        with contextlib.suppress(ValueError):
            _filters().remove(_SHOW_ANOMALY_WARNINGS)
        for warning in held:
            text = str(warning.message)
            named = _FAILED_NODE.match(text)
            if named and call is not None and not call.failed_node_name:
                call.failed_node_name = named[1]
            if is_wanted:
                with contextlib.suppress(
                    Warning
                ):  # under an "error" filter, the first error stands
                    warnings.warn_explicit(text, warning.category, warning.filename, warning.lineno)


def _filters() -> Any:
    return warnings.filters
