# A small sweep to try the command, and the two cluster examples, with.
title: Nodes and overcommit
question: How much sooner do sandboxes start under a static ratio than without overcommit?
scenario:
  cluster: { cpu: 64, memory: 128GiB }
  workload: { generator: { jobs: [{ count: 8, size: 200, lifetime: { mean: 5m } }] } }
  policy: { queueTimeout: 12h }
seeds: 4
factors:
  cluster.nodes: [2, 4]
  overcommit:
    none: { policy.overcommit: none }
    static 4x: { policy.overcommit: { name: static, ratio: 4 } }
baseline: { overcommit: none }
metrics: [startLatencySeconds.p99, peakConcurrent, sandboxes.killed]
