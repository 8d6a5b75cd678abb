"""What a gateway says of things. A field `x_s` is the API's `xMs`, in seconds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias, TypedDict

Outcome = Literal[
    "exited",
    "signalled",
    "timeout",
    "oom",
    "crashed",
    "stopped",
    "expired",
    "failed",
    "evicted",
    "lost",
]
Backend = Literal["fncall", "container", "microvm", "vm"]
Driver = Literal["oci", "docker", "firecracker", "qemu"]
Qos = Literal["latency-sensitive", "best-effort"]
EntryType = Literal["file", "folder", "symlink", "other"]
Permission = Literal["read", "run", "images", "delegate", "audit", "monitor", "operate", "admin"]
Json: TypeAlias = "bool | int | float | str | Sequence[Json] | Mapping[str, Json] | None"


class NetworkRules(TypedDict, total=False):
    """Whatever these do not name stays closed."""

    services: Mapping[str, bool]
    """By name, such as pypi, npm or gateway."""
    allow: Sequence[str]
    """Each is [udp://]HOST[:PORT[-PORT]]."""


@dataclass(frozen=True, kw_only=True)
class Usage:
    cpu: float
    memory_mib: float


@dataclass(frozen=True, kw_only=True)
class PauseInfo:
    freed_mib: float
    resident_mib: float
    reason: str | None


@dataclass(frozen=True, kw_only=True)
class SandboxInfo:
    id: str
    state: Literal["starting", "running", "pausing", "paused", "resuming", "stopping", "ended"]
    outcome: Outcome | None
    reason: str | None
    platform_fault: bool
    node: int
    project: str
    job: str
    backend: Backend
    driver: Driver
    image: str
    layers: tuple[str, ...]
    labels: Mapping[str, str]
    cpu: float
    memory_mib: int
    disk_mib: int
    pids: int
    setuid: bool
    tracing: bool
    privileged: bool
    priority: int
    qos: Qos
    network: NetworkRules | None
    protect: tuple[str, ...]
    rollout: str | None
    ttl_s: float
    on_ttl: Literal["end", "pause"]
    idle_ttl_s: float
    created_at_s: float
    expires_at_s: float | None
    ended_at_s: float | None
    usage: Usage | None
    paused_by: Literal["request", "ttl", "platform"] | None
    pause: PauseInfo | None


@dataclass(frozen=True, kw_only=True)
class CommandEnd:
    outcome: Outcome
    """If the sandbox ended under the command, the sandbox's outcome."""
    exit_code: int | None
    """As a shell would give it: 128 and the number for a signal. None if the sandbox ended."""
    signal: str | None
    platform_fault: bool
    duration_s: float
    stalled_s: float = 0
    """Its time in pauses, which `duration_s` and its timeout leave out."""
    untrusted: bool = False
    """In a full VM or a privileged sandbox the task may have forged the result."""
    reason: str | None

    @property
    def ok(self) -> bool:
        """Whether it exited with 0."""
        return self.outcome == "exited" and self.exit_code == 0


@dataclass(frozen=True, kw_only=True)
class CommandSummary:
    id: str
    summary: str
    started_at_s: float
    end: CommandEnd | None


@dataclass(frozen=True, kw_only=True)
class LinkTarget:
    path: str
    type: EntryType | None
    """None if the link is broken."""
    mode: int


@dataclass(frozen=True, kw_only=True)
class FileEntry:
    path: str
    type: EntryType
    mode: int
    bytes: int
    modified_at_s: float
    owner: str
    group: str
    target: LinkTarget | None
    """Where a symlink leads in the end."""
    attributes: Mapping[str, str]


@dataclass(frozen=True, kw_only=True)
class LayerInfo:
    digest: str
    bytes: int


@dataclass(frozen=True, kw_only=True)
class DiskInfo:
    digest: str
    bytes: int
    format: Literal["raw", "qcow2"]
    guest_bytes: int
    firmware: Literal["bios", "uefi"]


@dataclass(frozen=True, kw_only=True)
class ImageInfo:
    name: str
    project: str
    layers: tuple[LayerInfo, ...]
    disk: DiskInfo | None
    env: Mapping[str, str]
    user: str | None
    cwd: str | None
    created_at_s: float
    expires_at_s: float | None


@dataclass(frozen=True, kw_only=True)
class LeaseInfo:
    lease_s: float
    reclaim_after_s: float
    renewed_at_s: float


@dataclass(frozen=True, kw_only=True)
class SandboxCounts:
    running: int
    paused: int


@dataclass(frozen=True, kw_only=True)
class JobInfo:
    name: str
    project: str
    state: Literal["running", "paused", "lapsed", "reclaimed", "removed"]
    lease: LeaseInfo | None
    sandboxes: SandboxCounts


@dataclass(frozen=True, kw_only=True)
class Unchanged:
    sandbox: str
    reason: str


@dataclass(frozen=True, kw_only=True)
class JobChange(JobInfo):
    unchanged: tuple[Unchanged, ...]
    """The sandboxes that stay as they were, and why."""


@dataclass(frozen=True, kw_only=True)
class RolloutSummary:
    name: str
    job: str
    state: Literal["starting", "running", "ended"]
    worker: str | None
    created_at_s: float
    end: CommandEnd | None


@dataclass(frozen=True, kw_only=True)
class KeyInfo:
    id: str
    name: str | None
    project: str
    admin: bool
    permissions: tuple[Permission, ...]
    made_by: str | None
    created_at_s: float
    expires_at_s: float | None


@dataclass(frozen=True, kw_only=True)
class NewKey(KeyInfo):
    secret: str = field(repr=False)
    """It is given this once."""


@dataclass(frozen=True, kw_only=True)
class Amounts:
    """In a quota, None is no limit."""

    cpu: float | None
    memory_mib: int | None
    sandboxes: int | None


@dataclass(frozen=True, kw_only=True)
class ProjectInfo:
    name: str
    quota: Amounts
    effective: Amounts
    """The tightest of its own quota, the policy's, and those of the projects above it."""
    used: Amounts


@dataclass(frozen=True, kw_only=True)
class TrajectoryEntry:
    sandbox: str
    step: int
    at_s: float
    type: str
    data: Mapping[str, Json]
    """The whole entry in the log's own format, as `json.dumps` should export it."""
