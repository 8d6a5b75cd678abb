# See docs/questions.md. The jobs are those of the paper's day, smaller and without the surge.
title: The overcommit frontier
question: How many sandboxes does each rule fit into the same memory, and how many does it kill?
seeds: 3
scenario: ../scenarios/dsec-day.yaml
set:
  # The paper's node with a twelfth of its memory, so that nothing else binds.
  cluster.pools: []
  cluster.nodes: 2
  cluster.memory: 128GiB
  # More than any rule can hold. What waits for a minute is rejected.
  workload.generator.period: 2h
  workload.generator.scale: 0.03
  workload.generator.jobs.0.count: 95
  workload.generator.jobs.0.surges: []
  workload.generator.jobs.1.count: 47
  policy.queueTimeout: 1m
  failures: null
  trainers: null
  slo: null
factors:
  policy.pressure: [ladder, none]
  overcommit:
    none: { policy.overcommit: none }
    16×: { policy.overcommit: { name: static, ratio: 16 } }
    24×: { policy.overcommit: { name: static, ratio: 24 } }
    32×: { policy.overcommit: { name: static, ratio: 32 } }
    40×: { policy.overcommit: { name: static, ratio: 40 } }
    48×: { policy.overcommit: { name: static, ratio: 48 } }
    100×: { policy.overcommit: { name: static, ratio: 100 } }
    percentile-sum: { policy.overcommit: percentile-sum }
    n-sigma: { policy.overcommit: n-sigma }
    default: {}
baseline: { overcommit: default }
metrics: [peakConcurrent, platformKillShare, sandboxes.completed, losses.evicted, losses.kernel-oom]
charts:
  - name: kills
    metric: platformKillShare
    x: peakConcurrent
    series: overcommit
    facet: policy.pressure
    title: Platform kills against density, with the ladder and with none
    xLabel: Most sandboxes at once, on two nodes
    yLabel: Share of requests killed
