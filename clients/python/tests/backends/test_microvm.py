from backend_rollout import check_rollout


def test_a_rollout(dsec, tmp_path):
    assert not check_rollout(dsec, "busybox", "microvm", tmp_path).untrusted


def test_a_pause_and_a_fork(dsec):
    with dsec.create("busybox", backend="microvm", memory_mib=256) as box:
        box.files.write("/tmp/kept", "yes")
        assert box.pause().state == "paused"
        with box.fork(1) as (fork,):
            assert fork.inspect().backend == "microvm"
            assert fork.files.read_text("/tmp/kept") == "yes"
