"""The bare loop in SimPy: each process only sleeps. Prints events per second."""

import random
import sys
import time

import simpy


def sleeper(env: simpy.Environment):
    while True:
        yield env.timeout(random.expovariate(1))


def main(timers: int, events: int) -> None:
    random.seed(1)
    env = simpy.Environment()
    for _ in range(timers):
        env.process(sleeper(env))
    # Starting a process is an event too, and is not timed.
    for _ in range(timers):
        env.step()
    began = time.perf_counter()
    for _ in range(events):
        env.step()
    print(events / (time.perf_counter() - began))


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]))
