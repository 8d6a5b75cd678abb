import asyncio
import os
import stat
from collections.abc import Iterator, Mapping

from ._errors import DsecError, invalid
from ._files import LocalPath
from ._http.call import Call, check_name
from ._http.transport import Transport
from ._pack import (
    folder_entries,
    is_saved_image,
    off_loop,
    placed_at,
    read_file,
    tar_entries,
    tar_of,
)
from ._records import ImageInfo
from ._routes import Route
from ._wire import decode, encode

_USE_CLI = "`dsec image import` reads registries, OCI layouts and the output of `docker save`"


def _check_root(path: str) -> None:
    if not (os.path.isdir(path) or os.path.isfile(path)):
        raise invalid("source", f"{path} is no folder or file; {_USE_CLI}")
    if is_saved_image(path):
        raise invalid("source", f"{path} is no root file system; {_USE_CLI}")


def _layer_of(path: str, at: str | None) -> Iterator[bytes]:
    is_folder = os.path.isdir(path)
    if at is None and not is_folder:
        yield from read_file(path)
        return
    entries = folder_entries(path, keeps_owners=True) if is_folder else tar_entries(path)
    yield from tar_of(entries if at is None else placed_at(at, entries))


class AsyncImages:
    """The project's images."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    async def import_files(
        self,
        name: str,
        source: LocalPath,
        *,
        at: str | None = None,
        env: Mapping[str, str] | None = None,
        user: str | None = None,
        cwd: str | None = None,
    ) -> ImageInfo:
        """From a folder or a tar. `at` puts its files under that folder, as for a workspace."""
        path = os.fspath(source)
        if at is not None and (not at.startswith("/") or ".." in at.split("/")):
            raise invalid("at", "expected a path that starts with /, without ..")
        await asyncio.to_thread(_check_root, path)
        await self._check_name(name)
        upload = Call(Route.ADD_LAYER, body=lambda: off_loop(_layer_of(path, at)))
        layers = [(await self._transport.json(upload))["digest"]]
        return await self._put(name, {"layers": layers, "env": env, "user": user, "cwd": cwd})

    async def import_disk(
        self,
        name: str,
        source: LocalPath,
        *,
        env: Mapping[str, str] | None = None,
        user: str | None = None,
        cwd: str | None = None,
    ) -> ImageInfo:
        """A bootable disk for the `vm` backend: raw or qcow2, plain or in gzip or zstd."""
        path = os.fspath(source)
        mode = (await asyncio.to_thread(os.stat, path)).st_mode
        # A request that breaks off is sent again, from the start.
        if not (stat.S_ISREG(mode) or stat.S_ISBLK(mode)):
            raise invalid("source", f"{path} is not a file")
        await self._check_name(name)
        upload = Call(Route.ADD_DISK, body=lambda: off_loop(read_file(path)))
        disk = (await self._transport.json(upload))["digest"]
        return await self._put(name, {"disk": disk, "env": env, "user": user, "cwd": cwd})

    async def inspect(self, name: str) -> ImageInfo:
        call = Call(Route.INSPECT_IMAGE, check_name("name", name))
        return decode(ImageInfo, await self._transport.json(call))

    async def remove(self, name: str) -> None:
        await self._transport.delete(Call(Route.REMOVE_IMAGE, check_name("name", name)))

    async def list(self) -> list[ImageInfo]:
        listed = await self._transport.json(Call(Route.LIST_IMAGES))
        return [decode(ImageInfo, it) for it in listed["images"]]

    async def _check_name(self, name: str) -> None:
        """A bad name, key or URL should not have to wait for a long upload."""
        try:
            await self.inspect(name)
        except DsecError as error:
            if error.code != "not-found":
                raise

    async def _put(self, name: str, image: Mapping[str, object]) -> ImageInfo:
        call = Call(Route.PUT_IMAGE, name, json=encode(image))
        return decode(ImageInfo, await self._transport.json(call))
