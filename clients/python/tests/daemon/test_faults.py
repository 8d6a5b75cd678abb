import asyncio
import os
import pickle
import resource
import time

import pytest
from relay import Relay
from support import SMALL, cancel, have_rig, refused, released_by, soon

from dsec import AsyncDsec, PlatformFault


@pytest.fixture
def relay(url, api_key):
    return Relay(url, api_key)


async def test_rollouts_outlive_a_sigkill_of_the_daemon(adsec):
    async with await adsec.create("tiny", **SMALL) as box:
        script = f"echo once >> /tmp/runs; {released_by('/tmp/go')}; cat /tmp/runs"
        running = asyncio.create_task(box.run(script))
        cat = await box.start("cat", open_stdin=True)
        chunks = cat.output()
        await cat.write("before")
        assert (await anext(chunks)).text == "before"
        await box.run(released_by("/tmp/runs"))

        await asyncio.to_thread(have_rig, "kill")
        meanwhile = asyncio.gather(
            cat.write("after"), box.files.write("/tmp/go", ""), adsec.call("tiny", "echo called")
        )
        await asyncio.to_thread(have_rig, "start")

        assert (await meanwhile)[2].stdout == "called\n"
        await cat.close_stdin()
        assert [it.text async for it in chunks] == ["after"]
        assert (await running).stdout == "once\n"


async def test_a_lost_sandbox_never_gives_a_result(adsec):
    async with await adsec.create("tiny", **SMALL) as box:
        command = await box.start("sleep 999")
        await asyncio.to_thread(have_rig, "lose", box.id)
        with refused("ended", is_fault=True, outcome="lost") as caught:
            await command.wait()
        with refused("ended", is_fault=True, outcome="lost"):
            _ = [it async for it in command.output()]
        with refused("ended", is_fault=True, outcome="lost"):
            await box.run("true")
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), copy.result.id, str(copy)) == (PlatformFault, command.id, str(caught.value))


async def test_nothing_is_done_twice_when_answers_are_lost(relay, name):
    async with relay, relay.client() as dsec:
        for text in ("POST /v1/sandboxes ", "/commands?", "/stdin", "/snapshots", "DELETE /v1/im"):
            relay.cut_answer(text)
        async with await dsec.create("tiny", **SMALL, job=name) as box:
            cat = await box.start("cat", open_stdin=True)
            await cat.write("once")
            await cat.close_stdin()
            assert (await cat.wait()).stdout == "once"
            await dsec.images.remove((await box.snapshot(name)).name)
            assert (len(await box.commands()), len(await dsec.list(job=name))) == (1, 1)
        assert relay.faults == []


async def test_what_is_unsafe_to_repeat_is_sent_once(relay, box, name):
    async with relay, relay.client() as dsec:
        relay.cut_answer("POST /v1/keys")
        relay.cut_answer("PUT")
        with refused("unreachable", is_fault=True):
            await dsec.keys.create(name)
        with refused("unreachable", is_fault=True):
            await dsec.sandbox(box.id).files.write(f"/tmp/{name}", iter([b"stream"]))
    assert len(relay.requests) == 2


async def test_streams_resume_where_they_broke(relay, box, name):
    data = os.urandom(600_000)
    box.files.write(f"/tmp/{name}", data)
    async with relay, relay.client() as dsec:
        far = dsec.sandbox(box.id)
        for text in ("/file?", "/output?"):
            relay.cut_answer(text, after_bytes=400_000)
        assert b"".join([it async for it in far.files.read_stream(f"/tmp/{name}")]) == data
        command = await far.start(["cat", f"/tmp/{name}"])
        assert b"".join([it.data async for it in command.output()]) == data
        whole = [it async for it in far.trajectory()]
        relay.cut_answer("/trajectory?", after_bytes=600_000)
        assert [it async for it in far.trajectory()][: len(whole)] == whole
        assert relay.faults == []
        assert relay.count("/trajectory?") == 3


async def test_a_file_that_changed_during_a_break_is_not_spliced(relay, box, name):
    box.files.write(f"/tmp/{name}", bytes(600_000))
    async with relay, relay.client() as dsec:
        relay.cut_answer("/file?", after_bytes=400_000)
        chunks = dsec.sandbox(box.id).files.read_stream(f"/tmp/{name}")
        await anext(chunks)
        box.files.write(f"/tmp/{name}", b"1" * 600_000)
        with refused("conflict", "changed"):
            _ = [it async for it in chunks]


