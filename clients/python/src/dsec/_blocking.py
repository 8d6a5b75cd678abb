"""Makes blocking methods of async ones, with their signatures, so nothing is written twice."""

import asyncio
import contextlib
import functools
import inspect
import queue
import sys
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextvars import ContextVar
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar, get_args

from ._background import background_loop, do_before_exit, is_background_thread

Core = TypeVar("Core")
P = ParamSpec("P")
R = TypeVar("R")
W = TypeVar("W")

_Inbox = queue.SimpleQueue[Callable[[], None] | None]
"""What a blocked thread is to do meanwhile, and then None."""
_caller: ContextVar[_Inbox | None] = ContextVar("dsec.caller", default=None)


class Disposable:
    """Something made that must not be left behind if its caller never gets it."""

    async def _dispose(self) -> None:
        raise NotImplementedError


class _BlockingCall(Generic[R]):
    task: "asyncio.Task[R] | None" = None

    def __init__(self, start: Callable[[], Coroutine[Any, Any, R]]) -> None:
        self._start = start
        self._inbox = _Inbox()

    def begin(self) -> None:
        _caller.set(self._inbox)
        self.task = asyncio.ensure_future(self._work())
        self.task.add_done_callback(lambda _: self._inbox.put(None))

    async def _work(self) -> R:
        return await self._start()

    def serve(self) -> R:
        while chore := self._inbox.get():
            chore()
        assert self.task is not None
        return self.task.result()

    async def withdraw(self) -> None:
        """Cancels the work, which undoes itself, or disposes of what it has just made."""
        if self.task is None:
            return
        self.task.cancel()
        await asyncio.wait([self.task])
        if not self.task.cancelled() and self.task.exception() is None:
            made = self.task.result()
            if isinstance(made, Disposable):
                await made._dispose()


def block_on(start: Callable[[], Coroutine[Any, Any, R]]) -> R:
    """An interrupt, such as Ctrl-C, has the effect that a cancellation has on the async method."""
    if is_background_thread() or sys.is_finalizing():
        raise RuntimeError("a blocking call of dsec cannot be made in a finalizer")
    loop, call = background_loop(), _BlockingCall(start)
    try:
        loop.call_soon_threadsafe(call.begin)
        return call.serve()
    except BaseException as error:
        task = call.task
        is_own = task and task.done() and (task.cancelled() or task.exception() is error)
        if not is_own:
            with contextlib.suppress(Exception):
                do_before_exit(call.withdraw()).result()
        raise


async def call_user(function: Callable[[], R], *, may_block: bool = False) -> R:
    """Runs a user's function in the thread that waits for this call, if one does.

    There it sees its own thread's state, may use the client, and holds up no other call.
    """
    inbox = _caller.get()
    if inbox is None:
        return await asyncio.to_thread(function) if may_block else function()
    loop = asyncio.get_running_loop()
    outcome: asyncio.Future[Callable[[], R]] = loop.create_future()

    def settle(give: Callable[[], R]) -> None:
        if not outcome.done():
            outcome.set_result(give)

    def chore() -> None:
        try:
            value = function()
        except Exception as error:
            loop.call_soon_threadsafe(settle, functools.partial(_raise, error))
        else:
            loop.call_soon_threadsafe(settle, lambda: value)

    inbox.put(chore)
    return (await outcome)()


def _raise(error: Exception) -> Any:
    raise error


class Facade(Generic[Core]):
    """The blocking face of one async object."""

    _core: Core

    def __init__(self, core: Core) -> None:
        self._core = core

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if Facade in cls.__bases__:
            (core,) = get_args(vars(cls)["__orig_bases__"][0])
            cls.__doc__ = core.__doc__

    def __repr__(self) -> str:
        return repr(self._core)


def _like(method: Callable[..., object], twin: W) -> W:
    """So that `help` and notebooks show the method's own text and parameters."""
    functools.update_wrapper(twin, method, assigned=("__name__", "__doc__"))  # type: ignore[arg-type]
    signature = inspect.signature(method).replace(return_annotation=inspect.Signature.empty)
    twin.__signature__ = signature  # type: ignore[attr-defined]
    return twin


def blocking_as(
    method: Callable[Concatenate[Core, P], Coroutine[Any, Any, R]], wrap: Callable[[R], W]
) -> Callable[Concatenate[Facade[Core], P], W]:
    def twin(self: Facade[Core], /, *args: P.args, **kwargs: P.kwargs) -> W:
        return wrap(block_on(lambda: method(self._core, *args, **kwargs)))

    return _like(method, twin)


def blocking(
    method: Callable[Concatenate[Core, P], Coroutine[Any, Any, R]],
) -> Callable[Concatenate[Facade[Core], P], R]:
    return blocking_as(method, lambda result: result)


def at_once(
    method: Callable[Concatenate[Core, P], R], wrap: Callable[[R], W]
) -> Callable[Concatenate[Facade[Core], P], W]:
    """For a method that sends no request."""

    def twin(self: Facade[Core], /, *args: P.args, **kwargs: P.kwargs) -> W:
        return wrap(method(self._core, *args, **kwargs))

    return _like(method, twin)


def iterating(
    method: Callable[Concatenate[Core, P], AsyncIterator[R]],
) -> Callable[Concatenate[Facade[Core], P], Iterator[R]]:
    def pull(items: AsyncIterator[R]) -> Iterator[R]:
        async def take() -> list[R]:
            async for item in items:
                return [item]
            return []

        # If this is dropped early, the loop closes `items`.
        while taken := block_on(take):
            yield taken[0]

    return at_once(method, pull)
