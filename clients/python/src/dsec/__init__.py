"""The Python client of dsec: sandboxes for agentic RL.

`Dsec` blocks and `AsyncDsec` is for asyncio, with the same members. `dsec.types` has the types of
their other results and of their options.
"""

from ._client import AsyncDsec
from ._command import AsyncCommand
from ._errors import DsecError, PlatformFault
from ._job import AsyncJob, AsyncRollout
from ._lease import AsyncLease
from ._results import CommandResult
from ._sandbox import AsyncSandbox, AsyncShell
from ._sync import Command, Dsec, Job, Lease, Rollout, Sandbox, Shell

__version__ = "0.1.0"

__all__ = [
    "AsyncCommand",
    "AsyncDsec",
    "AsyncJob",
    "AsyncLease",
    "AsyncRollout",
    "AsyncSandbox",
    "AsyncShell",
    "Command",
    "CommandResult",
    "Dsec",
    "DsecError",
    "Job",
    "Lease",
    "PlatformFault",
    "Rollout",
    "Sandbox",
    "Shell",
]
