# The winners of policy-tuning-memory.yaml, on seeds that it did not see. See docs/default-policy.md.
title: Tuned policies where memory binds
question: How few nodes of 256 GiB does each side's best setting need?
scenario: ../scenarios/dsec-day.yaml
set: { workload.generator.scale: 0.1, cluster.memory: 256GiB }
seeds: [11, 12, 13]
find: nodes
start: given
factors:
  policy:
    power-of-k, tuned:
      policy.placement: power-of-k
      policy.overcommit: { name: static, ratio: 48 }
      cluster.nodes: 19
    power-of-k, runner-up: # half a node behind in tuning
      policy.placement: { name: power-of-k, k: 6 }
      policy.overcommit: { name: static, ratio: 1000 }
      cluster.nodes: 19
    default, tuned:
      policy.placement: layer-locality
      policy.warmUp.coverLargestJob: false
      cluster.nodes: 16
baseline: { policy: "power-of-k, tuned" }
metrics: [nodes, bound]
charts:
  - { name: nodes, metric: nodes, yLabel: Fewest nodes that meet the SLO }
