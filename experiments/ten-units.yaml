# The load of ten of the paper's days on 1,600 nodes, for a fifth of a day. See docs/questions.md.
# --set workload.generator.repeat=5 makes it the whole day, of 30M sandboxes.
title: Ten units at full size
question: Do refusals and start latency hold as placer replicas are added to 1,600 nodes?
seeds: 1
scenario: ../scenarios/dsec-day.yaml
set:
  cluster.nodes: 1600
  workload.generator.period: 288m
  workload.generator.jobs.0.count: 1424
  workload.generator.jobs.1.count: 700
  # Assumed: the units surge in turn. Together they would pass the simulator's 3M open sandboxes.
  workload.generator.jobs.0.surges:
    - { at: 124m, lasts: 20m, share: 10.5% }
    - { at: 268m, lasts: 20m, share: 10.5% }
  policy.projects.rl.sandboxes: 4000000
  policy.projects.eval.sandboxes: 1500000
  policy.projects.data.sandboxes: 1500000
  slo.jobCompletionP99Ratio: null # It would take a third run, on the unlimited cluster.
factors:
  cluster.placers: [4, 16]
baseline: { cluster.placers: 4 }
metrics:
  - sandboxes.requested
  - peakConcurrent
  - sandboxes.rejected
  - placement.refusals
  - placement.imbalance
  - startLatencySeconds.p99
  - platformKillShare
  - slo.met
  - wallSeconds
  - peakRssMiB
charts:
  - name: latency
    metric: startLatencySeconds.p99
    title: Start latency on 1,600 nodes, by placer replicas
    yLabel: p99, in seconds
