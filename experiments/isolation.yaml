# See docs/questions.md. The three hours around the surge of the paper's day, at a fiftieth of its size.
title: The cost of user isolation
question: How many more nodes does it take to keep each node to one user at a time?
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
  workload.generator.scale: 0.02
  workload.generator.period: 3h
  workload.generator.jobs.0.count: 220
  workload.generator.jobs.0.surges: [{ at: 2h, lasts: 20m, share: 68% }]
  workload.generator.jobs.1.count: 44
  policy.userIsolation: true
  policy.projects: {}
  failures: null
  # A user fills its own nodes first, so more nodes barely ease contention, and a search wanders.
  slo.jobCompletionP99Ratio: null
factors:
  users: # A job's user is its project.
    1:
      policy.userIsolation: false
      cluster.nodes: 23
      workload.generator.jobs.0.projects: &users1 [u1]
      workload.generator.jobs.1.projects: *users1
    4:
      cluster.nodes: 32
      workload.generator.jobs.0.projects: &users4 [u1, u2, u3, u4]
      workload.generator.jobs.1.projects: *users4
    8:
      cluster.nodes: 42
      workload.generator.jobs.0.projects: &users8 [u1, u2, u3, u4, u5, u6, u7, u8]
      workload.generator.jobs.1.projects: *users8
    16:
      cluster.nodes: 80
      workload.generator.jobs.0.projects:
        &users16 [u1, u2, u3, u4, u5, u6, u7, u8, u9, u10, u11, u12, u13, u14, u15, u16]
      workload.generator.jobs.1.projects: *users16
baseline: { users: 1 }
metrics: [nodes, simulations, peakConcurrent, startLatencySeconds.p99, slowdown.p99]
charts:
  - name: nodes
    metric: nodes
    x: users
    title: Nodes for the same work under user isolation
    xLabel: Users
    yLabel: Fewest nodes that meet the SLO
