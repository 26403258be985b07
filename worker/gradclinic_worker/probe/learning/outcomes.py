"""Measures how well a run has learnt, in ways that an edit of its loss does not change."""

import contextlib
from collections import defaultdict, deque
from collections.abc import Callable
from statistics import fmean
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch.optim import Optimizer

from gradclinic_worker.probe import loss_scale
from gradclinic_worker.probe.learning import scoring, signs
from gradclinic_worker.probe.learning.curves import Steps, finite
from gradclinic_worker.probe.learning.model_checks import Batch
from gradclinic_worker.probe.learning.scoring import Scored, is_readable
from gradclinic_worker.probe.observer import BackwardCall, Observer
from gradclinic_worker.probe.operation_mode import run_operations_with
from gradclinic_worker.probe.patching import wrap
from gradclinic_worker.probe.session import Session
from gradclinic_worker.probe.spots import Json, Stack
from gradclinic_worker.probe.tensors import magnitude, storage_of, tensors_in

_LATE_SHARE = 0.2
_MAX_LATE_STEPS = 100
_KEPT_BATCHES = 6
_COMPARISONS = ("eq", "__eq__", "ne", "__ne__")
_WATCHED = frozenset((*scoring.TASKS, *_COMPARISONS, *scoring.DIFFERENCES, "embedding"))


