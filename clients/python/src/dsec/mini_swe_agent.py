"""An environment for mini-swe-agent, to use in place of its Docker one.

In its configuration: `environment_class: dsec.mini_swe_agent.DsecEnvironment`.
"""

import atexit
import logging
import os
import re
import weakref
from collections.abc import Mapping
from functools import cache
from typing import Any

from minisweagent.exceptions import Submitted
from minisweagent.utils.serialize import recursive_merge
from pydantic import BaseModel, ConfigDict, JsonValue, field_validator

from ._background import do_before_exit
from ._errors import DsecError
from ._results import CommandResult
from ._sync import Dsec, Sandbox

__all__ = ["DsecEnvironment", "DsecEnvironmentConfig"]

_SUBMISSION_MARK = "COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
# All that a gateway keeps, since a submission is a command's output.
_MAX_OUTPUT_BYTES = 16 * 2**20
# What the model can cause, as by a command with a NUL, or by using up its sandbox's processes.
_CODES_OF_THE_TASK = ("invalid", "too-large", "sandbox-full")
_UNAME_FLAGS = {"system": "s", "node": "n", "release": "r", "version": "v", "machine": "m"}
_SECONDS_BY_UNIT = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86_400}
_OWN_FIELDS = {"cwd": "cwd", "secrets": "forward_env", "ttl_s": "container_timeout"}


def _seconds_in(duration: str) -> float:
    match = re.fullmatch(r"(\d+(?:\.\d+)?)([smhd]?)|infinity", duration)
    if match is None:
        raise ValueError("expected a time as `sleep` takes it, such as 90m")
    return 0 if match[1] is None else float(match[1]) * _SECONDS_BY_UNIT[match[2]]


class DsecEnvironmentConfig(BaseModel):
    """All but `sandbox` are as for Docker."""

    model_config = ConfigDict(extra="forbid")

    image: str
    cwd: str = "/"
    env: dict[str, str] = {}
    forward_env: list[str] = []
    """This process's variables, which the sandbox gets as secrets. `env` wins over them."""
    timeout: float = 30
    """Of each command, in seconds."""
    container_timeout: str = "2h"
    """Then the sandbox expires, also if this process was killed."""
    interpreter: list[str] = ["bash", "-lc"]
    sandbox: dict[str, JsonValue] = {}
    """More options of `Dsec.create`, such as `memory_mib`, `backend`, `network` and `job`."""

    @field_validator("container_timeout")
    @classmethod
    def _check_duration(cls, duration: str) -> str:
        _seconds_in(duration)
        return duration

    @field_validator("sandbox")
    @classmethod
    def _check_options(cls, options: dict[str, JsonValue]) -> dict[str, JsonValue]:
        for option, field in _OWN_FIELDS.items():
            if option in options:
                raise ValueError(f"give `{field}` in place of `sandbox.{option}`")
        return options


@cache
def _shared_client(*_variables: str | None) -> Dsec:
    """One for the environments of a batch, as long as the variables that name it stay."""
    return Dsec()


def _failure(kind: str, text: str, output: str = "") -> dict[str, object]:
    return {
        "output": output,
        "returncode": -1,
        "exception_info": f"The command did not run to its end: {text}",
        "extra": {"exception_type": kind, "exception": text},
    }


def _observe(result: CommandResult, timeout_s: float) -> dict[str, object]:
    """Raises `Submitted` if the command has ended the task."""
    if result.exit_code is None:
        message = f"the sandbox ended under the command, as {result.outcome}"
        raise DsecError("ended", message, outcome=result.outcome)
    # Docker's environment reads in text mode.
    output = re.sub(r"\r\n?", "\n", result.stdout)
    if result.outcome == "timeout":
        return _failure("TimeoutExpired", f"it timed out after {timeout_s:g} seconds", output)
    first, _, submission = output.lstrip().partition("\n")
    if first.strip() == _SUBMISSION_MARK and result.exit_code == 0:
        if result.truncated:
            return _failure("DsecError", f"a submission may have {_MAX_OUTPUT_BYTES} bytes at most")
        extra = {"exit_status": "Submitted", "submission": submission}
        raise Submitted({"role": "exit", "content": submission, "extra": extra})
    note = "The command ran out of memory." if result.outcome == "oom" else ""
    return {"output": output, "returncode": result.exit_code, "exception_info": note}


