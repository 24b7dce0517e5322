"""configs/siem. rsyslog and promtool run their files; the others are only parsed and held to our fields."""

import configparser
import json
import re
import shutil
import subprocess
from datetime import datetime
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml

from ids_plugin.config.loader import read_settings
from ids_plugin.formats.messages import to_messages
from ids_plugin.formats.registry import FORMATS
from ids_plugin.service.health import RECOVERIES
from ids_plugin.service.metrics import METRICS
from ids_plugin.sinks.fanout import Sinks
from ids_plugin.sinks.syslog import SyslogSettings
from tests.formats.readers import flattened
from tests.formats.samples import HEALTH, alert, variety
from tests.sinks.rsyslog import eventually

RECIPES = Path(__file__).parents[2] / "configs/siem"


def fields_of(format_name):
    messages = to_messages([alert(), HEALTH], format_name, "probe-1")
    return {name for message in messages for name, _ in flattened(json.loads(message.text))}


def test_the_opensearch_file_loads():
    (sink,) = read_settings(RECIPES / "opensearch.yaml", {}).sinks
    assert sink.name == "https://search.example.net:9200/ids-plugin"


def test_rsyslog_writes_the_events_of_every_format_unchanged(rsyslog, pki, tmp_path):
    receiver, output = rsyslog("tls"), tmp_path / "events"
    recipe = (RECIPES / "rsyslog.conf").read_text()
    for theirs, ours in [
        ("/etc/rsyslog.d/tls", str(pki)),
        ('address="*" port="6514"', f'address="127.0.0.1" port="{receiver.port}"'),
        ("/var/log/ids-plugin-events.log", str(output)),
    ]:
        assert theirs in recipe
        recipe = recipe.replace(theirs, ours)
    receiver.configuration.write_text(recipe)
    messages = [message for name in FORMATS for message in to_messages([*variety(), HEALTH], name, "p")]
    tls = {"ca": pki / "ca.pem", "certificate": pki / "client.pem", "key": pki / "client.key"}
    with receiver, Sinks([SyslogSettings(address=receiver.address, **tls)], None, "p") as sinks:
        sinks.send(messages)
        eventually(lambda: output.exists() and output.read_bytes().count(b"\n") >= len(messages))
    assert output.read_bytes().splitlines() == [message.text for message in messages]


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not installed")
def test_promtool_accepts_the_rules_and_they_fire():
    subprocess.run(["promtool", "check", "rules", RECIPES / "prometheus-rules.yml"], check=True)
    subprocess.run(
        ["promtool", "test", "rules", Path(__file__).with_name("prometheus-rules.test.yml")], check=True
    )


def test_the_rules_name_metrics_and_codes_that_exist():
    rules = (RECIPES / "prometheus-rules.yml").read_text()
    assert set() < set(re.findall(r"ids_plugin_(\w+)", rules)) <= set(METRICS)
    assert set() < set("|".join(re.findall(r'code[=!]~"(.*?)"', rules)).split("|")) <= set(RECOVERIES)


def test_wazuh_rules_name_fields_that_exist():
    for path in RECIPES.glob("wazuh-*.xml"):
        ElementTree.parse(path)
    named = re.findall(r'(?:field name="|\$\()([\w.]+)', (RECIPES / "wazuh-rules.xml").read_text())
    assert set() < set(named) <= fields_of("eve")


def test_filebeat_fingerprints_fields_that_exist():
    recipe = yaml.safe_load((RECIPES / "filebeat.yml").read_text())
    assert set(recipe["processors"][0]["fingerprint"]["fields"]) <= fields_of("ecs")


def test_splunk_finds_the_time_and_aliases_fields_that_exist():
    recipe = configparser.ConfigParser(interpolation=None)
    recipe.read([RECIPES / "splunk-inputs.conf", RECIPES / "splunk-props.conf"])
    props = recipe[recipe["monitor:///var/log/ids-plugin/eve.json"]["sourcetype"]]
    line = to_messages([HEALTH], "eve", "p")[0].text.decode()
    stamp = re.match(props["TIME_PREFIX"] + '(.*?)"', line)[1]
    assert (
        datetime.strptime(stamp, props["TIME_FORMAT"].replace("%6N", "%f")).timestamp() == HEALTH.time / 1e6
    )
    assert set() < set(re.findall(r'([\w.]+)"? AS ', " ".join(props.values()))) <= fields_of("eve")
