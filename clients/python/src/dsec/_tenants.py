"""Keys and projects."""

from collections.abc import Sequence
from typing import Literal

from ._http.call import Call, check_name
from ._http.transport import Transport
from ._records import KeyInfo, NewKey, Permission, ProjectInfo
from ._routes import Route
from ._wire import decode, encode


class AsyncKeys:
    """All but `current` need the permission `delegate`."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    async def create(
        self,
        project: str,
        *,
        name: str | None = None,
        permissions: Sequence[Permission] | None = None,
        ttl_s: float | None = None,
    ) -> NewKey:
        """For this key's project or one below it. The secret is given this once."""
        request = {"project": project, "name": name, "permissions": permissions, "ttl_s": ttl_s}
        # A repeat would make a second key, whose secret nobody has.
        call = Call(Route.CREATE_KEY, json=encode(request), is_once=True)
        return decode(NewKey, await self._transport.json(call))

    async def current(self) -> KeyInfo:
        """This client's own key."""
        return decode(KeyInfo, await self._transport.json(Call(Route.OWN_KEY)))

    async def revoke(self, id: str, *, adopt: bool = False) -> None:
        """Also revokes the keys that it made. With `adopt` they stay, as if this key made them."""
        call = Call(Route.REVOKE_KEY, check_name("id", id), query={"adopt": adopt})
        await self._transport.delete(call)

    async def list(self) -> list[KeyInfo]:
        listed = await self._transport.json(Call(Route.LIST_KEYS))
        return [decode(KeyInfo, it) for it in listed["keys"]]


class AsyncProjects:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    async def set(
        self,
        name: str,
        *,
        cpu: float | Literal["none"] | None = None,
        memory_mib: int | Literal["none"] | None = None,
        sandboxes: int | Literal["none"] | None = None,
    ) -> ProjectInfo:
        """Makes a project below this key's, or changes its quota. `"none"` lifts a limit."""
        quota = encode({"cpu": cpu, "memory_mib": memory_mib, "sandboxes": sandboxes})
        call = Call(Route.SET_PROJECT, check_name("name", name), json=quota)
        return decode(ProjectInfo, await self._transport.json(call))

    async def remove(self, name: str) -> None:
        """Only one that has no keys, no sandboxes and no projects below it."""
        await self._transport.delete(Call(Route.REMOVE_PROJECT, check_name("name", name)))

    async def list(self) -> list[ProjectInfo]:
        listed = await self._transport.json(Call(Route.LIST_PROJECTS))
        return [decode(ProjectInfo, it) for it in listed["projects"]]
