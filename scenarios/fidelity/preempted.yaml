# A preempted job: its trainer is away for 10 s at a time, and its sandboxes are paused meanwhile.
detail: calls
cluster: { nodes: 1, cpu: 2, memory: 8GiB }
workload:
  generator:
    period: 1s
    jobs:
      - count: 1
        size: 120
        inFlight: 30%
        submitsPerSecond: 10
        group: 4
        lifetime: { median: 10s, sigma: 0.4 }
        cpu: 0.5
        memory: 512MiB
        use: { cpuMean: 2%, cpuPeak: 10%, memoryMean: { median: 10%, sigma: 0.4 }, memoryPeak: 20% }
trainers: { preemptEvery: 20s, awayFor: 10s, onPreempt: pause }
policy:
  overcommit: { name: static, ratio: 20 }
  protocol: { samplePeriod: 1s, reportPeriod: 1s }
