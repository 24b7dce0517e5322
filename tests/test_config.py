import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ids_plugin.cli.options import settings_from
from ids_plugin.config.reference import reference
from ids_plugin.errors import UsageError
from ids_plugin.flow.record import ACK, RST, SYN
from ids_plugin.settings import Settings
from ids_plugin.synthetic.script import Ends, Script, ipv4
from tests.service.traffic import capture_file, cli

ROOT = Path(__file__).parents[1]


@pytest.fixture
def load(tmp_path):
    def from_text(text, **flags):
        (tmp_path / "probe.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return settings_from({"config": tmp_path / "probe.yaml", **flags})

    return from_text


@pytest.mark.parametrize("name", ["n3-probe", "n6-probe", "replay"])
def test_the_ready_files_load(name):
    settings = settings_from({"config": ROOT / "configs" / f"{name}.yaml"})
    assert settings.sinks
    assert bool(settings.capture.interfaces) == name.endswith("probe")


def test_the_reference_page_is_current_and_its_example_loads(load):
    assert (ROOT / "docs/configuration.md").read_text() == reference()
    assert load(reference().split("```")[1].removeprefix("yaml")).alerts.allow


@pytest.mark.parametrize("text", ["", "# nothing\n", "---\n", "alerts:\nsinks:\ncapture:\n  interfaces:\n"])
def test_an_empty_file_or_section_gives_the_defaults(load, text):
    assert load(text).model_dump() == Settings().model_dump()


def test_flags_override_the_file_key_by_key(load):
    text = "meter: nfstream\ncapture: {interfaces: eth0, filter: udp}\nsubscribers: {networks: 10.45.0.0/16}"
    settings = load(text, meter="native", interfaces=("eth1", "eth2"), identity="clear", filter=None)
    assert (settings.meter, settings.capture.interfaces) == ("native", ("eth1", "eth2"))
    assert (settings.subscribers.identity, settings.subscribers.networks) == ("clear", ("10.45.0.0/16",))
    assert load(text, interfaces=()).capture.interfaces == ("eth0",)
    assert settings.capture.filter == "udp"


def test_paths_are_relative_to_the_file(load, tmp_path):
    (tmp_path / "mine").symlink_to(ROOT / "models/probe")
    settings = load("model: mine\nstate_dir: ~/state\nsinks: {type: file, path: logs/eve.json}")
    assert (settings.model, settings.sinks[0].path) == (str(tmp_path / "mine"), tmp_path / "logs/eve.json")
    assert settings.state_dir == Path.home() / "state"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_yaml_as_people_type_it(load, encoding):
    text = """\
host: no
meter: NFStream
tunnels: Off
capture:
  interfaces: eth0, 1
alerts:
  allow:
    - &scanner
      sources: 2001:1:2:3:4:5:6:7
      ports: [022, "80"]
    - <<: *scanner
      ports: 443
"""
    settings = load(text.replace("\n", "\r\n").encode(encoding))
    assert (settings.host, settings.meter, settings.tunnels) == ("no", "nfstream", False)
    assert settings.capture.interfaces == ("eth0", "1")
    assert [rule.ports for rule in settings.alerts.allow] == [(22, 80), (443,)]
    assert {rule.sources for rule in settings.alerts.allow} == {("2001:1:2:3:4:5:6:7/128",)}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("host: a\nmetre: native", ":2: metre: unknown key; did you mean 'meter'?"),
        ("capture:\n  interface: eth0", ":2: capture.interface: unknown key; did you mean 'interfaces'?"),
        ("interfaces: eth0", ":1: interfaces: unknown key; it belongs under capture:"),
        ("alerts:\n  sinks: []", ":2: alerts.sinks: unknown key; it belongs at the top"),
        ("meter: nfstram", ":1: meter: 'nfstram' is not a choice; did you mean 'nfstream'?"),
        ("model: prob", "model: 'prob' is neither a folder nor a shipped model; did you mean 'probe'?"),
        ("profile: balance", "profile: the model has no profile 'balance'; did you mean 'balanced'?"),
        ("host: a\nmeter: native\nhost: b", ":3: host: is also on line 1"),
        (
            "alerts:\n allow:\n - kinds:\n   - portscan",
            ":4: alerts.allow[0].kinds[0]: 'portscan' is not a kind",
        ),
        ("alerts: {allow: {kinds: synflood}}", "did you mean 'syn_flood'?"),
        ("alerts: {allow: {sources: 10.0.0.5/24}}", "write 10.0.0.5 for the host or 10.0.0.0/24 for all"),
        ("alerts:\n allow:\n - sources:\n   kinds: port_scan", "allow[0]: sources is empty"),
        ("alerts: {allow: [{}]}", "an empty rule would allow everything"),
        ("alerts: {allow: {ports: 70000}}", "ports[0]: '70000' will not do; it should be less than or equal"),
        ("capture: {buffer_mb: 64M}", "capture.buffer_mb: '64M' will not do; write a whole number"),
        ("tunnels: maybe", "write true or false"),
        (
            "subscribers: {networks: [10.0.0.0/8, 10.0.0]}",
            "subscribers.networks[1]: '10.0.0' is not an address",
        ),
        ("sinks:\n- type: sylog", ":2: sinks[0].type: 'sylog' is not a choice; did you mean 'syslog'?"),
        ("sinks:\n- path: x", "sinks[0]: has no type"),
        ("sinks:\n- type: file", ":2: sinks[0].path: is missing"),
        ("sinks:\n- type: syslog\n  address: siem:514", ":3: sinks[0].address: 'siem:514' is not a syslog"),
        ("sinks:\n- type: stdout\n- type: stdout", ":3: sinks[1]: stdout is listed twice"),
        ("metrics: {listen: 9852}", "metrics.listen: '9852' is not HOST:PORT"),
        ("state_dir:", "state_dir: needs one value"),
        ('state_dir: "a\\0b"', "invisible character"),
        ("meter:native", "with a space after each colon"),
        ("capture:\n\tfilter: udp", ":2: not valid YAML"),
        ("&loop {<<: *loop}", "is not YAML text"),
        (b"host: caf\xe9", "save it as UTF-8"),
    ],
)
def test_a_mistake_names_the_file_the_key_and_the_remedy(load, tmp_path, text, message):
    with pytest.raises(UsageError) as raised:
        load(text)
    assert str(raised.value).startswith(str(tmp_path / "probe.yaml"))
    assert message in str(raised.value)


