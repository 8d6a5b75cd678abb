"""The blocking API. Each method is its async namesake, run on the background loop."""

import os
from collections.abc import Sequence

from typing_extensions import Self

from ._blocking import Facade, at_once, block_on, blocking, blocking_as, iterating
from ._client import AsyncDsec
from ._command import AsyncCommand
from ._errors import DsecError
from ._files import AsyncFiles
from ._images import AsyncImages
from ._job import AsyncJob, AsyncRollout
from ._lease import AsyncLease
from ._sandbox import AsyncSandbox, AsyncSandboxGroup, AsyncScreen, AsyncShell
from ._tenants import AsyncKeys, AsyncProjects


class Command(Facade[AsyncCommand]):
    def __init__(self, core: AsyncCommand) -> None:
        super().__init__(core)
        self.id = core.id

    wait = blocking(AsyncCommand.wait)
    output = iterating(AsyncCommand.output)
    write = blocking(AsyncCommand.write)
    close_stdin = blocking(AsyncCommand.close_stdin)
    resize = blocking(AsyncCommand.resize)
    kill = blocking(AsyncCommand.kill)


class Shell(Facade[AsyncShell]):
    def __init__(self, core: AsyncShell) -> None:
        super().__init__(core)
        self.name = core.name

    run = blocking(AsyncShell.run)
    start = blocking_as(AsyncShell.start, Command)


class Files(Facade[AsyncFiles]):
    read = blocking(AsyncFiles.read)
    read_text = blocking(AsyncFiles.read_text)
    read_stream = iterating(AsyncFiles.read_stream)
    write = blocking(AsyncFiles.write)
    upload = blocking(AsyncFiles.upload)
    download = blocking(AsyncFiles.download)
    stat = blocking(AsyncFiles.stat)
    list = blocking(AsyncFiles.list)
    make_folder = blocking(AsyncFiles.make_folder)
    move = blocking(AsyncFiles.move)
    remove = blocking(AsyncFiles.remove)


class Screen(Facade[AsyncScreen]):
    capture = blocking(AsyncScreen.capture)
    send = blocking(AsyncScreen.send)


def _group_of(cores: AsyncSandboxGroup) -> "SandboxGroup":
    return SandboxGroup(map(Sandbox, cores))


class Sandbox(Facade[AsyncSandbox]):
    def __init__(self, core: AsyncSandbox) -> None:
        super().__init__(core)
        self.id = core.id
        self.files = Files(core.files)
        self.screen = Screen(core.screen)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        block_on(lambda: self._core.__aexit__(kind, error, trace))

    run = blocking(AsyncSandbox.run)
    start = blocking_as(AsyncSandbox.start, Command)
    command = at_once(AsyncSandbox.command, Command)
    commands = blocking(AsyncSandbox.commands)
    shell = at_once(AsyncSandbox.shell, Shell)
    fetch = blocking(AsyncSandbox.fetch)
    endpoint = at_once(AsyncSandbox.endpoint, lambda endpoint: endpoint)
    snapshot = blocking(AsyncSandbox.snapshot)
    fork = blocking_as(AsyncSandbox.fork, _group_of)
    verify = blocking(AsyncSandbox.verify)
    set_network = blocking(AsyncSandbox.set_network)
    set_ttl = blocking(AsyncSandbox.set_ttl)
    trajectory = iterating(AsyncSandbox.trajectory)
    events = blocking(AsyncSandbox.events)
    pause = blocking(AsyncSandbox.pause)
    resume = blocking(AsyncSandbox.resume)
    inspect = blocking(AsyncSandbox.inspect)
    remove = blocking(AsyncSandbox.remove)


class SandboxGroup(tuple[Sandbox, ...]):
    """Leaving it as a context removes them all."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        cores = AsyncSandboxGroup(it._core for it in self)
        block_on(lambda: cores.__aexit__(kind, error, trace))


class Lease(Facade[AsyncLease]):
    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, trace: object) -> None:
        self.release()

    @property
    def lost(self) -> DsecError | None:
        """Set once another trainer has taken the job, or it has been reclaimed or removed."""
        return self._core.lost

    wait_lost = blocking(AsyncLease.wait_lost)
    release = at_once(AsyncLease.release, lambda _: None)


class Rollout(Facade[AsyncRollout]):
    def __init__(self, core: AsyncRollout) -> None:
        super().__init__(core)
        self.name = core.name

    wait = blocking(AsyncRollout.wait)
    cancel = blocking(AsyncRollout.cancel)


class Job(Facade[AsyncJob]):
    def __init__(self, core: AsyncJob) -> None:
        super().__init__(core)
        self.name = core.name

    lease = blocking_as(AsyncJob.lease, Lease)
    pause = blocking(AsyncJob.pause)
    resume = blocking(AsyncJob.resume)
    inspect = blocking(AsyncJob.inspect)
    remove = blocking(AsyncJob.remove)
    start_rollout = blocking_as(AsyncJob.start_rollout, Rollout)
    rollout = at_once(AsyncJob.rollout, Rollout)
    rollouts = blocking(AsyncJob.rollouts)
    trajectories = iterating(AsyncJob.trajectories)


class Images(Facade[AsyncImages]):
    import_files = blocking(AsyncImages.import_files)
    import_disk = blocking(AsyncImages.import_disk)
    inspect = blocking(AsyncImages.inspect)
    remove = blocking(AsyncImages.remove)
    list = blocking(AsyncImages.list)


class Keys(Facade[AsyncKeys]):
    create = blocking(AsyncKeys.create)
    current = blocking(AsyncKeys.current)
    revoke = blocking(AsyncKeys.revoke)
    list = blocking(AsyncKeys.list)


class Projects(Facade[AsyncProjects]):
    set = blocking(AsyncProjects.set)
    remove = blocking(AsyncProjects.remove)
    list = blocking(AsyncProjects.list)


class Dsec(Facade[AsyncDsec]):
    def __init__(
        self,
        url: str | Sequence[str] | None = None,
        *,
        api_key: str | None = None,
        ca_file: str | os.PathLike[str] | None = None,
        retry_s: float = 60,
        max_connections: int | None = None,
    ) -> None:
        core = AsyncDsec(
            url, api_key=api_key, ca_file=ca_file, retry_s=retry_s, max_connections=max_connections
        )
        super().__init__(core)
        self.images = Images(core.images)
        self.keys = Keys(core.keys)
        self.projects = Projects(core.projects)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, trace: object) -> None:
        self.close()

    close = blocking(AsyncDsec.close)
    create = blocking_as(AsyncDsec.create, Sandbox)
    create_many = blocking_as(AsyncDsec.create_many, _group_of)
    sandbox = at_once(AsyncDsec.sandbox, Sandbox)
    call = blocking(AsyncDsec.call)
    job = at_once(AsyncDsec.job, Job)
    jobs = blocking(AsyncDsec.jobs)
    list = blocking(AsyncDsec.list)
    remove_many = blocking(AsyncDsec.remove_many)
