# Alert rules for one dsec cluster. docs/monitoring.md describes the metrics.
groups:
  - name: dsec
    rules:
      # Most of the others read gateways, and so are silent then.
      - alert: DsecNoGateway
        expr: absent(dsec_database_up)
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: No gateway gives its metrics. All are down, or the key of the scrape is refused.

      - alert: DsecDatabaseDown
        expr: dsec_database_silence_seconds > 30
        labels: { severity: critical }
        annotations:
          summary: The gateway {{ $labels.instance }} cannot use the database, so its creates fail.

      - alert: DsecMostNodesSilent
        expr: max(dsec_cluster_losses_suspended) == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: Most nodes are silent, and none is declared lost. Check the network, or dsec node rm.

      - alert: DsecNodeLost
        expr: max(dsec_cluster_nodes{state="lost"}) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} node(s) are lost. Bring them back, or dsec node rm them."

      - alert: DsecGatewayUnreachable
        expr: dsec_cluster_gateways{state="unreachable"} > 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: The gateway {{ $labels.instance }} cannot reach another. Check its --advertise.

      - alert: DsecPlatformFaults
        expr: >-
          sum(rate(dsec_sandboxes_ended_total{platform_fault="true"}[10m]))
          > 0.01 * sum(rate(dsec_sandboxes_ended_total[10m]))
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: More than 1% of sandboxes end by the platform's fault.

      - alert: DsecCreatesFailing
        expr: >-
          sum(rate(dsec_creates_total{result=~"failed|unavailable"}[10m]))
          > 0.01 * sum(rate(dsec_creates_total[10m]))
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: More than 1% of creates fail by the platform's fault.

      - alert: DsecQueueSlow
        expr: max(dsec_queue_longest_wait_seconds) > 30
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Creates have been waiting over 30 s for room or quota. dsec top shows whose.

      - alert: DsecNodeDiskLow
        expr: dsec_node_disk_free_bytes < 5 * 2 ^ 30
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The node {{ $labels.instance }} will evict sandboxes if its disk fills.

      - alert: DsecArchiveLagging
        expr: dsec_archive_lag_seconds > 60
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Losing the node {{ $labels.instance }} would lose over a minute of its records.
