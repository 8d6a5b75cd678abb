import asyncio

from support import SMALL, refused, until

from dsec import AsyncDsec, Dsec


def test_pauses_resumes_and_removes_a_job(dsec, name):
    job = dsec.job(f"{name}/run 1")
    boxes = dsec.create_many("tiny", 2, **SMALL, job=job.name)
    paused = job.pause()
    assert (paused.state, paused.sandboxes.paused, paused.unchanged) == ("paused", 2, ())
    assert job.resume().sandboxes.running == 2
    assert job.inspect() in dsec.jobs()
    assert job.remove().state == "removed"
    ends = [it.sandbox for it in job.trajectories() if it.type == "ended"]
    assert sorted(ends) == sorted(it.id for it in boxes)


async def test_a_lease_is_renewed_while_the_loop_is_blocked_and_lapses_after(adsec, dsec, name):
    job = dsec.job(name)
    async with await adsec.job(name).lease(lease_s=0.3) as lease:
        taken_at_s = job.inspect().lease.renewed_at_s
        until(lambda: job.inspect().lease.renewed_at_s > taken_at_s + 0.3)
        assert lease.lost is None
    until(lambda: job.inspect().state == "lapsed")
    job.remove()


async def test_a_trainer_that_was_replaced_leaves_the_job_alone(url, api_key, dsec, name):
    async with AsyncDsec(url, api_key=api_key) as old:
        lease = await old.job(name).lease(lease_s=0.4)
        async with await old.create("tiny", **SMALL, job=name) as box:
            with dsec.job(name).lease():
                waiter = asyncio.create_task(lease.wait_lost())
                await asyncio.sleep(0)
                waiter.cancel()
                assert (await lease.wait_lost()).code == lease.lost.code == "conflict"
            for ending in (box.remove, box.pause, old.job(name).remove):
                with refused("conflict", field="holder"):
                    await ending()
        assert (await box.run("true")).ok
        async with await old.job(name).lease():
            assert (await box.remove()).outcome == "stopped"
        await old.job(name).remove()


def test_hosted_rollouts(dsec, name):
    job = dsec.job(name)
    script = """
        wget -qO /dev/null --header "Authorization: Bearer $DSEC_API_KEY" \
            --post-data '{"image": "tiny"}' $DSEC_URL/v1/sandboxes
        echo $DSEC_ROLLOUT $(cat)"""
    job.start_rollout("a", script, image="tiny", stdin="task", **SMALL)
    result = job.rollout("a").wait()
    assert (result.stdout, len(result.sandboxes)) == ("a task\n", 1)
    endless = job.start_rollout("b", ["sleep", "999"], image="tiny", **SMALL)
    endless.cancel()
    assert (endless.wait().outcome, endless.wait().exit_code) == ("stopped", None)
    assert [(it.name, it.state) for it in job.rollouts()] == [("a", "ended"), ("b", "ended")]
    job.remove()


def test_keys_and_projects(dsec, url, name):
    project = f"{name}/agents"
    assert dsec.projects.set(project, cpu=2, memory_mib=64).quota.memory_mib == 64
    quota = dsec.projects.set(project, cpu="none").quota
    assert (quota.cpu, quota.memory_mib) == (None, 64)
    key = dsec.keys.create(project, name="reader", permissions=["read"], ttl_s=600)
    assert key.secret not in repr(key)
    with Dsec(url, api_key=key.secret) as reader:
        assert reader.keys.current().permissions == ("read",)
        assert reader.keys.current() in dsec.keys.list()
        with refused("forbidden"):
            reader.create("tiny")
        dsec.keys.revoke(key.id)
        with refused("unauthorized"):
            reader.list()
    dsec.projects.remove(project)
    assert project not in [it.name for it in dsec.projects.list()]
    with refused("unauthorized", "set DSEC_API_KEY"):
        Dsec(url).list()
