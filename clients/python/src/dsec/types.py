"""For annotations. Later releases may add fields to these, and values to the literals."""

from ._errors import ErrorCode
from ._options import CreateOptions, InputAction, RunOptions
from ._ports import Endpoint, PortResponse
from ._records import (
    CommandSummary,
    FileEntry,
    ImageInfo,
    JobChange,
    JobInfo,
    KeyInfo,
    NetworkRules,
    NewKey,
    Outcome,
    ProjectInfo,
    RolloutSummary,
    SandboxInfo,
    TrajectoryEntry,
)
from ._results import OutputChunk, RolloutResult, Verification

__all__ = [
    "CommandSummary",
    "CreateOptions",
    "Endpoint",
    "ErrorCode",
    "FileEntry",
    "ImageInfo",
    "InputAction",
    "JobChange",
    "JobInfo",
    "KeyInfo",
    "NetworkRules",
    "NewKey",
    "Outcome",
    "OutputChunk",
    "PortResponse",
    "ProjectInfo",
    "RolloutResult",
    "RolloutSummary",
    "RunOptions",
    "SandboxInfo",
    "TrajectoryEntry",
    "Verification",
]
