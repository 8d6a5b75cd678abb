"""The blocking API in threads, notebooks, forked workers and under Ctrl-C."""

import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

from support import output_of, start_python, until


def test_many_threads_share_a_client(box):
    with ThreadPoolExecutor(32) as threads:
        said = threads.map(lambda n: box.run(["echo", str(n)]).stdout, range(64))
    assert list(said) == [f"{n}\n" for n in range(64)]


async def test_works_inside_a_running_loop(box):
    assert box.run("echo notebook").stdout == "notebook\n"


def test_a_listener_runs_in_its_callers_thread_and_may_use_the_client(box):
    seen = []

    def listen(chunk):
        seen.append((threading.current_thread(), box.run(["echo", chunk.text]).stdout))

    box.run("printf a", on_stdout=listen)
    assert seen == [(threading.current_thread(), "a\n")]


def test_a_handle_can_be_sent_to_another_process(box):
    code = (
        "import pickle, sys; print(pickle.loads(bytes.fromhex(sys.argv[1])).run('echo far').stdout)"
    )
    assert output_of(start_python(code, pickle.dumps(box).hex())) == "far\n\n"


def test_a_forked_child_works_and_leaves_its_parents_connections_alone(environment, box):
    code = """
        import asyncio, os, sys, warnings
        from dsec import AsyncDsec, Dsec

        warnings.simplefilter("ignore", DeprecationWarning)
        box = Dsec(retry_s=0).sandbox(sys.argv[1])
        cat = box.start("cat", open_stdin=True)
        chunks = cat.output()
        cat.write("a")
        next(chunks)
        loop, other = asyncio.new_event_loop(), AsyncDsec(retry_s=0)
        loop.run_until_complete(other.list())
        if os.fork() == 0:
            print(box.run("echo child").stdout, end="")
            sys.exit()
        assert os.wait()[1] == 0
        cat.write("parent")
        print(next(chunks).text)
        cat.kill()
        loop.run_until_complete(other.list())
        loop.run_until_complete(other.close())
    """
    assert output_of(start_python(code, box.id)) == "child\nparent\n"


def test_ctrl_c_kills_the_command_and_removes_the_sandbox(environment, dsec, name):
    code = """
        import asyncio, signal, sys
        from dsec import AsyncDsec, Dsec

        async def main():
            async with await AsyncDsec().create("tiny", job=sys.argv[1]) as box:
                await box.run("sleep 999")

        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            if sys.argv[2] == "async":
                asyncio.run(main())
            else:
                with Dsec().create("tiny", job=sys.argv[1]) as box:
                    box.run("sleep 999")
        except KeyboardInterrupt:
            print("interrupted")
    """
    processes = [start_python(code, name, kind) for kind in ("async", "blocking")]
    until(lambda: len(dsec.list(job=name)) == 2)
    boxes = [dsec.sandbox(it.id) for it in dsec.list(job=name)]
    until(lambda: all(it.commands() for it in boxes))
    for process in processes:
        process.send_signal(signal.SIGINT)
    assert [output_of(it) for it in processes] == ["interrupted\n"] * 2
    ends = [(it.commands()[0].end.signal, it.inspect().outcome) for it in boxes]
    assert ends == [("SIGKILL", "stopped")] * 2
