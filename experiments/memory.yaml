# Experiment C of the DSec paper (arXiv:2609.22978v1, Fig. 12). See docs/paper.md.
# Fitted arms: baseline and both. Held out: pmem and reclaim, which have the paper's two headlines.
title: Memory sharing and reclaim in microVMs
question: How much host memory do shared layers (pmem) and DAMON with free-page reporting save?
seeds: 5
scenario:
  cluster: { nodes: 10, cpu: 384, memory: 1536GiB, disk: 3166GiB } # published; cpu counts threads
  workload:
    files:
      writes: 696MiB # assumed: as fitted to containers in on-demand.yaml
      readsOver: 100s # assumed: the setup of Fig. 3
    generator:
      period: 10ms # assumed: one burst
      jobs:
        - backend: microvm # published
          count: 1 # published
          size: 2855 # fitted to baseline: its peak
          inFlight: 100% # assumed
          cpu: 4 # published: the example request
          memory: 4GiB # published: the example request
          lifetime: # published: Fig. 7, up to p80; the end is assumed, as the job lasts 46 min
            # prettier-ignore
            quantiles: { p0: 1s, p5: 0.03m, p10: 2.2m, p20: 4.6m, p30: 7.1m, p40: 10.5m, p50: 15.5m, p60: 22.2m, p70: 30m, p80: 43.6m, p100: 45m }
          phases: { setup: 100s, test: 100s } # published: Fig. 3
          use: # published: Fig. 5, assumed to be without page cache; p0 and p100 assumed
            memoryMean:
              # prettier-ignore
              quantiles: { p0: 4%, p10: 6.8%, p25: 8.2%, p50: 10.6%, p75: 13.8%, p90: 17.9%, p95: 27%, p99: 31%, p100: 60% }
            memoryPeak:
              # prettier-ignore
              quantiles: { p0: 5%, p10: 7.5%, p25: 9.6%, p50: 12.2%, p75: 15.9%, p90: 23.6%, p95: 33%, p99: 75%, p100: 100% }
          images:
            bases: 2 # published
            basesPerJob: 1 # assumed
            workspaces: 0 # assumed: a microVM's workspace is on its writable disk, and is left out
            baseSize: 9.5GiB # fitted to both: its peak. All the read-only layers
  policy: # assumed
    placement: { name: power-of-k, k: 3 }
    overcommit: { name: static, ratio: 10 }
    pressure: none
    queueing: fifo
    queueTimeout: 2h
    maxConcurrentStarts: 64
    maxStartBacklog: 1024
  costs: # the rest are the defaults, which are assumed
    name: default
    diskBandwidth: 1717MiB/s # published: the sustained 1,800 MB/s of Fig. 11
    layers:
      loading: cached # assumed
      readShare: 7.8% # published, for containers
      residentShare: 25% # assumed: the part of what is read that stays hot
    microvm:
      pageCache: true # published
      layerMapShare: 0.015625 # published: 1/64
      sharesLayers: false
      returnsFreePages: false
factors:
  memory:
    baseline: {}
    pmem: { costs.microvm.sharesLayers: true }
    reclaim:
      costs.microvm.returnsFreePages: true
      costs.microvm.coldAfter: &age 20m # fitted to both: its memory over time
    both:
      costs.microvm.sharesLayers: true
      costs.microvm.returnsFreePages: true
      costs.microvm.coldAfter: *age
baseline: { memory: baseline }
metrics: [resources.peakMemoryUsedGiB, resources.memoryUsedGiBHours]
# prettier-ignore
published: # a ratio is 1 less the saving; docs/paper.md gives the error of the saving, which is larger
  - { cell: { memory: baseline }, metric: resources.peakMemoryUsedGiB, value: 3772, note: fitted }
  - { cell: { memory: pmem }, metric: resources.peakMemoryUsedGiB, as: ratio, value: 0.598, note: predicted }
  - { cell: { memory: reclaim }, metric: resources.peakMemoryUsedGiB, as: ratio, value: 0.943, note: predicted }
  - { cell: { memory: both }, metric: resources.peakMemoryUsedGiB, as: ratio, value: 0.593, note: fitted }
  - { cell: { memory: pmem }, metric: resources.memoryUsedGiBHours, as: ratio, value: 0.666, note: predicted }
  - { cell: { memory: reclaim }, metric: resources.memoryUsedGiBHours, as: ratio, value: 0.788, note: predicted }
  - { cell: { memory: both }, metric: resources.memoryUsedGiBHours, as: ratio, value: 0.59, note: fitted }
charts:
  - {
      name: peak,
      metric: resources.peakMemoryUsedGiB,
      as: ratio,
      title: Peak memory,
      yLabel: Over the baseline,
    }
  - {
      name: over-time,
      metric: resources.memoryUsedGiBHours,
      as: ratio,
      title: Memory integrated over time,
      yLabel: Over the baseline,
    }
