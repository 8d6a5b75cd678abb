"""A command's output as it comes, resumed by offset when the connection breaks."""

import codecs
from base64 import b64decode
from collections.abc import AsyncGenerator
from typing import Literal

from ._errors import DsecError, unreachable
from ._http.call import Call
from ._http.transport import Transport
from ._records import CommandEnd
from ._results import OutputChunk
from ._routes import Route
from ._wire import decode


class _Cursor:
    def __init__(self, stream: Literal["stdout", "stderr"], offset: int) -> None:
        self.offset = offset
        self._stream: Literal["stdout", "stderr"] = stream
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")

    def advance(self, offset: int, data: bytes, *, is_last: bool = False) -> OutputChunk:
        skipped_bytes = max(0, offset - self.offset)
        cut_short = self._decoder.decode(b"", final=True) if skipped_bytes else ""
        self.offset = offset + len(data)
        return OutputChunk(
            stream=self._stream,
            offset=offset,
            data=data,
            text=cut_short + self._decoder.decode(data, final=is_last),
            skipped_bytes=skipped_bytes,
        )


class OutputReader:
    end: CommandEnd | None = None
    """Known once all chunks have been read."""

    def __init__(self, transport: Transport, names: tuple[str, str], stdout: int, stderr: int):
        self._transport = transport
        self._names = names
        self._cursors = {"stdout": _Cursor("stdout", stdout), "stderr": _Cursor("stderr", stderr)}

    async def chunks(self) -> AsyncGenerator[OutputChunk, None]:
        retry = self._transport.new_retry()
        while self.end is None:
            offsets = {stream: cursor.offset for stream, cursor in self._cursors.items()}
            call = Call(Route.OUTPUT, *self._names, query=offsets)
            try:
                with await self._transport.open(call, retry) as answer:
                    # Reading on past `end` lets the connection be used again.
                    async for event in answer.json_lines():
                        retry.note_delivery()
                        if event["type"] == "end":
                            self.end = decode(CommandEnd, event["end"])
                        elif cursor := self._cursors.get(event["type"]):
                            yield cursor.advance(event["offset"], b64decode(event["base64"]))
                if self.end is None:
                    raise unreachable("the gateway broke off the command's output")
            except DsecError as error:
                await retry.after(error)
        for cursor in self._cursors.values():
            # The replacement for a last character that was never finished.
            last = cursor.advance(cursor.offset, b"", is_last=True)
            if last.text:
                yield last
