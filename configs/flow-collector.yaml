# A collector for routers and UPFs that export NetFlow, IPFIX or sFlow.
# Replace the addresses, then run: ids-plugin check --config THIS_FILE
# docs/exports.md says how to set the exporters up, and docs/configuration.md describes every key.

state_dir: /var/lib/ids-plugin    # templates are kept here across restarts

exports:
  listen:
    - udp://0.0.0.0:2055          # any port takes NetFlow v5 and v9, IPFIX and sFlow
    - udp://0.0.0.0:6343
    - tcp://0.0.0.0:4739          # IPFIX
  exporters: [192.0.2.0/28]       # nobody else is heard
  wait_seconds: 120               # at least the exporters' active and inactive timeouts together
  # sampling: 100                 # only for exporters that sample and do not say so
  # follow: [/opt/zeek/logs/current/conn.log]

subscribers:
  networks: [10.45.0.0/16]        # the subscribers' address pools
  # nat_pools: [203.0.113.0/28]   # behind NAT: addresses that stand for many users

sinks:
  - type: file
    path: /var/log/ids-plugin/eve.json
  - type: syslog                  # the local socket
