"""One client's turn in `npm run bench:python`: rollouts.py async|threads COUNT.

rollouts.ts does the same in TypeScript.
"""

import asyncio
import json
import resource
import sys
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from dsec import AsyncDsec, Dsec
from dsec.types import CreateOptions

OPEN_FILES = 1024
OPTIONS: CreateOptions = {"cpu": 0.1, "memory_mib": 32, "disk_mib": 16}
SOURCE = "echo $(($1 - $2))"
ACTIONS = ["cd /task", "ls", "cat add.sh", "sed -i 's/-/+/' add.sh", "sh add.sh 1 1"]
TEST = 'test "$(sh /task/add.sh 2 3)" = 5'

Outcomes = tuple[int, Sequence[bool | BaseException]]
"""How many sandboxes were alive at once, and each rollout's reward or error."""


async def in_tasks(count: int) -> Outcomes:
    dsec = AsyncDsec()
    all_alive = asyncio.Event()
    arrivals = alive = 0

    async def arrive() -> None:
        nonlocal arrivals, alive
        arrivals += 1
        if arrivals == count:
            alive = len(await dsec.list())
            all_alive.set()

    async def rollout() -> bool:
        try:
            box = await dsec.create("bench", **OPTIONS)
        finally:
            await arrive()
        async with box:
            await all_alive.wait()
            await box.files.write("/task/add.sh", SOURCE)
            shell = box.shell()
            for action in ACTIONS:
                await shell.run(action, timeout_s=120)
            return (await box.run(TEST)).ok

    rewards = await asyncio.gather(*(rollout() for _ in range(count)), return_exceptions=True)
    return alive, rewards


def in_threads(count: int) -> Outcomes:
    dsec = Dsec()
    alive: list[int] = []
    all_alive = threading.Barrier(count, action=lambda: alive.append(len(dsec.list())))

    def rollout() -> bool:
        try:
            box = dsec.create("bench", **OPTIONS)
        finally:
            all_alive.wait()
        with box:
            box.files.write("/task/add.sh", SOURCE)
            shell = box.shell()
            for action in ACTIONS:
                shell.run(action, timeout_s=120)
            return box.run(TEST).ok

    with ThreadPoolExecutor(count) as threads:
        rollouts = [threads.submit(rollout) for _ in range(count)]
    return alive[0], [it.exception() or it.result() for it in rollouts]


def main(kind: str, count: int) -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (OPEN_FILES, OPEN_FILES))
    began_s, cpu_before_s = time.monotonic(), time.process_time()
    alive, rewards = asyncio.run(in_tasks(count)) if kind == "async" else in_threads(count)
    figures = {
        "wallS": time.monotonic() - began_s,
        "cpuS": time.process_time() - cpu_before_s,
        "alive": alive,
        "errors": [repr(it) for it in rewards if it is not True],
    }
    print(json.dumps({**figures, "status": Path("/proc/self/status").read_text()}))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
