"""EVE's own shape, which users' parsers rely on."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from jsonschema import Draft202012Validator, ValidationError

from ids_plugin.formats.messages import to_messages
from ids_plugin.formats.mitre import TECHNIQUES
from ids_plugin.incidents import packed_row
from ids_plugin.incidents.kinds import KINDS
from tests.formats.readers import IDS, IDS_SCHEMA, flattened
from tests.formats.samples import SERVER, UE, alert, largest


def eve(event):
    return json.loads(to_messages([event], "eve", "probe-1")[0].text)


def test_the_fields_are_suricatas():
    event = eve(alert(application="TLS"))
    del event["ids"], event["community_id"]
    assert event == {
        "timestamp": "2026-03-04T05:06:07.000089+0000",
        "event_type": "alert",
        "host": "probe-1",
        "src_ip": UE,
        "src_port": 40000,
        "dest_ip": SERVER,
        "dest_port": 443,
        "proto": "TCP",
        "flow_id": 2**52 - 1,
        "app_proto": "TLS",
        "alert": {
            "action": "allowed",
            "gid": 1,
            "signature_id": 9_500_003,
            "rev": 1,
            "signature": "IDS-PLUGIN SYN flood",
            "category": "Attempted Denial of Service",
            "severity": 1,
            "metadata": {
                "mitre_technique_id": ["T1499.001"],
                "mitre_tactic_id": ["TA0040"],
                "mitre_fight_id": ["FGT1499"],
            },
        },
        "flow": {
            "pkts_toserver": 300,
            "pkts_toclient": 40,
            "bytes_toserver": 15_000,
            "bytes_toclient": 2_000,
            "start": "2026-03-04T05:06:04.000089+0000",
            "end": "2026-03-04T05:06:06.000089+0000",
        },
    }


def test_a_long_alert_gives_up_its_samples_before_its_subscriber_or_row():
    long = largest("网")
    ids = eve(long)["ids"]
    assert (ids["samples"], ids["subscriber"]) == ([], long.subscriber)
    assert np.array_equal(packed_row.unpack(ids["row"], len(long.row)), long.row)


@pytest.mark.parametrize(
    "wrong", [{"state": "done"}, {"extra": 1}, {"subscriber": {"teid": "7"}}, {"subscriber": {"ue_ip": "ue"}}]
)
def test_the_schema_refuses_what_we_never_write(wrong):
    Draft202012Validator.check_schema(IDS_SCHEMA)
    with pytest.raises(ValidationError):
        IDS.validate(eve(alert())["ids"] | wrong)


def test_the_manual_has_every_field_and_kind():
    page = (Path(__file__).parents[2] / "docs/alerts.md").read_text()
    fields = {name for name, _ in flattened(eve(alert(application="TLS", evidence={})))}
    assert {name.rpartition(".")[2] for name in fields} <= set(re.findall(r"(\w+)`", page))
    for kind in KINDS.values():
        ids = f"{kind.technique} | {TECHNIQUES[kind.technique].fight} |" if kind.technique else "| |"
        end = "target" if kind.by_target else "source"
        assert f"| `{kind.name}` | {kind.signature_id} | {kind.severity} | {end} | {ids}" in page
