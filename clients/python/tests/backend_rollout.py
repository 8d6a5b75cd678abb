from support import refused


def check_rollout(dsec, image, backend, folder):
    """What every backend must do. Gives the last result."""
    with dsec.create(image, backend=backend, memory_mib=256) as box:
        assert box.inspect().backend == backend
        box.files.write("/tmp/task/add.sh", "echo $(($1 - $2))")
        shell = box.shell()
        shell.run("cd /tmp/task")
        assert shell.run("sed -i 's/-/+/' add.sh").ok
        cat = box.start(["cat"], open_stdin=True)
        cat.write("streamed")
        cat.close_stdin()
        assert "".join(it.text for it in cat.output()) == "streamed"
        assert box.run("sleep 99", timeout_s=0.05).outcome == "timeout"
        box.files.download("/tmp/task", folder / "task")
        assert (folder / "task/add.sh").read_text() == "echo $(($1 + $2))"
        reward = box.run("sh /tmp/task/add.sh 2 3")
        assert reward.stdout == "5\n"
    with refused("ended", outcome="stopped"):
        box.run("true")
    return reward
