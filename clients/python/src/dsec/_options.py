"""The keyword arguments of each request. None counts as left out."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Literal, TypeAlias

from typing_extensions import NotRequired, TypedDict

from ._records import Backend, Driver, NetworkRules, Qos
from ._results import OutputChunk

Program: TypeAlias = str | Sequence[str]
"""Text for a shell, or a program and its arguments, which no shell reads."""
Data: TypeAlias = str | bytes | bytearray | memoryview
InlineFiles: TypeAlias = Mapping[str, Data | tuple[Data, int]]
"""By path, the content, or the content and its mode."""
OnOutput: TypeAlias = Callable[[OutputChunk], Awaitable[object] | object]
Signal = Literal[
    "SIGKILL", "SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGSTOP", "SIGCONT"
]
Language = Literal["python", "node", "bash", "sh"]


class TerminalSize(TypedDict):
    cols: int
    rows: int


class _Keyed(TypedDict, total=False):
    key: str | None
    """A repeat with the same key joins the first try, or returns its result."""


class _Place(TypedDict, total=False):
    cwd: str | None
    env: Mapping[str, str] | None
    user: str | None
    """NAME, UID, NAME:GROUP or UID:GID."""


class _Size(TypedDict, total=False):
    layers: Sequence[str] | None
    """More images, stacked in this order."""
    cpu: float | None
    memory_mib: int | None
    disk_mib: int | None


class _Environment(_Place, _Size, total=False):
    queue_s: float | None
    """One try waits for room at most this long."""
    pids: int | None
    secrets: Mapping[str, str] | None
    """As `env`, but no trajectory or snapshot holds them."""
    setuid: bool | None
    tracing: bool | None
    labels: Mapping[str, str] | None
    priority: int | None
    cloud: bool | None
    qos: Qos | None


class _Machine(_Environment, total=False):
    backend: Backend | Driver | None
    privileged: bool | None
    network: NetworkRules | None
    protect: Sequence[str] | None
    ttl_s: float | None
    """It expires this long after it is ready. 0 is never."""
    on_ttl: Literal["end", "pause"] | None


class ForkOptions(_Machine, total=False):
    job: str | None
    idle_ttl_s: float | None
    """It expires after this long with no request and no running command. 0 is never."""


class CreateOptions(ForkOptions, _Keyed, total=False):
    pass


class _Execution(TypedDict, total=False):
    stdin: Data | None
    """All of stdin. Without it, stdin is at its end."""
    timeout_s: float | None
    """Then the command's whole tree is killed, and its outcome is `timeout`. 0 is never."""
    max_output_bytes: int | None
    """Of a longer stream, the first and the last half of this are kept. 1 MiB by default."""
    merge_stderr: bool | None


class CommandOptions(_Keyed, _Place, _Execution, total=False):
    pty: TerminalSize | None
    """Run on a terminal. Its stdin stays open, and all output is stdout."""


class RunOptions(CommandOptions, total=False):
    on_stdout: OnOutput | None
    """Gets every chunk, and the command waits for it. If it raises, the command is killed."""
    on_stderr: OnOutput | None


class StartOptions(CommandOptions, total=False):
    open_stdin: bool | None
    lossless: bool | None
    """Make the command wait for the reader of `output()`, which then misses nothing."""


class CallOptions(_Keyed, _Environment, _Execution, total=False):
    job: str | None
    code: str | None
    """A program's source, in place of a command."""
    language: Language | None
    files: InlineFiles | None


class VerifyOptions(_Keyed, _Place, _Size, _Execution, total=False):
    ignore: Sequence[str] | None
    """Paths whose changes are dropped. `**/NAME` is that name in any folder."""
    files: InlineFiles | None
    """Hidden tests, which win over those in `layers`."""
    backend: Literal["container", "microvm"] | Driver | None
    network: NetworkRules | None


class RolloutOptions(_Machine, _Execution, total=False):
    pass


class _Text(TypedDict):
    type: Literal["text"]
    text: str


class _Keys(TypedDict):
    type: Literal["keys"]
    keys: Sequence[str]


class _Move(TypedDict):
    type: Literal["move"]
    x: int
    y: int


class _Button(TypedDict):
    type: Literal["click", "press", "release"]
    button: NotRequired[Literal["left", "middle", "right"]]


class _Scroll(TypedDict):
    type: Literal["scroll"]
    steps: int


InputAction: TypeAlias = _Text | _Keys | _Move | _Button | _Scroll
