import json
import re
import shutil
import subprocess

import pytest
from support import SMALL, have_rig, output_of, refused, start_python, until

from dsec import PlatformFault

CLASS = "dsec.mini_swe_agent.DsecEnvironment"
MEAN = """total=0
for number in "$@"; do total=$((total + number)); done
echo $((total / ($# + 1)))
"""
TEST = """got=$(sh mean.sh 2 4 6)
[ "$got" = 4 ] || { echo "FAIL: expected 4, got $got" >&2; exit 1; }
echo PASS
"""

pytestmark = pytest.mark.usefixtures("environment", "mini")


def make_environment(**config):
    from minisweagent.environments import get_environment

    return get_environment({"environment_class": CLASS, "image": "tiny", **config})


def make_agent(commands, **more):
    """The agent, its prompts and its environment's settings are mini-swe-agent's defaults."""
    import yaml
    from minisweagent import package_dir
    from minisweagent.agents.default import DefaultAgent
    from minisweagent.models.test_models import DeterministicModel, make_output

    config = yaml.safe_load((package_dir / "config/default.yaml").read_text())
    model = DeterministicModel(
        outputs=[make_output("Next:", [{"command": it}], cost=0) for it in commands],
        observation_template=config["model"]["observation_template"],
    )
    return DefaultAgent(model, make_environment(**config["environment"], **more), **config["agent"])


@pytest.fixture
def task_layers(dsec, name, tmp_path):
    """This machine's git, and a repository with a bug."""
    git = shutil.which("git")
    libraries = re.findall(r"/\S+", subprocess.check_output(["ldd", git], text=True))
    for source, path in [(git, "/bin/git"), *((it, it) for it in libraries)]:
        copy = tmp_path / "tools" / path[1:]
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, copy)
    repository = tmp_path / "repository"
    repository.mkdir()
    (repository / "mean.sh").write_text(MEAN)
    (repository / "test.sh").write_text(TEST)
    for command in ("init -q", "add ."):
        subprocess.run([git, *command.split()], cwd=repository, check=True, capture_output=True)
    return [
        dsec.images.import_files(f"{name}-git", tmp_path / "tools").name,
        dsec.images.import_files(f"{name}-task", repository, at="/testbed").name,
    ]


def test_the_real_agent_loop_fixes_a_bug(task_layers, tmp_path):
    agent = make_agent(
        [
            "sh test.sh",
            "cat mean.sh",
            "sed -i 's/($# + 1)/$#/' mean.sh",
            "sh test.sh",
            "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT && git diff",
        ],
        cwd="/testbed",
        sandbox={"layers": task_layers, "memory_mib": 64},
    )
    box = agent.env.sandbox

    def is_solved():
        return box.verify("sh test.sh", workspace="/testbed/mean.sh").ok

    assert not is_solved()
    end = agent.run("mean.sh gives a mean that is too low.")
    assert end["exit_status"] == "Submitted"
    assert "-echo $((total / ($# + 1)))\n+echo $((total / $#))\n" in end["submission"]
    assert is_solved()

    _task, failing, source, _edit, passing = (
        it["content"] for it in agent.messages if it["role"] == "user"
    )
    assert re.search("<returncode>1<.*FAIL: expected 4, got 3", failing, re.S)
    assert MEAN in source
    assert re.search("<returncode>0<.*PASS", passing, re.S)
    agent.save(tmp_path / "run.json")
    saved = json.loads((tmp_path / "run.json").read_text())["info"]
    assert (saved["config"]["environment_type"], saved["dsec_sandbox"]) == (CLASS, box.id)
    agent.env.cleanup()
    until(lambda: box.inspect().outcome == "stopped")


def test_a_platform_fault_is_raised_and_never_observed():
    agent = make_agent(["echo first", "echo second"], sandbox=SMALL)
    query = agent.model.query

    def lose_before_second(messages):
        if agent.n_calls == 2:
            have_rig("lose", agent.env.sandbox.id)
        return query(messages)

    agent.model.query = lose_before_second
    with pytest.raises(PlatformFault):
        agent.run("anything")
    assert [it["role"] for it in agent.messages[2:]] == ["assistant", "user", "assistant", "exit"]
    assert agent.messages[-1]["extra"]["exit_status"] == "PlatformFault"


def test_keeps_the_contract_of_dockers_environment(monkeypatch):
    monkeypatch.setenv("TOKEN", "hidden-value")
    monkeypatch.setenv("BOTH", "forwarded")
    env = make_environment(
        cwd="/made/now", env={"BOTH": "own"}, forward_env=["TOKEN", "BOTH", "UNSET"], sandbox=SMALL
    )

    def execute(command, *cwd, **options):
        return env.execute({"command": command}, *cwd, **options)

    assert execute(r"echo $PWD $BOTH ${#TOKEN}; printf 'e\r\n' >&2; exit 3") == {
        "output": "/made/now own 12\ne\n",
        "returncode": 3,
        "exception_info": "",
    }
    assert execute("pwd", "/tmp")["output"] == "/tmp\n"
    assert execute("echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT; false")["returncode"] == 1
    late = execute("sleep 99", timeout=0.05)
    assert (late["returncode"], late["extra"]["exception_type"]) == (-1, "TimeoutExpired")
    assert "NUL" in execute("a\0b")["exception_info"]
    variables = env.get_template_vars(more=1)
    assert (variables["node"], variables["timeout"], variables["more"]) == ("sandbox", 30, 1)
    assert "hidden-value" not in repr([env.serialize(), *env.sandbox.trajectory()])
    assert env.sandbox.inspect().ttl_s == 7200
    env.cleanup()
    with refused("ended"):
        execute("true")


def test_refuses_settings_that_it_would_not_heed():
    for config in ({"run_args": []}, {"container_timeout": "2 hours"}, {"sandbox": {"ttl_s": 1}}):
        with pytest.raises(ValueError, match=next(iter(config))):
            make_environment(**config)


def test_leaves_no_sandbox_when_it_is_dropped_or_its_process_ends(dsec, name):
    code = """
        import sys
        from dsec.mini_swe_agent import DsecEnvironment

        kept = DsecEnvironment(image="tiny", sandbox={"job": sys.argv[1]})
        DsecEnvironment(image="tiny", sandbox={"job": sys.argv[1]})
    """
    output_of(start_python(code, name))
    assert [it.outcome for it in dsec.list(job=name, ended=True)] == ["stopped"] * 2
