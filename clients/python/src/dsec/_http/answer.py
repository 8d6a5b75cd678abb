"""Reading a gateway's answer, without ever waiting for one that has gone silent."""

import contextlib
import math
import re
from collections.abc import AsyncIterator

import aiohttp

from .._errors import DsecError, ErrorCode, PlatformFault, unreachable
from .._wire import Wire, parse_json, python_name
from .watch import Watch

# A task can make a file endless, and must not take its trainer's memory with it.
_MAX_BODY_MIB = 256
# An outcome that a later gateway adds is not scored either.
_TASK_OUTCOMES = ("exited", "signalled", "timeout", "oom", "crashed", "stopped", "expired")
# What a load balancer answers for a gateway that is restarting.
_CODES_OF_OTHERS: dict[int, ErrorCode] = {
    429: "busy",
    502: "unavailable",
    503: "unavailable",
    504: "unavailable",
}


def describe_failure(error: BaseException, watch: Watch) -> str:
    if watch.is_silent:
        return f"silent for {watch.patience_s:g} s"
    return str(error) or type(error).__name__


class Answer:
    """Its head has come. Leaving it as a context ends the try, whatever is still unread."""

    def __init__(self, response: aiohttp.ClientResponse, watch: Watch) -> None:
        self.status = response.status
        self.headers = response.headers
        self.watch = watch
        self._response = response
        watch.is_waiting = False

    def __enter__(self) -> "Answer":
        return self

    def __exit__(self, *_: object) -> None:
        if not self._response.content.is_eof():
            self.watch.hang_up()
        self.watch.end()
        self._response.release()

    async def chunk(self) -> bytes:
        """Empty at the end. Time that the reader takes between calls is no silence."""
        self.watch.is_waiting = True
        try:
            return await self._response.content.readany()
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            cause = describe_failure(error, self.watch)
            raise unreachable(f"the gateway's answer broke off ({cause})") from error
        finally:
            self.watch.is_waiting = False

    async def read(self) -> bytes:
        chunks = []
        size_bytes = 0
        while chunk := await self.chunk():
            chunks.append(chunk)
            size_bytes += len(chunk)
            if size_bytes > _MAX_BODY_MIB * 2**20:
                raise DsecError("too-large", f"it has over {_MAX_BODY_MIB} MiB; stream it instead")
        return b"".join(chunks)

    async def json(self) -> Wire:
        return parse_json(await self.read())

    async def json_lines(self) -> AsyncIterator[Wire]:
        partial: list[bytes] = []
        while chunk := await self.chunk():
            *ends, rest = chunk.split(b"\n")
            for end in ends:
                line = b"".join([*partial, end])
                partial.clear()
                if line:
                    yield parse_json(line)
            partial.append(rest)

    async def error(self) -> DsecError:
        body = await self.read()
        retry_after_s = None
        with contextlib.suppress(ValueError):
            seconds = float(self.headers.get("retry-after", ""))
            retry_after_s = seconds if 0 <= seconds < math.inf else None
        with contextlib.suppress(DsecError):
            problem = parse_json(body)
            if isinstance(problem.get("code"), str) and isinstance(problem.get("message"), str):
                return _error_of(problem, self.status, retry_after_s)
        return PlatformFault(
            _CODES_OF_OTHERS.get(self.status, "internal"),
            f"HTTP {self.status} from something other than a dsec gateway; check the URL",
            retry_after_s=retry_after_s,
        )


def _error_of(problem: Wire, status: int, retry_after_s: float | None) -> DsecError:
    code, message = problem["code"], problem["message"]
    field, outcome = problem.get("field"), problem.get("outcome")
    if field is not None:
        option = re.split(r"[.\[]", field)[0]
        ours = python_name(option) + field[len(option) :]
        if message.startswith(f"{field}:"):
            unit = ", in ms" if option.endswith("Ms") else ""
            message = ours + unit + message[len(field) :]
        field = ours
    if outcome is None:
        is_fault = status == 429 or (status >= 500 and code != "port-closed")
    else:
        is_fault = outcome not in _TASK_OUTCOMES
    return (PlatformFault if is_fault else DsecError)(
        code,
        message,
        field=field,
        outcome=outcome,
        create_id=problem.get("createId"),
        retry_after_s=retry_after_s,
    )
