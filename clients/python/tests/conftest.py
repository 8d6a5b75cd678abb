"""test/python/client.test.ts starts real daemons, and names them in DSEC_TEST_ variables."""

import asyncio
import importlib
import inspect
import uuid

import pytest
from support import PATIENCE_S, variable

from dsec import AsyncDsec, Dsec


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    test = pyfuncitem.obj
    if not inspect.iscoroutinefunction(test):
        return None
    arguments = {name: pyfuncitem.funcargs[name] for name in inspect.signature(test).parameters}
    asyncio.run(asyncio.wait_for(test(**arguments), 2 * PATIENCE_S))
    return True


@pytest.fixture(autouse=True)
def no_other_daemon(monkeypatch):
    monkeypatch.setenv("DSEC_URL", "not set by this test")
    monkeypatch.delenv("DSEC_API_KEY", raising=False)
    monkeypatch.delenv("DSEC_CA_FILE", raising=False)


@pytest.fixture(scope="session")
def url():
    return variable("URL")


@pytest.fixture(scope="session")
def api_key():
    return variable("KEY")


@pytest.fixture
def environment(no_other_daemon, monkeypatch, url, api_key):
    """Makes a client without arguments find the test's daemon."""
    monkeypatch.setenv("DSEC_URL", url)
    monkeypatch.setenv("DSEC_API_KEY", api_key)


@pytest.fixture(scope="session")
def dsec(url, api_key):
    with Dsec(url, api_key=api_key) as client:
        yield client


@pytest.fixture(scope="session")
def adsec(url, api_key):
    """Each test has a loop of its own, so this also shows that a client may move among loops."""
    return AsyncDsec(url, api_key=api_key)


@pytest.fixture(scope="session")
def box(dsec):
    """For tests that leave it running."""
    with dsec.create("tiny") as sandbox:
        yield sandbox


@pytest.fixture
def abox(adsec, box):
    return adsec.sandbox(box.id)


@pytest.fixture
def name():
    return f"t{uuid.uuid4().hex[:10]}"


@pytest.fixture(scope="session")
def root_folder(box, tmp_path_factory):
    folder = tmp_path_factory.mktemp("root")
    box.files.download("/bin", folder / "bin")
    return folder


@pytest.fixture
def tenant(dsec, url, name, root_folder):
    """A client of the project `name`, which has the image too. It sends nothing twice."""
    key = dsec.keys.create(name)
    with Dsec(url, api_key=key.secret, retry_s=0) as client:
        client.images.import_files("tiny", root_folder)
        yield client
        client.remove_many(all=True)
    dsec.keys.revoke(key.id)


@pytest.fixture(scope="session")
def mini(tmp_path_factory):
    """mini-swe-agent makes a folder for its settings as it is imported."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MSWEA_GLOBAL_CONFIG_DIR", str(tmp_path_factory.mktemp("mini")))
        patch.setenv("MSWEA_SILENT_STARTUP", "1")
        yield importlib.import_module("minisweagent")
