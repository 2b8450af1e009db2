# For `promtool test rules`. Each series is sampled once a minute; "calm" ones must never fire.
rule_files:
  - ../../packaging/prometheus-alerts.yml
tests:
  - interval: 1m
    input_series:
      - { series: 'shipper_start_time_seconds{agent="a"}', values: "0x200" }
      - { series: 'shipper_losses_total{agent="a", kind="source", component="at_start"}', values: "1x200" }
      - { series: 'shipper_losses_total{agent="a", kind="source", component="later"}', values: "0x100 1x100" }
      - { series: 'shipper_losses_total{agent="a", kind="source", component="calm"}', values: "0x200" }
      - { series: 'shipper_held_up_seconds{component="down"}', values: "0x100 0+60x100" }
      - { series: 'shipper_held_up_seconds{component="calm"}', values: "0x18 60 120 0x180" }
      - { series: 'shipper_disk_room_bytes{component="filling"}', values: "1000000x60 1000000-5000x140" }
      - { series: 'shipper_disk_room_bytes{component="calm"}', values: "1000000-100x200" }
      - { series: 'shipper_fill_ratio{component="full"}', values: "0x80 0.9x120" }
      - { series: 'shipper_fill_ratio{component="calm"}', values: "0x15 1x5 0x180" }
      - { series: 'shipper_incidents_total{incident="events_dead_lettered"}', values: "_x100 1x100" }
    promql_expr_test:
      - expr: count by (alertname, component) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="ShipperLostData", component="at_start"}', value: 1 }
      - expr: count by (alertname, component) (ALERTS{alertstate="firing"})
        eval_time: 120m
        exp_samples:
          - { labels: '{alertname="ShipperLostData", component="later"}', value: 1 }
          - { labels: '{alertname="ShipperStalled", component="down"}', value: 1 }
          - { labels: '{alertname="ShipperDiskFilling", component="filling"}', value: 1 }
          - { labels: '{alertname="ShipperBufferFilling", component="full"}', value: 1 }
          - { labels: '{alertname="ShipperRejectedEvents"}', value: 1 }
      - expr: count(ALERTS{alertname=~"ShipperLostData|ShipperRejectedEvents"})
        eval_time: 190m
        exp_samples: []
