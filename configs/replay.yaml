# Going through captures after the event: ids-plugin replay --config THIS_FILE CAPTURE...
# Every key is described in docs/configuration.md.

host: replay                      # so that nobody takes these alerts for a live probe's
profile: balanced                 # recall misses less, and quiet has fewer false alarms

subscribers:
  identity: pseudonym             # clear shows SUPIs
  # key_file: pseudonym.key       # a copy of the live probe's key gives its pseudonyms

sinks:
  - type: stdout
  # - type: file
  #   path: alerts.jsonl          # beside this file
