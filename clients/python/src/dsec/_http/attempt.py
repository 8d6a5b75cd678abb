"""One try of one request at one gateway."""

import asyncio
import errno
import ssl
from collections.abc import AsyncIterator

import aiohttp
from yarl import URL

from .._errors import DsecError, unreachable
from .answer import Answer, describe_failure
from .call import Body, Call
from .pool import Pool
from .retry import Gateways, Retry
from .watch import Watch, current_watch

SILENCE_S = 30.0
"""Six of the gateway's heartbeats."""
# These two are for a client that has another gateway to turn to.
_SHORT_SILENCE_S = 15.0
_SHORT_CONNECT = aiohttp.ClientTimeout(total=None, connect=3)
_CONNECT = aiohttp.ClientTimeout(total=None, connect=SILENCE_S)
_PART_BYTES = 256 * 1024


async def _parts_of(data: bytes) -> AsyncIterator[memoryview]:
    for at in range(0, len(data), _PART_BYTES):
        yield memoryview(data)[at : at + _PART_BYTES]


def _tls_hint(url: str, error: BaseException) -> str | None:
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return "its certificate must be valid for this name, from an authority in DSEC_CA_FILE"
    if isinstance(error, ssl.SSLError | aiohttp.ClientSSLError):
        return "if it has no TLS, use http://"
    hangs_up = isinstance(error, aiohttp.ServerDisconnectedError) and url.startswith("http:")
    return "if it has TLS, use https://" if hangs_up else None


class Attempt:
    def __init__(self, gateways: Gateways, call: Call, retry: Retry) -> None:
        self.gateway = gateways.pick(retry)
        self._gateways = gateways
        self._call = call
        self._retry = retry
        self._has_choice = len(gateways.urls) > 1
        self._body_error: Exception | None = None

    async def send(self, pool: Pool, headers: dict[str, str]) -> Answer:
        call = self._call
        url = f"{self._gateways.urls[self.gateway]}/v1{call.path}"
        if call.is_poll:
            url += f"{'&' if '?' in url else '?'}waitMs={pool.poll_ms}"
        patience_s = call.patience_s or (_SHORT_SILENCE_S if self._has_choice else SILENCE_S)
        watch = Watch(patience_s, self._note_connection)
        data: bytes | AsyncIterator[bytes | memoryview] | None
        if call.body is None or (isinstance(call.body, bytes) and len(call.body) <= _PART_BYTES):
            data = call.body
        else:
            data = self._stream(call.body, watch)
            if isinstance(call.body, bytes):
                headers["content-length"] = str(len(call.body))
        token = current_watch.set(watch)
        try:
            response = await pool.session.request(
                call.method,
                URL(url, encoded=True),
                headers=headers,
                data=data,
                allow_redirects=False,
                timeout=_SHORT_CONNECT if self._has_choice else _CONNECT,
            )
        except BaseException as error:
            # A plain close would wait to send what is left of the body.
            watch.hang_up()
            watch.end()
            if not isinstance(error, aiohttp.ClientError | OSError | asyncio.TimeoutError):
                raise
            if self._body_error is None:
                raise self._explain(error, watch) from error
        else:
            self._gateways.has_answered = True
            return Answer(response, watch)
        finally:
            current_watch.reset(token)
        self._retry.is_final = True
        raise self._body_error

    def _note_connection(self) -> None:
        self._gateways.has_connected = self._retry.was_sent = True
        self._retry.is_final |= self._call.is_once

    async def _stream(self, body: Body, watch: Watch) -> AsyncIterator[bytes | memoryview]:
        try:
            async for part in _parts_of(body) if isinstance(body, bytes) else body():
                watch.note_life()
                # An empty chunk is HTTP's end of a body.
                if part:
                    yield part
        except Exception as error:
            # aiohttp reports it as a broken connection.
            self._body_error = error
            raise

    def _explain(self, error: BaseException, watch: Watch) -> DsecError:
        gateways, retry = self._gateways, self._retry
        if isinstance(error, OSError) and error.errno in (errno.EMFILE, errno.ENFILE):
            hint = "raise `ulimit -n`, or lower max_connections"
            return unreachable(f"this process has too many open files for a connection; {hint}")
        speaks_no_http = isinstance(error, aiohttp.ClientResponseError)
        if speaks_no_http and self._call.is_proxied:
            # The gateway passes on what a service says, so the service can cause this at will.
            return DsecError("port-closed", f"the service's answer is no proper HTTP: {error}")
        url = gateways.urls[self.gateway]
        what = f"the gateway at {url} ({describe_failure(error, watch)})"
        tls_hint = _tls_hint(url, error)
        gateways.note_failure(self.gateway, retry)
        if gateways.has_connected and not speaks_no_http:
            retry.may_have_acted |= watch.is_connected
            if watch.has_heard:
                retry.note_progress()
            hint = "" if tls_hint is None or gateways.has_answered else f"; {tls_hint}"
            return unreachable(f"lost {what}{hint}")
        retry.is_final |= not retry.has_other_gateway
        hint = tls_hint or "start one with `dsec up`, or set DSEC_URL"
        return unreachable(f"cannot reach {what}; {hint}")
