# One day of one DSec scale unit. dsec is independent of DeepSeek.
#
# Every parameter is marked:
#   published  in the DSec paper (arXiv:2609.22978v1), or read off the figure named
#   measured   on real coding agents (the AgentCgroup rollouts; see docs/traces.md)
#   assumed    nobody has published it
#
# The paper's totals (3M sandboxes, 380K at once, 5,000 starts a second) are set nowhere: they come
# out of the run. The assumed job counts, surge and in-flight share were chosen so that they do.
name: DSec day
seed: 1

cluster:
  cpu: 192 # published
  memory: 1536GiB # published
  disk: 3166GiB # published: 3.4 TB
  maxSandboxes: 3200 # published
  placers: 4 # assumed
  pools: # published: 160 nodes; the split is assumed
    - { name: containers, nodes: 96, backends: [fncall, container] }
    - { name: containers and VMs, nodes: 64 }

workload:
  idleTtl: 300s # published: the example request
  generator:
    period: 24h # published: the totals are for a day
    repeat: 1 # days to run
    sampling: stratified # assumed
    jobs:
      - name: container
        backend: container # published
        count: 712 # assumed: nine tenths of the sandboxes
        # The mean is a fifth of the peak (Little's law), so the peak must be a surge.
        surges: [{ at: 14h, lasts: 20m, share: 21% }] # assumed
        size: # published: Fig. 2
          quantiles: { p0: 128, p10: 330, p25: 534, p50: 2528, p75: 5800, p90: 7969, p95: 10300, p99: 16388, p100: 54400 }
        inFlight: 60% # assumed
        submitsPerSecond: 10000 # assumed; the paper has "thousands in under a second"
        group: 8 # assumed
        wholeGroups: false # assumed
        lifetime: # published: Fig. 7; p0 assumed, and p99.99, which continues the power law below it
          quantiles: { p0: 1s, p5: 0.24m, p10: 0.45m, p20: 3.8m, p30: 8.9m, p40: 12.7m, p50: 17.4m, p60: 23.2m, p70: 32.2m, p80: 48.3m, p90: 89.7m, p95: 128m, p99: 231.5m, p99.9: 558m, p99.99: 1345m, p100: 7241m }
        # The example request has 4 cores, but were all so large the peak would need every core.
        cpu: [1, 2, 4] # assumed
        memory: 4GiB # published: the example request
        disk: 700MiB # published: writes per container in Fig. 10
        gpus: 0 # assumed
        priority: [0, 0, 0, 1] # assumed
        projects: [rl/swe, rl/tools, rl/search, eval, data] # assumed
        bestEffortShare: 50% # assumed
        cloudEligibleShare: 70% # published
        use: # published: Fig. 5; p0 and p100 assumed
          cpuMean:
            quantiles: { p0: 0.05%, p10: 0.13%, p25: 0.29%, p50: 0.69%, p75: 1.6%, p90: 4%, p95: 7.2%, p99: 25%, p100: 100% }
          cpuPeak:
            quantiles: { p0: 0.2%, p10: 1%, p25: 4.1%, p50: 11%, p75: 22%, p90: 61%, p95: 99%, p99: 100%, p100: 100% }
          memoryMean:
            quantiles: { p0: 0.05%, p10: 0.12%, p25: 0.25%, p50: 0.78%, p75: 3.8%, p90: 7.2%, p95: 8.9%, p99: 14%, p100: 60% }
          memoryPeak:
            quantiles: { p0: 0.1%, p10: 0.21%, p25: 0.64%, p50: 2.7%, p75: 7%, p90: 12.6%, p95: 18%, p99: 56%, p100: 100% }
        phases: &phases
          setup: { median: 11.1s, sigma: 1.54 } # measured
          test: { median: 8.8s, sigma: 1.09 } # measured
          toolShare: 34% # measured
          burstyShare: 34% # measured
          burstTimeShare: 6.2% # measured: 2.1% of all time
          bursts: 2 # assumed
        images:
          bases: 11266 # published
          workspaces: 102171 # published
          toolkits: 103 # published
          workspaceShare: 67.8% # published
          baseSize: 4.2GiB # assumed; with the next, the published 82.8 TB
          workspaceSize: 300MiB # assumed
          toolkitSize: 200MiB # assumed
          toolkitShare: 30% # assumed
          basesPerJob: 8 # assumed; gives the 0.13 GB fetched per container of Fig. 10
          fanOut: # published; p99.9 assumed
            quantiles: { p0: 1, p41: 1, p48: 2, p77: 3, p85: 8, p88: 16, p94: 32, p96: 64, p99: 128, p99.9: 1024, p100: 16278 }

      - name: microvm
        backend: microvm # published
        count: 350 # assumed
        size: # published: Fig. 2
          quantiles: { p0: 129, p10: 250, p25: 256, p50: 352, p75: 1153, p90: 1835, p95: 2434, p99: 4044, p100: 32848 }
        inFlight: 60% # assumed
        submitsPerSecond: 10000 # assumed
        group: 8 # assumed
        wholeGroups: false # assumed
        lifetime: # published: Fig. 7; p0 assumed
          quantiles: { p0: 1s, p5: 0.03m, p10: 2.2m, p20: 4.6m, p30: 7.1m, p40: 10.5m, p50: 15.5m, p60: 22.2m, p70: 30m, p80: 43.6m, p90: 91.4m, p95: 130m, p99: 213.9m, p99.9: 320m, p100: 4246m }
        cpu: [1, 2, 4] # assumed
        memory: 4GiB # published: the example request
        disk: 700MiB # assumed
        gpus: 0 # assumed
        priority: 0 # assumed
        projects: [rl/security, rl/desktop] # assumed
        bestEffortShare: 50% # assumed
        cloudEligibleShare: 0% # published
        use: # published: Fig. 5; p0 and p100 assumed
          cpuMean:
            quantiles: { p0: 0.1%, p10: 0.33%, p25: 0.58%, p50: 0.99%, p75: 1.8%, p90: 4.1%, p95: 11%, p99: 31%, p100: 100% }
          cpuPeak:
            quantiles: { p0: 2%, p10: 9.2%, p25: 15%, p50: 24.3%, p75: 33%, p90: 43%, p95: 64%, p99: 100%, p100: 100% }
          memoryMean:
            quantiles: { p0: 4%, p10: 6.8%, p25: 8.2%, p50: 10.6%, p75: 13.8%, p90: 17.9%, p95: 27%, p99: 31%, p100: 60% }
          memoryPeak:
            quantiles: { p0: 5%, p10: 7.5%, p25: 9.6%, p50: 12.2%, p75: 15.9%, p90: 23.6%, p95: 33%, p99: 75%, p100: 100% }
        phases: *phases # measured on containers
        images:
          bases: 2 # published
          workspaces: 53590 # published
          toolkits: 103 # published
          workspaceShare: 67.8% # published
          baseSize: 4.2GiB # assumed
          workspaceSize: 900MiB # published: 50.9 TB over the workspaces
          toolkitSize: 200MiB # assumed
          toolkitShare: 30% # assumed
          basesPerJob: 1 # assumed
          fanOut: # published; p99.9 assumed
            quantiles: { p0: 1, p85: 1, p88: 2, p90: 3, p91: 8, p92: 32, p98: 64, p99: 128, p99.9: 1024, p100: 10661 }

# The default policy (docs/default-policy.md). The paper has power-of-k and overcommit, but no k, predictor or threshold.
policy:
  projects: # assumed
    rl: { sandboxes: 400000, weight: 3 } # assumed
    eval: { sandboxes: 150000 } # assumed
    data: { sandboxes: 150000 } # assumed

costs: # all assumed (see docs/scenarios.md), except:
  name: default
  diskBandwidth: 2GiB/s # published: the peak write rate in Fig. 11
  layers:
    loading: on-demand # published
    readShare: 7.8% # published

failures:
  nodeEvery: 60d # assumed
  nodeRepair: 30m # assumed
  placerEvery: 2d # assumed

trainers:
  preemptEvery: 12h # assumed
  awayFor: { median: 8m, sigma: 0.7 } # assumed
  onPreempt: pause # published
  sandboxesPerGpu: 32 # assumed

slo: # all assumed
  rejected: 0
  cloudStarts: 0
  startLatencyP99: 30s
  platformKillShare: 0.01%
  jobCompletionP99Ratio: 1.1
