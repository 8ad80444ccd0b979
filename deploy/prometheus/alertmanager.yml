route:
  receiver: operators
  group_by: [alertname, instance]
  group_wait: 30s
  group_interval: 1m
  repeat_interval: 12h
  routes:
    # Such as the anomalies of an asset's first day. They show in Alertmanager and Grafana, and wake no one.
    - matchers: ['severity="info"']
      receiver: nobody
    # Drift stays open until a repair, which may be weeks away.
    - matchers: ['alertname="RbmwatchDrift"']
      repeat_interval: 4d

receivers:
  - name: operators
    # Put your own receiver here: this, email_configs, pagerduty_configs, telegram_configs and so on.
    webhook_configs:
      - url: http://127.0.0.1:5001/
  - name: nobody

inhibit_rules:
  # One page for an outage. The rules themselves hold back the assets that fell silent in it.
  - source_matchers: ['alertname="RbmwatchBrokerLost"']
    target_matchers: ['alertname="RbmwatchNoData"']
    equal: [instance]
