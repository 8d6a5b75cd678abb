from backend_rollout import check_rollout

from dsec import Dsec


def test_a_rollout(dsec, tmp_path):
    assert not check_rollout(dsec, "busybox", "microvm", tmp_path).untrusted


def test_a_pause_and_a_fork(dsec):
    with dsec.create("busybox", backend="microvm", memory_mib=256) as box:
        box.files.write("/tmp/kept", "yes")
        assert box.pause().state == "paused"
        with box.fork(1) as (fork,):
            assert fork.inspect().backend == "microvm"
            assert fork.files.read_text("/tmp/kept") == "yes"


def test_the_gateways_own_heartbeats_outlast_the_clients_patience(url, api_key, monkeypatch):
    monkeypatch.setattr("dsec._http.attempt.SILENCE_S", 10)
    with (
        Dsec(url, api_key=api_key, retry_s=0) as dsec,
        dsec.create("busybox", backend="microvm", memory_mib=256) as box,
    ):
        assert box.run("sleep 15").ok
