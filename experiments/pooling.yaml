# See docs/questions.md. A unit is the paper's day, with every job at 0.3% of its size.
title: Pooling ten units
question: Does one pooled cluster need fewer nodes than ten apart?
seeds: 3
scenario: ../scenarios/dsec-day.yaml
find: nodes
start: given
set:
  # A tenth of the paper's node, so that a small workload still needs several.
  cluster.cpu: 19.2
  cluster.memory: 153.6GiB
  cluster.disk: 316.6GiB
  cluster.maxSandboxes: 320
  cluster.pools: []
  workload.generator.scale: 0.003
  # A group of 8 would put most of so small a job in flight at once.
  workload.generator.jobs.0.group: 1
  workload.generator.jobs.1.group: 1
  failures: null
factors:
  units:
    one: { cluster.nodes: 4 }
    ten, surging together:
      cluster.nodes: 34
      workload.generator.jobs.0.count: 7120
      workload.generator.jobs.1.count: 3500
    ten, surging in turn:
      cluster.nodes: 11
      workload.generator.jobs.0.count: 7120
      workload.generator.jobs.1.count: 3500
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
baseline: { units: one }
metrics: [nodes, simulations, peakConcurrent, startLatencySeconds.p99]
charts:
  - name: nodes
    metric: nodes
    as: ratio
    title: Nodes for ten pooled units
    yLabel: Over one unit's nodes; ten apart need 10
