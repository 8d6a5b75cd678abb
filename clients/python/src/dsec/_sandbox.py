import contextlib
import uuid
from collections.abc import AsyncIterator, Mapping, Sequence

from typing_extensions import Self, Unpack

from . import _launch, _ports
from ._blocking import Disposable
from ._command import AsyncCommand, Place
from ._create import check_count, create, dispose_all
from ._errors import DsecError
from ._files import AsyncFiles
from ._http.answer import Answer
from ._http.call import Call
from ._launch import key_or_new
from ._options import (
    Data,
    ForkOptions,
    InputAction,
    Program,
    RunOptions,
    StartOptions,
    VerifyOptions,
)
from ._ports import Endpoint, PortResponse
from ._records import CommandSummary, ImageInfo, NetworkRules, SandboxInfo, TrajectoryEntry
from ._results import CommandResult, Dropped, Verification, result_of
from ._routes import Route
from ._wire import Wire, decode, encode, encode_program, refuse_unknown

# For when this process dies before it has removed a fork's image.
_FORK_IMAGE_TTL_S = 24 * 3600
_INHERITED = (
    *("cpu", "memory_mib", "disk_mib", "pids", "ttl_s", "idle_ttl_s", "labels", "priority", "qos"),
    *("on_ttl", "setuid", "tracing", "privileged", "network"),
)


class AsyncShell:
    """Each command starts with the folder, variables and functions that the last one left."""

    def __init__(self, place: Place, name: str) -> None:
        self.name = name
        self._place = place

    async def run(self, command: str, **options: Unpack[RunOptions]) -> CommandResult:
        return await _launch.run(self._place, self.name, command, options)

    async def start(self, command: str, **options: Unpack[StartOptions]) -> AsyncCommand:
        """Returns once the command's turn has come."""
        return await _launch.start(self._place, self.name, command, options)


class AsyncScreen:
    """Only a `vm` has one."""

    def __init__(self, place: Place) -> None:
        self._place = place

    async def capture(self) -> bytes:
        """A PNG."""
        call = Call(Route.CAPTURE, self._place.id)
        return await self._place.transport.exchange(call, Answer.read)

    async def send(self, actions: Sequence[InputAction]) -> None:
        """In order. After a break they are not sent again, as some may have been done."""
        call = Call(Route.SEND_INPUT, self._place.id, json={"actions": actions}, is_once=True)
        await self._place.transport.send(call)


