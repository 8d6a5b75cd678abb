"""HTTP to a service inside a sandbox."""

import asyncio
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from yarl import URL

from ._command import Place
from ._errors import DsecError, PlatformFault, invalid
from ._http.answer import Answer
from ._http.call import Call
from ._options import Data
from ._routes import Route
from ._wire import to_bytes, to_ms

_REPEATABLE_METHODS = ("GET", "HEAD", "OPTIONS")
_TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


@dataclass(frozen=True, kw_only=True)
class PortResponse:
    status: int
    headers: Mapping[str, str]
    """By names in lower case. The values of a repeated header are joined by commas."""
    body: bytes

    @property
    def text(self) -> str:
        """As UTF-8, with replacement."""
        return self.body.decode(errors="replace")


@dataclass(frozen=True, kw_only=True)
class Endpoint:
    url: str
    """The service's root, with a slash at the end."""
    headers: Mapping[str, str] = field(repr=False)
    """They hold the client's key, which the gateway does not pass on."""


def _call_to(place: Place, port: int) -> Call:
    if not (isinstance(port, int) and 1 <= port <= 65_535):
        raise invalid("port", "expected a whole number from 1 to 65535")
    # A service may answer late, or only once another request has been made.
    return Call(Route.PORT, place.id, str(port), takes_turns=False)


def endpoint_of(place: Place, port: int) -> Endpoint:
    gateways, key = place.transport.gateways, place.transport.settings.api_key
    url = f"{gateways.urls[gateways.current]}/v1{_call_to(place, port).path}/"
    return Endpoint(url=url, headers={} if key is None else {"x-dsec-key": key})


def _checked_headers(headers: Mapping[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not _TOKEN.fullmatch(name) or re.search("[\0\r\n]", value):
            raise invalid("headers", f"{name!r} is no proper name, or its value has a line break")
    framing = ("content-length", "transfer-encoding")
    return {name.lower(): value for name, value in headers.items() if name.lower() not in framing}


async def _read(answer: Answer) -> PortResponse:
    # A service sends no heartbeats.
    answer.watch.end()
    try:
        body = await answer.read()
    except DsecError as error:
        if error.code != "unreachable":
            raise
        # The service can do this at will, so it must not count as the platform's fault.
        raise DsecError("port-closed", "the service's answer broke off") from error
    headers = {it.lower(): ", ".join(answer.headers.getall(it)) for it in answer.headers}
    return PortResponse(status=answer.status, headers=headers, body=body)


async def fetch(
    place: Place,
    port: int,
    path: str,
    method: str,
    headers: Mapping[str, str],
    body: Data | None,
    timeout_s: float | None,
) -> PortResponse:
    call = _call_to(place, port)
    if not (isinstance(path, str) and path.startswith("/")):
        raise invalid("path", "expected a path that starts with /")
    if not _TOKEN.fullmatch(method):
        raise invalid("method", f"expected a word such as GET, got {method!r}")
    # Resolving `..` here keeps it from climbing out of the port's route.
    call.path += URL(f"http://sandbox{path}").raw_path_qs
    call.method = method.upper()
    call.is_once = call.method not in _REPEATABLE_METHODS
    call.headers = _checked_headers(headers)
    call.body = None if body is None else to_bytes("body", body)
    limit_s = None if timeout_s is None else to_ms("timeout_s", timeout_s) / 1000 or None
    retry = place.transport.new_retry()
    try:
        return await asyncio.wait_for(place.transport.exchange(call, _read, retry), limit_s)
    except asyncio.TimeoutError:
        pass
    # The service is to blame only if the platform was there to ask it.
    retry.is_final = True
    if retry.failed_at:
        raise PlatformFault("unreachable", f"lost the gateway within the fetch's {timeout_s} s")
    await place.transport.send(Call(Route.INSPECT, place.id), retry)
    raise DsecError("port-closed", f"the service gave no whole answer in {timeout_s} s")