class DsecEnvironment:
    """Runs each action in one sandbox, which is removed by `cleanup` or with this object.

    A `PlatformFault` is raised out of `agent.run`, so the model never sees it as a failed command.
    """

    _owner_pid: int | None = None

    def __init__(
        self,
        *,
        config_class: type[DsecEnvironmentConfig] = DsecEnvironmentConfig,
        logger: logging.Logger | None = None,
        client: Dsec | None = None,
        **kwargs: object,
    ) -> None:
        self.logger = logger or logging.getLogger("minisweagent.environment")
        self.config = config = config_class.model_validate(kwargs)
        variables = map(os.environ.get, ("DSEC_URL", "DSEC_API_KEY", "DSEC_CA_FILE"))
        options: dict[str, Any] = {
            # A model may think for longer than the gateway lets a sandbox idle.
            "idle_ttl_s": 0,
            **config.sandbox,
            "cwd": config.cwd,
            "ttl_s": _seconds_in(config.container_timeout),
            "secrets": {it: os.environ[it] for it in config.forward_env if it in os.environ},
        }
        self.sandbox: Sandbox = (client or _shared_client(*variables)).create(
            config.image, **options
        )
        """For what follows the agent's run, such as `verify`."""
        self._owner_pid = os.getpid()
        _environments.add(self)
        self.logger.info("Started sandbox %s", self.sandbox.id)
        # As `docker run -w` does.
        self.sandbox.run(["mkdir", "-p", "--", config.cwd], cwd="/", user="0")
        self._uname = self._read_uname()

    def execute(
        self, action: Mapping[str, object], cwd: str = "", *, timeout: float | None = None
    ) -> dict[str, object]:
        timeout_s = timeout or self.config.timeout
        if self._owner_pid is None:
            raise DsecError("ended", "this environment has been cleaned up", outcome="stopped")
        try:
            result = self.sandbox.run(
                [*self.config.interpreter, str(action.get("command", ""))],
                cwd=cwd or self.config.cwd,
                env=self.config.env,
                timeout_s=timeout_s,
                merge_stderr=True,
                max_output_bytes=_MAX_OUTPUT_BYTES,
            )
        except DsecError as error:
            # A closed client is `invalid` too, and no doing of the model's.
            if error.code not in _CODES_OF_THE_TASK or self.sandbox._core._transport.is_closed:
                raise
            return _failure(type(error).__name__, error.message)
        return _observe(result, timeout_s)

    def get_template_vars(self, **kwargs: object) -> dict[str, object]:
        return recursive_merge(self.config.model_dump(), self._uname, kwargs)

    def serialize(self) -> dict[str, object]:
        config = {
            "environment": self.config.model_dump(mode="json"),
            "environment_type": f"{type(self).__module__}.{type(self).__name__}",
        }
        return {"info": {"config": config, "dsec_sandbox": self.sandbox.id}}

    def cleanup(self) -> None:
        """Begins to remove the sandbox. The process waits for that before it exits."""
        # A forked child leaves its parent's sandbox alone.
        if self._owner_pid == os.getpid():
            self._owner_pid = None
            core = self.sandbox._core
            do_before_exit(core._transport.undo(f"remove {core.id}", core._dispose))

    def __del__(self) -> None:
        self.cleanup()

    def _read_uname(self) -> dict[str, str]:
        """Prompts name the system, and choose `sed`'s flags by it. So it must be the sandbox's."""
        script = "; ".join(f"uname -{flag}" for flag in _UNAME_FLAGS.values())
        result = self.sandbox.run(script)
        told = zip(_UNAME_FLAGS, result.stdout.splitlines() if result.ok else [], strict=False)
        return {**dict.fromkeys([*_UNAME_FLAGS, "processor"], ""), "system": "Linux", **dict(told)}


_environments: "weakref.WeakSet[DsecEnvironment]" = weakref.WeakSet()


@atexit.register
def _clean_up_all() -> None:
    for environment in list(_environments):
        environment.cleanup()
