"""Archives that only a guest with its kernel in hand could send."""

import io
import os
import tarfile
import threading

import pytest
from support import refused

from dsec._extract import unpack_folder

FILE, FOLDER, SYMLINK, LINK = tarfile.REGTYPE, tarfile.DIRTYPE, tarfile.SYMTYPE, tarfile.LNKTYPE


def unpack(target, *entries):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name, kind, *link in entries:
            header = tarfile.TarInfo(name)
            header.type, header.mode, header.linkname = kind, 0o6755, "".join(link)
            tar.addfile(header)
    unpack_folder(archive, target, threading.Event())


@pytest.fixture
def outside(tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/mine").write_text("mine")
    yield tmp_path / "outside"
    assert os.listdir(tmp_path / "outside") == ["mine"]
    assert (tmp_path / "outside/mine").read_text() == "mine"
    assert (tmp_path / "outside/mine").stat().st_nlink == 1


@pytest.mark.parametrize(
    "entries",
    [
        [("../outside/new", FILE)],
        [("{outside}/new", FILE)],
        [("a", SYMLINK, "{outside}"), ("a/new", FILE)],
        [("a", SYMLINK, "{outside}"), ("a/new", SYMLINK, "x")],
        [("a", SYMLINK, "{outside}/mine"), ("a", FILE)],
        [("a", LINK, "../outside/mine")],
        [("a", FILE), ("a/b", FOLDER)],
        [(".", SYMLINK, "{outside}")],
        [("d/" * 300, FOLDER)],
    ],
)
def test_refuses_and_leaves_nothing(entries, outside, tmp_path):
    filled = [
        [it.format(outside=outside) if isinstance(it, str) else it for it in entry]
        for entry in entries
    ]
    with refused("invalid", "the sandbox sent"):
        unpack(tmp_path / "copy", ("first", FILE), *filled)
    assert os.listdir(tmp_path) == ["outside"]


def test_makes_no_device_no_setuid_file_and_no_link_through_a_symlink(outside, tmp_path):
    unpack(
        tmp_path / "copy",
        *[("run", FILE), ("null", tarfile.CHRTYPE), ("pipe", tarfile.FIFOTYPE)],
        *[("way", SYMLINK, str(outside)), ("stolen", LINK, "way/mine")],
    )
    assert sorted(os.listdir(tmp_path / "copy")) == ["run", "way"]
    assert (tmp_path / "copy/run").stat().st_mode & 0o7777 == 0o755


def test_a_second_download_follows_no_link_of_the_first(outside, tmp_path):
    copy = tmp_path / "copy"
    unpack(copy, ("file", SYMLINK, f"{outside}/mine"), ("folder", SYMLINK, str(outside)))
    unpack(copy, ("file", FILE))
    assert not (copy / "file").is_symlink()
    with refused("invalid", "is not a folder"):
        unpack(copy, ("folder/new", FILE))
