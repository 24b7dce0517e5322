"""The bulk sink against a real OpenSearch. `make test-siem` installs one and runs this."""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest

from ids_plugin.errors import IdsError
from ids_plugin.formats.messages import to_messages
from ids_plugin.formats.registry import FORMATS
from ids_plugin.incidents.kinds import KINDS
from ids_plugin.sinks.bulk import BulkSettings
from ids_plugin.sinks.fanout import Sinks
from ids_plugin.synthetic.demo import write_demo
from tests.formats.samples import HEALTH, SUBSCRIBER, SUPI, TIME, alert, largest, variety
from tests.sinks.alerts import alerts, next_trouble, only_counters
from tests.sinks.opensearch import OpenSearch
from tests.sinks.rsyslog import eventually

PREFIX = os.environ.get("IDS_PLUGIN_OPENSEARCH")
pytestmark = pytest.mark.skipif(not PREFIX, reason="it needs OpenSearch; run make test-siem")

EVERYTHING = {"match_all": {}}
PATHS = {
    "eve": ("ids", "src_ip", "timestamp"),
    "ecs": ("ids", "source.ip", "@timestamp"),
    "ocsf": ("unmapped.ids", "evidences.src_endpoint.ip", "time"),
}


@pytest.fixture(scope="module")
def node():
    with tempfile.TemporaryDirectory() as folder:
        running = OpenSearch(Path(PREFIX).absolute(), Path(folder))
        try:
            running.start()
            yield running
        finally:
            running.kill()


def sinks_to(node, index, state_dir=None, wait=True):
    return Sinks([BulkSettings(url=node.url, index=index)], state_dir, "probe-1", wait=wait)


def canonical(documents):
    return sorted(json.dumps(document, sort_keys=True) for document in documents)


@pytest.mark.parametrize("name", FORMATS)
def test_every_event_is_stored_as_it_is_and_can_be_found(node, name):
    messages = to_messages([*variety(), largest("🛰"), largest("\x01", 5000, 5000), HEALTH], name, "probe-1")
    with sinks_to(node, index := f"ids-{name}") as sinks:
        sinks.send(messages * 2)
    stored = node.find(index, EVERYTHING)
    if name == "cef":
        assert sorted(each["message"].encode() for each in stored) == sorted(each.text for each in messages)
        assert len(node.find(index, {"match_phrase": {"message": "cat=port_scan"}})) == 1
        return
    assert canonical(stored) == canonical(json.loads(message.text) for message in messages)
    ids, source, time = PATHS[name]
    for query, count in [
        ({"term": {f"{ids}.subscriber.supi": SUPI}}, 14),
        ({"term": {f"{ids}.kind": "port_scan"}}, 1),
        ({"term": {f"{ids}.mitre.fight": "FGT1498"}}, 2),
        ({"term": {source: "2001:db8::/32"}}, 2),
        ({"range": {f"{ids}.evidence.source_long_half_open": {"gt": 0.4, "lt": 0.6}}}, 15),
        ({"range": {time: {"gte": "2026-03-04", "lt": "2026-03-05", "format": "date"}}}, len(messages) - 1),
    ]:
        assert len(node.find(index, query)) == count, query


def test_each_alert_is_found_once_though_the_node_and_the_probe_restart(node, tmp_path):
    supis, kinds = [f"imsi-00101{number:010}" for number in range(30)], list(KINDS)
    sent = [
        alert(
            kinds[number % len(kinds)],
            incident=f"{number:016x}",
            time=TIME + number * 60_000_000,
            subscriber=replace(SUBSCRIBER, supi=supis[number % len(supis)]).as_dict(),
        )
        for number in range(3000)
    ]
    messages = to_messages(sent, "ecs", "probe-1")
    with sinks_to(node, "restart", tmp_path, wait=False) as sinks:
        sinks.send(messages[:2000])
        eventually(lambda: only_counters(sinks).sent)
        node.stop()
        assert only_counters(sinks).sent < 2000, "it was to stop in mid-delivery"
        sinks.send(messages[2000:])
        next_trouble(sinks, "sink_away")
    with sinks_to(node, "restart", tmp_path, wait=False) as sinks:
        sinks.send(messages[:200])
        node.start()
        eventually(lambda: not only_counters(sinks).depth, 300)
    assert not any(only_counters(sinks).dropped.values())
    for field, values in (("ids.subscriber.supi", supis), ("source.user.id", supis), ("ids.kind", kinds)):
        for at, value in enumerate(values):
            found = [each["ids"]["incident"] for each in node.find("restart", {"term": {field: value}})]
            assert sorted(found) == [each.incident for each in sent[at :: len(values)]]


def test_a_mapping_conflict_costs_only_its_own_event(node):
    with pytest.raises(IdsError, match="refused 1 of"), sinks_to(node, "conflict") as sinks:
        first, second, third = alerts(0, 3)
        sinks.send([first, replace(second, text=b'{"src_ip":"none"}'), third])
    assert sorted(each["n"] for each in node.find("conflict", EVERYTHING)) == [0, 2]


def test_events_wait_while_the_index_is_read_only(node):
    node.ask("PUT", "/blocked-2026.03.04", {"settings": {"blocks.write": True, "number_of_replicas": 0}})
    with sinks_to(node, "blocked") as sinks:
        sinks.send(alerts(0, 3))
        assert "cluster_block_exception" in next_trouble(sinks, "sink_away")
        node.ask("PUT", "/blocked-2026.03.04/_settings", {"blocks.write": False})
    assert len(node.find("blocked", EVERYTHING)) == 3


def test_a_replay_feeds_it_what_it_would_print(node, tmp_path):
    write_demo(capture := tmp_path / "demo.pcap")
    (config := tmp_path / "bulk.yaml").write_text(f"sinks: {{type: bulk, url: '{node.url}', index: demo}}")
    command = [sys.executable, "-m", "ids_plugin", "replay", capture]
    subprocess.run([*command, "--config", config], check=True)
    printed = subprocess.check_output(command).splitlines()
    assert printed
    assert canonical(node.find("demo", EVERYTHING)) == canonical(map(json.loads, printed))
