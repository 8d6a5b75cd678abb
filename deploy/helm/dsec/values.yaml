image:
  # Required: where you pushed the image of deploy/image/Dockerfile.
  repository: ""
  # By default the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The `policy:` block of a scenario. Without it and `scenario`, the daemons' own default holds.
policy: {}
# Or the text of a whole scenario, of which that block is taken: --set-file scenario=day.yaml
scenario: ""
# Files to put beside the gateways' configuration, by name, such as a `policy.module`.
files: {}
# The rest of the daemons' configuration: `defaults`, `layers`, `network`, `retention` and so on.
config: {}

secrets:
  # A Secret with the keys DSEC_API_KEY and DSEC_JOIN_TOKEN. Without it they are made once.
  existingSecret: ""

database:
  # A Secret that holds a postgres:// URL.
  existingSecret: ""
  key: DSEC_DB
  # Without one, this small PostgreSQL runs. It is for trying the chart: it has no backup or standby.
  trial:
    image: postgres:17
    storage: 20Gi
    storageClassName: ""
    resources:
      requests: { cpu: 250m, memory: 512Mi }

tls:
  enabled: true
  # A kubernetes.io/tls Secret for the host of `edge.join`. Without it an authority is made once.
  existingSecret: ""
  # False if that Secret has no ca.crt, as its authority is a public one.
  hasAuthority: true
  # Further DNS names and addresses for the certificate that is made.
  extraNames: []
  extraAddresses: []

# Whether pods have IPv6 addresses first.
ipv6: false

service:
  type: ClusterIP
  port: 7420
  annotations: {}

gateway:
  replicas: 2
  # Of the disruption budget.
  maxUnavailable: 1
  resources:
    requests: { cpu: 500m, memory: 1Gi }
    limits: { memory: 2Gi }
  # To share a folder of layers with the edges, run as root: runAsUser 0, runAsNonRoot false.
  podSecurityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    fsGroup: 65532
    seccompProfile: { type: RuntimeDefault }
  # These are passed on to the pod as they are. Credentials for S3 go in `env` or `envFrom`.
  env: []
  envFrom: []
  volumes: []
  volumeMounts: []
  podAnnotations: {}
  serviceAccountName: ""
  priorityClassName: ""
  nodeSelector: { kubernetes.io/os: linux }
  tolerations: []
  affinity: {}

edge:
  # What sandboxes may use on each node. The pod requests it for them, with the kernel's headroom.
  # 0 is for nodes that run nothing else: sandboxes get 90% of each, and nothing is requested for them.
  sandboxMemoryGiB: 4
  # The request for the edge itself, and its layer and network services.
  ownMemoryMiB: 1024
  cpuRequest: 500m
  # On each node. It holds the journal, sandboxes' disks and the cache of layers.
  hostPath: /var/lib/dsec
  # On each node's address, for /healthz and /metrics.
  port: 7421
  # By default the Service.
  join: ""
  # How many edges restart at once in an upgrade.
  maxUnavailable: 10%
  # Laid over `config`, for edges alone.
  config: {}
  # As for the gateway.
  env: []
  envFrom: []
  volumes: []
  volumeMounts: []
  podAnnotations: {}
  serviceAccountName: ""
  priorityClassName: ""
  nodeSelector: { kubernetes.io/os: linux }
  tolerations: []
  affinity: {}
