from collections.abc import AsyncIterator

from typing_extensions import Unpack

from ._command import Place
from ._http.call import Call, check_name
from ._http.transport import Transport
from ._lease import AsyncLease, take_lease
from ._options import Program, RolloutOptions
from ._records import JobChange, JobInfo, RolloutSummary, TrajectoryEntry
from ._results import RolloutResult, result_of
from ._routes import Route
from ._sandbox import AsyncSandbox
from ._wire import decode, encode, encode_program, refuse_unknown


class AsyncRollout:
    """An agent loop that runs on the platform, and so outlives its trainer."""

    def __init__(self, transport: Transport, job: str, name: str) -> None:
        self.name = check_name("name", name)
        self._transport = transport
        self._job = job

    async def wait(self) -> RolloutResult:
        """It wakes nothing. Cancelling it ends the wait, and not the rollout."""
        call = Call(Route.WAIT_FOR_ROLLOUT, self._job, self.name, is_poll=True)
        while (info := await self._transport.json(call))["end"] is None:
            pass
        return result_of(RolloutResult, info["worker"], info, sandboxes=tuple(info["sandboxes"]))

    async def cancel(self) -> None:
        """Removes its worker and its sandboxes. Its outcome is `stopped`, unless it had ended."""
        call = Call(Route.CANCEL_ROLLOUT, self._job, self.name, ends_work_of=self._job)
        await self._transport.delete(call)


class AsyncJob:
    """The sandboxes that were created with this `job`, and its hosted rollouts."""

    def __init__(self, transport: Transport, name: str) -> None:
        self.name = check_name("job", name)
        self._transport = transport

    async def lease(
        self, *, lease_s: float | None = None, reclaim_after_s: float | None = None
    ) -> AsyncLease:
        """Takes the job over from any other trainer, and resumes it."""
        return await take_lease(self._transport, self.name, lease_s, reclaim_after_s)

    async def pause(self) -> JobChange:
        """Returns when all are paused. `unchanged` names those that could not be."""
        call = Call(Route.PAUSE_JOB, self.name, ends_work_of=self.name)
        return decode(JobChange, await self._transport.json(call))

    async def resume(self) -> JobChange:
        return decode(JobChange, await self._transport.json(Call(Route.RESUME_JOB, self.name)))

    async def inspect(self) -> JobInfo:
        return decode(JobInfo, await self._transport.json(Call(Route.INSPECT_JOB, self.name)))

    async def remove(self) -> JobInfo:
        """Ends its lease, and removes its sandboxes. Results and trajectories stay."""
        call = Call(Route.REMOVE_JOB, self.name, ends_work_of=self.name)
        return decode(JobInfo, await self._transport.json(call))

    async def start_rollout(
        self, name: str, command: Program, *, image: str, **options: Unpack[RolloutOptions]
    ) -> AsyncRollout:
        """Runs `command` in a worker sandbox. A repeat with the same name starts nothing."""
        refuse_unknown(options, RolloutOptions.__optional_keys__)
        rollout = self.rollout(name)
        request = {**encode(options), **encode_program(command), "image": image}
        await self._transport.send(Call(Route.START_ROLLOUT, self.name, name, json=request))
        return rollout

    def rollout(self, name: str) -> AsyncRollout:
        """One that was started before, perhaps by another trainer. Sends no request."""
        return AsyncRollout(self._transport, self.name, name)

    async def rollouts(self) -> list[RolloutSummary]:
        pages = self._transport.pages(Route.LIST_ROLLOUTS, self.name, query={})
        return [decode(RolloutSummary, it) async for page in pages for it in page["rollouts"]]

    async def trajectories(self) -> AsyncIterator[TrajectoryEntry]:
        """Those of all its sandboxes, live or ended, one after the other."""
        pages = self._transport.pages(Route.LIST, query={"job": self.name, "ended": True})
        for sandbox_id in [it["id"] async for page in pages for it in page["sandboxes"]]:
            async for entry in AsyncSandbox(Place(self._transport, sandbox_id)).trajectory():
                yield entry
