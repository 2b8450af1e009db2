# Prometheus alert rules for shipper. Name this file under `rule_files` in prometheus.yml.
groups:
  - name: shipper
    rules:
      - alert: ShipperLostData
        # A loss that is found at the start comes before the first scrape, where increase() cannot see it.
        expr: |
          increase(shipper_losses_total[1h]) > 0
          or (shipper_losses_total > 0 and ignoring (kind, component) time() - shipper_start_time_seconds < 3600)
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.component }} of agent {{ $labels.agent }} has lost data"
          description: "Run shipper status and shipper audit on {{ $labels.instance }}."

      - alert: ShipperStalled
        expr: shipper_held_up_seconds > 300
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.component }} of agent {{ $labels.agent }} is held up"
          description: "Run shipper status on {{ $labels.instance }} for the cause."

      - alert: ShipperDiskFilling
        expr: predict_linear(shipper_disk_room_bytes[30m], 4 * 3600) <= 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.component }} of agent {{ $labels.agent }} runs out of disk within 4 hours"
          description: "At min_free_space it pauses. Make room on {{ $labels.instance }}."

      - alert: ShipperBufferFilling
        expr: shipper_fill_ratio > 0.8
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.component }} of agent {{ $labels.agent }} is over 80% full"
          description: "When it is full, sources wait. Run shipper status on {{ $labels.instance }}."

      - alert: ShipperRejectedEvents
        # The series appears with the first rejection, where increase() cannot see it.
        expr: |
          increase(shipper_incidents_total{incident="events_dead_lettered"}[1h]) > 0
          or (shipper_incidents_total{incident="events_dead_lettered"} unless shipper_incidents_total offset 1h)
        labels:
          severity: warning
        annotations:
          summary: "sink {{ $labels.component }} of agent {{ $labels.agent }} has rejected events"
          description: "Run shipper dead-letter list on {{ $labels.instance }}."
