# The whole day, on a seed that no tuning saw. See docs/default-policy.md.
title: The default policy at full size
question: How many of the unit's 160 nodes do the default and the tuned baseline need?
scenario: ../scenarios/dsec-day.yaml
set: { cluster.nodes: 112 } # where the searches begin
seeds: [11]
find: nodes
start: given
# prettier-ignore
factors:
  policy:
    power-of-k: { policy.placement: power-of-k, policy.overcommit: { name: static, ratio: 1000 } }
    default: {}
baseline: { policy: power-of-k }
metrics: [nodes, bound, sandboxes.completed, slowdown.p99, layers.fetchedGiB]
