# promtool test rules rbmwatch.rules.test.yml
rule_files: [rbmwatch.rules.yml]
evaluation_interval: 1m

tests:
  - name: an anomaly is one alert, over a restart and until five minutes after it closes
    interval: 1m
    input_series:
      - series: 'rbmwatch_alert{asset="pump", kind="anomaly", severity="warning", sensor="flow"}'
        values: _ 1 1 stale _ 1 stale
      - series: 'rbmwatch_alert_recent{asset="pump", kind="anomaly", severity="warning", sensor="flow"}'
        values: _ _ _ _ _ _ 1x4 stale
    alert_rule_test:
      - {eval_time: 0m, alertname: RbmwatchAnomaly}
      - eval_time: 4m
        alertname: RbmwatchAnomaly
        exp_alerts:
          - exp_labels: {asset: pump, kind: anomaly, severity: warning, sensor: flow}
            exp_annotations:
              summary: "pump is not behaving as usual; look at flow first"
              runbook: docs/runbook.md#rbmwatchanomaly
      - eval_time: 7m
        alertname: RbmwatchAnomaly
        exp_alerts:
          - exp_labels: {asset: pump, kind: anomaly, severity: warning, sensor: flow}
            exp_annotations:
              summary: "pump is not behaving as usual; look at flow first"
              runbook: docs/runbook.md#rbmwatchanomaly
      - {eval_time: 11m, alertname: RbmwatchAnomaly}

  - name: an anomaly between two scrapes is not missed, and keeps its severity
    interval: 1m
    input_series:
      - series: 'rbmwatch_alert_recent{asset="pump", kind="anomaly", severity="info", sensor="flow"}'
        values: _ 1x4 stale
    alert_rule_test:
      - eval_time: 1m
        alertname: RbmwatchAnomaly
        exp_alerts:
          - exp_labels: {asset: pump, kind: anomaly, severity: info, sensor: flow}
            exp_annotations:
              summary: "pump is not behaving as usual; look at flow first"
              runbook: docs/runbook.md#rbmwatchanomaly
      - {eval_time: 1m, alertname: RbmwatchLimit}
      - {eval_time: 1m, alertname: RbmwatchDrift}

  - name: limits and drift
    interval: 1m
    input_series:
      - series: 'rbmwatch_alert_recent{asset="pump", kind="limit", severity="warning", sensor="flow"}'
        values: 1
      - series: 'rbmwatch_alert{asset="pump", kind="drift", severity="warning", sensor="flow"}'
        values: 1
    alert_rule_test:
      - eval_time: 0m
        alertname: RbmwatchLimit
        exp_alerts:
          - exp_labels: {asset: pump, kind: limit, severity: warning, sensor: flow}
            exp_annotations:
              summary: "pump: flow is past its fixed limit"
              runbook: docs/runbook.md#rbmwatchlimit
      - eval_time: 0m
        alertname: RbmwatchDrift
        exp_alerts:
          - exp_labels: {asset: pump, kind: drift, severity: warning, sensor: flow}
            exp_annotations:
              summary: "pump has drifted from its earlier behaviour in flow"
              runbook: docs/runbook.md#rbmwatchdrift
      - {eval_time: 0m, alertname: RbmwatchAnomaly}

  - name: a note fires nothing, and the drift warning that supersedes it fires for as long as it is open
    interval: 1m
    input_series:
      - series: 'rbmwatch_alert{asset="pump", kind="drift", severity="info", sensor="flow"}'
        values: 1x9 stale
      - series: 'rbmwatch_alert_recent{asset="pump", kind="drift", severity="info", sensor="flow"}'
        values: _x10 1x4 stale
      - series: 'rbmwatch_alert{asset="pump", kind="drift", severity="warning", sensor="flow"}'
        values: _x10 1x1500 stale
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{severity="info"}[1h])', eval_time: 30m, exp_samples: []}
    alert_rule_test:
      - {eval_time: 5m, alertname: RbmwatchDrift}
      - eval_time: 25h
        alertname: RbmwatchDrift
        exp_alerts:
          - exp_labels: {asset: pump, kind: drift, severity: warning, sensor: flow}
            exp_annotations:
              summary: "pump has drifted from its earlier behaviour in flow"
              runbook: docs/runbook.md#rbmwatchdrift
      - {eval_time: 25h20m, alertname: RbmwatchDrift}

  - name: a silent asset, and a sensor that was silent for a moment
    interval: 1m
    input_series:
      - series: 'rbmwatch_alert{asset="pump", kind="stale", severity="warning"}'
        values: 1x5
      - series: 'rbmwatch_alert_recent{asset="pump", kind="stale", severity="warning", sensor="flow"}'
        values: 1x4 stale
    alert_rule_test:
      - {eval_time: 1m, alertname: RbmwatchAssetStale}
      - eval_time: 2m
        alertname: RbmwatchAssetStale
        exp_alerts:
          - exp_labels: {asset: pump, kind: stale, severity: warning}
            exp_annotations:
              summary: "pump has sent no readings"
              runbook: docs/runbook.md#rbmwatchassetstale
          - exp_labels: {asset: pump, kind: stale, severity: warning, sensor: flow}
            exp_annotations:
              summary: "pump has sent no value for flow"
              runbook: docs/runbook.md#rbmwatchassetstale

  - name: an alert stays one alert while its daemon is away, and when it comes back as another instance
    interval: 1m
    input_series:
      - series: 'up{job="rbmwatch", instance="a"}'
        values: 1x4 0 0 stale
      - series: 'rbmwatch_alert{job="rbmwatch", instance="a", asset="pump", kind="limit", severity="warning", sensor="flow"}'
        values: 1x4 stale
      - series: 'up{job="rbmwatch", instance="b"}'
        values: _x18 0 0 1x20
      - series: 'rbmwatch_readings_total{job="rbmwatch", instance="b", asset="pump"}'
        values: _x20 1x20
      - series: 'rbmwatch_alert{job="rbmwatch", instance="b", asset="pump", kind="limit", severity="warning", sensor="flow"}'
        values: _x20 1x5 stale
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertname="RbmwatchLimit"}[25m30s])
        eval_time: 25m
        exp_samples:
          - labels: '{alertname="RbmwatchLimit", alertstate="firing", job="rbmwatch", asset="pump", kind="limit", severity="warning", sensor="flow"}'
            value: 26
    alert_rule_test:
      - {eval_time: 30m, alertname: RbmwatchLimit}

  - name: an alert ends when its asset is forgotten, is well on another instance, or has had no daemon for a day
    interval: 1m
    input_series:
      - series: 'up{job="rbmwatch", instance="a"}'
        values: 1x4 stale
      - series: 'rbmwatch_alert{job="rbmwatch", instance="a", asset="moved", kind="limit", severity="warning", sensor="x"}'
        values: 1x4 stale
      - series: 'rbmwatch_alert{job="rbmwatch", instance="a", asset="left", kind="limit", severity="warning", sensor="x"}'
        values: 1x4 stale
      - series: 'up{job="rbmwatch", instance="b"}'
        values: 1x30
      - series: 'rbmwatch_readings_total{job="rbmwatch", instance="b", asset="moved"}'
        values: _x10 1x20
      - series: 'rbmwatch_alert{job="rbmwatch", instance="b", asset="forgotten", kind="limit", severity="warning", sensor="x"}'
        values: 1x4 stale
    alert_rule_test:
      - eval_time: 15m
        alertname: RbmwatchLimit
        exp_alerts:
          - exp_labels: {job: rbmwatch, asset: left, kind: limit, severity: warning, sensor: x}
            exp_annotations:
              summary: "left: x is past its fixed limit"
              runbook: docs/runbook.md#rbmwatchlimit
      - {eval_time: 25h, alertname: RbmwatchLimit}

  - name: an alert has its asset's labels, and with them too it ends when the asset is well on another instance
    interval: 1m
    input_series:
      - series: 'up{job="rbmwatch", instance="a"}'
        values: 1x4 stale
      - series: 'rbmwatch_alert{job="rbmwatch", instance="a", asset="pump", area="north", kind="limit", severity="warning", sensor="x"}'
        values: 1x4 stale
      - series: 'rbmwatch_asset_info{job="rbmwatch", instance="b", asset="pump", area="north"}'
        values: _x10 1x20
    alert_rule_test:
      - eval_time: 9m
        alertname: RbmwatchLimit
        exp_alerts:
          - exp_labels: {job: rbmwatch, asset: pump, area: north, kind: limit, severity: warning, sensor: x}
            exp_annotations:
              summary: "pump: x is past its fixed limit"
              runbook: docs/runbook.md#rbmwatchlimit
      - {eval_time: 15m, alertname: RbmwatchLimit}

  - name: an outage holds back the assets that fall silent in it, but no earlier one and no other instance's
    interval: 1m
    input_series:
      - series: 'rbmwatch_mqtt_connected{instance="a"}'
        values: 1x4 0x20
      - series: 'rbmwatch_alert{instance="a", asset="earlier", kind="stale", severity="warning"}'
        values: 1x25
      - series: 'rbmwatch_alert{instance="a", asset="held", kind="stale", severity="warning"}'
        values: _x7 1x18
      - series: 'rbmwatch_alert{instance="b", asset="other", kind="stale", severity="warning"}'
        values: _x7 1x18
    alert_rule_test:
      - eval_time: 15m
        alertname: RbmwatchAssetStale
        exp_alerts:
          - exp_labels: {asset: earlier, kind: stale, severity: warning}
            exp_annotations:
              summary: "earlier has sent no readings"
              runbook: docs/runbook.md#rbmwatchassetstale
          - exp_labels: {asset: other, kind: stale, severity: warning}
            exp_annotations:
              summary: "other has sent no readings"
              runbook: docs/runbook.md#rbmwatchassetstale

  - name: a takeover, and a queue that overflowed
    interval: 1m
    input_series:
      - series: 'rbmwatch_trouble{instance="a", reason="takeover"}'
        values: 0 1 0
      - series: 'rbmwatch_trouble{instance="a", reason="dropped"}'
        values: 0 0 1
    alert_rule_test:
      - {eval_time: 1m, alertname: RbmwatchBrokerDropped}
      - eval_time: 1m
        alertname: RbmwatchSessionTakenOver
        exp_alerts:
          - exp_labels: {instance: a, reason: takeover, severity: critical}
            exp_annotations:
              summary: "another client takes the broker session of rbmwatch at a"
              runbook: docs/runbook.md#rbmwatchsessiontakenover
      - {eval_time: 2m, alertname: RbmwatchSessionTakenOver}
      - eval_time: 2m
        alertname: RbmwatchBrokerDropped
        exp_alerts:
          - exp_labels: {instance: a, reason: dropped, severity: warning}
            exp_annotations:
              summary: "the broker dropped messages for rbmwatch at a; raise max_queued_messages"
              runbook: docs/runbook.md#rbmwatchbrokerdropped

  - name: a restart is not an outage
    interval: 1m
    input_series:
      - series: 'up{instance="a", job="rbmwatch"}'
        values: 1 0 1 0x5
      - series: 'up{instance="a", job="node"}'
        values: 0x9
    alert_rule_test:
      - {eval_time: 3m, alertname: RbmwatchDown}
      - eval_time: 5m
        alertname: RbmwatchDown
        exp_alerts:
          - exp_labels: {instance: a, severity: critical, job: rbmwatch}
            exp_annotations:
              summary: "rbmwatch at a cannot be scraped"
              runbook: docs/runbook.md#rbmwatchdown

  - name: a job that has gone is an outage
    interval: 1m
    input_series:
      - series: 'up{instance="a", job="node"}'
        values: 1x5
    alert_rule_test:
      - eval_time: 2m
        alertname: RbmwatchDown
        exp_alerts:
          - exp_labels: {job: rbmwatch, severity: critical}
            exp_annotations:
              summary: "rbmwatch cannot be scraped"
              runbook: docs/runbook.md#rbmwatchdown

  - name: a lost broker, whose reason changes
    interval: 1m
    input_series:
      - series: 'rbmwatch_mqtt_connected{instance="a"}'
        values: 1 0 1 0 0 0 1x20
      - series: 'rbmwatch_mqtt_problem{instance="a", reason="unreachable"}'
        values: 0 1 0 1 0x22
      - series: 'rbmwatch_mqtt_problem{instance="a", reason="credentials"}'
        values: 0 0 0 0 1 1 0x20
    alert_rule_test:
      - {eval_time: 4m, alertname: RbmwatchBrokerLost}
      - eval_time: 5m
        alertname: RbmwatchBrokerLost
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations:
              summary: "rbmwatch at a cannot hear its broker"
              runbook: docs/runbook.md#rbmwatchbrokerlost
      - eval_time: 14m
        alertname: RbmwatchBrokerLost
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations:
              summary: "rbmwatch at a cannot hear its broker"
              runbook: docs/runbook.md#rbmwatchbrokerlost
      - {eval_time: 18m, alertname: RbmwatchBrokerLost}

  - name: a denied subscription
    interval: 1m
    input_series:
      - series: 'rbmwatch_mqtt_connected{instance="a"}'
        values: 1x5
      - series: 'rbmwatch_mqtt_problem{instance="a", reason="subscription"}'
        values: 1x5
    alert_rule_test:
      - eval_time: 2m
        alertname: RbmwatchBrokerLost
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations:
              summary: "rbmwatch at a cannot hear its broker"
              runbook: docs/runbook.md#rbmwatchbrokerlost

  - name: only the fleet that fell silent has no data
    interval: 1m
    input_series:
      - series: 'rbmwatch_mqtt_connected{instance="a"}'
        values: 1x30
      - series: 'rbmwatch_assets{instance="a", state="normal"}'
        values: 1x9 0x20
      - series: 'rbmwatch_assets{instance="a", state="stale"}'
        values: 0x9 1x20
      - series: 'rbmwatch_readings_total{instance="a", asset="pump"}'
        values: 0+60x4 240x25
      - series: 'rbmwatch_mqtt_connected{instance="hourly"}'
        values: 1x30
      - series: 'rbmwatch_assets{instance="hourly", state="normal"}'
        values: 1x30
      - series: 'rbmwatch_assets{instance="hourly", state="stale"}'
        values: 0x30
      - series: 'rbmwatch_readings_total{instance="hourly", asset="pump"}'
        values: 7x30
      - series: 'rbmwatch_mqtt_connected{instance="one-dead-probe"}'
        values: 1x30
      - series: 'rbmwatch_assets{instance="one-dead-probe", state="normal"}'
        values: 0x30
      - series: 'rbmwatch_assets{instance="one-dead-probe", state="stale"}'
        values: 1x30
      - series: 'rbmwatch_readings_total{instance="one-dead-probe", asset="pump"}'
        values: 0+60x30
      - series: 'rbmwatch_mqtt_connected{instance="no-broker"}'
        values: 0x30
      - series: 'rbmwatch_assets{instance="no-broker", state="normal"}'
        values: 0x30
      - series: 'rbmwatch_assets{instance="no-broker", state="stale"}'
        values: 1x30
      - series: 'rbmwatch_readings_total{instance="no-broker", asset="pump"}'
        values: 7x30
    alert_rule_test:
      - {eval_time: 9m, alertname: RbmwatchNoData}
      - eval_time: 11m
        alertname: RbmwatchNoData
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations:
              summary: "rbmwatch at a is connected but gets no readings"
              runbook: docs/runbook.md#rbmwatchnodata

  - name: nothing was ever heard
    interval: 1m
    input_series:
      - series: 'rbmwatch_mqtt_connected{instance="a"}'
        values: 1x30
      - series: 'rbmwatch_assets{instance="a", state="normal"}'
        values: 0x30
      - series: 'process_start_time_seconds{instance="a"}'
        values: 0x30
    alert_rule_test:
      - {eval_time: 14m, alertname: RbmwatchNoData}
      - eval_time: 16m
        alertname: RbmwatchNoData
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations:
              summary: "rbmwatch at a is connected but gets no readings"
              runbook: docs/runbook.md#rbmwatchnodata

  - name: a steady share of rejections pages, as does a full fleet; a burst or a trickle does not
    interval: 1m
    input_series:
      - series: 'rbmwatch_messages_received_total{instance="a"}'
        values: 0+100x40
      - series: 'rbmwatch_messages_rejected_total{instance="a", reason="malformed"}'
        values: 0+10x40
      - series: 'rbmwatch_messages_rejected_total{instance="a", reason="too_many_assets"}'
        values: 0+1x40
      - series: 'rbmwatch_messages_rejected_total{instance="a", reason="too_deep"}'
        values: 0+1x40
      - series: 'rbmwatch_messages_rejected_total{instance="a", reason="too_large"}'
        values: 0x9 90+90x4 450x25
    alert_rule_test:
      - {eval_time: 15m, alertname: RbmwatchMessagesRejected}
      - eval_time: 22m
        alertname: RbmwatchMessagesRejected
        exp_alerts:
          - exp_labels: {instance: a, severity: warning, reason: malformed}
            exp_annotations:
              summary: "rbmwatch at a keeps rejecting messages: malformed"
              runbook: docs/runbook.md#rbmwatchmessagesrejected
          - exp_labels: {instance: a, severity: warning, reason: too_many_assets}
            exp_annotations:
              summary: "rbmwatch at a keeps rejecting messages: too_many_assets"
              runbook: docs/runbook.md#rbmwatchmessagesrejected
      - eval_time: 32m
        alertname: RbmwatchMessagesRejected
        exp_alerts:
          - exp_labels: {instance: a, severity: warning, reason: malformed}
            exp_annotations:
              summary: "rbmwatch at a keeps rejecting messages: malformed"
              runbook: docs/runbook.md#rbmwatchmessagesrejected
          - exp_labels: {instance: a, severity: warning, reason: too_many_assets}
            exp_annotations:
              summary: "rbmwatch at a keeps rejecting messages: too_many_assets"
              runbook: docs/runbook.md#rbmwatchmessagesrejected

  - name: training that still fails after an hour
    interval: 1m
    input_series:
      - series: 'rbmwatch_assets_failing_training{instance="a"}'
        values: 2x70
      - series: 'rbmwatch_assets_failing_training{instance="b"}'
        values: 1x30 0x40
    alert_rule_test:
      - {eval_time: 59m, alertname: RbmwatchTrainingFailing}
      - eval_time: 61m
        alertname: RbmwatchTrainingFailing
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: "rbmwatch at a cannot train 2 of its assets"
              runbook: docs/runbook.md#rbmwatchtrainingfailing

  - name: a stalled loop
    interval: 1m
    input_series:
      - series: 'rbmwatch_healthy{instance="a"}'
        values: 1x4 0x30
    alert_rule_test:
      - {eval_time: 6m, alertname: RbmwatchStalled}
      - eval_time: 7m
        alertname: RbmwatchStalled
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations:
              summary: "rbmwatch at a answers but has stopped scoring"
              runbook: docs/runbook.md#rbmwatchstalled

  - name: a full disk
    interval: 1m
    input_series:
      - series: 'rbmwatch_store_problem{instance="a"}'
        values: 0x4 1x30
    alert_rule_test:
      - {eval_time: 9m, alertname: RbmwatchStoreFailing}
      - eval_time: 10m
        alertname: RbmwatchStoreFailing
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations:
              summary: "rbmwatch at a cannot write to its store"
              runbook: docs/runbook.md#rbmwatchstorefailing

  - name: a bad reload
    interval: 1m
    input_series:
      - series: 'rbmwatch_reload_failed{instance="a"}'
        values: 0x4 1x30
    alert_rule_test:
      - {eval_time: 9m, alertname: RbmwatchReloadFailed}
      - eval_time: 10m
        alertname: RbmwatchReloadFailed
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: "rbmwatch at a refused its new configuration"
              runbook: docs/runbook.md#rbmwatchreloadfailed

  - name: a lost broker for alerts
    interval: 1m
    input_series:
      - series: 'rbmwatch_alert_broker_connected{instance="a"}'
        values: 1x4 0x30
    alert_rule_test:
      - {eval_time: 9m, alertname: RbmwatchAlertBrokerLost}
      - eval_time: 10m
        alertname: RbmwatchAlertBrokerLost
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: "rbmwatch at a cannot reach its broker for alerts"
              runbook: docs/runbook.md#rbmwatchalertbrokerlost

  - name: a dead webhook
    interval: 1m
    input_series:
      - series: 'rbmwatch_outbox_alerts{instance="a", route="webhook"}'
        values: 0x4 3x30
    alert_rule_test:
      - {eval_time: 19m, alertname: RbmwatchAlertsWaiting}
      - eval_time: 20m
        alertname: RbmwatchAlertsWaiting
        exp_alerts:
          - exp_labels: {instance: a, severity: warning, route: webhook}
            exp_annotations:
              summary: "rbmwatch at a cannot deliver alerts by webhook"
              runbook: docs/runbook.md#rbmwatchalertswaiting

  - name: a dropped alert
    interval: 1m
    input_series:
      - series: 'rbmwatch_outbox_dropped_total{instance="a"}'
        values: 0x4 1x30
    alert_rule_test:
      - {eval_time: 4m, alertname: RbmwatchAlertsDropped}
      - eval_time: 5m
        alertname: RbmwatchAlertsDropped
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: "rbmwatch at a gave up on delivering an alert"
              runbook: docs/runbook.md#rbmwatchalertsdropped

  - name: an overload with lulls pages; catching up after a restart does not
    interval: 1m
    input_series:
      - series: 'rbmwatch_behind{instance="a"}'
        values: 1 1 1 0 1 1 1 0 1
      - series: 'rbmwatch_behind{instance="b"}'
        values: 1 1 0x7
    alert_rule_test:
      - {eval_time: 4m, alertname: RbmwatchBehind}
      - eval_time: 7m
        alertname: RbmwatchBehind
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: "rbmwatch at a gets more messages than it can handle"
              runbook: docs/runbook.md#rbmwatchbehind
