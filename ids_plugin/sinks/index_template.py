"""The index template of a bulk sink. One serves every format, since their field names do not clash."""

import sys
from typing import Any

import orjson

_PRIORITY = 300  # above the templates that Elasticsearch and its integrations bring
_TIMES = ("@timestamp", "timestamp", "*.start", "*.end")
_MILLISECONDS = ("time", "start_time", "end_time", "finding_info.*_time")
_ADDRESSES = ("src_ip", "dest_ip", "*.src_ip", "*.dest_ip", "*.ue_ip", "*.ip")

# A field gets the first mapping whose path matches. Left to guess, a cluster splits a SUPI into words.
_MAPPINGS: list[tuple[tuple[str, ...], dict[str, Any]]] = [
    (("*ids.evidence.*", "*ids.votes.score", "*ids.votes.fraction"), {"type": "double"}),
    (_TIMES, {"type": "date"}),
    (_MILLISECONDS, {"type": "date", "format": "epoch_millis"}),
    (_ADDRESSES, {"type": "ip"}),
    (("message", "health.message", "*ids.reason"), {"type": "text"}),
    (("*ids.row",), {"type": "keyword", "index": False, "doc_values": False}),
]
_OTHER_TEXT = {"match_mapping_type": "string", "mapping": {"type": "keyword", "ignore_above": 1024}}


def index_template(index: str) -> bytes:
    rules = [
        {path: {"path_match": path, "mapping": mapping}} for paths, mapping in _MAPPINGS for path in paths
    ]
    mappings = {"date_detection": False, "dynamic_templates": [*rules, {"other_text": _OTHER_TEXT}]}
    template = {
        "index_patterns": [f"{index}-*"],
        # Templates that overlap, such as those of "ids" and "ids-lab", must differ in priority.
        "priority": _PRIORITY + len(index),
        "template": {"settings": {"auto_expand_replicas": "0-1"}, "mappings": mappings},
    }
    return orjson.dumps(template, option=orjson.OPT_INDENT_2)


if __name__ == "__main__":
    print(index_template(sys.argv[1] if sys.argv[1:] else "ids-plugin").decode())
