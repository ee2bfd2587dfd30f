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
