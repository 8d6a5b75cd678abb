# The loss of one of three edges, after which the other two cannot hold all that the job asks for.
detail: calls
cluster: { nodes: 3, cpu: 0.6, memory: 2GiB, maxSandboxes: 12 }
workload:
  generator:
    period: 1s
    jobs:
      - count: 1
        size: 130
        inFlight: 25%
        submitsPerSecond: 10
        group: 1
        lifetime: { median: 10s, sigma: 0.4 }
        cpu: 0.5
        memory: 512MiB
        use: { cpuMean: 2%, cpuPeak: 10%, memoryMean: { median: 10%, sigma: 0.4 }, memoryPeak: 20% }
failures: { planned: [{ at: 15s, nodes: 1 }] }
policy:
  overcommit: { name: static, ratio: 20 }
  protocol: { samplePeriod: 1s, reportPeriod: 1s }