async def test_heartbeats_tell_a_long_wait_from_a_dead_gateway(relay, monkeypatch):
    monkeypatch.setattr("dsec._http.attempt.SILENCE_S", 0.4)
    async with relay, relay.client(retry_s=0) as dsec:
        relay.delay_answer("/keys/self", heartbeats=12)
        assert (await dsec.keys.current()).admin
        relay.hold_answer("/keys/self", heartbeats=2)
        with refused("unreachable", "silent for 0.4 s", is_fault=True):
            await dsec.keys.current()


async def test_a_trainer_that_blocks_its_loop_blames_no_gateway(relay, monkeypatch):
    monkeypatch.setattr("dsec._http.attempt.SILENCE_S", 0.4)
    async with relay, relay.client(retry_s=0) as dsec:
        relay.delay_answer("/keys/self", heartbeats=2)
        asking = asyncio.create_task(dsec.keys.current())
        await relay.has_struck.wait()
        time.sleep(0.5)
        assert (await asking).admin


async def test_waits_as_long_as_a_balancer_asks_and_then_gives_up(relay):
    async with relay, relay.client(retry_s=30) as dsec:
        relay.answer_as_balancer("/keys/self", "502 Bad Gateway")
        relay.answer_as_balancer("/keys/self", "429 Busy\r\nRetry-After: 0.2")
        began_s = time.monotonic()
        assert (await dsec.keys.current()).admin
        assert time.monotonic() - began_s >= 0.2
        relay.answer_as_balancer("/keys/self", "429 Busy\r\nRetry-After: 31")
        with refused("busy", is_fault=True, retry_after_s=31):
            await dsec.keys.current()
    assert len(relay.requests) == 4


async def test_follows_a_request_that_another_gateway_has_served(relay, url):
    async with relay, relay.client(url, retry_s=0) as dsec:
        relay.answer_as_balancer("/keys/self", "503 Unavailable")
        for _ in range(2):
            assert (await dsec.keys.current()).admin
    assert len(relay.requests) == 1


async def test_a_cancelled_create_removes_what_it_has_made(relay, name):
    async with relay, relay.client() as dsec:
        relay.hold_answer("POST /v1/sandboxes ")
        creating = asyncio.create_task(dsec.create_many("tiny", 2, **SMALL, job=name))
        await relay.has_struck.wait()
        await cancel(creating)
        await dsec.close()
        async with relay.client() as other:
            assert [it.outcome for it in await other.list(job=name, ended=True)] == ["stopped"] * 2


async def test_a_cancelled_create_spares_another_requests_sandbox(relay, name):
    async with relay, relay.client() as dsec, await dsec.create("tiny", key=name) as box:
        relay.hold_answer("POST /v1/sandboxes ")
        creating = asyncio.create_task(dsec.create("tiny", **SMALL, key=name))
        await relay.has_struck.wait()
        await cancel(creating)
        assert (await box.inspect()).state == "running"


async def test_a_kill_that_overtakes_its_command_is_sent_again(relay, box, name):
    async with relay, relay.client() as dsec:
        relay.delay_request("/commands?", lambda: soon(lambda: relay.count("/kill") >= 2))
        running = asyncio.create_task(dsec.sandbox(box.id).run("sleep 999", key=name))
        await relay.has_struck.wait()
        await cancel(running)
    assert box.command(name).wait().signal == "SIGKILL"


async def test_more_commands_than_connections_run_at_once(relay, box, name, monkeypatch):
    monkeypatch.setattr("dsec._http.pool._CROWDED_POLL_MS", 20)
    count = 12
    # None ends before all have started.
    script = f"echo >> /tmp/{name}; until [ $(wc -l < /tmp/{name}) = {count} ]; do sleep 0.1; done"
    async with relay, relay.client(max_connections=4) as dsec:
        results = await asyncio.gather(*(dsec.sandbox(box.id).run(script) for _ in range(count)))
    assert all(it.ok for it in results)
    assert relay.most_connections == 4


async def test_waiting_creates_do_not_starve_the_rollouts_before_them(dsec, url, name, tenant):
    dsec.projects.set(name, sandboxes=2)
    secret = dsec.keys.create(name).secret

    async def rollout():
        async with await client.create("tiny", **SMALL) as box:
            return (await box.run("true")).ok

    async with AsyncDsec(url, api_key=secret, max_connections=4, retry_s=0) as client:
        assert await asyncio.gather(*(rollout() for _ in range(7))) == [True] * 7


async def test_says_when_the_process_has_no_file_left_for_a_connection(url, api_key):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    async with AsyncDsec(url, api_key=api_key, retry_s=0, max_connections=4) as dsec:
        resource.setrlimit(resource.RLIMIT_NOFILE, (3, limits[1]))
        try:
            with refused("unreachable", "ulimit -n", is_fault=True):
                await dsec.list()
        finally:
            resource.setrlimit(resource.RLIMIT_NOFILE, limits)
