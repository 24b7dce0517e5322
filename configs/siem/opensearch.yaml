# A probe that writes straight to OpenSearch or Elasticsearch. See docs/siem.md.
format: ecs
capture:
  interfaces: [eth1]
sinks:
  - type: bulk
    url: https://search.example.net:9200
    index: ids-plugin                 # daily indices, such as ids-plugin-2026.03.04
    ca: /etc/ids-plugin/ca.pem        # leave it out to trust the system's authorities
    username: ids-plugin
    password_file: /etc/ids-plugin/search.password
    # For an Elasticsearch API key, in place of the last two:
    # api_key_file: /etc/ids-plugin/search.key
