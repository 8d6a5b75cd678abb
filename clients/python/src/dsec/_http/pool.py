"""A client's connections. They belong to an event loop, so each loop that it meets has a pool."""

import asyncio
import contextlib
import functools
import os
import weakref
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Coroutine
from typing import Any, TypeVar

import aiohttp

from .._background import bequeath
from .._settings import Settings, connection_limit, tls_context
from .watch import WatchedConnector

T = TypeVar("T")
_CleanUps = set[asyncio.Future[Any]]

# Below the gateway's 75 s, so that it never closes a connection just as a request sets out on it.
_KEEP_ALIVE_S = 60
# Shorter than the idle limit of common proxies.
_POLL_MS = 20_000
_CROWDED_POLL_MS = 1000


class Pool:
    def __init__(self, settings: Settings) -> None:
        has_tls = any(it.startswith("https:") for it in settings.urls)
        self.session = aiohttp.ClientSession(
            connector=WatchedConnector(
                limit=0,
                keepalive_timeout=_KEEP_ALIVE_S,
                ssl=tls_context(settings.authorities) if has_tls else True,
            ),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            skip_auto_headers=("Accept-Encoding", "Content-Type"),
            max_field_size=16 * 1024,
        )
        self._limit = connection_limit(settings)
        self._turns = asyncio.Semaphore(self._limit)
        self._turns_for_room = asyncio.Semaphore(self._limit // 2)
        self._taken_turns = 0
        self._clean_ups: _CleanUps = set()
        self._keeper = _close_at_end(self.session, self._clean_ups)
        # Runs it to its `yield`, by which the loop learns of it.
        with contextlib.suppress(StopIteration):
            self._keeper.asend(None).send(None)

    @contextlib.asynccontextmanager
    async def turn(self, waits_for_room: bool) -> AsyncIterator[None]:
        async with self._turns_for_room if waits_for_room else contextlib.nullcontext():
            await self._turns.acquire()
            self._taken_turns += 1
            try:
                yield
            finally:
                self._taken_turns -= 1
                self._turns.release()

    @property
    def poll_ms(self) -> int:
        """Once connections run short, waits give way often, so that any number of commands run."""
        return _CROWDED_POLL_MS if self._taken_turns > self._limit // 4 else _POLL_MS

    def clean_up(self, work: Callable[[], Coroutine[object, None, T]]) -> "asyncio.Future[T]":
        """The work goes on if its caller is cancelled, and the pool does not close before it."""
        outcome: asyncio.Future[T] = asyncio.get_running_loop().create_future()

        def settle(task: "asyncio.Task[T]", *, is_repeat: bool = False) -> None:
            if task.cancelled() and not is_repeat:
                # The end of `asyncio.run` cancels every task, and only then closes the pool.
                spawn(work()).add_done_callback(functools.partial(settle, is_repeat=True))
            elif task.cancelled():
                outcome.cancel()
            elif (error := task.exception()) is not None:
                outcome.set_exception(error)
            else:
                outcome.set_result(task.result())

        spawn(work()).add_done_callback(settle)
        self._clean_ups.add(outcome)
        outcome.add_done_callback(self._clean_ups.discard)
        return outcome

    async def finish_clean_ups(self) -> None:
        await _wait_for_all(self._clean_ups)

    async def close(self) -> None:
        await self._keeper.aclose()


async def _wait_for_all(clean_ups: _CleanUps) -> None:
    while clean_ups:
        await asyncio.wait(clean_ups)


async def _close_at_end(
    session: aiohttp.ClientSession, clean_ups: _CleanUps
) -> AsyncGenerator[None, None]:
    """A loop closes its generators at its end, and those that are dropped before, in any thread."""
    try:
        yield
    finally:
        try:
            await _wait_for_all(clean_ups)
        finally:
            await session.close()


_spawned: "set[asyncio.Task[object]]" = set()


def _forget(task: "asyncio.Task[object]") -> None:
    _spawned.discard(task)
    if not task.cancelled():
        task.exception()


def spawn(work: Coroutine[object, None, T]) -> "asyncio.Task[T]":
    """A task that is not collected while it runs, and whose failure nobody has to ask for."""
    task = asyncio.get_running_loop().create_task(work)
    _spawned.add(task)
    task.add_done_callback(_forget)
    return task


class Pools:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.by_loop: dict[asyncio.AbstractEventLoop, Pool] = {}
        _all_pools.add(self)

    def here(self) -> Pool:
        loop = asyncio.get_running_loop()
        pool = self.by_loop.get(loop)
        if pool is None:
            for old in [it for it in list(self.by_loop) if it.is_closed()]:
                self.by_loop.pop(old, None)
            pool = self.by_loop[loop] = Pool(self._settings)
        return pool

    async def close(self) -> None:
        pool = self.by_loop.pop(asyncio.get_running_loop(), None)
        self.drop()
        if pool is not None:
            await pool.close()

    def drop(self) -> None:
        """From any thread. Each pool closes in its own loop, once no request is using it."""
        self.by_loop.clear()


_all_pools: "weakref.WeakSet[Pools]" = weakref.WeakSet()


def _leave_pools_to_parent() -> None:
    for pools in _all_pools:
        bequeath(pools.by_loop)
        pools.by_loop = {}


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_pools_to_parent)
