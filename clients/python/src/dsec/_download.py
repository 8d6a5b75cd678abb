"""Copying a file or a folder out of a sandbox."""

import asyncio
import functools
import io
import os
import tarfile
import tempfile
import threading
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import IO, TypeVar

from ._errors import DsecError, invalid
from ._extract import temporary_name, unpack_folder
from ._http.answer import Answer
from ._http.call import Call
from ._http.transport import Transport

T = TypeVar("T")

_MAX_BREAKS = 3
# Enough for a tar's first header, with the longest name and link.
_HEAD_BYTES = 16 * 1024


class BreakCounter:
    """Once a file's bytes flow, the gateway can tell of a failure only by breaking off.

    If it keeps answering and keeps breaking off, the cause is in the sandbox, and is no platform
    fault.
    """

    breaks = 0

    def judge(self, error: DsecError) -> DsecError:
        self.breaks += error.code == "unreachable"
        if error.code != "unreachable" or self.breaks < _MAX_BREAKS:
            return error
        cause = "a file may be unreadable, or something in the sandbox kills the transfer"
        return DsecError("conflict", f"the transfer broke off {self.breaks} times; {cause}")


async def receive(transport: Transport, call: Call, read: Callable[[Answer], Awaitable[T]]) -> T:
    counter = BreakCounter()

    async def read_and_count(answer: Answer) -> T:
        try:
            return await read(answer)
        except DsecError as error:
            raise counter.judge(error) from error.__cause__

    return await transport.exchange(call, read_and_count)


async def _copy(answer: Answer, file: IO[bytes]) -> None:
    while chunk := await answer.chunk():
        await asyncio.to_thread(file.write, chunk)


async def _read_first_header(answer: Answer) -> tuple[tarfile.TarInfo, bytes]:
    head = b""
    while len(head) < _HEAD_BYTES and (chunk := await answer.chunk()):
        head += chunk
    try:
        with tarfile.open(fileobj=io.BytesIO(head), mode="r:") as tar:
            header = tar.next()
    except tarfile.TarError:
        header = None
    if header is None:
        raise invalid("path", "is neither a file nor a folder")
    return header, head


class Download:
    def __init__(self, local_path: str | os.PathLike[str]) -> None:
        if os.fspath(local_path) == "":
            raise invalid("local_path", "expected a path")
        self._target = Path(os.path.realpath(local_path))
        self._mode = 0o644

    async def take_if_folder(self, archive: Answer) -> bool:
        header, head = await _read_first_header(archive)
        target = self._target
        if target.exists() and not (target.is_dir() if header.isdir() else target.is_file()):
            kind = "a folder" if header.isdir() else "a regular file"
            raise invalid("local_path", f"{target} is not {kind}, unlike what would replace it")
        if not header.isdir():
            self._mode = header.mode if header.isreg() else self._mode
            return False
        target.parent.mkdir(parents=True, exist_ok=True)
        # On the disk that is to hold the files, as /tmp may be small or in memory.
        spool = tempfile.TemporaryFile(dir=target if target.is_dir() else target.parent)  # noqa: SIM115
        stop = threading.Event()
        try:
            spool.write(head)
            await _copy(archive, spool)
        except BaseException:
            spool.close()
            raise
        try:
            await asyncio.to_thread(unpack_folder, spool, target, stop)
        finally:
            stop.set()
        return True

    async def take_file(self, content: Answer) -> None:
        target = self._target
        mode = (target.stat().st_mode if target.exists() else self._mode) & 0o777
        with temporary_name(target.parent) as temporary:
            with open(temporary, "xb", opener=functools.partial(os.open, mode=mode)) as file:  # noqa: ASYNC230
                await _copy(content, file)
            temporary.replace(target)
