"""What comes of a command."""

from base64 import b64decode
from dataclasses import dataclass, field
from typing import Literal, TypeVar

from ._errors import PlatformFault
from ._records import CommandEnd
from ._wire import Wire, decode_fields


@dataclass(frozen=True, kw_only=True)
class CommandResult(CommandEnd):
    id: str
    """The command's id, or for a function call or a hosted rollout its sandbox's."""
    stdout: str
    """As UTF-8, with replacement. Where bytes were not kept, a line says how many."""
    stderr: str
    stdout_bytes: bytes = field(repr=False)
    """The bytes that were kept, with nothing added."""
    stderr_bytes: bytes = field(repr=False)
    stdout_total_bytes: int
    """All that the command wrote, kept or not."""
    stderr_total_bytes: int
    truncated: bool
    """Whether either stream lost its middle to `max_output_bytes`."""


@dataclass(frozen=True, kw_only=True)
class Dropped:
    path: str
    cause: Literal["ignored", "tests", "symlink", "special", "not-a-folder"]


@dataclass(frozen=True, kw_only=True)
class Verification(CommandResult):
    sandbox: str | None
    """The verifier's. None if the agent left nothing to verify, and `reason` then says why."""
    dropped: tuple[Dropped, ...]
    """The first 100 changes in the workspace that the verifier did not get."""


@dataclass(frozen=True, kw_only=True)
class RolloutResult(CommandResult):
    sandboxes: tuple[str, ...]
    """The ids of the sandboxes that the worker made, oldest first."""


@dataclass(frozen=True, kw_only=True)
class OutputChunk:
    stream: Literal["stdout", "stderr"]
    offset: int
    """Of the first byte, within its stream."""
    data: bytes
    text: str
    """As UTF-8. A character that two chunks share comes with the second."""
    skipped_bytes: int
    """How many bytes just before this chunk were not kept."""


Result = TypeVar("Result", bound=CommandResult)


def _text_of(kept: bytes, output: Wire) -> str:
    omitted_bytes, at = output["omittedBytes"], output["omittedAt"]
    if omitted_bytes == 0:
        return kept.decode(errors="replace")
    head, tail = kept[:at].decode(errors="replace"), kept[at:].decode(errors="replace")
    line_end = "" if head == "" or head.endswith("\n") else "\n"
    return f"{head}{line_end}[... {omitted_bytes} bytes omitted ...]\n{tail}"


def fault_of(end: CommandEnd) -> PlatformFault:
    why = "" if end.reason is None else f": {end.reason}"
    return PlatformFault(
        "ended" if end.exit_code is None else "internal",
        f"the platform failed the command, whose outcome is {end.outcome}{why}",
        outcome=end.outcome,
    )


def result_of(kind: type[Result], id: str, answer: Wire, **more: object) -> Result:
    """Raises a platform fault, which as a result would pass for a failed task."""
    fields: Wire = {
        **decode_fields(CommandEnd, answer["end"]),
        **more,
        "id": id,
        "truncated": False,
    }
    for stream in ("stdout", "stderr"):
        output = answer[stream]
        kept = b64decode(output["base64"])
        fields[stream] = _text_of(kept, output)
        fields[f"{stream}_bytes"] = kept
        fields[f"{stream}_total_bytes"] = output["totalBytes"]
        fields["truncated"] |= output["omittedBytes"] > 0
    result = kind(**fields)
    if not result.platform_fault:
        return result
    fault = fault_of(result)
    fault.result = result
    raise fault
