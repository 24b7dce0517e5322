# A probe on a mirror of N3 (GTP-U between gNBs and the UPF) that also sees N4, and so names subscribers.
# Replace the interfaces and addresses, then run: ids-plugin check --config THIS_FILE
# Every key is described in docs/configuration.md.

state_dir: /var/lib/ids-plugin

capture:
  interfaces: [eth1]              # add a second one if N4 is mirrored elsewhere

subscribers:
  n4_peers: [192.0.2.0/28]        # every SMF and UPF; PFCP from anywhere else is ignored
  upf_addresses: [198.51.100.1]   # where the UPF receives GTP-U
  networks: [10.45.0.0/16]        # the subscribers' address pools
  # key_file: pseudonym.key       # share one between probes to get the same pseudonyms

alerts:
  min_severity: low
  # allow:
  #   - sources: [10.45.0.250]    # your own scanner
  #     kinds: [port_scan, host_sweep]

sinks:
  - type: file
    path: /var/log/ids-plugin/eve.json
  - type: syslog                  # the local socket
  # - type: syslog
  #   address: tls://siem.example.net
