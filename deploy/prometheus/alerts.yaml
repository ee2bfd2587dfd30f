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

  # For `fetch --metrics-file`. The times suit a round every 15 minutes or more often.
  - name: snapgate-backup
    rules:
      # The file outlives fetch, so this also fires when no round runs. 0 stands for never.
      - alert: SnapgateBackupLate
        expr: >-
          snapgate_backup_last_success_timestamp_seconds < time() - 2 * 3600
          or snapgate_backup_last_success_timestamp_seconds == 0
        for: 15m
        labels:
          severity: critical
        annotations:
          summary: >-
            The backup {{ $labels.backup }} on {{ $labels.instance }} has
            {{ if $value }}had no whole success since {{ $value | humanizeTimestamp }}{{ else }}never had a whole success{{ end }}.

      - alert: SnapgateBackupDamaged
        expr: snapgate_backup_damaged == 1
        labels:
          severity: critical
        annotations:
          summary: "The backup {{ $labels.backup }} on {{ $labels.instance }} is damaged, and fetch could not mend it."

      - alert: SnapgateBackupRepaired
        expr: time() - snapgate_backup_last_repair_timestamp_seconds < 24 * 3600
        labels:
          severity: warning
        annotations:
          summary: "Store {{ $labels.store }} of the backup {{ $labels.backup }} on {{ $labels.instance }} was damaged and has been mended. The disk may be failing."

      # A group that a node has lost looks the same as one that was dropped on purpose.
      - alert: SnapgateBackupStoreDropped
        expr: time() - (snapgate_backup_last_drop_timestamp_seconds > 0) < 24 * 3600
        labels:
          severity: warning
        annotations:
          summary: "The source of the backup {{ $labels.backup }} on {{ $labels.instance }} has dropped a store, which a restore now leaves out."

      - alert: SnapgateBackupFailing
        expr: snapgate_backup_round_failed == 1
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "Rounds of the backup {{ $labels.backup }} on {{ $labels.instance }} keep failing. The output of fetch says why."

      # The age at the last success, not now: a fetch that has stopped is late, and no fault of the node's.
      - alert: SnapgateBackupSnapshotStale
        expr: >-
          snapgate_backup_last_success_timestamp_seconds
          - ignoring (store) group_right snapgate_backup_snapshot_timestamp_seconds > 3 * 3600
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "The source's newest snapshot of {{ $labels.store }} was {{ $value | humanizeDuration }} old when the backup {{ $labels.backup }} on {{ $labels.instance }} last succeeded."
