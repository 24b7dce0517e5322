import csv
import json
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections import Counter
from ipaddress import ip_address, ip_network
from pathlib import Path
from threading import Event

import pytest
from click.testing import CliRunner
from scapy.layers.inet import IP, TCP
from scapy.utils import rdpcap

from ids_plugin.errors import IdsError
from training.lab.__main__ import main
from training.lab.clients import Repeat
from training.lab.hosts import CLIENT, FARM, SERVER, linked_hosts
from training.lab.manifest import label
from training.lab.record import record
from training.lab.scenario import Scenario
from training.lab.scenarios import SCENARIOS
from training.lab.site import farm_address

CHECKOUT = Path(__file__).parents[2]
ATTACK_KINDS = {
    *("port_scan", "host_sweep", "syn_flood", "udp_flood", "icmp_flood"),
    *("http_flood", "slow_dos", "brute_force"),
}
SCRIPTS = [scenario.client for scenario in SCENARIOS if isinstance(scenario.client, str)]


@pytest.fixture
def lab_machine():
    if missing := [name for name in ("ip", "ethtool", "nmap", "tcpdump") if not shutil.which(name)]:
        pytest.skip(f"needs {', '.join(missing)}")
    if subprocess.run(["unshare", "--net", "--pid", "--fork", "--mount-proc", "true"]).returncode:
        pytest.skip("needs root, to make namespaces")


def processes():
    """The network namespace, parent and name of each living process."""
    for process in Path("/proc").glob("[0-9]*"):
        try:
            name, _, rest = (process / "stat").read_text().partition("(")[2].rpartition(")")
            yield str((process / "ns/net").readlink()), int(rest.split()[1]), name
        except OSError:
            continue


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def wait_until_empty(namespaces):
    wait_until(lambda: not namespaces & {namespace for namespace, _, _ in processes()})


def test_scenarios_are_distinct_and_cover_every_kind():
    kinds = Counter(scenario.kind for scenario in SCENARIOS)
    assert kinds.keys() == ATTACK_KINDS | {"benign"}
    assert min(kinds.values()) >= 5
    assert kinds["benign"] >= len(SCENARIOS) / 2
    assert len({scenario.name for scenario in SCENARIOS}) == len(SCENARIOS)
    assert len({repr(scenario[1:]) for scenario in SCENARIOS}) == len(SCENARIOS)


def test_scenarios_are_bounded_and_stay_on_the_test_hosts():
    for scenario in SCENARIOS:
        assert 0 < scenario.seconds <= 150
        if isinstance(scenario.client, Repeat):
            assert ip_address(farm_address(scenario.client.hosts)) in ip_network(FARM)
    for script in SCRIPTS:
        assert SERVER in script or "198.19.0" in script


@pytest.mark.parametrize(
    ("tool", "required", "forbidden"),
    [
        ("hping3", {"-n", "-c"}, {"-a", "--spoof", "--rand-source", "--rand-dest", "--flood"}),
        ("nmap", {"-n"}, {"-D", "-S", "-sI", "-iR", "--spoof-mac"}),
    ],
)
def test_tools_neither_spoof_nor_look_up_names(tool, required, forbidden):
    uses = [set(script.split()) for script in SCRIPTS if tool in script]
    assert uses
    assert all(required <= words and not forbidden & words for words in uses)


def test_labels_name_the_hosts_of_attacks_only():
    labels = {(row.group, row.kind, row.attackers, row.victims) for row in map(label, SCENARIOS)}
    assert labels == {
        ("benign", "benign", "", ""),
        ("attack", "host_sweep", CLIENT, "*"),
        *(("attack", kind, CLIENT, SERVER) for kind in ATTACK_KINDS - {"host_sweep"}),
    }


def test_missing_packages_are_named_in_one_line(tmp_path):
    result = CliRunner().invoke(main, [str(tmp_path), "--only", "brute_force/ssh"], env={"PATH": "/absent"})
    assert result.exit_code == 1
    [line] = result.stderr.splitlines()
    assert {"openssh-client", "openssh-server", "tcpdump"} <= set(line.split())
    assert "hping3" not in line


def test_a_pattern_that_matches_nothing_is_refused(tmp_path):
    result = CliRunner().invoke(main, [str(tmp_path), "--only", "nonsense"])
    assert result.exit_code == 2
    assert "no scenario matches" in result.stderr


@pytest.mark.usefixtures("lab_machine")
def test_hosts_reach_only_each_other_and_vanish():
    with linked_hosts() as (client, server):
        for host, routes in (client, {"198.18.0.0/30", FARM}), (server, {"198.18.0.0/30"}):
            links = json.loads(host.run("ip -json link"))
            assert {link["ifname"] for link in links if "UP" in link["flags"]} == {"lo", "lab0"}
            assert {route["dst"] for route in json.loads(host.run("ip -json route"))} == routes
            assert "default" not in host.run("ip route show table all")
        with server.network():
            listener = socket.create_server(("", 80))
        with listener, client.network(), socket.create_connection((farm_address(999), 80), 30) as caller:
            assert caller.getsockname()[0] == CLIENT
        server.run("setsid sleep 600 &> /dev/null &")
        namespaces = {host.run("readlink /proc/self/ns/net").strip() for host in (client, server)}
        assert len(namespaces - {str(Path("/proc/self/ns/net").readlink())}) == 2
    wait_until_empty(namespaces)


@pytest.mark.usefixtures("lab_machine")
def test_a_recorded_scan_holds_what_its_label_says(tmp_path):
    result = CliRunner().invoke(main, [str(tmp_path), "--only", "port_scan/connect_1000"])
    assert result.exit_code == 0, result.stderr
    [row] = csv.DictReader((tmp_path / "manifest.csv").read_text().splitlines())
    packets = rdpcap(str(tmp_path / row["file"]))
    probes = [packet for packet in packets if packet[TCP].flags == "S"]
    assert row["kind"] == "port_scan"
    assert {(probe[IP].src, probe[IP].dst) for probe in probes} == {(row["attackers"], row["victims"])}
    assert len({probe[TCP].dport for probe in probes}) == 1000
    assert sum(packet[TCP].flags == "RA" for packet in packets) == len(probes)


@pytest.mark.usefixtures("lab_machine")
def test_a_failed_client_leaves_no_capture(tmp_path):
    with pytest.raises(IdsError, match="status 3: no luck"):
        record(Scenario("benign/broken", 60, "echo no luck; exit 3"), tmp_path, Event())
    assert not list(tmp_path.iterdir())


@pytest.mark.usefixtures("lab_machine")
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_lab_leaves_nothing_running(tmp_path, ending):
    command = [sys.executable, "-m", "training.lab", tmp_path, "--only", "retry_refused_ssh"]
    # A shell starts background jobs with SIGINT ignored, and children inherit that.
    with subprocess.Popen(["env", "--default-signal=INT", *command], cwd=CHECKOUT) as lab:
        try:
            wait_until(lambda: (lab.pid, "timeout") in {process[1:] for process in processes()})
            namespaces = {namespace for namespace, parent, _ in processes() if parent == lab.pid}
        finally:
            lab.send_signal(ending)
    assert len(namespaces) == 2
    wait_until_empty(namespaces)
    assert not list(tmp_path.rglob("*.pcap"))
