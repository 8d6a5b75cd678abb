# As policy-tuning.yaml, on nodes with a sixth of the paper's memory, so that memory binds.
title: Tuning where memory binds
question: Which static ratio, and which variant of the default, need the fewest nodes of 256 GiB?
scenario: ../scenarios/dsec-day.yaml
set: { workload.generator.scale: 0.1, cluster.nodes: 19, cluster.memory: 256GiB }
seeds: [1, 2] # only for tuning
find: nodes
start: given
# prettier-ignore
factors:
  setting:
    static 48x: { policy.placement: power-of-k, policy.overcommit: { name: static, ratio: 48 } }
    static 64x: { policy.placement: power-of-k, policy.overcommit: { name: static, ratio: 64 } }
    static 1000x: &ladder-alone { policy.placement: power-of-k, policy.overcommit: { name: static, ratio: 1000 } }
    static 1000x, k 6: { <<: *ladder-alone, policy.placement: { name: power-of-k, k: 6 } }
    static 1000x, reclaim at 50%: { <<: *ladder-alone, policy.pressure.reclaimAt: 50% }
    static 1000x, reclaim at 88%: { <<: *ladder-alone, policy.pressure.reclaimAt: 88%, cluster.nodes: 22 }
    default: { cluster.nodes: 30 }
    default, growth 4: { policy.warmUp: { growth: 4, leastCover: 5% }, cluster.nodes: 18 }
    default, no cover: &uncovered { policy.warmUp.coverLargestJob: false, cluster.nodes: 17 }
    default, no cover, no affinity: { <<: *uncovered, policy.placement: power-of-k, cluster.nodes: 18 }
    default, no cover, by caches: { <<: *uncovered, policy.placement: layer-locality, cluster.nodes: 16 }
    default, no cover, reclaim at 50%: { <<: *uncovered, policy.pressure.reclaimAt: 50% }
metrics: [nodes]
charts:
  - { name: nodes, metric: nodes, yLabel: Fewest nodes that meet the SLO }
