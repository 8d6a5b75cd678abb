"""The stock Python SDK against the gateway that the E2B_* variables name. e2b.test.ts runs it."""

import asyncio
import os
import time
import uuid

import pytest
from e2b import (
    AsyncSandbox,
    CommandExitException,
    NotFoundException,
    PtySize,
    Sandbox,
    SandboxQuery,
    Template,
    TimeoutException,
)

assert os.environ["E2B_API_URL"].startswith("http://127.0.0.1:")
assert os.environ["E2B_SANDBOX_URL"] == os.environ["E2B_API_URL"]


@pytest.fixture
def box():
    with Sandbox.create("busybox", envs={"A": "1"}) as made:
        yield made


def test_lifecycle():
    metadata = {"run": f"{uuid.uuid4()} 100% &=é", "image": "busybox"}
    box = Sandbox.create(metadata=metadata, timeout=600)
    [listed] = Sandbox.list(SandboxQuery(metadata=metadata)).next_items()
    assert (listed.sandbox_id, listed.metadata) == (box.sandbox_id, metadata)
    box.set_timeout(6000)
    assert 5000 < (box.get_info().end_at - listed.end_at).total_seconds() < 6000
    box.files.write("/kept", "text")
    box.beta_pause()
    assert (box.get_info().state, box.is_running()) == ("paused", False)
    assert Sandbox.connect(box.sandbox_id).files.read("/kept") == "text"
    assert [Sandbox.kill(box.sandbox_id) for _ in range(2)] == [True, False]


def test_commands(box):
    with pytest.raises(CommandExitException) as failure:
        box.commands.run("echo $A $USER; echo err >&2; exit 3", user="worker")
    failed = failure.value
    assert (failed.exit_code, failed.stdout, failed.stderr) == (3, "1 worker\n", "err\n")
    with pytest.raises(TimeoutException):
        box.commands.run("sleep 60", timeout=0.3)
    reader = box.commands.run("read line; echo $$ $line", background=True, stdin=True)
    assert reader.pid in [process.pid for process in box.commands.list()]
    box.commands.send_stdin(reader.pid, "typed\n")
    assert reader.wait().stdout == f"{reader.pid} typed\n"


def test_terminal(box):
    terminal = box.pty.create(PtySize(rows=24, cols=80))
    box.pty.resize(terminal.pid, PtySize(rows=31, cols=101))
    box.pty.send_stdin(terminal.pid, b"stty size; exit\n")
    screen = []
    assert terminal.wait(on_pty=screen.append).exit_code == 0
    assert b"31 101" in b"".join(screen)


def test_files(box):
    data = os.urandom(2_000_000)
    box.files.write("/app/é.bin", data, user="worker")
    assert box.files.read("/app/é.bin", format="bytes") == data
    watch = box.files.watch_dir("/app")
    box.files.write("/app/é.bin", "shorter")
    box.files.rename("/app/é.bin", "/app/moved")
    seen = [(event.type.value, event.name) for event in watch.get_new_events()]
    assert seen == [
        ("chmod", "é.bin"),
        ("write", "é.bin"),
        ("rename", "é.bin"),
        ("create", "moved"),
    ]
    assert watch.get_new_events() == []
    watch.stop()
    assert [(entry.name, entry.size) for entry in box.files.list("/app")] == [("moved", 7)]
    with pytest.raises(NotFoundException):
        box.files.read("/absent")


def test_async_client():
    async def rollout(number):
        async with await AsyncSandbox.create("busybox") as box:
            events = []
            watch = await box.files.watch_dir("/tmp", events.append)
            await box.files.write("/tmp/n", str(number))
            output = (await box.commands.run("echo $(($(cat /tmp/n) * 2))")).stdout
            until = time.monotonic() + 20
            while not events and time.monotonic() < until:
                await asyncio.sleep(0.01)
            await watch.stop()
            return int(output), events[0].name

    async def several():
        return await asyncio.gather(*map(rollout, range(4)))

    assert asyncio.run(several()) == [(0, "n"), (2, "n"), (4, "n"), (6, "n")]


def test_template_from_dockerfile(tmp_path):
    alias = f"built-{uuid.uuid4()}"
    (tmp_path / "mark").write_text(alias)
    dockerfile = "FROM busybox\nWORKDIR /app\nCOPY mark .\nRUN cp mark copied\n"
    recipe = Template(file_context_path=tmp_path).from_dockerfile(dockerfile)
    Template.build(recipe, alias=alias, cpu_count=1, memory_mb=128)
    with Sandbox.create(alias) as box:
        assert box.commands.run("id -un; cat /app/copied").stdout == f"user\n{alias}"


@pytest.mark.skipif(not hasattr(Sandbox, "create_snapshot"), reason="this SDK has no snapshots")
def test_snapshot(box):
    box.files.write("/kept", "text")
    snapshot_id = box.create_snapshot().snapshot_id
    with Sandbox.create(snapshot_id) as copy:
        assert copy.commands.run("cat /kept; echo $A").stdout == "text1\n"
    assert [Sandbox.delete_snapshot(snapshot_id) for _ in range(2)] == [True, False]
