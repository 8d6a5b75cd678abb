import asyncio
import contextlib
import http.client
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from dsec import DsecError

CLIENT = Path(__file__).parent.parent
SMALL = {"memory_mib": 32, "disk_mib": 16, "cpu": 0.1}
PATIENCE_S = 60


def variable(name):
    return os.environ.get(f"DSEC_TEST_{name}") or pytest.skip(
        "needs a rig: npx vitest run test/python"
    )


def ask(url, method, path):
    with contextlib.closing(http.client.HTTPConnection(urlsplit(url).netloc)) as connection:
        connection.request(method, path)
        response = connection.getresponse()
        assert response.status == 200
        return response.read()


def have_rig(action, argument=""):
    """Kills or starts the daemon, or kills a sandbox from outside."""
    ask(variable("RIG"), "POST", f"/{action}/{argument}")


@contextlib.contextmanager
def refused(code, match=None, *, is_fault=False, **fields):
    with pytest.raises(DsecError, match=match) as caught:
        yield caught
    error = caught.value
    assert (error.code, error.platform_fault) == (code, is_fault), error
    assert {name: getattr(error, name) for name in fields} == fields


def until(is_so):
    deadline_s = time.monotonic() + PATIENCE_S
    while not (found := is_so()):
        assert time.monotonic() < deadline_s, "it did not come about"
        time.sleep(0.02)
    return found


async def soon(is_so):
    return await asyncio.to_thread(until, is_so)


async def cancel(task):
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


def released_by(path):
    """Shell text that waits for a file."""
    return f"until [ -e {path} ]; do sleep 0.03; done"


def start_python(code, *arguments):
    path = os.pathsep.join([str(CLIENT / "src"), str(CLIENT / "tests")])
    return subprocess.Popen(
        [sys.executable, "-c", textwrap.dedent(code), *arguments],
        env={**os.environ, "PYTHONPATH": path},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def output_of(process):
    """It must end well, and print no warning on its way out."""
    try:
        stdout, stderr = process.communicate(timeout=PATIENCE_S)
    finally:
        process.kill()
    assert (process.returncode, stderr) == (0, "")
    return stdout
