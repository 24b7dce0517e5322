# For promtool. The probe "well" must raise nothing, and "sick" everything.
rule_files: [../../configs/siem/prometheus-rules.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="ids-plugin", instance="well"}', values: 1 0 1x20}
      - {series: 'up{job="ids-plugin", instance="sick"}', values: 0x20}
      - {series: 'ids_plugin_health_raised{instance="well", code="overload"}', values: 0x15 1x5}
      - {series: 'ids_plugin_health_raised{instance="sick", code="overload"}', values: 1x20}
      - {series: 'ids_plugin_health_raised{instance="sick", code="link_down"}', values: 1x20}
      - {series: 'ids_plugin_interface_packets_total{instance="well"}', values: 0+1000x20}
      - {series: 'ids_plugin_interface_packets_total{instance="sick"}', values: 0+1000x20}
      - {series: 'ids_plugin_interface_dropped_packets_total{instance="well"}', values: 0+1x20}
      - {series: 'ids_plugin_interface_dropped_packets_total{instance="sick"}', values: 0+50x20}
      - {series: 'ids_plugin_spool_depth{instance="well"}', values: 0x17 9 9 9}
      - {series: 'ids_plugin_spool_depth{instance="sick"}', values: 1+1x20}
      - {series: 'ids_plugin_sink_dropped_events_total{instance="well"}', values: 3x20}
      - {series: 'ids_plugin_sink_dropped_events_total{instance="sick"}', values: 0x17 1 1 1}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="IdsPluginDown", instance="sick"}', value: 1}
          - {labels: '{alertname="IdsPluginBlind", instance="sick"}', value: 1}
          - {labels: '{alertname="IdsPluginUnhealthy", instance="sick"}', value: 1}
          - {labels: '{alertname="IdsPluginLosingPackets", instance="sick"}', value: 1}
          - {labels: '{alertname="IdsPluginSinkBehind", instance="sick"}', value: 1}
          - {labels: '{alertname="IdsPluginLosingEvents", instance="sick"}', value: 1}
