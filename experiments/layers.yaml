# Experiment B of the DSec paper (arXiv:2609.22978v1, Fig. 11). See docs/paper.md.
# Fitted arm: layers. Held out: tar, from which only the disk's speed is taken.
title: Layers against tar
question: How much sooner does a job finish if sandboxes mount their workspace instead of unpacking it?
seeds: 5
scenario:
  # One node is assumed: the published totals are those of one disk at the published rates.
  cluster: { nodes: 1, cpu: 192, memory: 512GiB, disk: 5400GiB } # published; cpu counts threads
  workload:
    files: { writes: 696MiB } # assumed: as fitted in on-demand.yaml
    generator:
      period: 10ms # assumed
      jobs:
        - count: 1 # assumed
          size: 1986 # fitted to layers: its writes
          inFlight: 12.9% # assumed: 256 at once
          group: 1 # assumed
          cpu: 4 # published: the example request
          memory: 4GiB # published: the example request
          lifetime:
            median: 280s # fitted to layers: its finish
            sigma: 0.3 # assumed
          phases: { toolShare: 100% } # published: tool calls are replayed, without a model
          use: { cpuMean: 15% } # fitted to layers: 80% of the node's CPU
          images:
            bases: 1 # assumed
            baseSize: 4.2GiB # assumed, as in scenarios/dsec-day.yaml
            workspaces: 1 # assumed
            workspaceShare: 100% # assumed
            workspaceSize: 2661MiB # assumed: the published mean image of 7.3 GB, less the base
            toolkits: 1 # assumed
            toolkitShare: 100% # assumed
            toolkitSize: 200MiB # assumed, as in scenarios/dsec-day.yaml
  policy: # assumed
    placement: { name: power-of-k, k: 3 }
    overcommit: { name: static, ratio: 20 }
    pressure: none
    queueing: fifo
    queueTimeout: 2h
    maxConcurrentStarts: 64
    maxStartBacklog: 1024
  costs: # the rest are the defaults, which are assumed
    name: default
    diskBandwidth: 1717MiB/s # published: the 1,800 MB/s that the tar arm sustains
    container: { startsPerSecond: 6 } # assumed: as fitted in on-demand.yaml
    layers:
      readShare: 7.8% # published
      unpackSpeed: 285MiB/s # assumed: as fitted in on-demand.yaml
factors:
  provisioning:
    layers: { costs.layers.loading: on-demand }
    tar: { costs.layers.loading: tar }
baseline: { provisioning: layers }
metrics: [finishSeconds, resources.diskWrittenGiB]
# prettier-ignore
published: # in seconds and GiB
  - { cell: { provisioning: tar }, metric: finishSeconds, as: ratio, value: 1.76, note: predicted }
  - { cell: { provisioning: tar }, metric: resources.diskWrittenGiB, as: ratio, value: 5.5, note: predicted }
  - { cell: { provisioning: tar }, metric: finishSeconds, value: 4740, note: predicted }
  - { cell: { provisioning: layers }, metric: finishSeconds, value: 2700, note: fitted }
  - { cell: { provisioning: tar }, metric: resources.diskWrittenGiB, value: 7544, note: predicted }
  - { cell: { provisioning: layers }, metric: resources.diskWrittenGiB, value: 1350, note: fitted }
charts:
  - { name: finish, metric: finishSeconds, title: Time to finish the job, yLabel: Seconds }
