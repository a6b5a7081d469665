# Example Prometheus alerts for egressctl. They expect a scrape job named "egressctl".
groups:
  - name: egressctl
    rules:
      - alert: EgressctlDown
        expr: up{job="egressctl"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The daemon does not answer. Enforcement goes on, but lookups may be failing.

      - alert: EgressctlMetadataAttempt
        expr: increase(egressctl_decisions_total{reason="metadata"}[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A workload tried a link-local or cloud metadata address.

      - alert: EgressctlManyDenials
        expr: rate(egressctl_sandbox_verdicts_total{verdict="deny"}[5m]) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.sandbox }} is denied more than once a second."

      - alert: EgressctlEventsLost
        expr: increase(egressctl_lost_events_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Some decisions were counted but not recorded.

      - alert: EgressctlEventsFileFailing
        expr: egressctl_events_file_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The events file cannot be written.

      - alert: EgressctlSinkStuck
        expr: egressctl_sink_lag_events > 0 and rate(egressctl_sink_delivered_events_total[5m]) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.sink }} sink has events waiting and delivers none."

      - alert: EgressctlSinkDropping
        expr: increase(egressctl_sink_dropped_events_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "Some events will never reach the {{ $labels.sink }} sink."

      - alert: EgressctlSlowLookups
        expr: histogram_quantile(0.99, rate(egressctl_lookup_duration_seconds_bucket[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: More than one lookup in a hundred takes over a second.

      - alert: EgressctlMapFilling
        expr: egressctl_map_entries / egressctl_map_capacity > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The map {{ $labels.map }} is nearly full, after which attach fails."

      - alert: EgressctlBadSettings
        expr: egressctl_settings_valid == 0
        labels: {severity: warning}
        annotations:
          summary: daemon.conf has a fault, which `egressctl doctor` names.
