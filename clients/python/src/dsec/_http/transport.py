"""Requests that are sent again until they are answered, and clean-ups that outlast their caller."""

import asyncio
import contextlib
import logging
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextvars import ContextVar
from typing import TypeVar

from .._errors import DsecError
from .._routes import Route
from .._settings import Settings
from .._wire import Wire
from .answer import Answer
from .attempt import Attempt
from .call import Call
from .pool import Pools
from .retry import Gateways, Retry

T = TypeVar("T")

# Not each time, or all that wait out an outage would make a TLS handshake a second.
_OUTAGES_PER_CONNECTION = 5
# A cancellation must not wait out a long outage.
_UNDO_PATIENCE_S = 5
_is_clean_up = ContextVar("dsec.is_clean_up", default=False)
_log = logging.getLogger("dsec")
_restored: "weakref.WeakValueDictionary[Settings, Transport]" = weakref.WeakValueDictionary()


def _restore(settings: Settings) -> "Transport":
    """Handles that were pickled apart share their connections."""
    transport = _restored.get(settings)
    if transport is None or transport.is_closed:
        transport = _restored[settings] = Transport(settings)
    return transport


class Transport:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.gateways = Gateways(settings.urls)
        self.is_closed = False
        # By job, the error with which another trainer has taken it from this client.
        self.takeovers: dict[str, DsecError] = {}
        # By job, the holder of this client's latest lease.
        self.holders: dict[str, str] = {}
        self._pools = Pools(settings)
        weakref.finalize(self, self._pools.drop).atexit = False

    def __reduce__(self) -> tuple[object, ...]:
        return _restore, (self.settings,)

    async def close(self) -> None:
        if self.is_closed:
            return
        try:
            await self._pools.here().finish_clean_ups()
        finally:
            self.is_closed = True
            await self._pools.close()

    def new_retry(self) -> Retry:
        return Retry(self.settings.retry_s)

    async def exchange(
        self, call: Call, read: Callable[[Answer], Awaitable[T]], retry: Retry | None = None
    ) -> T:
        """Sends the call and reads its answer, and does both again if either breaks."""
        retry = retry or self.new_retry()
        while True:
            self._check_open()
            turn = self._pools.here().turn(call.waits_for_room) if call.takes_turns else None
            try:
                async with turn or contextlib.nullcontext():
                    with await self.open(call, retry) as answer:
                        return await read(answer)
            except DsecError as error:
                await retry.after(error)

    async def json(self, call: Call, retry: Retry | None = None) -> Wire:
        return await self.exchange(call, Answer.json, retry)

    async def send(self, call: Call, retry: Retry | None = None) -> None:
        await self.exchange(call, Answer.read, retry)

    async def delete(self, call: Call) -> None:
        """What an earlier try has removed is not missing."""
        retry = self.new_retry()
        try:
            await self.send(call, retry)
        except DsecError as error:
            if not (retry.may_have_acted and error.code == "not-found"):
                raise

    async def pages(
        self, route: Route, *names: str, query: Mapping[str, object]
    ) -> AsyncIterator[Wire]:
        after = None
        while True:
            page = await self.json(Call(route, *names, query={**query, "after": after}))
            yield page
            if (after := page["next"]) is None:
                return

    async def open(self, call: Call, retry: Retry) -> Answer:
        """One try, outside the limit on connections. Gives a success whose body is still unread."""
        self._check_open()
        if call.ends_work_of is not None and (taken := self.takeovers.get(call.ends_work_of)):
            raise DsecError(taken.code, taken.message, field=taken.field)
        attempt = Attempt(self.gateways, call, retry)
        answer = await attempt.send(self._pools.here(), self._headers_of(call))
        if not ("x-dsec-problem" in answer.headers if call.is_proxied else answer.status >= 300):
            # Its body may yet break off.
            retry.may_have_acted = True
            self.gateways.note_success(attempt.gateway, retry)
            return answer
        with answer:
            error = await answer.error()
            if error.code == "unavailable":
                retry.may_have_acted = True
                retry.outages += 1
                self.gateways.note_refusal(attempt.gateway, retry)
                # Behind a load balancer, only a new connection leads to another gateway.
                if retry.outages % _OUTAGES_PER_CONNECTION == 0:
                    answer.watch.hang_up()
        if error.code == "unauthorized" and self.settings.api_key is None:
            raise DsecError(error.code, "no API key: set DSEC_API_KEY to the one from `dsec up`")
        raise error

    async def see_through(self, work: Callable[[], Awaitable[T]]) -> T:
        """If the caller is cancelled the work goes on. It must be safe to repeat."""
        outcome = self._clean_up(work)
        await asyncio.wait([outcome])
        return outcome.result()

    async def undo(self, what: str, work: Callable[[], Awaitable[object]]) -> None:
        """The same for a caller with an error of its own to raise, who waits only briefly."""

        async def report_failure() -> None:
            try:
                await work()
            except DsecError as error:
                _log.warning("could not %s: %s", what, error)

        await asyncio.wait([self._clean_up(report_failure)], timeout=_UNDO_PATIENCE_S)

    def _clean_up(self, work: Callable[[], Awaitable[T]]) -> "asyncio.Future[T]":
        async def marked() -> T:
            _is_clean_up.set(True)
            return await work()

        return self._pools.here().clean_up(marked)

    def _check_open(self) -> None:
        # One rollout's error often closes the client while the others still hold their sandboxes.
        if self.is_closed and not _is_clean_up.get():
            raise DsecError("invalid", "this client has been closed")

    def _headers_of(self, call: Call) -> dict[str, str]:
        headers = {**call.headers, "x-dsec-heartbeat": "1"}
        key = self.settings.api_key
        if key is not None and call.is_proxied:
            headers["x-dsec-key"] = key
        elif key is not None:
            headers["authorization"] = f"Bearer {key}"
        return headers
