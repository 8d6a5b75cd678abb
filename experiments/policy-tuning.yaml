# Six settings for the baseline and six for the default. See docs/default-policy.md.
# Each `cluster.nodes` is only where a search begins.
title: Tuning on the paper's nodes
question: Which static ratio, and which variant of the default, need the fewest nodes?
scenario: ../scenarios/dsec-day.yaml
set: { workload.generator.scale: 0.1, cluster.nodes: 12 }
seeds: [1, 2] # only for tuning
find: nodes
start: given
# prettier-ignore
factors:
  setting:
    static 32x: { policy.placement: power-of-k, policy.overcommit: { name: static, ratio: 32 }, cluster.nodes: 15 }
    static 48x: { policy.placement: power-of-k, policy.overcommit: { name: static, ratio: 48 } }
    static 1000x: &ladder-alone { policy.placement: power-of-k, policy.overcommit: { name: static, ratio: 1000 } }
    static 1000x, k 6: { <<: *ladder-alone, policy.placement: { name: power-of-k, k: 6 } }
    static 1000x, reclaim at 50%: { <<: *ladder-alone, policy.pressure.reclaimAt: 50% }
    static 1000x, reclaim at 88%: { <<: *ladder-alone, policy.pressure.reclaimAt: 88% }
    default: {}
    default, no affinity: { policy.placement: power-of-k }
    default, not per job: { policy.warmUp.perJob: false }
    default, no cover: { policy.warmUp.coverLargestJob: false }
    default, memory by max: { policy.overcommit: { name: per-resource, memory: max }, cluster.nodes: 13 }
    default, CPU at 5 sigma: { policy.overcommit: { name: per-resource, cpu: n-sigma }, cluster.nodes: 18 }
metrics: [nodes, bound]
charts:
  - { name: nodes, metric: nodes, yLabel: Fewest nodes that meet the SLO }
