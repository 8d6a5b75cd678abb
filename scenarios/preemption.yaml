# Trainers lose their GPUs about once an hour. All figures here are assumed. Compare the idle GPU time:
#   dsec sim scenarios/preemption.yaml --set trainers.onPreempt=restart
#   dsec sim scenarios/preemption.yaml --set trainers.onPreempt=keep
cluster: { nodes: 8, cpu: 96, memory: 512GiB }
workload:
  idleTtl: 5m
  generator:
    period: 2h
    jobs:
      - count: 8
        size: 3000
        inFlight: 25%
        lifetime: { median: 12m, sigma: 0.7 }
        cpu: 1
        memory: 2GiB
trainers: { preemptEvery: 1h, awayFor: 10m, onPreempt: pause }