class AsyncSandbox(Disposable):
    """Leaving it as a context removes it."""

    def __init__(self, place: Place) -> None:
        self.id = place.id
        self.files = AsyncFiles(place)
        self.screen = AsyncScreen(place)
        self._place = place
        self._transport = place.transport

    def __repr__(self) -> str:
        return f"<dsec sandbox {self.id}>"

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        await _leave([self._place], error)

    async def _dispose(self) -> None:
        await _leave([self._place], None)

    async def run(self, command: Program, **options: Unpack[RunOptions]) -> CommandResult:
        """Runs shell text or a list of arguments. A non-zero exit is a result, and no error.

        Cancelling it kills the command.
        """
        return await _launch.run(self._place, None, command, options)

    async def start(self, command: Program, **options: Unpack[StartOptions]) -> AsyncCommand:
        """Returns once the command runs."""
        return await _launch.start(self._place, None, command, options)

    def command(self, id: str) -> AsyncCommand:
        """A command that was started before, perhaps by another process. Sends no request."""
        return AsyncCommand(self._place, id)

    async def commands(self) -> list[CommandSummary]:
        """The newest 1,000, oldest first."""
        listed = await self._ask(Route.LIST_COMMANDS)
        return [decode(CommandSummary, it) for it in listed["commands"]]

    def shell(self, name: str | None = None) -> AsyncShell:
        """The persistent shell of this name, or without a name a new one. Sends no request."""
        return AsyncShell(self._place, str(uuid.uuid4()) if name is None else name)

    async def fetch(
        self,
        port: int,
        path: str = "/",
        *,
        method: str = "GET",
        headers: Mapping[str, str] | None = None,
        body: Data | None = None,
        timeout_s: float | None = None,
    ) -> PortResponse:
        """HTTP to a port on its loopback. It follows no redirect and decompresses nothing."""
        return await _ports.fetch(self._place, port, path, method, headers or {}, body, timeout_s)

    def endpoint(self, port: int) -> Endpoint:
        """Where another library reaches a port, as for a WebSocket. Sends no request."""
        return _ports.endpoint_of(self._place, port)

    async def snapshot(
        self,
        name: str,
        *,
        exclude: Sequence[str] | None = None,
        ttl_s: float | None = None,
        key: str | None = None,
    ) -> ImageInfo:
        """Makes an image of its files as they are now, less those in `exclude`. It runs on."""
        request = encode({"name": name, "exclude": exclude, "ttl_s": ttl_s, "key": key_or_new(key)})
        return decode(ImageInfo, await self._ask(Route.SNAPSHOT, request))

    async def fork(
        self, count: int, *, exclude: Sequence[str] | None = None, **options: Unpack[ForkOptions]
    ) -> "AsyncSandboxGroup":
        """Starts sandboxes like this one, with its files but not its processes. All or none."""
        refuse_unknown(options, ForkOptions.__optional_keys__)
        check_count(count)
        given = {name: value for name, value in options.items() if value is not None}
        request = {**_like_parent(await self.inspect()), **given}
        image = f"fork-of-{self.id}:{uuid.uuid4().hex[:8]}"
        places: list[Place] = []
        try:
            try:
                await self.snapshot(image, exclude=exclude, ttl_s=_FORK_IMAGE_TTL_S)
                places = await create(self._transport, image, count, request)
            finally:
                # The forks keep its layers.
                await self._transport.undo(f"remove {image}", lambda: self._remove_image(image))
        except BaseException as error:
            await _leave(places, error)
            raise
        return AsyncSandboxGroup(map(AsyncSandbox, places))

    async def verify(
        self, command: Program, *, workspace: str | Sequence[str], **options: Unpack[VerifyOptions]
    ) -> Verification:
        """Runs hidden tests in a clean sandbox, which gets only the changes in `workspace`.

        Cancelling it ends the wait, and not the verifier: its result is kept for its `key`.
        """
        refuse_unknown(options, VerifyOptions.__optional_keys__)
        key = key_or_new(options.get("key"))
        paths = [workspace] if isinstance(workspace, str) else workspace
        request = {**encode(options), **encode_program(command), "key": key, "workspace": paths}
        answer = await self._ask(Route.VERIFY, request)
        dropped = tuple(decode(Dropped, it) for it in answer["dropped"])
        return result_of(Verification, key, answer, sandbox=answer["sandbox"], dropped=dropped)

    async def set_network(self, rules: NetworkRules, *, key: str | None = None) -> SandboxInfo:
        """Replaces its rules, and cuts the connections that the new ones forbid."""
        request = {**rules, "key": key_or_new(key)}
        return decode(SandboxInfo, await self._ask(Route.SET_NETWORK, request))

    async def set_ttl(self, ttl_s: float, *, only_longer: bool = False) -> SandboxInfo:
        """It may run this much longer from now; 0 is for ever."""
        request = encode({"ttl_s": ttl_s, "only_longer": only_longer})
        return decode(SandboxInfo, await self._ask(Route.SET_TTL, request))

    async def trajectory(self, *, from_step: int = 0) -> AsyncIterator[TrajectoryEntry]:
        """All that has happened in it so far, in order. It can be read after the sandbox's end."""
        retry = self._transport.new_retry()
        while True:
            try:
                call = Call(Route.TRAJECTORY, self.id, query={"from": from_step})
                with await self._transport.open(call, retry) as answer:
                    async for line in answer.json_lines():
                        retry.note_delivery()
                        from_step = line["step"] + 1
                        yield decode(TrajectoryEntry, {**line, "data": line})
                return
            except DsecError as error:
                await retry.after(error)

    async def events(self, *, from_step: int = 0) -> list[TrajectoryEntry]:
        """Of its trajectory, the denials, floods and limit hits."""
        return [it async for it in self.trajectory(from_step=from_step) if it.type == "event"]

    async def pause(self) -> SandboxInfo:
        """Any later use resumes it."""
        call = Call(Route.PAUSE, self.id, ends_work_of=self._place.job)
        return decode(SandboxInfo, await self._transport.json(call))

    async def resume(self) -> SandboxInfo:
        return decode(SandboxInfo, await self._ask(Route.RESUME))

    async def inspect(self) -> SandboxInfo:
        return decode(SandboxInfo, await self._ask(Route.INSPECT))

    async def remove(self) -> SandboxInfo:
        """Returns when nothing of it is left but its record. It goes on if it is cancelled."""
        call = Call(Route.REMOVE, self.id, ends_work_of=self._place.job)
        info = await self._transport.see_through(lambda: self._transport.json(call))
        return decode(SandboxInfo, info)

    async def _ask(self, route: Route, request: Wire | None = None) -> Wire:
        return await self._transport.json(Call(route, self.id, json=request))

    async def _remove_image(self, name: str) -> None:
        # If that fails, its TTL removes it.
        with contextlib.suppress(DsecError):
            await self._transport.send(Call(Route.REMOVE_IMAGE, name))


class AsyncSandboxGroup(tuple[AsyncSandbox, ...], Disposable):
    """Leaving it as a context removes them all."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        await _leave([it._place for it in self], error)

    async def _dispose(self) -> None:
        await _leave([it._place for it in self], None)


async def _leave(places: list[Place], error: BaseException | None) -> None:
    """A failure to remove them does not hide the error by which their context was left."""
    if not places:
        return
    if error is None:
        await places[0].transport.see_through(lambda: dispose_all(places))
    else:
        await places[0].transport.undo(f"remove {places[0].id}", lambda: dispose_all(places))


def _like_parent(parent: SandboxInfo) -> dict[str, object]:
    return {
        **{name: getattr(parent, name) for name in _INHERITED},
        "backend": parent.driver if parent.backend == "container" else parent.backend,
        "protect": parent.protect or None,
        "job": parent.job or None,
    }
