"""Each format read back as its consumers read it, and checked against its schema on the way."""

import json
import re
import shutil
import subprocess
from datetime import UTC, datetime, timedelta
from functools import cache
from importlib.resources import files
from ipaddress import IPv4Address, IPv6Address, ip_address

import numpy as np
import pytest
from jsonschema import Draft202012Validator
from ocsf_json_schema import OcsfJsonSchemaEmbedded, get_ocsf_schema

IDS_SCHEMA = json.loads(files("ids_plugin.formats").joinpath("ids.schema.json").read_text())
IDS = Draft202012Validator(IDS_SCHEMA, format_checker=Draft202012Validator.FORMAT_CHECKER)

# The ECS 8.11 fields that we may write, by type, and the event types that each category expects.
ECS_FIELDS = {
    "date": "@timestamp event.start event.end",
    "ip": "source.ip destination.ip related.ip",
    "long": """event.sequence event.severity event.duration source.port source.packets source.bytes
        destination.port destination.packets destination.bytes network.packets network.bytes""",
    "match_only_text": "message",
    "keyword": """ecs.version event.kind event.category event.type event.module event.dataset event.id
        event.action event.code observer.hostname observer.type observer.product observer.version
        observer.ingress.interface.name source.user.id destination.user.id related.user network.type
        network.iana_number network.transport network.protocol network.community_id rule.id rule.name
        rule.category threat.framework threat.tactic.id threat.tactic.name threat.technique.id
        threat.technique.name threat.technique.subtechnique.id threat.technique.subtechnique.name""",
}
ECS_TYPES = {name: kind for kind, names in ECS_FIELDS.items() for name in names.split()}
ECS_ARRAYS = ("event.category", "event.type", "related.", "threat.tactic.", "threat.technique.")
ECS_EXPECTED = {
    "intrusion_detection": {"allowed", "denied", "info"},
    "network": {"access", "allowed", "connection", "denied", "end", "info", "protocol", "start"},
    "host": {"access", "change", "end", "info", "start"},
}
CEF_NUMBERS = {"rt", "start", "end", "spt", "dpt", "in", "out", "cn1", "cn2", "cn3"}


