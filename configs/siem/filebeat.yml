# Filebeat 8 or 9 on the probe. Its user must be root or in the group ids-plugin.
#
# In the probe's own file:
#   format: ecs
#   sinks:
#     - {type: file, path: /var/log/ids-plugin/ecs.json}

filebeat.inputs:
  - type: filestream
    id: ids-plugin
    paths: [/var/log/ids-plugin/ecs.json, /var/log/ids-plugin/ecs.json.1]
    # Filebeat 9 leaves a file unread until it is this long. Its default is more than one health event.
    prospector.scanner.fingerprint.length: 256
    parsers:
      - ndjson: {target: "", overwrite_keys: true, add_error_key: true}

processors:
  # A repeated event then has the same document id.
  - fingerprint:
      fields: ["@timestamp", observer.hostname, event.id, event.code, message]
      ignore_missing: true
      target_field: "@metadata._id"

output.elasticsearch:
  hosts: ["https://search.example.net:9200"]
  api_key: "${ES_API_KEY}"
