# Experiment A of the DSec paper (arXiv:2609.22978v1, Fig. 10). See docs/paper.md.
# Fitted arms: cached and full-pull, but not the time at which full-pull finishes. Held out: on-demand.
title: On-demand loading against a full pull
question: How much sooner does a burst of 8,192 containers finish if layers load on demand?
seeds: 5
scenario:
  cluster: { nodes: 10, cpu: 192, memory: 512GiB, disk: 5400GiB } # published; cpu counts threads
  workload:
    files: { writes: 696MiB } # fitted to cached: 598 GB a node
    generator:
      period: 10ms # assumed: one burst
      jobs:
        - count: 1 # published
          size: 8192 # published
          inFlight: 100% # published
          cpu: 4 # published: the example request
          memory: 4GiB # published: the example request
          lifetime:
            median: 10.2m # fitted to cached: its finish
            sigma: 0.315 # fitted to full-pull: its most running at once
          images:
            bases: 11266 # published
            workspaces: 102171 # published
            workspaceShare: 67.8% # published
            baseSize: 4.2GiB # assumed, as in scenarios/dsec-day.yaml
            workspaceSize: 300MiB # assumed, likewise
            fanOut: 8 # assumed
            basesPerJob: 210 # fitted to full-pull: its writes
  policy: # assumed: the paper has power-of-k, but no k or ratio
    placement: { name: power-of-k, k: 3 }
    overcommit: { name: static, ratio: 20 }
    pressure: none
    queueing: fifo
    queueTimeout: 2h
    maxConcurrentStarts: 64
    maxStartBacklog: 1024
  costs: # the rest are the defaults, which are assumed
    name: default
    diskBandwidth: 1717MiB/s # published: the sustained 1,800 MB/s of Fig. 11
    container: { startsPerSecond: 6 } # fitted to cached: its peak at 2.3 min
    layers:
      readShare: 7.8% # published
      pullsAtOnce: 3 # assumed: Docker's default
      unpackSpeed: 285MiB/s # fitted to full-pull: its peak at 19.5 min
factors:
  loading:
    cached: { costs.layers.loading: cached }
    on-demand: { costs.layers.loading: on-demand }
    full-pull: { costs.layers.loading: full-pull }
baseline: { loading: on-demand }
metrics: [finishSeconds, resources.diskWrittenGiB, peakConcurrent, peakConcurrentAtSeconds]
