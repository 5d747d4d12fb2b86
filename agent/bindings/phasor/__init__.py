"""Names the phases of a Python program for the phasor profiler."""

import functools
import inspect
from typing import Any, AsyncGenerator, Callable, Generator, TypeVar, cast

from ._native import Phase

__all__ = ["phase"]

_Function = TypeVar("_Function", bound=Callable[..., Any])


class phase(Phase):
    """`with phase("solve"):` is a phase until the block ends, and `@phase("solve")` one for each call.

    A decorated generator or coroutine is in its phase only while it runs.
    """

    __slots__ = ()

    def __call__(self, function: _Function) -> _Function:
        def call(*arguments: Any, **keywords: Any) -> Any:
            with self:
                return function(*arguments, **keywords)

        def generate(*arguments: Any, **keywords: Any) -> Generator[Any, Any, Any]:
            return (yield from _steps(self, function(*arguments, **keywords), self.__enter__))

        async def run(*arguments: Any, **keywords: Any) -> Any:
            return await _AwaitedSteps(self, function(*arguments, **keywords), self.__enter__)

        async def stream(*arguments: Any, **keywords: Any) -> AsyncGenerator[Any, Any]:
            inner = function(*arguments, **keywords)
            step, enter = inner.asend(None), self.__enter__
            while True:
                try:
                    item = await _AwaitedSteps(self, step, enter)
                except StopAsyncIteration:
                    return
                enter = self._resume
                try:
                    step = inner.asend((yield item))
                except BaseException as error:
                    step = inner.athrow(error)

        wrapper: Callable[..., Any] = call
        if inspect.isgeneratorfunction(function):
            wrapper = generate
        elif inspect.iscoroutinefunction(function):
            wrapper = run
        elif inspect.isasyncgenfunction(function):
            wrapper = stream
        return cast(_Function, functools.wraps(function)(wrapper))


def _steps(span: Phase, inner: Any, enter: Callable[[], None]) -> Generator[Any, Any, Any]:
    """As `yield from inner`, with the phase closed while that is suspended."""
    step, value = inner.send, None
    while True:
        enter()
        try:
            item = step(value)
        except StopIteration as stop:
            return stop.value
        finally:
            span.__exit__()
        enter = span._resume
        try:
            step, value = inner.send, (yield item)
        except BaseException as error:
            step, value = inner.throw, error


class _AwaitedSteps:
    def __init__(self, span: Phase, inner: Any, enter: Callable[[], None]) -> None:
        self.steps = _steps(span, inner, enter)

    def __await__(self) -> Generator[Any, Any, Any]:
        return self.steps
