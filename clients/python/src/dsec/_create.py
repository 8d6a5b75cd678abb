"""Creating sandboxes so that none is left behind by a failure or a cancellation."""

import asyncio
import hashlib
from base64 import urlsafe_b64encode
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import TypeVar

from ._command import Place
from ._errors import DsecError, invalid
from ._http.call import Call
from ._http.transport import Transport
from ._launch import key_or_new
from ._routes import Route
from ._wire import encode, to_bytes

T = TypeVar("T")

# Part of what a key means, as in the TypeScript SDK: with another size a repeat is a conflict.
_SANDBOXES_PER_REQUEST = 100
_REQUESTS_AT_ONCE = 32
_MAX_COUNT = 1_000_000


async def _for_each(items: Iterable[T], act: Callable[[T], Awaitable[None]]) -> None:
    """After a failure no more are begun, and those under way finish before it is raised."""
    pending = deque(items)

    async def work() -> None:
        try:
            while pending:
                await act(pending.popleft())
        finally:
            pending.clear()

    if len(pending) <= 1:
        return await work()
    workers = [work() for _ in range(min(len(pending), _REQUESTS_AT_ONCE))]
    for error in await asyncio.gather(*workers, return_exceptions=True):
        if error is not None:
            raise error
    return None


async def dispose_all(places: Iterable[Place]) -> None:
    """Tries each before it raises, unless the gateway is gone. Leaves another trainer's alone."""
    errors = []

    async def remove(place: Place) -> None:
        if place.job in place.transport.takeovers:
            return
        try:
            await place.transport.send(Call(Route.REMOVE, place.id))
        except DsecError as error:
            if error.code == "unreachable":
                raise
            # Its record has been dropped, long after its end.
            if error.code != "not-found":
                errors.append(error)

    await _for_each(places, remove)
    if errors:
        raise errors[0]


def check_count(count: int) -> None:
    if not (isinstance(count, int) and 0 <= count <= _MAX_COUNT):
        raise invalid("count", f"expected a whole number from 0 to {_MAX_COUNT}")


def _key_of_part(key: str, part: int) -> str:
    if part == 0:
        return key
    digest = urlsafe_b64encode(hashlib.sha256(to_bytes("key", key)).digest())
    return f"{digest.decode().rstrip('=')}.{part}"


class _Part:
    """The sandboxes of one request."""

    def __init__(self, transport: Transport, request: Mapping[str, object], key: str, count: int):
        self.places: list[Place] = []
        self.retry = transport.new_retry()
        self._transport = transport
        self._request = {**request, "key": key, "count": count}
        self._key = key
        self._is_refused = False

    async def make(self) -> None:
        try:
            made = await self._transport.json(Call(Route.CREATE, json=self._request), self.retry)
        except DsecError:
            # Its key may stand for another request's sandboxes, or the gateway is out of reach.
            self._is_refused = not self._transport.is_closed
            raise
        self.places = [
            Place(self._transport, it["id"], it["job"] or None) for it in made["sandboxes"]
        ]

    @property
    def may_have_made(self) -> bool:
        return self.retry.was_sent and not self._is_refused

    async def unmake(self) -> None:
        # A gateway gives up a create whose client has left, but its answer may have been under way.
        if not self.places:
            try:
                await self._transport.send(Call(Route.FIND_CREATE, self._key))
                # Only a repeat tells whether the key stands for this request, and not for another.
                self._request["queueMs"] = 0
                await self.make()
            except DsecError as error:
                if error.code not in ("not-found", "conflict", "ended"):
                    raise
        await dispose_all(self.places)


async def create(
    transport: Transport, image: str, count: int, options: Mapping[str, object]
) -> list[Place]:
    """All of them or none."""
    check_count(count)
    key = key_or_new(options.get("key"))
    request = encode({**options, "image": image})
    parts = [
        _Part(transport, request, _key_of_part(key, part), min(_SANDBOXES_PER_REQUEST, count - at))
        for part, at in enumerate(range(0, count, _SANDBOXES_PER_REQUEST))
    ]
    try:
        await _for_each(parts, _Part.make)
    except (DsecError, asyncio.CancelledError):
        if begun := [it for it in parts if it.may_have_made]:
            await transport.undo("undo a create", lambda: _for_each(begun, _Part.unmake))
        raise
    return [place for part in parts for place in part.places]
