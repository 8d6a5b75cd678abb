"""The first gateway has TLS, and is the one that the rig kills. So the order of these matters."""

import asyncio

import pytest
from support import SMALL, have_rig, refused, released_by, variable

from dsec import AsyncDsec, Dsec


@pytest.fixture
def urls(url):
    return url.split(",")


def test_says_what_is_wrong_with_tls(urls, api_key):
    secure, plain = urls
    hints = {
        secure: "DSEC_CA_FILE",
        secure.replace("https:", "http:"): "use https://",
        plain.replace("http:", "https:"): "use http://",
    }
    for wrong, hint in hints.items():
        with refused("unreachable", hint, is_fault=True):
            Dsec(wrong, api_key=api_key, retry_s=0).list()


async def test_rollouts_go_on_through_the_second_when_the_first_is_killed(urls, api_key):
    async with AsyncDsec(urls, api_key=api_key, ca_file=variable("CA_FILE")) as dsec:
        dsec._transport.gateways.current = 0
        boxes = await dsec.create_many("busybox", 3, **SMALL, job="failover")
        lease = await dsec.job("failover").lease(lease_s=4)
        script = f"echo once >> /tmp/runs; echo before; {released_by('/tmp/go')}; cat /tmp/runs"
        heard = asyncio.Queue()
        streamed = [
            asyncio.create_task(it.run(script, on_stdout=heard.put_nowait)) for it in boxes[:2]
        ]
        plain = asyncio.create_task(boxes[2].run(script))
        await boxes[2].run(released_by("/tmp/runs"))
        assert [(await heard.get()).text for _ in streamed] == ["before\n"] * 2
        assert boxes[0].endpoint(80).url.startswith(urls[0])

        await asyncio.to_thread(have_rig, "kill")
        renewed_at_s = (await dsec.job("failover").inspect()).lease.renewed_at_s
        for box in boxes:
            await box.files.write("/tmp/go", "")

        results = await asyncio.gather(*streamed, plain)
        assert [it.stdout for it in results] == ["before\nonce\n"] * 3
        assert [heard.get_nowait().text for _ in range(heard.qsize())] == ["once\n"] * 2
        assert boxes[0].endpoint(80).url.startswith(urls[1])
        while (await dsec.job("failover").inspect()).lease.renewed_at_s == renewed_at_s:
            await asyncio.sleep(0.05)
        lease.release()
        await dsec.job("failover").remove()


def test_a_new_client_passes_over_the_dead_one(urls, api_key):
    with Dsec(urls, api_key=api_key) as dsec:
        dsec._core._transport.gateways.current = 0
        assert dsec.call("busybox", "echo hello").stdout == "hello\n"
