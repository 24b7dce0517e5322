<!-- Add to /var/ossec/etc/ossec.conf on a Wazuh 4 manager, with your probes' network.

  On the probe:
    format: eve
    sinks:
      - {type: syslog, address: "tcp://MANAGER", header: rfc3164}

  Wazuh has no TLS for syslog, so keep this on a management network. -->
<ossec_config>
  <remote>
    <connection>syslog</connection>
    <protocol>tcp</protocol>
    <port>514</port>
    <allowed-ips>192.0.2.0/24</allowed-ips>
  </remote>
</ossec_config>