def milliseconds(text):
    return (datetime.fromisoformat(text) - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(milliseconds=1)


def flattened(document, prefix=""):
    for key, value in document.items():
        if isinstance(value, dict):
            yield from flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def from_ids(ids):
    IDS.validate(ids)
    facts = {key: ids.get(key) for key in ("incident", "sequence", "state", "kind", "source_role")}
    facts |= {key: ids.get(key) for key in ("subscriber", "evidence", "reason")}
    return facts | {"fight": ids.get("mitre", {}).get("fight")}


def read_eve(line):
    event = json.loads(line)
    datetime.strptime(event["timestamp"], "%Y-%m-%dT%H:%M:%S.%f+0000")
    facts = {"time": milliseconds(event["timestamp"]), "host": event["host"]}
    if event["event_type"] == "health":
        return facts | event["health"] | {"interface": event.get("in_iface", "")}
    return facts | from_ids(event["ids"]) | {
        "ends": tuple(event[key] for key in ("src_ip", "src_port", "dest_ip", "dest_port")),
        "span": (milliseconds(event["flow"]["start"]), milliseconds(event["flow"]["end"])),
        "community_id": event["community_id"],
        "signature": event["alert"]["signature_id"],
        "severity": event["alert"]["severity"],
        "attack": event["alert"]["metadata"].get("mitre_technique_id", [None])[0],
    }  # fmt: skip


def read_ecs(line):
    event = json.loads(line)
    ids, fields = event.pop("ids", None), dict(flattened(event))
    for name, values in fields.items():
        assert isinstance(values, list) == name.startswith(ECS_ARRAYS), name
        for value in values if isinstance(values, list) else [values]:
            assert type(value) is (int if ECS_TYPES[name] == "long" else str), name
            if parse := {"date": milliseconds, "ip": ip_address, "long": np.int64}.get(ECS_TYPES[name]):
                parse(value)
    assert set(fields["event.type"]) <= set().union(*map(ECS_EXPECTED.get, fields["event.category"]))
    assert fields["event.kind"] == ("alert" if ids else "event")
    facts = {
        "time": milliseconds(fields["@timestamp"]),
        "host": fields["observer.hostname"],
        "severity": {73: 1, 47: 2, 21: 3}[fields["event.severity"]],
    }
    if not ids:
        return facts | {
            "code": fields["event.code"],
            "state": fields["event.action"],
            "message": fields["message"],
            "interface": fields.get("observer.ingress.interface.name", ""),
        }
    technique = fields.get("threat.technique.id", [None])
    return facts | from_ids(ids) | {
        "ends": tuple(event[side][key] for side in ("source", "destination") for key in ("ip", "port")),
        "span": (milliseconds(fields["event.start"]), milliseconds(fields["event.end"])),
        "community_id": fields["network.community_id"],
        "signature": int(fields["rule.id"]),
        "attack": fields.get("threat.technique.subtechnique.id", technique)[0],
    }  # fmt: skip


@cache
def ocsf_validator(version, class_uid, profiles):
    schema = OcsfJsonSchemaEmbedded(get_ocsf_schema(version=version))
    name = schema.lookup_class_name_from_uid(class_uid) if class_uid else "base_event"
    return Draft202012Validator(schema.get_class_schema(name, list(profiles)))


def read_ocsf(line):
    event = json.loads(line)
    metadata = event["metadata"]
    ocsf_validator(metadata["version"], event["class_uid"], tuple(metadata["profiles"])).validate(event)
    assert event["type_uid"] == event["class_uid"] * 100 + event["activity_id"]
    severity = {(4, "High"): 1, (3, "Medium"): 2, (2, "Low"): 3}[event["severity_id"], event["severity"]]
    facts = {"time": event["time"], "host": event["device"]["name"], "severity": severity}
    if event["class_uid"] != 2004:
        return facts | {
            "code": metadata["event_code"],
            "state": event["activity_name"],
            "message": event["message"],
            "interface": event["device"].get("interface_name", ""),
        }
    finding, (seen,) = event["finding_info"], event["evidences"]
    (attack,) = finding.get("attacks", [{}])
    return facts | from_ids(event["unmapped"]["ids"]) | {
        "incident": finding["uid"],
        "state": {1: "open", 2: "update", 3: "close"}[event["activity_id"]],
        "ends": tuple(seen[side][key] for side in ("src_endpoint", "dst_endpoint") for key in ("ip", "port")),
        "span": (event["start_time"], event["end_time"]),
        "community_id": seen["connection_info"]["community_uid"],
        "signature": int(finding["analytic"]["uid"]),
        "attack": attack.get("sub_technique", attack.get("technique", {})).get("uid"),
    }  # fmt: skip


def parse_cef(line):
    """By liblognorm, the parser that rsyslog uses."""
    if not shutil.which("lognormalizer"):
        pytest.skip("lognormalizer is not installed")
    command = ["lognormalizer", "-e", "json", "-R", "rule=:%event:cef%"]
    # It skips the first character after the header.
    line = re.sub(rb"^(?:(?:[^\\|]|\\.)*\|){7}", rb"\g<0> ", line)
    return json.loads(subprocess.check_output(command, input=line + b"\n", timeout=30))["event"]


def read_cef(line):
    event = parse_cef(line)
    values = {key: int(text) if key in CEF_NUMBERS else text for key, text in event["Extensions"].items()}
    custom = {values[key]: values[key.removesuffix("Label")] for key in values if key.endswith("Label")}
    severity = {"8": 1, "5": 2, "3": 3}[event["Severity"]]
    facts = {"time": values["rt"], "host": values["dvchost"], "severity": severity, "state": custom["state"]}
    if values["cat"] == "health":
        interface = values.get("deviceInboundInterface", "")
        return facts | {"code": event["SignatureID"], "message": values["msg"], "interface": interface}
    source, target = (
        str(IPv4Address(values[four]) if four in values else IPv6Address(values[six]))
        for four, six in (("src", "c6a2"), ("dst", "c6a3"))
    )
    return facts | {
        **{key: custom[key] for key in ("sequence", "source_role", "community_id")},
        **{key: json.loads(custom.get(key, "null")) for key in ("subscriber", "evidence")},
        "incident": values["externalId"],
        "kind": values["cat"],
        "reason": values["msg"],
        "ends": (source, values["spt"], target, values["dpt"]),
        "span": (values["start"], values["end"]),
        "signature": int(event["SignatureID"]),
        "attack": custom.get("mitre_attack"),
        "fight": custom.get("mitre_fight"),
    }


READERS = {"eve": read_eve, "ecs": read_ecs, "ocsf": read_ocsf, "cef": read_cef}
