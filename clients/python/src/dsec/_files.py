import asyncio
import os
import stat
import zlib
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable
from pathlib import PurePosixPath
from typing import TypeAlias

from ._blocking import call_user
from ._command import Place
from ._download import BreakCounter, Download, receive
from ._errors import DsecError, invalid
from ._http.answer import Answer
from ._http.call import Body, Call
from ._launch import key_or_new
from ._options import Data
from ._pack import folder_entries, off_loop, read_file, tar_of
from ._records import FileEntry
from ._routes import Route
from ._wire import Wire, decode, to_bytes

SandboxPath: TypeAlias = str | PurePosixPath
LocalPath: TypeAlias = str | os.PathLike[str]

_READ_BYTES = 256 * 1024


async def _stream_of(source: Iterable[object] | AsyncIterable[object]) -> AsyncIterator[bytes]:
    if isinstance(source, AsyncIterable):
        async for item in source:
            yield to_bytes("data", item)
        return
    # A file would give its lines, which may be tiny or huge.
    read: Callable[[int], Data] | None = getattr(source, "read", None)
    items = iter(source if read is None else iter(lambda: read(_READ_BYTES) or None, None))
    end = object()
    while (part := await call_user(lambda: next(items, end), may_block=True)) is not end:
        yield to_bytes("data", part)


class AsyncFiles:
    """A relative path starts at the sandbox's `cwd`. `user` is whose rights apply."""

    def __init__(self, place: Place) -> None:
        self._transport = place.transport
        self._id = place.id

    async def read(self, path: SandboxPath, *, user: str | None = None) -> bytes:
        """Refuses a file over 256 MiB."""
        return await receive(self._transport, self._get(Route.READ_FILE, path, user), Answer.read)

    async def read_text(self, path: SandboxPath, *, user: str | None = None) -> str:
        """As UTF-8, with replacement."""
        return (await self.read(path, user=user)).decode(errors="replace")

    async def read_stream(
        self, path: SandboxPath, *, user: str | None = None
    ) -> AsyncIterator[bytes]:
        """After a break it goes on where it was, if what it gave before is unchanged."""
        call = self._get(Route.READ_FILE, path, user)
        retry, counter = self._transport.new_retry(), BreakCounter()
        changed = DsecError("conflict", "the file changed while it was read")
        given_bytes = given_sum = 0
        while True:
            answer = None
            try:
                with await self._transport.open(call, retry) as answer:
                    bytes_to_skip, skipped_sum = given_bytes, 0
                    while chunk := await answer.chunk():
                        old, fresh = chunk[:bytes_to_skip], chunk[bytes_to_skip:]
                        skipped_sum = zlib.crc32(old, skipped_sum)
                        bytes_to_skip -= len(old)
                        if old and bytes_to_skip == 0 and skipped_sum != given_sum:
                            raise changed
                        if fresh:
                            retry.note_delivery()
                            counter.breaks = 0
                            given_bytes += len(fresh)
                            given_sum = zlib.crc32(fresh, given_sum)
                            yield fresh
                if bytes_to_skip > 0:
                    raise changed
                return
            except DsecError as error:
                await retry.after(error if answer is None else counter.judge(error))

    async def write(
        self,
        path: SandboxPath,
        data: Data | Iterable[Data] | AsyncIterable[Data],
        *,
        mode: int | None = None,
        user: str | None = None,
        key: str | None = None,
    ) -> None:
        """Makes missing folders. A write that breaks off changes no file.

        `data` may be a stream, such as an open file, which is not sent again after a break. By
        default an old file keeps its mode, and a new one gets 0o644.
        """
        query: dict[str, object] = {"path": path, "mode": mode, "user": user, "key": key}
        if isinstance(data, str | bytes | bytearray | memoryview):
            await self._put(Route.WRITE_FILE, query, to_bytes("data", data))
        elif isinstance(data, Iterable | AsyncIterable):
            await self._put(Route.WRITE_FILE, query, lambda: _stream_of(data), is_once=True)
        else:
            raise invalid("data", "expected text, bytes or a stream")

    async def upload(
        self,
        local_path: LocalPath,
        path: SandboxPath,
        *,
        user: str | None = None,
        key: str | None = None,
    ) -> None:
        """Makes `path` a copy of a local file or folder. A folder merges into one that is there."""
        source = os.fspath(local_path)
        mode = (await asyncio.to_thread(os.stat, source)).st_mode
        query: dict[str, object] = {"path": path, "user": user, "key": key}
        if stat.S_ISDIR(mode):
            await self._put(
                Route.UNPACK,
                query,
                lambda: off_loop(tar_of(folder_entries(source, keeps_owners=False))),
            )
            return
        is_file = stat.S_ISREG(mode)
        query["mode"] = mode & 0o777 if is_file else None
        await self._put(
            Route.WRITE_FILE, query, lambda: off_loop(read_file(source)), is_once=not is_file
        )

    async def download(
        self, path: SandboxPath, local_path: LocalPath, *, user: str | None = None
    ) -> None:
        """Makes `local_path` a copy of a file or folder, once all of it has arrived."""
        download = Download(local_path)
        as_archive, as_file = (self._get(it, path, user) for it in (Route.PACK, Route.READ_FILE))
        if not await receive(self._transport, as_archive, download.take_if_folder):
            await receive(self._transport, as_file, download.take_file)

    async def stat(self, path: SandboxPath, *, user: str | None = None) -> FileEntry | None:
        """Of a symlink itself. None if there is nothing at that path."""
        try:
            return (await self.list(path, depth=0, user=user))[0]
        except DsecError as error:
            if error.code == "not-found" and error.field == "path":
                return None
            raise

    async def list(
        self, path: SandboxPath, *, depth: int = 1, user: str | None = None
    ) -> list[FileEntry]:
        """What a folder holds, down to `depth` levels, sorted by path."""
        call = Call(
            Route.LIST_ENTRIES, self._id, query={"path": path, "depth": depth, "user": user}
        )
        return [decode(FileEntry, it) for it in (await self._transport.json(call))["entries"]]

    async def make_folder(self, path: SandboxPath, *, user: str | None = None) -> None:
        """With the folders on the way. It may be there already."""
        await self._change({"action": "make-folder", "path": path, "user": user})

    async def move(self, path: SandboxPath, to: SandboxPath, *, user: str | None = None) -> None:
        """`to` is its new name, where it replaces a file. It is not sent again after a break."""
        await self._change({"action": "move", "path": path, "to": to, "user": user})

    async def remove(self, path: SandboxPath, *, user: str | None = None) -> None:
        """With all that it holds. It may be gone already."""
        await self._change({"action": "remove", "path": path, "user": user})

    async def _change(self, change: Wire) -> None:
        is_once = change["action"] == "move"
        await self._transport.send(Call(Route.CHANGE_ENTRY, self._id, json=change, is_once=is_once))

    def _get(self, route: Route, path: SandboxPath, user: str | None) -> Call:
        return Call(route, self._id, query={"path": path, "user": user})

    async def _put(
        self, route: Route, query: dict[str, object], body: Body, *, is_once: bool = False
    ) -> None:
        query["key"] = key_or_new(query["key"])
        # A user's stream may itself wait for requests.
        call = Call(
            route, self._id, query=query, body=body, is_once=is_once, takes_turns=not is_once
        )
        await self._transport.send(call)
