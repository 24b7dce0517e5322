# The classic deployment: NFStream, the 5G-NIDD mapper, a counter-inspection profile, and syslog.
# Replace the interface and the address, then run: ids-plugin check --config THIS_FILE
# Every key is described in docs/configuration.md, and the schemas in docs/schemas.md.

state_dir: /var/lib/ids-plugin

capture:
  interfaces: [eth1]              # a mirror of N3 or N6

meter: nfstream                   # native gives the same rows, much faster
model: 5g-nidd                    # or unsw-nb15; the model's schema chooses the mapper
profile: balanced                 # recall, quiet, reference or weak-filter

sinks:
  - type: syslog
    address: tcp://siem.example.net:514
