import asyncio
import contextlib
import time

import aiohttp
import pytest
from support import SMALL, cancel, refused, released_by, soon, until

from dsec import AsyncDsec


def test_options_arrive_in_the_apis_units(dsec, name):
    with dsec.create("tiny", **SMALL, ttl_s=90.5, labels={name: "a&b"}, secrets={"S": "s"}) as box:
        (info,) = dsec.list(labels={name: "a&b"})
        assert (info.id, info.state, info.memory_mib, info.ttl_s) == (box.id, "running", 32, 90.5)
        assert info.created_at_s == pytest.approx(time.time(), abs=600)
        assert box.run("echo $S").stdout == "s\n"
    assert dsec.list(labels={name: True}) == []
    assert [it.outcome for it in dsec.list(labels={name: True}, ended=True)] == ["stopped"]


def test_refuses_bad_creates_and_selectors(dsec):
    with pytest.raises(TypeError, match="did you mean 'memory_mib'"):
        dsec.create("tiny", memoryMiB=64)
    with refused("invalid", "^memory_mib: expected", field="memory_mib"):
        dsec.create("tiny", memory_mib=1)
    with refused("unsupported"):
        dsec.create("tiny", backend="microvm")
    with refused("invalid", field="labels.run"):
        dsec.remove_many(labels={"run": None})
    with refused("invalid"):
        dsec.remove_many(labels={})


def test_a_key_gives_the_same_sandboxes(dsec, name):
    first, again = (dsec.create_many("tiny", 2, **SMALL, key=name, job=name) for _ in range(2))
    assert [it.id for it in first] == [it.id for it in again]
    with refused("conflict"):
        dsec.create_many("tiny", 3, **SMALL, key=name, job=name)
    assert sorted(dsec.remove_many(job=name)) == sorted(it.id for it in first)


def test_create_many_leaves_none_if_a_part_is_refused(dsec, name, monkeypatch, tenant):
    monkeypatch.setattr("dsec._create._SANDBOXES_PER_REQUEST", 2)
    dsec.projects.set(name, sandboxes=3)
    with refused("busy", is_fault=True) as caught:
        tenant.create_many("tiny", 4, **SMALL, queue_s=1)
    assert caught.value.create_id is not None
    assert [it.outcome for it in tenant.list(ended=True)] == ["stopped"] * 2


def test_a_context_removes_it_and_keeps_the_error(dsec):
    with pytest.raises(ZeroDivisionError), dsec.create("tiny", **SMALL) as box:
        _ = 1 / 0
    assert box.inspect().outcome == "stopped"


def test_snapshots_and_forks(dsec, name):
    with dsec.create("tiny", **SMALL, labels={name: ""}, ttl_s=500) as box:
        box.run("echo 1 > /tmp/work; echo 2 > /tmp/answer")
        image = box.snapshot(name, ttl_s=600)
        assert image.expires_at_s == pytest.approx(image.created_at_s + 600, abs=60)
        with box.fork(2, exclude=["/tmp/answer"], memory_mib=40) as forks:
            assert [it.run("ls /tmp").stdout for it in forks] == ["work\n"] * 2
            info = forks[0].inspect()
            assert (info.memory_mib, info.disk_mib, info.ttl_s) == (40, 16, 500)
        assert [it.id for it in dsec.list(labels={name: True})] == [box.id]
    assert not any(it.name.startswith("fork-of") for it in dsec.images.list())


def test_pauses_and_wakes(dsec):
    with dsec.create("tiny", **SMALL) as box:
        assert box.pause().state == "paused"
        assert box.resume().state == "running"
        box.pause()
        assert box.run("true").ok


def test_a_ttl_is_moved_and_may_pause(dsec):
    with dsec.create("tiny", **SMALL, ttl_s=600, on_ttl="pause") as box:
        assert box.set_ttl(1, only_longer=True).expires_at_s > time.time() + 300
        box.set_ttl(0.01)
        assert until(lambda: box.inspect().paused_by) == "ttl"


def test_a_verifier_sees_the_workspace_and_not_the_cheat(dsec):
    with dsec.create("tiny", **SMALL) as box:
        box.run("mkdir /work; echo 5 > /work/sum; touch /work/hook /tmp/cheat")
        result = box.verify(
            "/tests/run",
            workspace="/work",
            ignore=["/work/hook"],
            files={"/tests/run": ("#!/bin/sh\ncat /work/*; ls /tmp", 0o755)},
        )
    assert (result.ok, result.stdout) == (True, "5\n")
    assert [(it.path, it.cause) for it in result.dropped] == [("/work/hook", "ignored")]
    assert dsec.sandbox(result.sandbox).inspect().labels["dsec/verifies"] == box.id