class OutcomeLens(Observer):
    name = "outcomes"

    def __init__(
        self,
        session: Session,
        first_step: int,
        last_step: int,
        stops: bool = False,
        other_seed: int = 0,
        checks_model: bool = False,
    ) -> None:
        """It measures the late ones of those steps, and the evaluation that follows them."""
        super().__init__(session)
        self._first_step, self._last_step, self._stops = first_step, last_step, stops
        late_steps = min(_MAX_LATE_STEPS, int(_LATE_SHARE * (last_step - first_step)) + 1)
        self._late_step = last_step - late_steps + 1
        self._other_seed, self._checks_model = other_seed, checks_model
        self._steps = Steps()
        self._losses: list[float] = []
        self._first_loss: float | None = None
        self._first_targets: float | None = None
        self._pending: list[tuple[Stack, Scored]] = []
        self._trained: dict[Stack, list[Scored]] = defaultdict(list)
        self._evaluated: dict[str, deque[tuple[int, float, int]]] = defaultdict(deque)
        self._depth = 0
        self._call: tuple[Module, tuple[Any, ...], Json, Tensor] | None = None
        self._batches: deque[Batch] = deque(maxlen=_KEPT_BATCHES)
        self._evaluates_in_training_mode: bool | None = None
        self._tokens: Tensor | None = None
        self._embeds_first = True
        self._next_token_errors: list[float] = []
        self._without_gradient: list[str] | None = None

    def start(self) -> None:
        loss_scale.watch(self.session)
        wrap(Module, "__call__", self._call_module)
        if self._other_seed:
            torch.default_generator.manual_seed(torch.initial_seed() + self._other_seed)
            for owner in (torch, torch.random):
                wrap(owner, "manual_seed", self._seed)
        run_operations_with(self._run_operation)

    def optimizer_made(self, optimizer: Optimizer) -> None:
        self._steps.are_by_hand = False

    def after_backward(self, call: BackwardCall) -> None:
        if not self._steps.see_backward(call):
            return
        for stack, scored in self._pending:
            self._trained[stack].append(scored)
        self._pending, self._embeds_first = [], True
        if self._checks_model and self._batch is not None and self._is_late:
            starved = self._batch.layers_without_gradient()
            earlier = starved if self._without_gradient is None else self._without_gradient
            self._without_gradient = [each for each in starved if each in earlier]
        if self._steps.are_by_hand:
            self._end_step()

    def after_step(self, optimizer: Optimizer) -> None:
        self._end_step()

    def facts(self, error: BaseException | None) -> Json:
        sites = [Scored.joined(each) for each in self._trained.values()]
        errors = [share for each in sites if (share := each.error) is not None]
        figures = {
            "first_loss": self._first_loss,
            "first_targets": self._first_targets,
            "loss": fmean(self._losses) if self._losses else None,
            "error": fmean(errors) if errors else None,
            "sample_loss": sum(each.loss for each in sites) if sites else None,
            "constant_loss": sum(each.constant_loss for each in sites) if sites else None,
            "lead_noise": max((each.lead_noise for each in sites), default=None),
            "next_token_error": fmean(self._next_token_errors) if self._next_token_errors else None,
            "evaluation_error": self._last_evaluation("error"),
            "evaluation_loss": self._last_evaluation("loss"),
        }
        checks = None
        if self._batch is not None:
            # The script's model runs here, and may refuse a batch of another size.
            with contextlib.suppress(Exception):
                figures["error_alone"] = self._batch.error_alone()
            with contextlib.suppress(Exception):
                if (is_training := self._evaluates_in_training_mode) is not None:
                    errors = [each.error_in_mode(is_training) for each in self._batches]
                    figures["error_as_evaluated"] = fmean(errors)
            if self._checks_model:
                checks = {**self._batch.checks(), "without_gradient": self._without_gradient}
        found = {name: finite(value) for name, value in figures.items()}
        return {**found, "steps": self._steps.count, "checks": checks}

    def _run_operation(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        result = func(*args, **kwargs)
        op = getattr(func, "__name__", "")
        if op in _WATCHED and args and not torch.compiler.is_compiling():
            self.session.aside(self._see, op, args, result)
        return result

    def _see(self, op: str, args: tuple[Any, ...], result: Any) -> None:
        if op == "embedding":
            self._tokens = signs.tokens_or(self._tokens, args[0], self._embeds_first)
            self._embeds_first = False
        elif len(args) > 1 and is_readable(*args[:2], result):
            if op in scoring.TASKS:
                self._see_loss(op, args[0], args[1], result.requires_grad)
            elif op in scoring.DIFFERENCES and self._is_residual(args[0], args[1]):
                output, target = args[:2] if args[0].requires_grad else args[1::-1]
                self._see_loss("mse_loss", output, target, has_graph=True)
            elif not self._depth and self._call and self._steps.count >= self._first_step:
                self._see_comparison(op, args[0], args[1], result)

    @property
    def _batch(self) -> Batch | None:
        return self._batches[-1] if self._batches else None

    @property
    def _is_late(self) -> bool:
        return self._late_step <= self._steps.count + 1 <= self._last_step

    def _seed(self, seed: Callable[[int], Any], *args: Any, **kwargs: Any) -> Any:
        (number,) = (*args, *kwargs.values())
        return seed(int(number) + self._other_seed)

    def _end_step(self) -> None:
        is_late, loss = self._is_late, self._steps.end()
        if loss is None:
            return
        if self._steps.count == self._first_step:
            self._first_loss = loss
        if is_late:
            self._losses.append(loss)
        if self._stops and self._steps.count >= self._last_step:
            self.session.stop()

    def _call_module(self, call: Callable[..., Any], module: Module, /, *a: Any, **k: Any) -> Any:
        if torch.compiler.is_compiling() or self.session.is_busy_here:
            return call(module, *a, **k)
        is_model = not self._depth and next(module.parameters(), None) is not None
        self._depth += is_model
        try:
            result = call(module, *a, **k)
        finally:
            self._depth -= is_model
        if is_model and (output := next(tensors_in(result), None)) is not None:
            self._call = module, a, k, output
            if not torch.is_grad_enabled() and self._batch and self._batch.model is module:
                self._evaluates_in_training_mode = module.training
        return result

    def _is_output(self, tensor: Tensor) -> bool:
        return self._call is not None and storage_of(self._call[3]) == storage_of(tensor)

    def _is_residual(self, one: Tensor, other: Tensor) -> bool:
        output = one if one.requires_grad else other
        return not self._depth and scoring.is_residual(one, other) and self._is_output(output)

    def _see_loss(self, op: str, prediction: Tensor, target: Tensor, has_graph: bool) -> None:
        is_first = self._first_targets is None and self._steps.count + 1 == self._first_step
        if is_first and has_graph:
            labels = prediction if target.requires_grad else target
            self._first_targets = magnitude(labels.detach().double())
        if has_graph and not (self._is_late or self._steps.count >= self._last_step):
            return
        if (scored := scoring.score(op, prediction, target)) is None:
            return
        if not (has_graph and self._is_late):
            self._evaluate("loss", scored.loss, len(scored.losses))
            return
        self._pending.append((self.session.code.stack(), scored))
        if self._call and self._is_output(prediction):
            self._batches.append(Batch(*self._call[:3], op, prediction.shape, target.detach()))
        if scored.task == "classes" and self._tokens is not None:
            self._see_next_tokens(prediction.detach(), self._tokens)

    def _see_next_tokens(self, scores: Tensor, tokens: Tensor) -> None:
        guesses = scoring.as_rows(scores).argmax(1)
        if len(guesses) % len(tokens) == 0:
            guesses = guesses.reshape(len(tokens), -1)[:, : tokens.shape[1] - 1]
            wrong = guesses != tokens[:, 1 : 1 + guesses.shape[1]]
            self._next_token_errors.append(wrong.float().mean().item())

    def _see_comparison(self, op: str, one: Tensor, other: Tensor, result: Tensor) -> None:
        """The script's own accuracy, or a squared or absolute error that it computes by hand."""
        if one.numel() != other.numel() or result.numel() != one.numel():
            return
        if op in _COMPARISONS:
            share = result.float().mean().item()
            self._evaluate("error", 1 - share if "eq" in op else share, result.numel())
        elif self._is_output(one) != self._is_output(other):
            self._evaluate("loss", result.detach().float().square().mean().item(), result.numel())

    def _evaluate(self, measure: str, value: float, samples: int) -> None:
        """Only the latest evaluation is kept. One batch between two steps is a running figure."""
        is_after_training = self._steps.count >= self._last_step
        is_of_training_pass = self._call is not None and self._call[3].requires_grad
        if is_of_training_pass and not is_after_training:
            return
        known = self._evaluated[measure]
        if known and known[-1][0] != self._steps.count:
            known.clear()
        known.append((self._steps.count, value, samples))

    def _last_evaluation(self, measure: str) -> float | None:
        known = self._evaluated[measure]
        return fmean([e[1] for e in known], [e[2] for e in known]) if known else None
