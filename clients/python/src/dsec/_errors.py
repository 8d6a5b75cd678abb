from __future__ import annotations

from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from ._records import Outcome
    from ._results import CommandResult

ErrorCode = Literal[
    "invalid",
    "unauthorized",
    "forbidden",
    "not-found",
    "conflict",
    "ended",
    "too-large",
    "unsupported",
    "sandbox-full",
    "port-closed",
    "busy",
    "internal",
    "unavailable",
    "unreachable",
]


class DsecError(Exception):
    """A request that failed. A command that fails is a result, and not one of these."""

    def __init__(
        self,
        code: ErrorCode,
        message: str,
        *,
        field: str | None = None,
        outcome: Outcome | None = None,
        create_id: str | None = None,
        retry_after_s: float | None = None,
    ) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message
        self.field = field
        """The option at fault, if one is."""
        self.outcome = outcome
        """How the sandbox ended, if the code is `ended`."""
        self.create_id = create_id
        """Of a create that the scheduler has refused. `dsec explain` takes it."""
        self.retry_after_s = retry_after_s

    @property
    def platform_fault(self) -> bool:
        return isinstance(self, PlatformFault)

    def __str__(self) -> str:
        return self.message


class PlatformFault(DsecError):
    """The platform failed the task. Run the episode again; do not score it."""

    result: CommandResult | None = None
    """What there is of the command, if the fault cut one short."""


def invalid(field: str, expected: str) -> DsecError:
    return DsecError("invalid", f"{field}: {expected}", field=field)


def unreachable(message: str) -> PlatformFault:
    return PlatformFault("unreachable", message)
