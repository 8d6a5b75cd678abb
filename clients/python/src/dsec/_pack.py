"""Local files and folders as streams of bytes. The disk is read off the event loop."""

import asyncio
import os
import re
import stat
import sys
import tarfile
from collections.abc import AsyncIterator, Iterable, Iterator
from typing import IO

from ._errors import invalid

_CHUNK_BYTES = 256 * 1024
# A layer's folders cover those of the layers below, so these must be as every system has them.
_USUAL_MODES = {"tmp": 0o1777, "var/tmp": 0o1777, "root": 0o700}
# The year 2000: later than 1980, before which zip has no dates.
_USUAL_MTIME_S = 946_684_800
_SAVED_IMAGE_NAME = re.compile(r"\.?|blobs|repositories|index\.json|[0-9a-f]{64}(\.json|\.tar)?")
_SAVED_IMAGE_MARKS = ("oci-layout", "manifest.json")

Entry = tuple[tarfile.TarInfo, Iterable[bytes]]


async def off_loop(parts: Iterator[bytes]) -> AsyncIterator[bytes]:
    def gather() -> bytes:
        chunk = bytearray()
        while len(chunk) < _CHUNK_BYTES and (part := next(parts, None)) is not None:
            chunk += part
        return bytes(chunk)

    while chunk := await asyncio.to_thread(gather):
        yield chunk


def _chunks_of(file: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: file.read(_CHUNK_BYTES), b"")


def read_file(path: str) -> Iterator[bytes]:
    with open(path, "rb") as file:
        yield from _chunks_of(file)


def _read_exactly(path: str, size_bytes: int) -> Iterator[bytes]:
    left_bytes = size_bytes
    for chunk in read_file(path):
        left_bytes -= len(chunk)
        if left_bytes < 0:
            break
        yield chunk
    if left_bytes != 0:
        raise invalid("local_path", f"{path} changed size while it was being read")


def _walk(folder: str) -> Iterator[tuple[str, str, os.stat_result]]:
    pending = [(os.path.realpath(folder), ".")]
    while pending:
        path, name = pending.pop()
        stats = os.lstat(path)
        yield path, name, stats
        if stat.S_ISDIR(stats.st_mode):
            for base in sorted(os.listdir(path), reverse=True):
                if re.search("[\ud800-\udfff]", base):
                    raise invalid("local_path", f"{path} holds a name that is not UTF-8: {base!a}")
                pending.append((os.path.join(path, base), f"{name}/{base}"))


def _owners_of(stats: os.stat_result) -> tuple[int, int]:
    """Only root can give files away, so another user's own files stand for root's."""
    if sys.platform == "win32" or os.getuid() == 0:
        return stats.st_uid, stats.st_gid
    uid = 0 if stats.st_uid == os.getuid() else stats.st_uid
    return uid, 0 if stats.st_gid == os.getgid() else stats.st_gid


def folder_entries(folder: str, *, keeps_owners: bool) -> Iterator[Entry]:
    """The same folder always gives the same entries. Sockets and devices are left out."""
    first_names: dict[tuple[int, int], str] = {}
    for path, name, stats in _walk(folder):
        header = tarfile.TarInfo(name)
        header.mode, header.mtime = stat.S_IMODE(stats.st_mode), int(stats.st_mtime)
        if keeps_owners:
            header.uid, header.gid = _owners_of(stats)
        content: Iterable[bytes] = ()
        inode = (stats.st_dev, stats.st_ino)
        if stat.S_ISDIR(stats.st_mode):
            header.type = tarfile.DIRTYPE
        elif stat.S_ISFIFO(stats.st_mode):
            header.type = tarfile.FIFOTYPE
        elif stat.S_ISLNK(stats.st_mode):
            header.type, header.linkname = tarfile.SYMTYPE, os.readlink(path)
        elif not stat.S_ISREG(stats.st_mode):
            continue
        elif stats.st_nlink > 1 and first_names.setdefault(inode, name) != name:
            header.type, header.linkname = tarfile.LNKTYPE, first_names[inode]
        else:
            header.size, content = stats.st_size, _read_exactly(path, stats.st_size)
        yield header, content


def _content_of(tar: tarfile.TarFile, header: tarfile.TarInfo) -> Iterator[bytes]:
    try:
        if header.isreg() and (file := tar.extractfile(header)) is not None:
            yield from _chunks_of(file)
    except (tarfile.TarError, EOFError) as error:
        raise invalid("source", f"{header.name} is damaged: {error}") from None


def tar_entries(path: str) -> Iterator[Entry]:
    try:
        with tarfile.open(path) as tar:
            for header in tar:
                if header.issparse():
                    raise invalid("source", f"{header.name} is sparse; make the tar without -S")
                yield header, _content_of(tar, header)
    except (tarfile.TarError, EOFError):
        raise invalid("source", f"{path} is no whole tar, plain or in gzip, bzip2 or xz") from None


def _parts_of(name: str) -> list[str]:
    return [it for it in name.split("/") if it not in ("", ".")]


def _usual_folder(parts: list[str]) -> Entry:
    header = tarfile.TarInfo("/".join([".", *parts]))
    header.type, header.mtime = tarfile.DIRTYPE, _USUAL_MTIME_S
    header.mode = _USUAL_MODES.get("/".join(parts), 0o755)
    return header, ()


def placed_at(folder: str, entries: Iterable[Entry]) -> Iterator[Entry]:
    """The targets of symlinks stay as they are."""
    at = _parts_of(folder)
    yield from (_usual_folder(at[:depth]) for depth in range(len(at)))
    has_root = False
    for header, content in entries:
        parts = _parts_of(header.name)
        # Docker refuses a layer that has a path twice.
        if not parts and (has_root or "/".join(at) in _USUAL_MODES):
            continue
        if parts and not has_root:
            yield _usual_folder(at)
        has_root = True
        header.name = "/".join([".", *at, *parts])
        if header.islnk():
            header.linkname = "/".join([".", *at, *_parts_of(header.linkname)])
        # These would win over the new names.
        stale = ("path", "linkpath")
        header.pax_headers = {k: v for k, v in header.pax_headers.items() if k not in stale}
        yield header, content
    if not has_root:
        yield _usual_folder(at)


def tar_of(entries: Iterable[Entry]) -> Iterator[bytes]:
    for header, content in entries:
        yield header.tobuf(tarfile.PAX_FORMAT, "utf-8")
        yield from content
        yield bytes(-header.size % tarfile.BLOCKSIZE)
    yield bytes(2 * tarfile.BLOCKSIZE)


def is_saved_image(path: str) -> bool:
    """An OCI layout or the output of `docker save`, which would pass for a root file system."""
    if os.path.isdir(path):
        return _has_only_saved_names(os.listdir(path))
    try:
        with tarfile.open(path) as tar:
            return _has_only_saved_names("".join(_parts_of(it.name)[:1]) for it in tar)
    except (tarfile.TarError, EOFError):
        # The gateway reads more formats, and says what is wrong with the rest.
        return False


def _has_only_saved_names(names: Iterable[str]) -> bool:
    has_mark = has_content = False
    for name in names:
        if name in _SAVED_IMAGE_MARKS:
            has_mark = True
        elif _SAVED_IMAGE_NAME.fullmatch(name):
            has_content |= name != ""
        else:
            return False
    return has_mark and has_content
