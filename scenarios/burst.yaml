# One training job asks for 8,192 containers at once on ten nodes, as in the DSec paper's
# experiment on image loading. All figures here are assumed. Compare:
#   dsec sim scenarios/burst.yaml --set costs.layers.loading=full-pull
cluster: { nodes: 10, cpu: 96, memory: 512GiB, disk: 5400GiB }
workload:
  generator:
    period: 1s
    jobs:
      - count: 1
        size: 8192
        inFlight: 100%
        lifetime: { median: 15m, sigma: 0.3 }
        cpu: 1
        memory: 2GiB
        images: { bases: 200, basesPerJob: 200, baseSize: 6GiB, workspaces: 2000 }
policy: { queueTimeout: 2h }
