# More demand than eight nodes could hold by requests alone. All figures here are assumed. Compare:
#   dsec sim scenarios/overcommit.yaml --set policy.overcommit=none
#   dsec sim scenarios/overcommit.yaml --set 'policy.overcommit={name: static, ratio: 40}'
cluster: { nodes: 8, cpu: 64, memory: 128GiB }
workload:
  generator:
    period: 2h
    jobs:
      - count: 16
        size: 2500
        inFlight: 30%
        lifetime: { median: 8m, sigma: 0.7 }
        cpu: 2
        memory: 4GiB
        projects: [swe, search, eval]
policy: { queueTimeout: 12h }
slo: { rejected: 0, killed: 0 }
