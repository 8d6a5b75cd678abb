import io
import os
import tarfile
from pathlib import PurePosixPath

import pytest
from support import SMALL, refused


def test_bytes_text_and_modes(box, name):
    path = f"/tmp/{name}/a b&c=+%20?é"
    box.files.write(path, b"\x00\xff", mode=0o600)
    assert box.files.read(path) == b"\x00\xff"
    assert box.files.read_text(path) == "\x00\ufffd"
    assert box.run(["stat", "-c", "%a", path]).stdout == "600\n"
    with refused("forbidden"):
        box.files.read(path, user="worker")
    with refused("not-found"):
        box.files.read("/missing")
    box.files.write(path, "")
    assert box.files.read(path) == b""


def test_looks_at_and_changes_folders(box, name):
    top = PurePosixPath("/tmp", name)
    box.files.make_folder(top / "a", user="worker")
    box.files.write(top / "file", "four")
    box.files.move(top / "file", top / "a/moved")
    listed = [(it.path, it.type, it.owner) for it in box.files.list(top, depth=2)]
    assert listed == [(f"{top}/a", "folder", "worker"), (f"{top}/a/moved", "file", "root")]
    assert box.files.stat(top / "a/moved").bytes == 4
    assert box.files.stat("/bin/ls").target.path == "/bin/busybox"
    box.files.remove(top)
    assert box.files.stat(top) is None


def test_a_repeated_write_does_not_undo_a_later_step(box, name):
    box.files.write(f"/tmp/{name}", "first", key=name)
    box.files.write(f"/tmp/{name}", "second")
    box.files.write(f"/tmp/{name}", "first", key=name)
    assert box.files.read_text(f"/tmp/{name}") == "second"


async def test_streams_both_ways(abox, box, name):
    data = os.urandom(3_000_000)
    await abox.files.write(f"/tmp/{name}", io.BytesIO(data))
    await abox.files.write(f"/tmp/{name}.2", abox.files.read_stream(f"/tmp/{name}"))
    box.files.write(f"/tmp/{name}.3", box.files.read_stream(f"/tmp/{name}.2"))
    assert await abox.files.read(f"/tmp/{name}.3") == data


def test_a_stream_that_fails_changes_no_file(box, name):
    def parts():
        yield from ("new", b"")
        raise OSError("the source broke")

    box.files.write(f"/tmp/{name}", "old")
    with pytest.raises(OSError, match="the source broke"):
        box.files.write(f"/tmp/{name}", parts())
    assert box.files.read_text(f"/tmp/{name}") == "old"


def test_a_refusal_amid_a_large_upload_is_no_platform_fault(box):
    with refused("forbidden"):
        box.files.write("/root/x/y", bytes(30_000_000), user="worker")


def test_refuses_to_hold_an_endless_file(box, monkeypatch):
    monkeypatch.setattr("dsec._http.answer._MAX_BODY_MIB", 1)
    box.run("truncate -s 50M /tmp/hollow")
    with refused("too-large"):
        box.files.read("/tmp/hollow")


def test_a_folder_goes_up_and_comes_down(box, name, tmp_path):
    source, copy = tmp_path / "source", tmp_path / "new/copy"
    deep = "é" * 100 + "/" + "d" * 200
    (source / deep).mkdir(parents=True)
    (source / "run").write_text("echo ran")
    (source / "run").chmod(0o755)
    (source / "twin").hardlink_to(source / "run")
    (source / "link").symlink_to("/etc/passwd")
    box.files.upload(source, f"/tmp/{name}")
    assert box.run(f"/tmp/{name}/twin").stdout == "ran\n"

    box.files.download(f"/tmp/{name}", copy)
    assert sorted(os.listdir(copy)) == sorted(os.listdir(source))
    assert (copy / deep).is_dir()
    assert (copy / "twin").read_text() == "echo ran"
    assert (copy / "run").stat().st_mode & 0o777 == 0o755
    assert os.readlink(copy / "link") == "/etc/passwd"

    (copy / "mine").touch()
    box.files.write(f"/tmp/{name}/run", "changed")
    box.files.download(f"/tmp/{name}", copy)
    assert set(os.listdir(copy)) == {*os.listdir(source), "mine"}
    assert (copy / "run").read_text() == "changed"


def test_a_file_goes_up_and_comes_down(box, name, tmp_path):
    data = os.urandom(1_000_000)
    (tmp_path / "up").write_bytes(data)
    (tmp_path / "up").chmod(0o700)
    box.files.upload(tmp_path / "up", f"/tmp/{name}")
    box.files.download(f"/tmp/{name}", tmp_path / "down")
    assert (tmp_path / "down").read_bytes() == data
    assert (tmp_path / "down").stat().st_mode & 0o777 == 0o700
    with refused("invalid", field="local_path"):
        box.files.download(f"/tmp/{name}", tmp_path)
    with pytest.raises(FileNotFoundError):
        box.files.upload(tmp_path / "missing", "/tmp/x")
    assert sorted(os.listdir(tmp_path)) == ["down", "up"]


def test_imports_folders_and_tars_as_images(dsec, name, tmp_path):
    folder, tar = tmp_path / "task", tmp_path / "task.tar.gz"
    folder.mkdir()
    long_name = "n" * 150
    (folder / long_name).write_text("42")
    with tarfile.open(tar, "w:gz") as archive:
        archive.add(folder, ".")
    made = [
        dsec.images.import_files(f"{name}/a:1", folder, at="/tmp/a", env={"A": "1"}),
        dsec.images.import_files(f"{name}/b", tar, at="/b"),
        dsec.images.import_files(f"{name}/c", tar),
    ]
    assert dsec.images.inspect(made[0].name) == made[0]
    with dsec.create("tiny", layers=[it.name for it in made], **SMALL) as box:
        result = box.run(f"cat /tmp/a/n* /b/n* /{long_name}; stat -c %a /tmp")
        assert result.stdout == "4242421777\n"
    for image in made:
        dsec.images.remove(image.name)
    assert {it.name for it in dsec.images.list()}.isdisjoint(it.name for it in made)


def test_leaves_other_sources_of_images_to_the_cli(dsec, tmp_path):
    layout = tmp_path / "layout"
    (layout / "blobs").mkdir(parents=True)
    (layout / "oci-layout").touch()
    with tarfile.open(tmp_path / "saved.tar", "w") as archive:
        archive.add(layout, ".")
    for source in ("python:3.12-slim", layout, tmp_path / "saved.tar"):
        with refused("invalid", "dsec image import", field="source"):
            dsec.images.import_files("x", source)
