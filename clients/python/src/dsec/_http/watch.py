"""Telling a long wait from a dead gateway.

aiohttp swallows `102 Processing`, and drops its own read timeout at the first one. So signs of life
are taken below it, from the connection's bytes.
"""

import asyncio
from collections.abc import Callable
from contextvars import ContextVar
from typing import cast

import aiohttp
from aiohttp.connector import Connection
from aiohttp.tracing import Trace

# Silence is counted in ticks, so the time in which a trainer blocks its loop is one tick at most.
_TICKS = 5


class Watch:
    """Breaks the connection of one try, if the gateway is silent while it is waited for."""

    def __init__(self, patience_s: float, on_connected: Callable[[], None]) -> None:
        self.patience_s = patience_s
        self.is_waiting = True
        self.has_heard = False
        self.is_silent = False
        self._on_connected = on_connected
        self._silent_ticks = 0
        self._tap: _Tap | None = None
        self._timer: asyncio.TimerHandle | None = None

    @property
    def is_connected(self) -> bool:
        return self._tap is not None

    def begin(self, tap: "_Tap") -> None:
        self._tap = tap
        tap.watch = self
        self._on_connected()
        self._wind()

    def note_life(self) -> None:
        self._silent_ticks = 0

    def hang_up(self) -> None:
        # At the end of an answer its connection returns to the pool, and may serve another by now.
        if self._tap is not None and self._tap.watch is self:
            self._tap.transport.abort()

    def end(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        if self._tap is not None and self._tap.watch is self:
            self._tap.watch = None

    def _wind(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(self.patience_s / _TICKS, self._tick)

    def _tick(self) -> None:
        self._silent_ticks = self._silent_ticks + 1 if self.is_waiting else 0
        self.is_silent = self._silent_ticks >= _TICKS
        if self.is_silent:
            self.hang_up()
        else:
            self._wind()


class _Tap(asyncio.Protocol):
    """Stands between a connection and aiohttp's protocol."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self.transport = transport
        self.watch: Watch | None = None
        self._inner = cast(asyncio.Protocol, transport.get_protocol())

    def data_received(self, data: bytes) -> None:
        if self.watch is not None:
            self.watch.has_heard = True
            self.watch.note_life()
        self._inner.data_received(data)

    def eof_received(self) -> bool | None:
        return self._inner.eof_received()

    def connection_lost(self, exc: Exception | None) -> None:
        # A TLS transport that is gone cannot be aborted.
        self.watch = None
        self._inner.connection_lost(exc)

    def pause_writing(self) -> None:
        self._inner.pause_writing()

    def resume_writing(self) -> None:
        self._inner.resume_writing()


current_watch: ContextVar[Watch] = ContextVar("dsec.watch")


class WatchedConnector(aiohttp.TCPConnector):
    """Puts each connection under the `current_watch`."""

    async def connect(
        self, req: aiohttp.ClientRequest, traces: list[Trace], timeout: aiohttp.ClientTimeout
    ) -> Connection:
        watch = current_watch.get()
        if watch.is_connected:
            # aiohttp would repeat a PUT or a DELETE by itself, unseen and to the same gateway.
            raise aiohttp.ServerDisconnectedError("the connection closed")
        connection = await super().connect(req, traces, timeout)
        transport = connection.transport
        if transport is None or transport.is_closing():
            connection.close()
            raise aiohttp.ServerDisconnectedError("the connection closed")
        tap = transport.get_protocol()
        if not isinstance(tap, _Tap):
            tap = _Tap(transport)
            transport.set_protocol(tap)
        watch.begin(tap)
        return connection
