# A fiftieth of the day, since hundreds of nodes are slow to search. See docs/default-policy.md.
title: Kubernetes' rule
question: How many nodes does a fiftieth of the day need if requests are never overcommitted?
scenario: ../scenarios/dsec-day.yaml
set:
  workload.generator.scale: 0.02
  policy.placement: least-allocated
  policy.overcommit: none
  cluster.nodes: 86
seeds: [11, 12, 13]
find: nodes
start: given
metrics: [nodes, bound]
