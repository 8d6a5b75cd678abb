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
          # Assumed: as in Terminal-Bench, a lognormal of sigma 0.73, and a quarter hit the timeout.
          lifetime: # the timeout is fitted to cached: its finish
            # prettier-ignore
            quantiles: { p0: 1m, p1: 3.5m, p5: 5.8m, p10: 7.5m, p25: 11.7m, p50: 19.1m, p75: 31.3m, p100: 31.3m }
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
# prettier-ignore
published: # in seconds and GiB, for all ten nodes
  - { cell: { loading: full-pull }, metric: finishSeconds, as: ratio, value: 1.71, note: second model }
  - { cell: { loading: full-pull }, metric: resources.diskWrittenGiB, as: inverse-ratio, value: 0.43, note: predicted }
  - { cell: { loading: on-demand }, metric: finishSeconds, value: 2052, note: predicted }
  - { cell: { loading: full-pull }, metric: finishSeconds, value: 3420, note: not fitted }
  - { cell: { loading: cached }, metric: finishSeconds, value: 2022, note: fitted }
  - { cell: { loading: on-demand }, metric: resources.diskWrittenGiB, value: 6547, note: predicted }
  - { cell: { loading: full-pull }, metric: resources.diskWrittenGiB, value: 15320, note: fitted }
  - { cell: { loading: cached }, metric: resources.diskWrittenGiB, value: 5569, note: fitted }
  - { cell: { loading: full-pull }, metric: peakConcurrent, value: 6310, note: not fitted }
  - { cell: { loading: full-pull }, metric: peakConcurrentAtSeconds, value: 1170, note: fitted }
  - { cell: { loading: cached }, metric: peakConcurrentAtSeconds, value: 138, note: fitted }
charts:
  - { name: finish, metric: finishSeconds, title: Time to finish the burst, yLabel: Seconds }
  - { name: writes, metric: resources.diskWrittenGiB, title: Disk writes on ten nodes, yLabel: GiB }
