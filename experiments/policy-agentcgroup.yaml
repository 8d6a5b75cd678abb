# The day's jobs, with real coding agents' rollouts, which no tuning saw. See docs/default-policy.md.
title: The default policy on AgentCgroup rollouts
question: How few of the paper's nodes does each policy need for real rollouts?
scenario: ../scenarios/dsec-day.yaml
set:
  workload.trace: $DSEC_TRACES/agentcgroup
  workload.resample: { into: jobs }
  workload.idleTtl: 0s # a few real rollouts idle for longer than the day's 300 s
  workload.generator.scale: 0.1
  cluster.nodes: 6
seeds: [11, 12, 13]
find: nodes
start: given
# prettier-ignore
factors:
  policy:
    power-of-k: &tuned { policy.placement: power-of-k, policy.overcommit: { name: static, ratio: 1000 } }
    default: { cluster.nodes: 9 }
    E2B: { <<: *tuned, policy.placement: e2b }
    round robin: { <<: *tuned, policy.placement: round-robin }
    # These two explain the gap, and were chosen after seeing it.
    default, CPU unguarded: { policy.overcommit: { name: per-resource, cpu: { name: static, ratio: 1000 } }, cluster.nodes: 7 }
    power-of-k, p99 slowdown under 1.1: { <<: *tuned, slo.slowdownP99: 1.1, cluster.nodes: 9 }
baseline: { policy: power-of-k }
metrics: [nodes, bound, sandboxes.completed, slowdown.p99]
charts:
  - { name: nodes, metric: nodes, yLabel: Fewest nodes that meet the SLO }
