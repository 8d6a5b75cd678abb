import asyncio
import dataclasses
import hashlib
import os
import pickle

import pytest
from backend_rollout import check_rollout
from support import SMALL, cancel, refused, soon


@pytest.mark.parametrize("backend", ["container", "fncall"])
def test_a_rollout(dsec, backend, tmp_path):
    check_rollout(dsec, "tiny", backend, tmp_path)


def test_a_failure_is_a_frozen_result(box):
    result = box.run("echo out; echo err >&2; exit 3")
    assert (result.outcome, result.exit_code, result.ok) == ("exited", 3, False)
    assert (result.stdout, result.stderr, result.platform_fault) == ("out\n", "err\n", False)
    assert pickle.loads(pickle.dumps(result)) == result
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.exit_code = 0


def test_tells_outcomes_apart(dsec):
    with dsec.create("tiny", **{**SMALL, "cpu": 1}) as box:
        late = box.run("sleep 99", timeout_s=0.0001)
        killed = box.run("kill -TERM $$")
        greedy = box.run(["dd", "if=/dev/zero", "of=/dev/null", "bs=100M", "count=1"])
    assert (late.outcome, greedy.outcome) == ("timeout", "oom")
    assert (killed.outcome, killed.signal, killed.exit_code) == ("signalled", "SIGTERM", 143)


def test_text_stays_text(box):
    odd = "a b;$(x) '\"é&?#%2F"
    result = box.run(
        ["sh", "-c", 'echo "$0" "$A" $PWD; id -u', odd],
        env={"A": odd},
        cwd="/tmp",
        user="worker",
        key="a/b?c#%2e",
    )
    assert result.stdout == f"{odd} {odd} /tmp\n1000\n"
    assert box.command("a/b?c#%2e").wait() == result


def test_marks_cut_output_and_keeps_bytes(box):
    result = box.run(r"printf 'ab\377-------------yz'", max_output_bytes=6)
    assert result.stdout == "ab\ufffd\n[... 12 bytes omitted ...]\n-yz"
    assert (result.stdout_bytes, result.stdout_total_bytes) == (b"ab\xff-yz", 18)
    assert result.truncated
    head, tail = box.command(result.id).output()
    assert (head.text, tail.text, tail.offset, tail.skipped_bytes) == ("ab\ufffd", "-yz", 15, 12)


def test_takes_more_stdin_than_a_request_holds(box):
    data = os.urandom(8 * 2**20 + 1)
    assert box.run("md5sum", stdin=data).stdout.split()[0] == hashlib.md5(data).hexdigest()


def test_a_key_runs_once(box, name):
    script = f"echo x >> /tmp/{name}; cat /tmp/{name}"
    assert [box.run(script, key=name).stdout for _ in range(2)] == ["x\n", "x\n"]
    with refused("conflict"):
        box.run("another", key=name)
    assert box.commands()[-1].end.ok


def test_a_character_that_two_chunks_share_comes_whole(box):
    cat = box.start("cat", open_stdin=True)
    chunks = cat.output()
    cat.write(b"a\xc3")
    assert next(chunks).text == "a"
    cat.write(b"\xa9\xc3")
    cat.close_stdin()
    assert [it.text for it in chunks] == ["é", "\ufffd"]
    assert b"".join(it.data for it in cat.output(stdout=2)) == b"\xa9\xc3"


def test_a_terminal_is_resized_and_signalled(box):
    command = box.start("read line; stty size; sleep 99", pty={"cols": 80, "rows": 24})
    command.resize(cols=100, rows=30)
    command.write("\n")
    assert any("30 100" in it.text for it in command.output())
    command.kill("SIGTERM")
    assert command.wait().exit_code == 143


async def test_a_slow_listener_gets_every_byte(abox):
    sizes = []

    async def listen(chunk):
        await asyncio.sleep(0.001)
        sizes.append(len(chunk.data))

    result = await abox.run("head -c 3000000 /dev/zero", on_stdout=listen, max_output_bytes=10)
    assert (sum(sizes), len(result.stdout_bytes)) == (3_000_000, 10)


async def test_a_listener_that_raises_kills_the_command(abox, name):
    with pytest.raises(ZeroDivisionError):
        await abox.run("echo a >&2; sleep 999", on_stderr=lambda _: 1 / 0, key=name)
    assert (await abox.command(name).wait()).signal == "SIGKILL"


async def test_cancelling_a_run_kills_it_but_cancelling_a_wait_does_not(abox, box, name):
    running = asyncio.create_task(abox.run("sleep 999", key=name))
    await soon(lambda: box.commands()[-1].id == name)
    with pytest.raises(asyncio.TimeoutError):
        await asyncio.wait_for(abox.command(name).wait(), 0.05)
    assert box.commands()[-1].end is None
    await cancel(running)
    assert box.commands()[-1].end.signal == "SIGKILL"


async def test_a_command_that_is_cancelled_in_a_shells_queue_does_not_run_on(abox):
    shell = abox.shell()
    first = await shell.start("read line", open_stdin=True)
    queued = asyncio.create_task(shell.run("sleep 999"))
    await asyncio.sleep(0.1)
    queued.cancel()
    await first.close_stdin()
    await cancel(queued)
    assert (await shell.run("echo free")).stdout == "free\n"


def test_refuses_bad_input_by_its_name(box):
    with pytest.raises(
        TypeError, match="'timeout' is not an option here; did you mean 'timeout_s'"
    ):
        box.run("true", timeout=3)
    with pytest.raises(TypeError, match="open_stdin"):
        box.run("cat", open_stdin=True)
    for field, value in {
        "timeout_s": float("nan"),
        "max_output_bytes": 1,
        "stdin": 7,
        "key": "..",
        "env": {"A": object()},
    }.items():
        with refused("invalid", f"^{field}: ", field=field):
            box.run("true", **{field: value})
    with refused("invalid", "^timeout_s, in ms: ", field="timeout_s"):
        box.run("true", timeout_s=1e9)
    with refused("invalid", field="command"):
        box.run(b"true")
