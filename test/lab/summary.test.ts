import { expect, test } from "vitest";
import { formatSummary } from "../../src/lab/summary.ts";
import { makeEmptyResult, makeResult, makeResultNamed } from "./results.ts";

test("a busy day fits one screen", () => {
  expect(formatSummary(makeResult())).toMatchInlineSnapshot(`
    "busy-day: 24 h simulated (seed 1, detail phases)
    Cluster        160 nodes, 30,720 cores, 240 TiB, 4 placers
    Workload       generated jobs
    Policy         placement power-of-k (k = 2); overcommit mean plus 3 sigma

    Sandboxes      2,914,464 requested, 2,913,143 completed (99.95%), 521 rejected, 390 killed, 410 lost
    Losses         521  rejected: no room before the queue timeout
                   410  lost with its node
                   390  evicted by the pressure ladder
    Concurrency    peak 377,722, mean 231,190, 5,353 creates in the best second
    Peak CPU       requested  377,722 cores  (1,230%)   demand  23,608 cores  (76.8% of capacity)
    Peak memory    requested        922 TiB    (384%)   used         200 TiB  (83.3% of capacity)
    Placement      3,031,043 offers, 3.8% refused, at most 15,929 waiting
    Pressure       81,200 reclaims (15 TiB), 64,000 pauses, 63,100 resumes
    Layers         88.9 TiB fetched, 39.3 TiB written to disk, 87.4% cache hits
    Failures       1 node
    Trainers       9 preemptions, 129 idle GPU hours

                       mean       p50       p90     p99     max
    Lifetime       36.8 min  17.4 min  88.3 min  3.86 h  16.9 h
    Start latency     1.9 s    420 ms     4.1 s  22.5 s  41.5 s
    Slowdown          1.02x     1.00x     1.05x   1.31x   2.40x
    Job time         2.53 h   117 min    5.83 h  14.4 h  19.4 h

    SLO            MISSED  rejected          521  limit 0
                   met     startLatencyP99  22.5  limit 30
    Note           The trace has no use, so each sandbox uses what it requests.
    Run            61,500,000 events in 48.2 s of real time, 712 MiB peak RSS
    Digest         9f2c41d07ab3e655"
  `);
});

test("what has nothing to say is left out", () => {
  expect(formatSummary(makeEmptyResult())).toMatchInlineSnapshot(`
    "busy-day: 0 s simulated (seed 1, detail phases)
    Cluster        160 nodes, 30,720 cores, 240 TiB, 4 placers
    Workload       generated jobs
    Policy         placement power-of-k (k = 2); overcommit mean plus 3 sigma

    Sandboxes      none requested

    Run            61,500,000 events in 48.2 s of real time, 712 MiB peak RSS
    Digest         9f2c41d07ab3e655"
  `);
});

test("users' text cannot drive the terminal or forge a line", () => {
  const summary = formatSummary(makeResultNamed("a\x1b[2J\r\nforged\x9b\u202e\u2028é"));
  expect(summary).toContain("a\\u001b[2J\\u000d\\u000aforged\\u009b\\u202e\\u2028é");
  expect(summary).not.toMatch(/[^\n -~é]|^forged/m);
});

test("a long note wraps under itself", () => {
  const lines = formatSummary({ ...makeResult(), notes: ["word ".repeat(40).trim()] }).split("\n");
  const note = lines.filter((line) => line.includes("word"));
  expect(note.map((line) => line.indexOf("word"))).toEqual([15, 15, 15]);
  expect(Math.max(...lines.map((line) => line.length))).toBeLessThanOrEqual(100);
});

test("a near miss does not look equal to its limit", () => {
  const slo = [{ name: "latency", limit: 30, measured: 30.004, met: false }];
  expect(formatSummary({ ...makeResult(), slo })).toContain("MISSED  latency  30.004  limit 30");
});
