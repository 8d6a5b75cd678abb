from backend_rollout import check_rollout
from support import refused, until, variable


def test_a_rollout_on_an_imported_disk(dsec, tmp_path):
    image = dsec.images.import_disk("own", variable("DISK"))
    assert (image.disk.format, image.disk.firmware) == ("raw", "bios")
    assert check_rollout(dsec, "own", "vm", tmp_path).untrusted


def test_the_screen(dsec):
    with dsec.create("busybox", backend="vm") as box:
        before = box.screen.capture()
        assert before.startswith(b"\x89PNG")
        box.screen.send(
            [
                {"type": "move", "x": 5, "y": 5},
                {"type": "click"},
                {"type": "text", "text": "typed"},
                {"type": "keys", "keys": ["enter"]},
            ]
        )
        until(lambda: box.screen.capture() != before)
        with refused("invalid", "no-such-key"):
            box.screen.send([{"type": "keys", "keys": ["no-such-key"]}])
