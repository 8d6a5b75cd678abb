# Light load: lone rollouts arrive at random, and nothing queues.
detail: calls
cluster: { nodes: 1, cpu: 2, memory: 8GiB }
workload:
  generator:
    period: 60s
    sampling: poisson
    jobs:
      - count: 180
        size: 1
        lifetime: { median: 12s, sigma: 0.4 }
        cpu: 0.5
        memory: 512MiB
        use: { cpuMean: 2%, cpuPeak: 10%, memoryMean: { median: 10%, sigma: 0.4 }, memoryPeak: 20% }
policy:
  overcommit: { name: static, ratio: 20 }
  protocol: { samplePeriod: 1s, reportPeriod: 1s }
