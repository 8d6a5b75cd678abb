"""Unpacking a folder that a sandbox has sent. Nothing in it is trusted.

`tarfile`'s own filters are missing from early 3.10, and refuse links that workspaces often have.
"""

import contextlib
import os
import shutil
import stat
import tarfile
import threading
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from ._errors import DsecError, invalid

_MAX_ENTRIES = 5_000_000
_MAX_DEPTH = 256
_PERMISSION_BITS = 0o777
# What an archive can cause by itself.
_CLASHES = (FileExistsError, FileNotFoundError, NotADirectoryError, IsADirectoryError)


@contextlib.contextmanager
def temporary_name(folder: Path) -> Iterator[Path]:
    """Whatever has this name is removed at the end."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f".dsec-{uuid.uuid4()}"
    try:
        yield path
    finally:
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)


def _refusal(name: str, why: str) -> DsecError:
    return invalid("path", f"the sandbox sent {name[:200]!r}, which {why}")


def _place_of(root: Path, name: str) -> Path:
    parts = [it for it in name.split("/") if it not in ("", ".")]
    # On Windows one part could name a drive, or hold a separator.
    is_odd = any(it == ".." or "\0" in it or Path(it).name != it for it in parts)
    if is_odd or name.startswith("/"):
        raise _refusal(name, "leads out of its folder")
    if len(parts) > _MAX_DEPTH:
        raise _refusal(name, f"is over {_MAX_DEPTH} folders deep")
    return root.joinpath(*parts)


def _set_attributes(path: Path, header: tarfile.TarInfo) -> None:
    # A folder stays open to its owner, who must be able to merge it and to remove it.
    path.chmod(header.mode & _PERMISSION_BITS | (0o700 if header.isdir() else 0))
    with contextlib.suppress(OverflowError, ValueError):
        os.utime(path, (header.mtime, header.mtime))


class _Extraction:
    """Symlinks are made last, when every folder is there. So no path ever passes through one."""

    def __init__(self, tar: tarfile.TarFile, root: Path) -> None:
        self._tar = tar
        self._root = root
        self._symlinks: dict[Path, str] = {}
        self._folders: dict[Path, tarfile.TarInfo] = {}

    def add(self, header: tarfile.TarInfo) -> None:
        path = _place_of(self._root, header.name)
        (path if header.isdir() else path.parent).mkdir(parents=True, exist_ok=True)
        if header.isdir():
            self._folders[path] = header
        elif header.issym():
            self._symlinks[path] = header.linkname
        elif header.islnk():
            first = _place_of(self._root, header.linkname)
            if first in self._symlinks:
                self._symlinks[path] = self._symlinks[first]
            elif first.is_file():
                os.link(first, path)
        elif header.issparse():
            raise _refusal(header.name, "is sparse")
        elif header.isreg() and (content := self._tar.extractfile(header)) is not None:
            with path.open("xb") as file:
                shutil.copyfileobj(content, file)
            _set_attributes(path, header)

    def finish(self) -> None:
        for path, target in self._symlinks.items():
            path.symlink_to(target)
        for path, header in self._folders.items():
            _set_attributes(path, header)


def _extract(archive: IO[bytes], root: Path, stop: threading.Event) -> None:
    try:
        with tarfile.open(fileobj=archive, mode="r:", encoding="utf-8") as tar:
            extraction = _Extraction(tar, root)
            for count, header in enumerate(iter(tar.next, None), start=1):
                if stop.is_set():
                    return
                if count > _MAX_ENTRIES:
                    raise DsecError("too-large", f"the folder has over {_MAX_ENTRIES} entries")
                extraction.add(header)
                # It would keep every header.
                tar.members.clear()  # type: ignore[attr-defined]
            extraction.finish()
    except tarfile.TarError as error:
        raise invalid("path", f"the sandbox sent a damaged archive: {error}") from None
    except _CLASHES as error:
        name = os.path.relpath(error.filename2 or error.filename, root)
        raise _refusal(name, "clashes with another of its entries") from None


def _merge(source: Path, target: Path) -> None:
    """It replaces a link that is there, and never follows one."""
    for name in os.listdir(source):
        new, old = source / name, target / name
        is_folder = stat.S_ISDIR(new.lstat().st_mode)
        is_there = os.path.lexists(old)
        if is_there and stat.S_ISDIR(old.lstat().st_mode) != is_folder:
            kind = "is not a folder" if is_folder else "is a folder"
            raise invalid("local_path", f"{old} {kind}, unlike what would replace it")
        if is_there and is_folder:
            _merge(new, old)
        else:
            new.replace(old)


def unpack_folder(archive: IO[bytes], target: Path, stop: threading.Event) -> None:
    """`target` changes only once all of the archive has been unpacked. This closes `archive`."""
    merges = target.is_dir()
    with archive, temporary_name(target if merges else target.parent) as temporary:
        temporary.mkdir()
        archive.seek(0)
        _extract(archive, temporary, stop)
        if stop.is_set():
            return
        if merges:
            _merge(temporary, target)
        else:
            temporary.rename(target)
