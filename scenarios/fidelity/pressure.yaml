# Memory pressure: the node admits six times its memory, and rollouts use a fifth of theirs or more.
detail: calls
cluster: { nodes: 1, cpu: 2, memory: 3GiB, headroom: 512MiB }
workload:
  generator:
    period: 1s
    jobs:
      - count: 1
        size: 120
        inFlight: 50%
        submitsPerSecond: 10
        group: 1
        lifetime: { median: 12s, sigma: 0.4 }
        cpu: 0.5
        memory: 512MiB
        use:
          cpuMean: 2%
          cpuPeak: 10%
          memoryMean: { median: 20%, sigma: 0.3 }
          memoryPeak: { median: 35%, sigma: 0.3 }
policy:
  overcommit:
    name: per-resource
    cpu: { name: static, ratio: 20 }
    memory: { name: static, ratio: 6 }
  warmUp: { period: 5s }
  protocol: { samplePeriod: 1s, reportPeriod: 1s }
