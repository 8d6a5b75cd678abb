# All four backends on three kinds of node, with quotas, cloud bursting and failures.
# All figures here are assumed.
cluster:
  placers: 3
  pools:
    - { name: cpu, nodes: 6, cpu: 64, memory: 256GiB }
    - {
        name: gpu,
        nodes: 2,
        cpu: 64,
        memory: 512GiB,
        gpus: 8,
        labels: { gpu: h100 },
        backends: [fncall],
      }
    - { name: cloud, nodes: 8, cpu: 16, memory: 64GiB, backends: [container], cloud: true }
workload:
  generator:
    period: 1h
    jobs:
      - name: swe
        count: 6
        size: 2400
        lifetime: { median: 8m, sigma: 0.7 }
        wholeGroups: true
        cloudEligibleShare: 70%
        projects: [rl/swe, eval]
      - name: security
        backend: microvm
        count: 4
        size: 256
        lifetime: { median: 10m, sigma: 0.7 }
        projects: [rl/security]
      - name: android
        backend: vm
        count: 2
        size: 32
        lifetime: { median: 15m, sigma: 0.5 }
        memory: 8GiB
        priority: 1
        projects: [rl/android]
      - name: kernels
        backend: fncall
        count: 4
        size: 2000
        inFlight: 1%
        lifetime: { median: 2s, sigma: 1 }
        gpus: 0.5
        nodeLabels: { gpu: h100 }
        projects: [rl/kernels]
        images: { bases: 1, workspaces: 0 }
policy:
  queueTimeout: 2h
  projects:
    rl: { weight: 3 }
    eval: { sandboxes: 1000 }
failures:
  planned: [{ at: 30m, nodes: 1, placers: 1 }]
