# Needs Prometheus 2.42 or later. docs/runbook.md has an entry for each alert.
groups:
  # rbmwatch decides what is an alert, and its severity. An asset's alert has the asset's `labels`, but no `instance`, so
  # that it stays the same alert when the daemon comes back at another address. Add any other target label that changes
  # then beside `pod`.
  - name: rbmwatch-assets
    rules:
      # While its daemon cannot be scraped, an open alert stands until another reports the asset, or until the
      # target has been gone for a day.
      - record: rbmwatch:alert:open
        expr: |
          rbmwatch_alert or (
            rbmwatch:alert:open
            and on (job, instance) last_over_time(up{job="rbmwatch"}[1d])
            unless on (job, instance) up == 1
            unless ignoring (instance, pod, kind, severity, sensor) (
              rbmwatch_readings_total or rbmwatch_asset_info or rbmwatch_alert
            )
          )

      # `rbmwatch_alert_recent` holds one that has closed for five minutes, so none falls between two scrapes.
      - record: rbmwatch:alert:active
        expr: rbmwatch:alert:open or last_over_time(rbmwatch_alert[3m]) or rbmwatch_alert_recent

      - alert: RbmwatchAnomaly
        expr: max without (instance, pod) (rbmwatch:alert:active{kind="anomaly"})
        annotations:
          summary: "{{ $labels.asset }} is not behaving as usual; look at {{ $labels.sensor }} first"
          runbook: docs/runbook.md#rbmwatchanomaly

      - alert: RbmwatchLimit
        expr: max without (instance, pod) (rbmwatch:alert:active{kind="limit"})
        annotations:
          summary: "{{ $labels.asset }}: {{ $labels.sensor }} is past its fixed limit"
          runbook: docs/runbook.md#rbmwatchlimit

      # Fires until the sensor is back or the change is accepted. An `info` drift is a note, and fires nothing.
      - alert: RbmwatchDrift
        expr: max without (instance, pod) (rbmwatch:alert:active{kind="drift", severity="warning"})
        annotations:
          summary: "{{ $labels.asset }} has drifted from its earlier behaviour{{ with $labels.sensor }} in {{ . }}{{ end }}"
          runbook: docs/runbook.md#rbmwatchdrift

      # One page for an outage, not one for each asset that fell silent in it: the wait lets RbmwatchNoData speak
      # first. One that was firing before goes on.
      - alert: RbmwatchAssetStale
        expr: |
          max without (instance, pod) (
            rbmwatch:alert:active{kind="stale"}
            unless on (job, instance) ALERTS{alertname=~"RbmwatchBrokerLost|RbmwatchNoData", alertstate="firing"}
          ) or (
            max without (instance, pod) (rbmwatch:alert:active{kind="stale"})
            and on (job, asset, severity, sensor) ALERTS{alertname="RbmwatchAssetStale", alertstate="firing"}
          )
        for: 2m
        annotations:
          summary: "{{ $labels.asset }} has sent no {{ with $labels.sensor }}value for {{ . }}{{ else }}readings{{ end }}"
          runbook: docs/runbook.md#rbmwatchassetstale

  - name: rbmwatch-daemon
    rules:
      - alert: RbmwatchDown
        expr: up{job="rbmwatch"} == 0 or absent(up{job="rbmwatch"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "rbmwatch{{ with $labels.instance }} at {{ . }}{{ end }} cannot be scraped"
          runbook: docs/runbook.md#rbmwatchdown

      - alert: RbmwatchStalled
        expr: rbmwatch_healthy == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "rbmwatch at {{ $labels.instance }} answers but has stopped scoring"
          runbook: docs/runbook.md#rbmwatchstalled

      # This and the next outlast the outage, to cover the assets that have yet to report again.
      - alert: RbmwatchBrokerLost
        expr: rbmwatch_mqtt_connected == 0 or max without (reason) (rbmwatch_mqtt_problem) == 1
        for: 2m
        keep_firing_for: 10m
        labels: {severity: critical}
        annotations:
          summary: "rbmwatch at {{ $labels.instance }} cannot hear its broker"
          runbook: docs/runbook.md#rbmwatchbrokerlost

      # Every asset is stale by its own rhythm, so a fleet that reports hourly is no false alarm;
      # or none has appeared in the first quarter of an hour.
      - alert: RbmwatchNoData
        expr: |
          (sum without (state) (rbmwatch_assets{state!="stale"}) == 0 and rbmwatch_mqtt_connected == 1)
          unless on (job, instance) increase(rbmwatch_readings_total[5m]) > 0
          unless (sum without (state) (rbmwatch_assets) == 0 and time() - process_start_time_seconds < 900)
        for: 1m
        keep_firing_for: 10m
        labels: {severity: critical}
        annotations:
          summary: "rbmwatch at {{ $labels.instance }} is connected but gets no readings"
          runbook: docs/runbook.md#rbmwatchnodata

      # The wait is longer than the window, so that one burst does not page.
      - alert: RbmwatchMessagesRejected
        expr: |
          rate(rbmwatch_messages_rejected_total[15m])
            > ignoring (reason) group_left 0.05 * rate(rbmwatch_messages_received_total[15m])
          or rate(rbmwatch_messages_rejected_total{reason="too_many_assets"}[15m]) > 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "rbmwatch at {{ $labels.instance }} keeps rejecting messages: {{ $labels.reason }}"
          runbook: docs/runbook.md#rbmwatchmessagesrejected

      - alert: RbmwatchBehind
        expr: avg_over_time(rbmwatch_behind[5m]) > 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "rbmwatch at {{ $labels.instance }} gets more messages than it can handle"
          runbook: docs/runbook.md#rbmwatchbehind

      - alert: RbmwatchSessionTakenOver
        expr: rbmwatch_trouble{reason="takeover"} == 1
        labels: {severity: critical}
        annotations:
          summary: "another client takes the broker session of rbmwatch at {{ $labels.instance }}"
          runbook: docs/runbook.md#rbmwatchsessiontakenover

      # Not from rbmwatch_broker_dropped_total, which also rises for the broker's other clients.
      - alert: RbmwatchBrokerDropped
        expr: rbmwatch_trouble{reason="dropped"} == 1
        labels: {severity: warning}
        annotations:
          summary: "the broker dropped messages for rbmwatch at {{ $labels.instance }}; raise max_queued_messages"
          runbook: docs/runbook.md#rbmwatchbrokerdropped

      - alert: RbmwatchTrainingFailing
        expr: rbmwatch_assets_failing_training > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "rbmwatch at {{ $labels.instance }} cannot train {{ $value }} of its assets"
          runbook: docs/runbook.md#rbmwatchtrainingfailing

      - alert: RbmwatchStoreFailing
        expr: rbmwatch_store_problem == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "rbmwatch at {{ $labels.instance }} cannot write to its store"
          runbook: docs/runbook.md#rbmwatchstorefailing

      - alert: RbmwatchReloadFailed
        expr: rbmwatch_reload_failed == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "rbmwatch at {{ $labels.instance }} refused its new configuration"
          runbook: docs/runbook.md#rbmwatchreloadfailed

      - alert: RbmwatchAlertBrokerLost
        expr: rbmwatch_alert_broker_connected == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "rbmwatch at {{ $labels.instance }} cannot reach its broker for alerts"
          runbook: docs/runbook.md#rbmwatchalertbrokerlost

      - alert: RbmwatchAlertsWaiting
        expr: rbmwatch_outbox_alerts > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "rbmwatch at {{ $labels.instance }} cannot deliver alerts by {{ $labels.route }}"
          runbook: docs/runbook.md#rbmwatchalertswaiting

      - alert: RbmwatchAlertsDropped
        expr: increase(rbmwatch_outbox_dropped_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "rbmwatch at {{ $labels.instance }} gave up on delivering an alert"
          runbook: docs/runbook.md#rbmwatchalertsdropped
