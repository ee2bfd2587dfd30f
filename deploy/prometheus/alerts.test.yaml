# promtool test rules alerts.test.yaml
# Each alert is checked before it fires, while it fires, and after it clears.
rule_files: [alerts.yaml]

tests:
  - name: an old snapshot fires until a new one is written
    interval: 1m
    input_series:
      - series: snapgate_store_newest_age_seconds{instance="a", store="old"}
        values: 10800+60x30 0+60x10
      - series: snapgate_store_newest_age_seconds{instance="a", store="fresh"}
        values: 0+60x45
    alert_rule_test:
      - { eval_time: 10m, alertname: SnapgateSnapshotStale, exp_alerts: [] }
      - eval_time: 20m
        alertname: SnapgateSnapshotStale
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, store: old }
            exp_annotations:
              summary: The newest snapshot of old on a is 3h 20m 0s old.
      - { eval_time: 35m, alertname: SnapgateSnapshotStale, exp_alerts: [] }

  - name: a store that stays broken fires, and a passing fault does not
    interval: 1m
    input_series:
      - series: snapgate_store_broken{instance="a", store="bad"}
        values: 1x10 0x5
      - series: snapgate_store_broken{instance="a", store="blip"}
        values: 0x6 1 1 0x6
    alert_rule_test:
      - { eval_time: 4m, alertname: SnapgateStoreBroken, exp_alerts: [] }
      - eval_time: 8m
        alertname: SnapgateStoreBroken
        exp_alerts:
          - exp_labels: { severity: critical, instance: a, store: bad }
            exp_annotations:
              summary: The newest snapshot of bad on a cannot be served. GET /snapshots says why.
      - { eval_time: 12m, alertname: SnapgateStoreBroken, exp_alerts: [] }

  - name: an unreadable root fires
    interval: 1m
    input_series:
      - series: snapgate_root_readable{instance="a"}
        values: 0x10 1x5
    alert_rule_test:
      - { eval_time: 4m, alertname: SnapgateRootUnreadable, exp_alerts: [] }
      - eval_time: 8m
        alertname: SnapgateRootUnreadable
        exp_alerts:
          - exp_labels: { severity: critical, instance: a }
            exp_annotations:
              summary: a cannot read its root.
      - { eval_time: 12m, alertname: SnapgateRootUnreadable, exp_alerts: [] }

  - name: a large pin fires after half an hour, and a small one never
    interval: 1m
    input_series:
      - series: snapgate_pinned_deleted_bytes{instance="a"}
        values: 2147483648x40 0x5
      - series: snapgate_pinned_deleted_bytes{instance="b"}
        values: 1048576x45
    alert_rule_test:
      - { eval_time: 29m, alertname: SnapgateDeletedBytesPinned, exp_alerts: [] }
      - eval_time: 35m
        alertname: SnapgateDeletedBytesPinned
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations:
              summary: Readers on a hold 2GiB of deleted snapshots.
      - { eval_time: 42m, alertname: SnapgateDeletedBytesPinned, exp_alerts: [] }

  - name: a pin dropped for space fires, and an expiry does not
    interval: 1m
    input_series:
      - series: snapgate_readers_ended_total{instance="a", reason="disk_full"}
        values: 0x5 1x30
      - series: snapgate_readers_ended_total{instance="a", reason="expired"}
        values: 0+1x35
    alert_rule_test:
      - { eval_time: 4m, alertname: SnapgatePinsDropped, exp_alerts: [] }
      - eval_time: 8m
        alertname: SnapgatePinsDropped
        exp_alerts:
          - exp_labels: { severity: critical, instance: a, reason: disk_full }
            exp_annotations:
              summary: a cut downloads because the node's disk is filling.
      - { eval_time: 30m, alertname: SnapgatePinsDropped, exp_alerts: [] }

  - name: one 500 fires, and an unready probe does not
    interval: 1m
    input_series:
      - series: snapgate_requests_total{instance="a", route="/readers", status="500"}
        values: 0x5 1x30
      - series: snapgate_requests_total{instance="a", route="/readyz", status="503"}
        values: 0+60x35
    alert_rule_test:
      - { eval_time: 4m, alertname: SnapgateErrors, exp_alerts: [] }
      - eval_time: 8m
        alertname: SnapgateErrors
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations:
              summary: a failed to read a snapshot. Its log says why.
      - { eval_time: 30m, alertname: SnapgateErrors, exp_alerts: [] }

  # The tests' clock starts at 0, so a timestamp that keeps up with it gains 60 a minute.
  - name: a backup is late while fetch does not run, and one that keeps up never
    interval: 1m
    input_series:
      - series: snapgate_backup_last_success_timestamp_seconds{instance="a", backup="/stopped"}
        values: 0+60x10 600x169 10860+60x10
      - series: snapgate_backup_last_success_timestamp_seconds{instance="a", backup="/running"}
        values: 1+60x190
    alert_rule_test:
      - { eval_time: 140m, alertname: SnapgateBackupLate, exp_alerts: [] }
      - eval_time: 150m
        alertname: SnapgateBackupLate
        exp_alerts:
          - exp_labels: { severity: critical, instance: a, backup: /stopped }
            exp_annotations:
              summary: The backup /stopped on a has had no whole success since 1970-01-01 00:10:00 +0000 UTC.
      - { eval_time: 182m, alertname: SnapgateBackupLate, exp_alerts: [] }

  - name: a backup that has never succeeded is late
    interval: 1m
    input_series:
      - series: snapgate_backup_last_success_timestamp_seconds{instance="a", backup="/new"}
        values: 0x29 1800+60x5
    alert_rule_test:
      - { eval_time: 10m, alertname: SnapgateBackupLate, exp_alerts: [] }
      - eval_time: 20m
        alertname: SnapgateBackupLate
        exp_alerts:
          - exp_labels: { severity: critical, instance: a, backup: /new }
            exp_annotations:
              summary: The backup /new on a has never had a whole success.
      - { eval_time: 31m, alertname: SnapgateBackupLate, exp_alerts: [] }

  - name: damage fires at once, until it is mended
    interval: 1m
    input_series:
      - series: snapgate_backup_damaged{instance="a", backup="/b"}
        values: 0x4 1x4 0x5
    alert_rule_test:
      - { eval_time: 4m, alertname: SnapgateBackupDamaged, exp_alerts: [] }
      - eval_time: 5m
        alertname: SnapgateBackupDamaged
        exp_alerts:
          - exp_labels: { severity: critical, instance: a, backup: /b }
            exp_annotations:
              summary: The backup /b on a is damaged, and fetch could not mend it.
      - { eval_time: 11m, alertname: SnapgateBackupDamaged, exp_alerts: [] }

  - name: a repair fires for a day
    interval: 1m
    input_series:
      - series: snapgate_backup_last_repair_timestamp_seconds{instance="a", backup="/b", store="s"}
        values: _x10 600x1500
    alert_rule_test:
      - { eval_time: 9m, alertname: SnapgateBackupRepaired, exp_alerts: [] }
      - eval_time: 24h
        alertname: SnapgateBackupRepaired
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, backup: /b, store: s }
            exp_annotations:
              summary: Store s of the backup /b on a was damaged and has been mended. The disk may be failing.
      - { eval_time: 24h11m, alertname: SnapgateBackupRepaired, exp_alerts: [] }

  - name: a dropped store fires for a day
    interval: 1m
    input_series:
      - series: snapgate_backup_last_drop_timestamp_seconds{instance="a", backup="/b"}
        values: 0x9 600x1450
    alert_rule_test:
      - { eval_time: 5m, alertname: SnapgateBackupStoreDropped, exp_alerts: [] }
      - eval_time: 11m
        alertname: SnapgateBackupStoreDropped
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, backup: /b }
            exp_annotations:
              summary: The source of the backup /b on a has dropped a store, which a restore now leaves out.
      - { eval_time: 24h11m, alertname: SnapgateBackupStoreDropped, exp_alerts: [] }

  - name: rounds that keep failing fire, and a passing failure does not
    interval: 1m
    input_series:
      - series: snapgate_backup_round_failed{instance="a", backup="/bad"}
        values: 1x40 0x5
      - series: snapgate_backup_round_failed{instance="a", backup="/blip"}
        values: 0x24 1x15 0x5
    alert_rule_test:
      - { eval_time: 29m, alertname: SnapgateBackupFailing, exp_alerts: [] }
      - eval_time: 35m
        alertname: SnapgateBackupFailing
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, backup: /bad }
            exp_annotations:
              summary: Rounds of the backup /bad on a keep failing. The output of fetch says why.
      - { eval_time: 42m, alertname: SnapgateBackupFailing, exp_alerts: [] }

  - name: an old snapshot fires while rounds succeed, and not because they have stopped
    interval: 1m
    input_series:
      - series: snapgate_backup_last_success_timestamp_seconds{instance="a", backup="/b"}
        values: 0+60x220
      - series: snapgate_backup_snapshot_timestamp_seconds{instance="a", backup="/b", store="old"}
        values: 0x209 12600x10
      - series: snapgate_backup_snapshot_timestamp_seconds{instance="a", backup="/b", store="fresh"}
        values: 0+60x220
      - series: snapgate_backup_last_success_timestamp_seconds{instance="a", backup="/stopped"}
        values: 60x220
      - series: snapgate_backup_snapshot_timestamp_seconds{instance="a", backup="/stopped", store="old"}
        values: 0x220
    alert_rule_test:
      - { eval_time: 190m, alertname: SnapgateBackupSnapshotStale, exp_alerts: [] }
      - eval_time: 200m
        alertname: SnapgateBackupSnapshotStale
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, backup: /b, store: old }
            exp_annotations:
              summary: The source's newest snapshot of old was 3h 20m 0s old when the backup /b on a last succeeded.
      - { eval_time: 211m, alertname: SnapgateBackupSnapshotStale, exp_alerts: [] }
