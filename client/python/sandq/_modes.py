"""One implementation for both forms of the API.

Every method is written once, as a coroutine that waits only through its `Mode`. In the asyncio mode a wait
suspends it. In the blocking mode a wait blocks, so the coroutine ends at its first step, with no event loop.
`@method` and `@stream` give each form its own view of such a method, to callers and to type checkers.
"""

from __future__ import annotations

import asyncio
import functools
from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable, Coroutine, Generator, Iterable
from concurrent.futures import Future
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, TypeVar, overload

from ._transport import resolve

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


class Wakeup:
    """Lets any thread wake one waiter. Notify after a change, and look for changes after waiting."""

    def __init__(self, mode: Mode) -> None:
        self._mode = mode
        self._notified: Future[None] = Future()

    def notify(self, _cause: object = None) -> None:
        resolve(self._notified, None)

    async def wait(self) -> None:
        await self._mode.wait(self._notified)
        self._notified = Future()


def item_fetcher(items: Iterable[T] | AsyncIterable[T]) -> Callable[[], Future[list[T]]]:
    """Gives a function that fetches one more item, as a list that is empty at the end."""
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


def run_blocking(steps: Awaitable[T]) -> T:
    try:
        steps.__await__().send(None)
    except StopIteration as end:
        value: T = end.value
        return value
    raise RuntimeError("a blocking client cannot await; use AsyncClient")


def iterate(items: AsyncGenerator[T, None]) -> Generator[T, None, None]:
    try:
        while True:
            yield run_blocking(anext(items))
    except StopAsyncIteration:
        return
    finally:
        run_blocking(items.aclose())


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
        return _bind(self._function, owner, run_blocking)


class stream(Generic[P, T]):
    def __init__(self, function: Callable[Concatenate[Any, P], AsyncGenerator[T, None]]) -> None:
        self._function = function

    @overload
    def __get__(self, owner: Blocking, kind: type, /) -> Callable[P, Generator[T, None, None]]: ...
    @overload
    def __get__(self, owner: Awaiting, kind: type, /) -> Callable[P, AsyncGenerator[T, None]]: ...
    def __get__(self, owner: object, kind: type, /) -> Any:
        return _bind(self._function, owner, iterate)
