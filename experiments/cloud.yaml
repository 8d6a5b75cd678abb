# See docs/questions.md. The paper's day at a hundredth of its size; 70% of container jobs may burst.
title: The cost of cloud bursting
question: How many own nodes does bursting save under one SLO, and for how many cloud hours?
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
  # Cloud nodes are like own ones, so that prices compare, and enough for the whole peak.
  cluster.pools: [{ name: own, nodes: 12 }, { name: cloud, nodes: 12, cloud: true }]
  workload.generator.scale: 0.01
  slo.cloudStarts: null
  failures: null
factors:
  threshold:
    no cloud: { cluster.pools: [], cluster.nodes: 11 }
    60%: { policy.cloudThreshold: 60%, cluster.nodes: 4 }
    80%: { policy.cloudThreshold: 80%, cluster.nodes: 5 }
    100%: { policy.cloudThreshold: 100%, cluster.nodes: 6 }
baseline: { threshold: no cloud }
metrics:
  [
    nodes,
    simulations,
    placement.cloudStarts,
    placement.cloudNodeHours,
    placement.cloudSandboxHours,
    sandboxes.requested,
    startLatencySeconds.p99,
  ]
charts:
  - name: hours
    metric: placement.cloudNodeHours
    x: nodes
    title: Cloud use against own nodes, by threshold
    xLabel: Fewest own nodes that meet the SLO
    yLabel: Occupied cloud node-hours
