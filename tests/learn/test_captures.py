import numpy as np
import pytest

from ids_plugin.errors import IdsError
from ids_plugin.features.probe.extractor import SCHEMA
from ids_plugin.learn.captures import Capture, read_captures
from ids_plugin.learn.examples import examples_of
from ids_plugin.learn.outcome import outcome_of, summarise
from ids_plugin.settings import Settings
from tests.scenes import SCANNER, SERVER, alerts_of, crowd, scan, write


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    return write(tmp_path_factory.mktemp("captures") / "scan.pcap", crowd(20), scan(ports=60, rate=4))


@pytest.mark.parametrize(
    "text",
    [
        "file,kind,attackers\nscan.pcap,syn_scan,10.45.0.7\n",
        "\ufeffOur captures;;\r\n\r\nFile;Kind;Attackers\r\n;;\r\nscan.pcap;Port Scan; 10.45.0.7\r\n",
    ],
)
def test_a_manifest_as_people_save_it(capture, text):
    (manifest := capture.with_name("manifest.csv")).write_text(text)
    assert read_captures(manifest) == [Capture(capture, "port_scan", (SCANNER,), origin="scan.pcap")]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("gone.pcap,benign,", "no file"),
        ("scan.pcap,port_scna,*", "did you mean 'port_scan'"),
        ("scan.pcap,port_scan,", "needs attackers"),
    ],
)
def test_a_bad_row_is_named(capture, row, cause):
    (manifest := capture.with_name("manifest.csv")).write_text(f"file,kind,attackers\n{row}\n")
    with pytest.raises(IdsError, match=f"line 2: .*{cause}"):
        read_captures(manifest)


def test_an_attack_is_taught_only_once_it_shows(capture):
    examples = examples_of(Capture(capture, "port_scan", (SCANNER,), (SERVER,)), SCHEMA, Settings(), 1000)
    ports = examples.values[examples.labels == "port_scan", SCHEMA.names.index("pair_long_ports")]
    assert (np.count_nonzero(ports < 10), 40 < len(ports) < 55) == (0, True)


def test_an_incident_counts_only_on_the_right_hosts(capture):
    alerts = alerts_of(capture)
    labels = [
        ("port_scan", (SCANNER,)),
        ("host_sweep", (SCANNER,)),
        ("port_scan", ("10.45.0.8",)),
        ("benign",),
    ]
    totals = summarise([outcome_of(Capture(capture, *label), alerts) for label in labels])
    assert [totals[name] for name in ("found", "named", "false_incidents", "benign_captures_alarmed")] == [
        2,
        1,
        2,
        1,
    ]
