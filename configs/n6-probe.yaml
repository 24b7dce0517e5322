# A probe on N6, or on the UPF's own TUN device: plain IP between subscribers and the data network.
# Replace the interface and addresses, then run: ids-plugin check --config THIS_FILE
# Every key is described in docs/configuration.md.

state_dir: /var/lib/ids-plugin

capture:
  interfaces: [ogstun]            # Open5GS; upfgtp with free5GC; or a mirror port

tunnels: false                    # a tunnel here is a subscriber's own, and its inner addresses prove nothing

subscribers:
  networks: [10.45.0.0/16]        # the subscribers' address pools
  # nat_pools: [203.0.113.0/28]   # behind NAT: addresses that stand for many users
  # n4_peers: [127.0.0.0/8]       # to name subscribers, also capture the interface that carries N4

sinks:
  - type: file
    path: /var/log/ids-plugin/eve.json
  - type: syslog                  # the local socket
