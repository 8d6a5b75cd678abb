import builtins
import os
from collections.abc import Mapping, Sequence
from typing import Literal, TypeAlias

from typing_extensions import Self, Unpack

from ._command import Place
from ._create import create
from ._errors import invalid
from ._http.call import Call, check_name
from ._http.transport import Transport
from ._images import AsyncImages
from ._job import AsyncJob
from ._launch import key_or_new
from ._options import CallOptions, CreateOptions, Program
from ._records import JobInfo, SandboxInfo
from ._results import CommandResult, result_of
from ._routes import Route
from ._sandbox import AsyncSandbox, AsyncSandboxGroup
from ._settings import find_settings
from ._tenants import AsyncKeys, AsyncProjects
from ._wire import decode, encode, encode_program, refuse_unknown

LabelSelector: TypeAlias = Mapping[str, str | Literal[True]]
"""True stands for any value."""


def _label_query(labels: LabelSelector | None) -> list[str]:
    """Strict, as a part that was dropped would select more sandboxes to remove."""
    if not isinstance(labels, Mapping | None):
        raise invalid("labels", "expected a dict of values by name")
    query = []
    for name, value in (labels or {}).items():
        if not isinstance(name, str) or name == "" or "=" in name:
            raise invalid("labels", 'expected names without "="')
        if not (value is True or isinstance(value, str)):
            raise invalid(f"labels.{name}", "expected text or True")
        query.append(name if value is True else f"{name}={value}")
    return query


class AsyncDsec:
    """A client of one cluster. Share one: it keeps its connections for reuse.

    Args:
        url: One gateway or several. By default DSEC_URL, or the local `dsec up`.
        api_key: By default DSEC_API_KEY, or that of the local `dsec up`.
        ca_file: The authorities to trust for HTTPS. By default DSEC_CA_FILE, or the system's.
        retry_s: How long a request is sent again while the gateway is away or busy.
        max_connections: Further requests take turns. By default half of `ulimit -n`.
    """

    def __init__(
        self,
        url: str | Sequence[str] | None = None,
        *,
        api_key: str | None = None,
        ca_file: str | os.PathLike[str] | None = None,
        retry_s: float = 60,
        max_connections: int | None = None,
    ) -> None:
        self._transport = Transport(find_settings(url, api_key, ca_file, retry_s, max_connections))
        self.images = AsyncImages(self._transport)
        self.keys = AsyncKeys(self._transport)
        self.projects = AsyncProjects(self._transport)

    def __repr__(self) -> str:
        return f"<dsec client of {', '.join(self._transport.settings.urls)}>"

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, error: object, trace: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Waits for clean-ups, and fails other calls. Sandboxes live on, and can be removed."""
        await self._transport.close()

    async def create(self, image: str, **options: Unpack[CreateOptions]) -> AsyncSandbox:
        """Waits for room if need be, and returns when the sandbox is ready.

        Cancelling it removes what it has made.
        """
        return (await self.create_many(image, 1, **options))[0]

    async def create_many(
        self, image: str, count: int, **options: Unpack[CreateOptions]
    ) -> AsyncSandboxGroup:
        """All of them or none."""
        refuse_unknown(options, CreateOptions.__optional_keys__)
        places = await create(self._transport, image, count, options)
        return AsyncSandboxGroup(map(AsyncSandbox, places))

    def sandbox(self, id: str) -> AsyncSandbox:
        """A sandbox that was created before, perhaps by another process. Sends no request."""
        return AsyncSandbox(Place(self._transport, check_name("id", id)))

    async def call(
        self, image: str, command: Program | None = None, **options: Unpack[CallOptions]
    ) -> CommandResult:
        """Runs `command` or `code` in a sandbox of its own, of which nothing is left afterwards."""
        refuse_unknown(options, CallOptions.__optional_keys__)
        program = {} if command is None else encode_program(command)
        key = key_or_new(options.get("key"))
        request = {**encode(options), **program, "image": image, "key": key}
        answer = await self._transport.json(Call(Route.CALL, json=request))
        return result_of(CommandResult, answer["sandbox"], answer)

    def job(self, name: str) -> AsyncJob:
        """The sandboxes and rollouts of this name, whoever made them. Sends no request."""
        return AsyncJob(self._transport, name)

    async def jobs(self) -> builtins.list[JobInfo]:
        listed = await self._transport.json(Call(Route.LIST_JOBS))
        return [decode(JobInfo, it) for it in listed["jobs"]]

    async def list(
        self, *, labels: LabelSelector | None = None, job: str | None = None, ended: bool = False
    ) -> builtins.list[SandboxInfo]:
        """Every sandbox that matches all of it. `ended` includes those that have ended."""
        query = {"label": _label_query(labels), "job": job, "ended": ended}
        pages = self._transport.pages(Route.LIST, query=query)
        return [decode(SandboxInfo, it) async for page in pages for it in page["sandboxes"]]

    async def remove_many(
        self, *, labels: LabelSelector | None = None, job: str | None = None, all: bool = False
    ) -> builtins.list[str]:
        """Gives the ids of those removed. Without labels or a job it needs `all`."""
        query = {"label": _label_query(labels), "job": job, "all": all or None}
        answer = await self._transport.json(Call(Route.REMOVE_MANY, query=query, ends_work_of=job))
        return [*answer["removed"]]
