# Alerts on the probe itself, for a scrape job named ids-plugin. Attacks go to the SIEM.
groups:
  - name: ids-plugin
    rules:
      - alert: IdsPluginDown
        expr: up{job="ids-plugin"} == 0 or absent(up{job="ids-plugin"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The probe does not answer; see systemctl status ids-plugin"
      - alert: IdsPluginBlind
        expr: ids_plugin_health_raised{code=~"link_down|link_silent"} == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "An interface gives no packets ({{ $labels.code }}); check the mirror or tap"
      - alert: IdsPluginUnhealthy
        expr: ids_plugin_health_raised{code!~"link_down|link_silent"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.code }} is raised; its health event has the remedy"
      - alert: IdsPluginLosingPackets
        expr: >-
          rate(ids_plugin_interface_dropped_packets_total[5m]) / rate(ids_plugin_interface_packets_total[5m])
          > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Over 1% of the packets on {{ $labels.interface }} are dropped; raise capture.buffer_mb"
      - alert: IdsPluginSinkBehind
        expr: min_over_time(ids_plugin_spool_depth[5m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Events are waiting for {{ $labels.sink }}; check the receiver"
      - alert: IdsPluginLosingEvents
        expr: increase(ids_plugin_sink_dropped_events_total[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "Events for {{ $labels.sink }} were lost ({{ $labels.reason }})"
