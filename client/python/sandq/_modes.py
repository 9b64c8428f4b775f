"""One implementation for both forms of the API.

Every method is written once, as a coroutine that waits only through its `Mode`. In the asyncio mode that
suspends it. In the blocking mode that blocks, so the coroutine ends at its first step, with no event loop.
`@method` and `@stream` give each form its own view of such a method, to callers and to type checkers.
"""

from __future__ import annotations

import asyncio
import functools
from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable, Coroutine, Generator, Iterable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, TypeVar, overload

P = ParamSpec("P")
T = TypeVar("T")


class Mode(Protocol):
    async def wait(self, future: Future[T]) -> T:
        """Cancels the future if the wait is interrupted."""

    async def offload(self, function: Callable[[], T]) -> T:
        """Calls a function that may block."""


class BlockingMode:
    async def wait(self, future: Future[T]) -> T:
        return future.result()

    async def offload(self, function: Callable[[], T]) -> T:
        return function()


class AsyncioMode:
    async def wait(self, future: Future[T]) -> T:
        return await asyncio.wrap_future(future)

    async def offload(self, function: Callable[[], T]) -> T:
        return await asyncio.to_thread(function)


class Bell:
    """Lets any thread wake one waiter. Ring after a change, and look for changes after waiting."""

    def __init__(self, mode: Mode) -> None:
        self._mode = mode
        self._rung: Future[None] = Future()

    def ring(self, _cause: object = None) -> None:
        with suppress(InvalidStateError):
            self._rung.set_result(None)

    async def wait(self) -> None:
        await self._mode.wait(self._rung)
        self._rung = Future()


def asker(items: Iterable[T] | AsyncIterable[T]) -> Callable[[], Future[list[T]]]:
    """Each call asks for one more item. The answer is a list, which is empty at the end."""
    if isinstance(items, AsyncIterable):
        later, loop = aiter(items), asyncio.get_running_loop()

        async def take() -> list[T]:
            try:
                return [await anext(later)]
            except StopAsyncIteration:
                return []

        return lambda: asyncio.run_coroutine_threadsafe(take(), loop)

    now = ([item] for item in items)

    def ask() -> Future[list[T]]:
        answer: Future[list[T]] = Future()
        answer.set_result(next(now, []))
        return answer

    return ask


def finish(steps: Awaitable[T]) -> T:
    try:
        steps.__await__().send(None)
    except StopIteration as end:
        value: T = end.value
        return value
    raise RuntimeError("a blocking client cannot await; use AsyncClient")


def iterate(items: AsyncGenerator[T, None]) -> Generator[T, None, None]:
    try:
        while True:
            yield finish(anext(items))
    except StopAsyncIteration:
        return
    finally:
        finish(items.aclose())


class Blocking:
    """Marks a class whose methods block."""


class Awaiting:
    """Marks a class whose methods are awaited."""


def _bind(function: Callable[..., Any], owner: object, drive: Callable[[Any], Any]) -> Any:
    if owner is None:
        return function
    bound = function.__get__(owner)
    if isinstance(owner, Awaiting):
        return bound
    return functools.wraps(bound)(lambda *arguments, **named: drive(bound(*arguments, **named)))


class method(Generic[P, T]):
    def __init__(self, function: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]) -> None:
        self._function = function

    @overload
    def __get__(self, owner: Blocking, kind: type, /) -> Callable[P, T]: ...
    @overload
    def __get__(self, owner: Awaiting, kind: type, /) -> Callable[P, Coroutine[Any, Any, T]]: ...
    def __get__(self, owner: object, kind: type, /) -> Any:
        return _bind(self._function, owner, finish)


class stream(Generic[P, T]):
    def __init__(self, function: Callable[Concatenate[Any, P], AsyncGenerator[T, None]]) -> None:
        self._function = function

    @overload
    def __get__(self, owner: Blocking, kind: type, /) -> Callable[P, Generator[T, None, None]]: ...
    @overload
    def __get__(self, owner: Awaiting, kind: type, /) -> Callable[P, AsyncGenerator[T, None]]: ...
    def __get__(self, owner: object, kind: type, /) -> Any:
        return _bind(self._function, owner, iterate)
