groups:
  - name: snapgate
    rules:
      # JRaft snapshots hourly by default. A group with no writes makes none, so exempt idle ones.
      - alert: SnapgateSnapshotStale
        expr: snapgate_store_newest_age_seconds > 3 * 3600
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "The newest snapshot of {{ $labels.store }} on {{ $labels.instance }} is {{ $value | humanizeDuration }} old."

      - alert: SnapgateStoreBroken
        expr: snapgate_store_broken == 1
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "The newest snapshot of {{ $labels.store }} on {{ $labels.instance }} cannot be served. GET /snapshots says why."

      - alert: SnapgateRootUnreadable
        expr: snapgate_root_readable == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} cannot read its root."

      # A copy that outlives its snapshot is normal. One that does so for long costs the node disk.
      - alert: SnapgateDeletedBytesPinned
        expr: snapgate_pinned_deleted_bytes > 2 ^ 30
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "Readers on {{ $labels.instance }} hold {{ $value | humanize1024 }}B of deleted snapshots."

      - alert: SnapgatePinsDropped
        expr: increase(snapgate_readers_ended_total{reason="disk_full"}[15m]) > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} cut downloads because the node's disk is filling."

      # Copies are rare and probes are constant, so a ratio would hide failures. 503 is left out
      # because /readyz and a draining gateway give it by design.
      - alert: SnapgateErrors
        expr: sum without (route, status) (increase(snapgate_requests_total{status="500"}[15m])) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} failed to read a snapshot. Its log says why."
