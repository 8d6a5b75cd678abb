# Experiment D of the DSec paper (arXiv:2609.22978v1, Fig. 13). See docs/paper.md.
# Fitted: every arm, at loads up to 30%. Held out: the loads of 40% and 50%.
# The load is steady, so the seeds agree almost exactly.
title: CPU quality of service
question: How much does best-effort load slow a latency-sensitive agent, under each protection?
seeds: 3
scenario:
  cluster: { nodes: 1, cpu: 192, memory: 512GiB } # published; cpu counts threads
  workload:
    generator:
      period: 10ms # assumed
      jobs:
        - name: agent # assumed: one agent that computes on one thread
          count: 1
          size: 1
          cpu: 1
          lifetime: 10m
          use: { cpuMean: 100% }
          phases: &busy { setup: 0s, test: 0s, burstyShare: 0, toolShare: 100% }
          images: { bases: 0 }
        - name: load # assumed: one sandbox for each thread, busy for a set share of the time
          count: 1
          size: 192
          inFlight: 100%
          bestEffortShare: 100%
          cpu: 1
          memory: 1GiB
          lifetime: 30m
          phases: *busy
          images: { bases: 0 }
  policy: # assumed
    placement: { name: power-of-k, k: 3 }
    overcommit: { name: static, ratio: 20 }
    pressure: none
  costs:
    name: ideal # assumed: only the CPU matters here
    cpu:
      threadsPerCore: 2 # published
      siblingSlowdown: 0.36 # fitted to sched-idle, at 10% to 30%
      sharedSlowdown: 0.38 # fitted to core-scheduling, at 10% to 30%
      sharedAbove: 0.12 # fitted likewise
      wakeSlowdown: 0.073 # fitted to none, at 10% to 30%
factors:
  qos:
    none: { costs.cpu.qos: none }
    sched-idle: { costs.cpu.qos: sched-idle }
    core-scheduling: { costs.cpu.qos: core-scheduling }
  load: # published
    0%: { workload.generator.jobs.1.use.cpuMean: 0% }
    10%: { workload.generator.jobs.1.use.cpuMean: 10% }
    20%: { workload.generator.jobs.1.use.cpuMean: 20% }
    30%: { workload.generator.jobs.1.use.cpuMean: 30% }
    40%: { workload.generator.jobs.1.use.cpuMean: 40% }
    50%: { workload.generator.jobs.1.use.cpuMean: 50% }
baseline: { load: 0% }
metrics: [&step slowdownByQos.latencySensitive.mean]
# prettier-ignore
published: # the rise in a step's time
  - { cell: { qos: none, load: 10% }, metric: *step, as: difference, value: 0.05, note: fitted }
  - { cell: { qos: none, load: 20% }, metric: *step, as: difference, value: 0.132, note: fitted }
  - { cell: { qos: none, load: 30% }, metric: *step, as: difference, value: 0.218, note: fitted }
  - { cell: { qos: none, load: 40% }, metric: *step, as: difference, value: 0.33, note: second model }
  - { cell: { qos: none, load: 50% }, metric: *step, as: difference, value: 0.452, note: second model }
  - { cell: { qos: sched-idle, load: 10% }, metric: *step, as: difference, value: 0.032, note: fitted }
  - { cell: { qos: sched-idle, load: 20% }, metric: *step, as: difference, value: 0.106, note: fitted }
  - { cell: { qos: sched-idle, load: 30% }, metric: *step, as: difference, value: 0.201, note: fitted }
  - { cell: { qos: sched-idle, load: 40% }, metric: *step, as: difference, value: 0.284, note: predicted }
  - { cell: { qos: sched-idle, load: 50% }, metric: *step, as: difference, value: 0.406, note: predicted }
  - { cell: { qos: core-scheduling, load: 10% }, metric: *step, as: difference, value: 0, note: fitted }
  - { cell: { qos: core-scheduling, load: 20% }, metric: *step, as: difference, value: 0.037, note: fitted }
  - { cell: { qos: core-scheduling, load: 30% }, metric: *step, as: difference, value: 0.081, note: fitted }
  - { cell: { qos: core-scheduling, load: 40% }, metric: *step, as: difference, value: 0.127, note: predicted }
  - { cell: { qos: core-scheduling, load: 50% }, metric: *step, as: difference, value: 0.173, note: predicted }
charts:
  - name: latency
    metric: *step
    as: difference
    x: load
    series: qos
    title: Slowdown of a latency-sensitive agent
    xLabel: Best-effort load
    yLabel: Rise in a step's time
