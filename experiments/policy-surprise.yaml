# What the default's caution buys. All of the surprise is assumed. See docs/default-policy.md.
title: A job unlike the rest
question: What happens when a new job uses most of what it asks for?
scenario:
  cluster: { nodes: 4, cpu: 192, memory: 256GiB, maxSandboxes: 3200 }
  workload:
    generator:
      period: 1h
      jobs:
        - { name: usual, count: 12, size: 500 }
        - name: heavy
          count: 1
          surges: [{ at: 40m, lasts: 1m, share: 100% }]
          size: 1000
          inFlight: 100%
          lifetime: { median: 5m, sigma: 0.3 }
          use: { memoryMean: 70%, memoryPeak: 90% }
  policy: { queueTimeout: 2h }
seeds: [11, 12, 13, 14, 15]
# prettier-ignore
factors:
  policy:
    static 1000x: { policy.placement: power-of-k, policy.overcommit: { name: static, ratio: 1000 } }
    static 48x: { policy.placement: power-of-k, policy.overcommit: { name: static, ratio: 48 } }
    default, no cover: { policy.warmUp.coverLargestJob: false }
    default, growth 4: { policy.warmUp: { growth: 4, leastCover: 5% } }
    default: {}
metrics: [sandboxes.killed, sandboxes.rejected, startLatencySeconds.p99]
charts:
  - { name: kills, metric: sandboxes.killed, yLabel: "Sandboxes killed, of 7,000" }
