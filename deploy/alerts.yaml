# Prometheus alert rules. docs/operations.md says what to do about each.
groups:
  - name: retryd
    rules:
      - alert: RetrydDown
        expr: absent(retryd_database_up)
        for: 5m
        labels: {severity: critical}
        annotations: {summary: No retryd replica is being scraped.}
      - alert: RetrydDatabaseDown
        expr: retryd_database_up == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: retryd cannot reach its database.}
      - alert: RetrydCallsFailing
        expr: sum(rate(retryd_calls_total{code=~"UNAVAILABLE|INTERNAL|DATA_LOSS"}[5m])) / sum(rate(retryd_calls_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations: {summary: Over 5% of calls to retryd fail.}
      - alert: RetrydSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(retryd_call_duration_seconds_bucket{method="ShouldRetry"}[5m]))) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations: {summary: ShouldRetry takes over half a second.}
      - alert: RetrydFileRefused
        expr: retryd_file_refused == 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: A changed settings file or certificate is bad.}
      - alert: RetrydWebhookSkipping
        expr: sum(rate(retryd_admissions_total{outcome=~"database_down|not_loaded|timed_out|overloaded|unreadable"}[5m])) / sum(rate(retryd_admissions_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations: {summary: The webhook admits pods without looking at them.}
      - alert: RetrydStampsSkipping
        expr: sum(rate(retryd_stamp_reviews_total{outcome=~"owner_not_written|not_loaded|timed_out|overloaded|unreadable"}[5m])) / sum(rate(retryd_stamp_reviews_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations: {summary: Failed pods get no verdict.}
      - alert: RetrydWatchFailing
        expr: sum by (resource) (rate(retryd_watch_errors_total[5m])) > 0 or min by (resource) (retryd_watch_up) == 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: The watcher's requests to the API server fail.}
      - alert: RetrydQuarantineAtCap
        expr: max(retryd_hosts_held_back) > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: More hosts are blamed than may be quarantined.}
      - alert: RetrydHostQuarantined
        expr: max by (retryd_cluster, host) (retryd_host_state{state="QUARANTINED"}) == 1
        labels: {severity: warning}
        annotations:
          summary: Host {{ $labels.host }}{{ with $labels.retryd_cluster }} of cluster {{ . }}{{ end }} is quarantined.
      - alert: RetrydOutage
        expr: max by (retryd_cluster, outage) (retryd_outage{declared="false"}) == 1
        labels: {severity: warning}
        annotations:
          summary: Many workloads fail alike{{ with $labels.retryd_cluster }} in cluster {{ . }}{{ end }}, as {{ $labels.outage }}.
      - alert: RetrydNotificationsFailing
        expr: sum(increase(retryd_notifications_total{outcome="failed"}[15m])) > 0
        for: 20m
        labels: {severity: warning}
        annotations: {summary: A destination does not take word of final failures.}
      - alert: RetrydIndexBehind
        expr: max(retryd_index_behind) == 1
        for: 30m
        labels: {severity: warning}
        annotations: {summary: The index for lists and reports has been behind for half an hour.}
