# Ten of the paper's days on one cluster: 1,600 nodes and 30M sandboxes.
title: Ten units at full size
question: Do refusals and start latency hold as placer replicas are added to 1,600 nodes?
seeds: 1
scenario: ../scenarios/dsec-day.yaml
set:
  cluster.nodes: 1600
  workload.generator.jobs.0.count: 7120
  workload.generator.jobs.1.count: 3500
  # Assumed: the units surge in turn. Together they would pass the simulator's 3M open sandboxes.
  workload.generator.jobs.0.surges:
    - { at: 72m, lasts: 20m, share: 2.1% }
    - { at: 216m, lasts: 20m, share: 2.1% }
    - { at: 360m, lasts: 20m, share: 2.1% }
    - { at: 504m, lasts: 20m, share: 2.1% }
    - { at: 648m, lasts: 20m, share: 2.1% }
    - { at: 792m, lasts: 20m, share: 2.1% }
    - { at: 936m, lasts: 20m, share: 2.1% }
    - { at: 1080m, lasts: 20m, share: 2.1% }
    - { at: 1224m, lasts: 20m, share: 2.1% }
    - { at: 1368m, lasts: 20m, share: 2.1% }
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
