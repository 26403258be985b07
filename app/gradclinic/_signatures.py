"""Typer and MCP read a function's parameters. This lets several functions share some."""

import functools
import inspect
from collections.abc import Callable, Collection
from typing import Any


def sharing(group: type, without: Collection[str] = ()) -> Callable[[Callable[..., Any]], Any]:
    """Shows the fields of the dataclass `group` in place of a function's first parameter."""
    shared = [e for e in inspect.signature(group).parameters.values() if e.name not in without]

    def decorate(function: Callable[..., Any]) -> Any:
        def call(**given: Any) -> Any:
            return function(group(**{e.name: given.pop(e.name) for e in shared}), **given)

        async def await_call(**given: Any) -> Any:
            return await call(**given)

        is_async, signature = inspect.iscoroutinefunction(function), inspect.signature(function)
        _, *own = signature.parameters.values()
        shown: Any = functools.wraps(function)(await_call if is_async else call)
        shown.__signature__ = signature.replace(parameters=[*own, *shared])
        shown.__annotations__ = {e.name: e.annotation for e in (*own, *shared)}
        shown.__annotations__["return"] = signature.return_annotation
        return shown

    return decorate
