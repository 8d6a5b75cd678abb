import asyncio
import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass

from ._errors import DsecError
from ._http.call import Call, check_name
from ._http.transport import Transport
from ._options import Data, Signal
from ._output import OutputReader
from ._results import CommandResult, OutputChunk, fault_of, result_of
from ._routes import Route
from ._wire import Wire, to_bytes

_STDIN_CHUNK_BYTES = 2**20


@dataclass(frozen=True)
class Place:
    """A sandbox, as its parts know it."""

    transport: Transport
    id: str
    job: str | None = None
    """Known if this client created the sandbox."""


class AsyncCommand:
    """It runs on if this process ends, and `sandbox.command(id)` finds it again."""

    def __init__(self, place: Place, id: str, stdin_offset: int | None = None) -> None:
        self.id = check_name("key", id)
        self._place = place
        self._transport = place.transport
        self._names = (place.id, id)
        # Unknown for a command that another handle started, whose writes cannot be repeated.
        self._stdin_offset = stdin_offset
        self._stdin_turn = asyncio.Lock()
        self._has_stdin_hole = False
        # Why the command did not get all of the stdin that it was started with.
        self._feed_error: DsecError | None = None

    def __repr__(self) -> str:
        return f"<dsec command {self.id} in {self._place.id}>"

    async def wait(self) -> CommandResult:
        """Cancelling it ends the wait, and not the command."""
        return await self._result_after(await self._poll(resumes=True))

    async def output(self, *, stdout: int = 0, stderr: int = 0) -> AsyncIterator[OutputChunk]:
        """From these offsets, until the command ends."""
        reader = OutputReader(self._transport, self._names, stdout, stderr)
        async with contextlib.aclosing(reader.chunks()) as chunks:
            async for chunk in chunks:
                yield chunk
        if reader.end is not None and reader.end.platform_fault:
            raise fault_of(reader.end)

    async def write(self, data: Data) -> None:
        """Needs `open_stdin` or `pty`. Returns when the command has taken the bytes."""
        whole = to_bytes("data", data)
        async with self._stdin_turn:
            for at in range(0, len(whole), _STDIN_CHUNK_BYTES):
                await self._send_stdin(whole[at : at + _STDIN_CHUNK_BYTES], closes=False)

    async def close_stdin(self) -> None:
        async with self._stdin_turn:
            await self._send_stdin(b"", closes=True)

    async def resize(self, *, cols: int, rows: int) -> None:
        size = {"cols": cols, "rows": rows}
        await self._transport.send(Call(Route.RESIZE, *self._names, json=size))

    async def kill(self, signal: Signal = "SIGKILL") -> None:
        """Signals the whole tree. SIGKILL returns once all of it is gone."""
        call = Call(Route.KILL, *self._names, json={"signal": signal}, ends_work_of=self._place.job)
        await self._transport.send(call)

    async def _poll(self, *, resumes: bool) -> Wire:
        call = Call(Route.WAIT, *self._names, query={"resume": resumes}, is_poll=True)
        return await self._transport.json(call)

    async def _result_after(self, info: Wire) -> CommandResult:
        # A wait that is only continued leaves a paused sandbox paused.
        while info["end"] is None:
            info = await self._poll(resumes=False)
        if self._feed_error is not None:
            raise self._feed_error
        return result_of(CommandResult, self.id, info)

    async def _send_stdin(self, body: bytes, *, closes: bool) -> None:
        if self._has_stdin_hole:
            raise DsecError("conflict", "an earlier write was cut short, so stdin would have a gap")
        offset = self._stdin_offset
        call = Call(
            Route.STDIN,
            *self._names,
            query={"offset": offset, "close": closes or None},
            body=body,
            is_once=offset is None and not closes,
            takes_turns=False,
        )
        retry = self._transport.new_retry()
        try:
            await self._transport.send(call, retry)
        except DsecError:
            self._has_stdin_hole = retry.may_have_acted
            raise
        except asyncio.CancelledError:
            self._has_stdin_hole = retry.was_sent
            raise
        if offset is not None:
            self._stdin_offset = offset + len(body)
