"""Only mypy reads this. It holds what a user's checker sees: a needless `ignore` is an error."""

from collections.abc import AsyncIterator, Iterator

from typing_extensions import assert_type

from dsec import AsyncDsec, AsyncSandbox, Command, CommandResult, Dsec, Sandbox
from dsec.types import CreateOptions, OutputChunk, SandboxInfo


def blocking(dsec: Dsec, options: CreateOptions) -> None:
    with dsec.create("tiny", **options) as box:
        assert_type(box, Sandbox)
        assert_type(box.run("true", timeout_s=1, on_stdout=print), CommandResult)
        assert_type(box.shell().start("cat"), Command)
        assert_type(box.command("a").output(stdout=1), Iterator[OutputChunk])
        assert_type(box.fork(2)[0].files.read("a"), bytes)
        assert_type(dsec.list(labels={"a": True}), list[SandboxInfo])
        box.run("true", timeout=1)  # type: ignore[call-arg]
        box.run("true", timeout_s="1")  # type: ignore[arg-type]
        dsec.create("tiny", backend="jail")  # type: ignore[arg-type]
        box.run("true").exit_code = 0  # type: ignore[misc]
        _ = box.run("true").outcome == "timed-out"  # type: ignore[comparison-overlap]


async def awaiting(dsec: AsyncDsec) -> None:
    async with await dsec.create_many("tiny", 2) as boxes:
        assert_type(boxes[0], AsyncSandbox)
        assert_type(boxes[0].command("a").output(), AsyncIterator[OutputChunk])
        await boxes[0].start("cat", on_stdout=print)  # type: ignore[call-arg]