WORDS = st.sampled_from(
    [*Settings.model_fields, "type", "file", "path", "allow", "ports", "listen", "~x", ""]
)
VALUES = st.recursive(
    WORDS | st.none() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=5,
)


@given(st.dictionaries(WORDS, VALUES, max_size=2))
def test_any_file_gives_settings_or_one_line(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "any.yaml"
    path.write_text(json.dumps(content))
    try:
        assert isinstance(settings_from({"config": path}), Settings)
    except UsageError as error:
        assert "\n" not in str(error)


def test_replay_feeds_a_daemons_sinks_only_when_asked(tmp_path):
    ends = Ends(ipv4("10.45.0.2"), ipv4("203.0.113.7"), 40000, np.arange(1, 1001))
    script = Script(np.arange(1000) / 2000, ends).send(flags=SYN).reply(flags=RST | ACK)
    capture, config, feed = (
        capture_file(tmp_path / "scan.pcap", script),
        tmp_path / "c.yaml",
        tmp_path / "eve",
    )
    offline = "host: desk\nstate_dir: state\nsinks: {type: file, path: eve}\n"
    config.write_text(offline + "capture: {interfaces: eth9}")
    printed = cli("replay", capture, "--config", config)
    assert '"host":"desk"' in printed.stdout
    assert "--sinks" in printed.stderr
    assert not feed.exists()
    assert cli("replay", capture, "--config", config, "--sinks").stdout == ""
    config.write_text(offline)
    assert cli("replay", capture, "--config", config).stdout == ""
    assert feed.read_text() == printed.stdout * 2
    assert not (tmp_path / "state").exists()


def test_flows_reads_the_file_too(tmp_path):
    (tmp_path / "c.yaml").write_text("tunels: no")
    result = cli("flows", "any.pcap", "--config", tmp_path / "c.yaml")
    assert result.returncode == 2
    assert result.stderr == f"Error: {tmp_path}/c.yaml:1: tunels: unknown key; did you mean 'tunnels'?\n"


def test_help_and_replay_import_nothing_they_do_not_need():
    def imported(modules):
        code = f"import sys, {modules}; print(*sys.modules)"
        return set(subprocess.check_output([sys.executable, "-c", code], text=True).split())

    assert not imported("ids_plugin.cli") & {"numpy", "numba", "pydantic", "yaml", "rich"}
    daemons_only = {"prometheus_client", "sqlite3", "ids_plugin.service", "ids_plugin.config"}
    assert not imported("ids_plugin.replay, ids_plugin.cli.output") & daemons_only
