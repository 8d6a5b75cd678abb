# See docs/questions.md. All figures here are assumed.
title: Choices, stale reports and placer replicas
question: When does sampling more nodes make placers herd?
seeds: 3
scenario:
  # Like sandboxes on nodes that only slots limit, so that a node's count is its load.
  cluster: { nodes: 64, maxSandboxes: 64 }
  workload:
    generator:
      period: 5m
      jobs:
        - count: 10
          size: 800
          inFlight: 100%
          lifetime: { median: 100s, sigma: 0.5 }
          cpu: 1
          memory: 1GiB
          phases: { burstyShare: 0 }
          images: { bases: 0 }
  policy: { overcommit: none, placement: power-of-k }
factors:
  policy.placement.k: [1, 2, 3, 8, 64] # 64 is all
  placers: # By default a node reports every 5 s, and that arrives a second later.
    one placer, 5 s: { cluster.placers: 1 }
    four placers, fresh: { cluster.placers: 4, costs.freshReports: true, costs.reportDelay: 0.5ms }
    four placers, 5 s: { cluster.placers: 4 }
    four placers, 30 s: { cluster.placers: 4, policy.protocol.samplePeriod: 30s }
    sixteen placers, 5 s: { cluster.placers: 16 }
baseline: { policy.placement.k: 1 }
metrics: [placement.imbalance, placement.refusals, startLatencySeconds.p99, sandboxes.rejected]
charts:
  - name: latency
    metric: startLatencySeconds.p99
    x: policy.placement.k
    series: placers
    logX: true
    title: Start latency against choices, placers and the time between reports
    xLabel: k = 1, 2, 3, 8 and all 64 nodes
    yLabel: p99, in seconds
