import asyncio
import concurrent.futures
import uuid

from typing_extensions import Self

from ._background import background_loop
from ._blocking import Disposable
from ._errors import DsecError
from ._http.attempt import SILENCE_S
from ._http.call import Call
from ._http.transport import Transport
from ._routes import Route
from ._wire import encode

_RENEWALS_PER_LEASE = 4
_LEAST_PATIENCE_S = 2


class AsyncLease(Disposable):
    """A thread renews it while this process lives, also while a training step blocks the loop."""

    def __init__(self, transport: Transport, job: str, holder: str, lease_s: float) -> None:
        self._transport = transport
        self._job = job
        self._holder = holder
        self._loss: concurrent.futures.Future[DsecError] = concurrent.futures.Future()
        # Then a waiter's cancellation cannot cancel it.
        self._loss.set_running_or_notify_cancel()
        renewals = self._renew(lease_s / _RENEWALS_PER_LEASE)
        self._renewals = asyncio.run_coroutine_threadsafe(renewals, background_loop())

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, error: object, trace: object) -> None:
        self.release()

    async def _dispose(self) -> None:
        self.release()

    @property
    def lost(self) -> DsecError | None:
        """Set once another trainer has taken the job, or it has been reclaimed or removed."""
        return self._loss.result() if self._loss.done() else None

    async def wait_lost(self) -> DsecError:
        """To race the training with."""
        return await asyncio.wrap_future(self._loss)

    def release(self) -> None:
        """Stops renewing. The job is then paused, and later reclaimed, as if this process died."""
        self._renewals.cancel()

    async def _renew(self, period_s: float) -> None:
        call = Call(
            Route.RENEW_LEASE,
            self._job,
            json={"holder": self._holder},
            takes_turns=False,
            # The renewal must have time to turn to another gateway.
            patience_s=min(SILENCE_S, max(_LEAST_PATIENCE_S, period_s)),
        )
        while True:
            await asyncio.sleep(period_s)
            try:
                await self._transport.send(call)
            except DsecError as error:
                if not error.platform_fault:
                    return self._note_loss(error)

    def _note_loss(self, error: DsecError) -> None:
        is_latest = self._transport.holders.get(self._job) == self._holder
        if is_latest and error.code == "conflict" and error.field == "holder":
            self._transport.takeovers[self._job] = error
        self._loss.set_result(error)


async def take_lease(
    transport: Transport, job: str, lease_s: float | None, reclaim_after_s: float | None
) -> AsyncLease:
    holder = str(uuid.uuid4())
    request = encode({"holder": holder, "lease_s": lease_s, "reclaim_after_s": reclaim_after_s})
    info = await transport.json(Call(Route.TAKE_LEASE, job, json=request))
    transport.holders[job] = holder
    transport.takeovers.pop(job, None)
    return AsyncLease(transport, job, holder, info["lease"]["leaseMs"] / 1000)
