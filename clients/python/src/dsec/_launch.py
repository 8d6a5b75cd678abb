"""Starting a command, and seeing it through or killing it."""

import asyncio
import contextlib
import functools
import inspect
import time
import uuid
from collections.abc import Mapping

from ._blocking import call_user
from ._command import AsyncCommand, Place
from ._errors import DsecError, invalid
from ._http.call import Call
from ._http.pool import spawn
from ._options import OnOutput, Program, RunOptions, StartOptions
from ._output import OutputReader
from ._results import CommandResult
from ._routes import Route
from ._wire import Wire, encode, encode_program, refuse_unknown, to_bytes

_INLINE_STDIN_BYTES = 8 * 2**20
_KILL_PATIENCE_S = 60
_KILL_REPEAT_S = 0.02


def key_or_new(key: object) -> str:
    """Every request that can have a key has one, so that it is safe to send again."""
    if key is None:
        return str(uuid.uuid4())
    if not isinstance(key, str):
        raise invalid("key", f"expected text, got {key!r}")
    return key


class _Launch:
    def __init__(self, place: Place, program: Program, options: Mapping[str, object]) -> None:
        given = dict(options)
        key = given["key"] = key_or_new(given.get("key"))
        self.command = AsyncCommand(place, key, stdin_offset=0)
        self._late_stdin = None
        if given.get("stdin") is not None:
            stdin = given["stdin"] = to_bytes("stdin", given["stdin"])
            if len(stdin) > _INLINE_STDIN_BYTES:
                if given.get("open_stdin"):
                    raise invalid("open_stdin", "cannot go with stdin")
                self._late_stdin = stdin
                given.update(stdin=None, open_stdin=True)
        self._place = place
        self._request = {**encode(given), **encode_program(program)}
        self._retry = place.transport.new_retry()
        self._starting: asyncio.Task[Wire] | None = None

    async def begin(self, *, waits: bool) -> Wire:
        is_poll = waits and self._late_stdin is None
        query = None if is_poll else {"waitMs": 0}
        call = Call(Route.RUN, self._place.id, query=query, json=self._request, is_poll=is_poll)
        # A cancellation does not cut this off: only its answer says that there is nothing to kill.
        self._starting = spawn(self._place.transport.json(call, self._retry))
        await asyncio.wait([self._starting])
        info = self._starting.result()
        if info["end"] is None and self._late_stdin is not None:
            _ = spawn(self._feed(self._late_stdin))
        return info

    async def abandon(self) -> None:
        if self._starting is None:
            return
        self._retry.is_final = True
        if self._retry.was_sent:
            what = f"kill the command {self.command.id} in {self._place.id}"
            await self._place.transport.undo(what, functools.partial(self._kill, self._starting))
        else:
            self._starting.cancel()

    async def _kill(self, starting: "asyncio.Task[Wire]") -> None:
        """The kill may overtake the request that starts the command."""
        began_s = time.monotonic()
        try:
            while True:
                may_yet_start = not starting.done()
                try:
                    return await self.command.kill()
                except DsecError as error:
                    waited_s = time.monotonic() - began_s
                    if error.platform_fault or waited_s > _KILL_PATIENCE_S:
                        raise
                    if not may_yet_start or error.code != "not-found":
                        return None
                    await asyncio.wait([starting], timeout=min(1, _KILL_REPEAT_S + waited_s / 10))
        finally:
            starting.cancel()

    async def _feed(self, stdin: bytes) -> None:
        try:
            await self.command.write(stdin)
            await self.command.close_stdin()
        except DsecError as error:
            # The command or its sandbox has ended, and the result says how.
            if error.code not in ("ended", "conflict"):
                self.command._feed_error = error
                await self.abandon()

    async def pass_output(self, listeners: Mapping[str, OnOutput | None]) -> None:
        reader = OutputReader(self._place.transport, (self._place.id, self.command.id), 0, 0)
        async with contextlib.aclosing(reader.chunks()) as chunks:
            async for chunk in chunks:
                if (listener := listeners[chunk.stream]) is None:
                    continue
                try:
                    returned = await call_user(functools.partial(listener, chunk))
                    if inspect.isawaitable(returned):
                        await returned
                except Exception:
                    await self.abandon()
                    raise


async def start(
    place: Place, shell: str | None, program: Program, options: StartOptions
) -> AsyncCommand:
    refuse_unknown(options, StartOptions.__optional_keys__)
    launch = _Launch(place, program, {**options, "shell": shell})
    try:
        await launch.begin(waits=False)
    except asyncio.CancelledError:
        await launch.abandon()
        raise
    return launch.command


async def run(
    place: Place, shell: str | None, program: Program, options: RunOptions
) -> CommandResult:
    refuse_unknown(options, RunOptions.__optional_keys__)
    listeners = {"stdout": options.pop("on_stdout", None), "stderr": options.pop("on_stderr", None)}
    is_streamed = any(it is not None for it in listeners.values())
    launch = _Launch(place, program, {**options, "shell": shell, "lossless": is_streamed or None})
    try:
        info = await launch.begin(waits=not is_streamed)
        if is_streamed:
            await launch.pass_output(listeners)
        return await launch.command._result_after(info)
    except asyncio.CancelledError:
        await launch.abandon()
        raise
