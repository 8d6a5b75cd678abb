# Seeds that no tuning saw. See docs/default-policy.md.
title: The default policy against its rivals
question: How few of the paper's nodes does each policy need for a tenth of the day?
scenario: ../scenarios/dsec-day.yaml
set: { workload.generator.scale: 0.1, cluster.nodes: 12 }
seeds: [11, 12, 13]
find: nodes
start: given
# prettier-ignore
factors:
  policy: # each rival has the best ratio of policy-tuning.yaml
    power-of-k: &tuned { policy.placement: power-of-k, policy.overcommit: { name: static, ratio: 1000 } }
    default: {}
    least allocated: { <<: *tuned, policy.placement: least-allocated }
    E2B: { <<: *tuned, policy.placement: e2b }
    round robin: { <<: *tuned, policy.placement: round-robin }
baseline: { policy: power-of-k }
metrics: [nodes, bound, sandboxes.completed, slowdown.p99, layers.fetchedGiB]
charts:
  - { name: nodes, metric: nodes, yLabel: Fewest nodes that meet the SLO }
