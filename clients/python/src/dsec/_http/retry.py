"""Whether a request is sent again, when, and to which gateway."""

import asyncio
import random
import time
from collections.abc import Sequence

from .._errors import DsecError

_FIRST_DELAY_S = 0.02
_MAX_DELAY_S = 1.0
_FROZEN_S = 10.0
# Trainers seed the global generator. It must neither be advanced nor give all of them one jitter.
_random = random.SystemRandom()


class Retry:
    """The tries of one request."""

    def __init__(self, retry_s: float) -> None:
        # Set by a try that must be the last, as when it used up a body that cannot be had again.
        self.is_final = False
        # Whether any try has had a connection.
        self.was_sent = False
        # Whether a try broke off after the gateway may have acted on it.
        self.may_have_acted = False
        self.failed_at: set[int] = set()
        self.last_failed_at: int | None = None
        self.has_other_gateway = False
        # How many of its answers were 503.
        self.outages = 0
        self._retry_s = retry_s
        self._failures = 0
        self._switches = 0
        self._failing_since_s: dict[bool, float] = {}

    def note_progress(self) -> None:
        """The gateway is alive. That is no end of its refusals, which a queue may follow."""
        self._failing_since_s.pop(True, None)
        self._failures = 0

    def note_delivery(self) -> None:
        """The next failure of any kind gets the whole of `retry_s`."""
        self._failing_since_s.clear()
        self._failures = 0

    async def after(self, error: DsecError) -> None:
        """Waits until the next try is due, or raises if there is to be none."""
        if self.is_final or error.code not in ("unreachable", "unavailable", "busy"):
            raise error
        if self.has_other_gateway and error.code != "busy" and self._switches < len(self.failed_at):
            self._switches += 1
            return
        now_s = time.monotonic()
        is_away = error.code == "unreachable"
        left_s = self._failing_since_s.setdefault(is_away, now_s) + self._retry_s - now_s
        asked_s = error.retry_after_s or 0
        if left_s <= asked_s:
            raise error
        backoff_s = min(_MAX_DELAY_S, _FIRST_DELAY_S * 2 ** min(self._failures, 10))
        self._failures += 1
        # Jitter, so that thousands of rollouts do not return at the same moment.
        delay_s = min(left_s, asked_s + backoff_s * _random.uniform(0.5, 1))
        await asyncio.sleep(delay_s)
        # A paused worker, or a trainer that blocked its loop, has seen no outage in that time.
        if time.monotonic() - now_s > delay_s + _FROZEN_S:
            self.note_delivery()


class Gateways:
    """A client stays with one gateway until that fails it."""

    def __init__(self, urls: Sequence[str]) -> None:
        self.urls = urls
        # Until then a failure is taken for a wrong address, and not for an outage.
        self.has_connected = False
        self.has_answered = False
        # Clients that were all given the same list spread out.
        self.current = _random.randrange(len(urls))

    def pick(self, retry: Retry) -> int:
        """A request that has failed takes them in turn."""
        if retry.last_failed_at is None:
            return self.current
        return (retry.last_failed_at + 1) % len(self.urls)

    def note_refusal(self, gateway: int, retry: Retry) -> None:
        """A 503 may be about one edge, so other requests stay: the next gateway may be dead."""
        retry.last_failed_at = gateway
        retry.failed_at.add(gateway)
        retry.has_other_gateway = len(retry.failed_at) < len(self.urls)

    def note_failure(self, gateway: int, retry: Retry) -> None:
        if self.current == gateway:
            self.current = (gateway + 1) % len(self.urls)
        self.note_refusal(gateway, retry)

    def note_success(self, gateway: int, retry: Retry) -> None:
        if self.current in retry.failed_at:
            self.current = gateway
