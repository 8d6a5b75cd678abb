# See docs/questions.md. All figures here are assumed.
title: Pausing on preemption
question: What does pausing save over keeping or restarting, and how long does resuming take?
seeds: 3
scenario:
  # The paper's node with a twelfth of its memory, so that nothing else binds.
  cluster: { cpu: 192, memory: 128GiB }
  workload:
    generator:
      period: 2h
      jobs:
        - count: 9
          size: 800
          inFlight: 60%
          # With the paper's long tail, a job that restarts would never finish.
          lifetime: { median: 17.4m, sigma: 0.5 }
          cpu: 1
          memory: 4GiB
  policy: { queueTimeout: 12h }
  trainers: { preemptEvery: 1h, awayFor: 20m }
factors:
  cluster.nodes: [2, 3, 4, 6]
  onPreempt:
    keep: { trainers.onPreempt: keep }
    restart: { trainers.onPreempt: restart }
    pause: { trainers.onPreempt: pause }
    pause, slow disk: { trainers.onPreempt: pause, costs.diskBandwidth: 256MiB/s }
baseline: { onPreempt: keep }
metrics:
  - jobCompletionSeconds.mean
  - resources.memoryUsedGiBHours
  - resources.peakMemoryUsedGiB
  - trainers.idleGpuHours.start
  - trainers.idleGpuHours.resume
  - trainers.idleGpuHours.redo
  - trainers.resumeSeconds.p50
  - trainers.resumeSeconds.p99
  - platformKillShare
charts:
  - name: starts
    metric: trainers.idleGpuHours.start
    x: cluster.nodes
    series: onPreempt
    title: GPU time spent waiting for sandboxes to start
    xLabel: Nodes
    yLabel: Idle GPU hours
  - name: resume
    metric: trainers.resumeSeconds.p50
    x: cluster.nodes
    series: onPreempt
    title: Time to resume
    xLabel: Nodes
    yLabel: Median, in seconds
