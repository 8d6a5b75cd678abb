import os
from collections.abc import AsyncIterator, Callable, Mapping
from typing import TypeAlias
from urllib.parse import quote

from .._errors import invalid
from .._routes import WAITS_FOR_ROOM, Route
from .._wire import Wire, dump_json, to_bytes

Body: TypeAlias = bytes | Callable[[], AsyncIterator[bytes | memoryview]]
"""A function is called once for each try that gets a connection."""


def check_name(field: str, name: object) -> str:
    """For one part of a URL's path. An empty one, or dots, would name another route."""
    if not isinstance(name, str) or name in ("", ".", ".."):
        raise invalid(field, f"expected a name, got {name!r}")
    to_bytes(field, name)
    return name


def _encode_value(field: str, value: object) -> str:
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    elif isinstance(value, int):
        value = str(value).lower()
    return quote(to_bytes(field, value), safe="")


def _encode_query(query: Mapping[str, object]) -> str:
    return "&".join(
        f"{name}={_encode_value(name, item)}"
        for name, value in query.items()
        for item in (value if isinstance(value, list) else [value])
        if item is not None
    )


class Call:
    """One request, encoded once for all its tries."""

    def __init__(
        self,
        route: Route,
        *names: str,
        query: Mapping[str, object] | None = None,
        json: Wire | None = None,
        body: Body | None = None,
        is_poll: bool = False,
        is_once: bool = False,
        takes_turns: bool = True,
        ends_work_of: str | None = None,
        patience_s: float | None = None,
    ) -> None:
        self.method = route.method
        self.path = route.template.format(*(quote(it, safe="") for it in names))
        if query and (encoded := _encode_query(query)):
            self.path += f"?{encoded}"
        self.body = body if json is None else dump_json(json)
        self.headers: dict[str, str] = {}
        if json is not None:
            self.headers["content-type"] = "application/json"
        elif body is not None:
            kind = "x-tar" if route in (Route.UNPACK, Route.ADD_LAYER) else "octet-stream"
            self.headers["content-type"] = f"application/{kind}"
        self.waits_for_room = route in WAITS_FOR_ROOM
        # For a service in a sandbox, whose own Authorization and errors pass through.
        self.is_proxied = route is Route.PORT
        # Each try gets a `waitMs` that suits the moment.
        self.is_poll = is_poll
        # Not to be sent again once any of it may have arrived.
        self.is_once = is_once
        # False goes past the limit on connections, where waiting for a turn could deadlock.
        self.takes_turns = takes_turns
        # It is not sent once another trainer has taken this job.
        self.ends_work_of = ends_work_of
        # A gateway that is silent for this long has failed it.
        self.patience_s = patience_s