def test_a_function_call(dsec):
    result = dsec.call("tiny", code="cat a -", language="sh", files={"a": b"1"}, stdin="2")
    assert result.stdout == "12"
    assert dsec.call("tiny", ["false"]).exit_code == 1


def test_a_trajectory_holds_rules_and_denials(dsec):
    with dsec.create("tiny", **SMALL, network={}) as box:
        rules = {"services": {"gateway": True}}
        assert box.set_network(rules).network == rules
        box.run("nslookup -type=a denied.invalid")
        event = until(box.events)[0]
    assert (event.data["event"], event.data["domain"]) == ("dns-denied", "denied.invalid")
    types = [it.type for it in box.trajectory(from_step=1) if it.type != "event"]
    assert types == ["network", "command", "result", "ended"]


async def test_reaches_a_service(adsec):
    async with await adsec.create("tiny", **SMALL) as box:
        with refused("port-closed"):
            await box.fetch(80)
        echo = """#!/bin/sh
            printf 'X-Seen: %s\\r\\n\\r\\n' $HTTP_X_A$HTTP_X_DSEC_KEY
            echo $QUERY_STRING; head -c $CONTENT_LENGTH"""
        await box.files.write("/www/cgi-bin/echo", echo, mode=0o755)
        await box.files.write("/www/cgi-bin/never", f"#!/bin/sh\n{released_by('/no')}", mode=0o755)
        await box.files.write("/www/index.html", "home")
        await box.run("httpd -h /www")

        assert (await box.fetch(80, "/../../../index.html")).text == "home"
        assert (await box.fetch(80, "/missing")).status == 404
        echoed = await box.fetch(
            80, "/cgi-bin/echo?a=1", method="POST", headers={"X-A": "b"}, body="sent"
        )
        assert (echoed.text, echoed.headers["x-seen"]) == ("a=1\nsent", "b")
        with refused("port-closed", "no whole answer"):
            await box.fetch(80, "/cgi-bin/never", timeout_s=0.1)
        with refused("invalid", field="headers"):
            await box.fetch(80, headers={"a": "b\r\nc: d"})

        endpoint = box.endpoint(80)
        async with aiohttp.request("GET", endpoint.url, headers=endpoint.headers) as response:
            assert await response.text() == "home"


async def test_a_removal_goes_on_when_its_caller_is_cancelled(url, api_key, dsec):
    async with AsyncDsec(url, api_key=api_key) as client:
        box = await client.create("tiny", **SMALL)
        removing = asyncio.create_task(box.remove())
        await asyncio.sleep(0)
        await cancel(removing)
    assert dsec.sandbox(box.id).inspect().outcome == "stopped"
    with refused("invalid", "closed"):
        await box.inspect()


@pytest.mark.parametrize("closes", [True, False])
def test_an_error_that_ends_a_gather_early_leaves_no_sandbox(url, api_key, dsec, name, closes):
    holding = []

    async def rollout(client, is_removing):
        async with await client.create("tiny", **SMALL, job=name) as box:
            holding.append(box)
            if not is_removing:
                await box.run("sleep 999")
            await failing.wait()

    async def fail():
        await soon(lambda: len(holding) == 3)
        failing.set()
        raise ZeroDivisionError

    async def main():
        client = AsyncDsec(url, api_key=api_key)
        async with client if closes else contextlib.nullcontext():
            await asyncio.gather(fail(), *(rollout(client, it == 0) for it in range(3)))

    failing = asyncio.Event()
    with pytest.raises(ZeroDivisionError):
        asyncio.run(main())
    assert [it.outcome for it in dsec.list(job=name, ended=True)] == ["stopped"] * 3


def test_the_end_of_a_loop_waits_for_a_removal_that_has_not_been_sent(adsec, dsec):
    async def main():
        removals.append(asyncio.create_task(adsec.sandbox(box.id).remove()))

    box, removals = dsec.create("tiny", **SMALL), []
    asyncio.run(main())
    assert (removals[0].cancelled(), box.inspect().outcome) == (True, "stopped")
