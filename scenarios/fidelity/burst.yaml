# A burst that queues: 300 rollouts ask at once for a node that holds 60.
detail: calls
cluster: { nodes: 1, cpu: 2, memory: 8GiB, maxSandboxes: 60 }
workload:
  generator:
    period: 1s
    jobs:
      - count: 1
        size: 300
        inFlight: 100%
        lifetime: { median: 8s, sigma: 0.4 }
        cpu: 0.5
        memory: 256MiB
        use: { cpuMean: 1%, cpuPeak: 5%, memoryMean: { median: 10%, sigma: 0.4 }, memoryPeak: 20% }
policy:
  overcommit: { name: static, ratio: 20 }
  protocol: { samplePeriod: 1s, reportPeriod: 1s }
