import inspect
import os
import socket
import subprocess
import sys

import pytest
from flit_core import buildapi
from support import CLIENT, refused

import dsec
from dsec import Dsec, _settings, _sync
from dsec._blocking import Facade
from dsec._http.answer import _error_of
from dsec._records import CommandSummary
from dsec._wire import decode


def test_the_wheel_holds_the_typed_package_and_imports_without_its_extra(tmp_path, monkeypatch):
    monkeypatch.chdir(CLIENT)
    wheel = tmp_path / buildapi.build_wheel(str(tmp_path))
    assert wheel.name == f"dsec_client-{dsec.__version__}-py3-none-any.whl"
    uv = next(CLIENT.glob("../../build/python/uv-*/bin/uv"), None) or pytest.skip("needs uv")
    flags = ["--offline", "--no-cache", "--no-deps", "--python", sys.executable]
    subprocess.run([uv, "pip", "install", *flags, "--target", tmp_path / "site", wheel], check=True)
    assert (tmp_path / "site/dsec/py.typed").exists()
    code = """
import importlib.metadata, sys, dsec, dsec.types
assert not {"minisweagent", "pydantic"} & set(sys.modules)
print(dsec.__file__, importlib.metadata.version("dsec-client"))"""
    env = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
    said = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=env, text=True)
    assert said == f"{tmp_path}/site/dsec/__init__.py {dsec.__version__}\n"


@pytest.mark.parametrize("facade", Facade.__subclasses__())
def test_the_blocking_api_has_every_member_of_the_async_one(facade):
    def members(kind):
        public = {name: it for name, it in vars(kind).items() if not name.startswith("_")}
        return {
            # The name is that of the method which it runs.
            name: (it.__name__, inspect.signature(it).parameters) if callable(it) else None
            for name, it in public.items()
        }

    assert members(facade) == members(getattr(_sync, f"Async{facade.__name__}"))


def test_both_clients_take_the_same_settings():
    assert inspect.signature(Dsec) == inspect.signature(dsec.AsyncDsec)


def test_a_later_gateway_breaks_nothing_and_its_new_outcomes_are_not_scored():
    end = {"outcome": "new", "platformFault": False, "durationMs": 1500, "added": 1}
    summary = decode(
        CommandSummary, {"id": "a", "summary": "", "startedAtMs": 0, "end": end, "b": 2}
    )
    assert (summary.end.outcome, summary.end.duration_s, summary.end.ok) == ("new", 1.5, False)
    assert _error_of({"code": "ended", "message": "", "outcome": "new"}, 410, None).platform_fault
    assert not _error_of({"code": "new", "message": ""}, 418, None).platform_fault


def test_the_local_daemons_key_goes_to_no_other_address(monkeypatch, tmp_path):
    def found(**given):
        settings = Dsec(**given)._core._transport.settings
        return settings.urls, settings.api_key

    monkeypatch.delenv("DSEC_URL")
    monkeypatch.setattr(_settings, "_data_folder", lambda: tmp_path)
    text = "export DSEC_URL=http://127.0.0.1:9\nexport DSEC_API_KEY='it'\\''s=#'\n"
    (tmp_path / "client.env").write_text(text)
    assert found() == (("http://127.0.0.1:9",), "it's=#")
    assert found(url="http://a/x/, https://b") == (("http://a/x", "https://b"), None)


@pytest.mark.parametrize(
    ("field", "value"),
    [
        *[("url", it) for it in ("localhost:7420", "", [], "http://a:port")],
        *[("api_key", "a\nb"), ("ca_file", "/missing"), ("ca_file", __file__)],
        *[("retry_s", float("nan")), ("max_connections", 0)],
    ],
)
def test_names_a_bad_setting(field, value):
    with refused("invalid", field=field):
        Dsec(**{"url": "http://127.0.0.1:9", field: value})


def test_a_client_that_has_never_reached_a_gateway_fails_at_once():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        client = Dsec(f"http://127.0.0.1:{deaf.getsockname()[1]}", retry_s=float("inf"))
        with refused("unreachable", "start one with `dsec up`", is_fault=True):
            client.list()
