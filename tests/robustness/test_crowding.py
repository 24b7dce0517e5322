"""Traffic built to fill a table or to collide in one. An attacker beside it must still be reported."""

import tracemalloc

import numpy as np
import pytest

from ids_plugin.capture.files import read_frames
from ids_plugin.detect.bundle import load_detector
from ids_plugin.flow.record import ACK, RST, SYN
from ids_plugin.incidents.tally import MAX_OPEN
from ids_plugin.pipeline import Pipeline
from ids_plugin.settings import SMALLEST_LIMITS, Settings
from ids_plugin.synthetic.demo import START
from ids_plugin.synthetic.script import Ends, Script, ipv4, scattered
from ids_plugin.synthetic.writer import tunnelled
from tests import packets
from tests.scenes import SCANNER, SUBSCRIBERS, scan, write
from tests.subscribers.messages import Session


def scatter(count, rate):
    """Each packet is between two new hosts, so it opens a flow and five windows."""
    random = np.random.default_rng(0)
    ends = Ends(scattered(random, count), scattered(random, count), 4000, random.integers(1, 65536, count))
    return Script(np.arange(count) / rate, ends).send(flags=SYN).packets()


def judged(*paths, **settings):
    """The alerts that open the scanner's incidents, and the counters."""
    with Pipeline(load_detector("probe"), Settings(**settings)) as pipeline:
        alerts = [alert for frames in read_frames(paths) for alert in pipeline.add(frames)]
        alerts += pipeline.finish()
    return [
        alert for alert in alerts if (alert.state, alert.source) == ("open", SCANNER)
    ], pipeline.counters()


@pytest.mark.parametrize(("ports", "rate"), [(60, 30), (80, 2)], ids=["brief", "slower than the table lasts"])
def test_full_tables_of_flows_and_windows(tmp_path, ports, rate):
    crowd = scatter(20_000 * (2 + ports // rate), 20_000)
    path = write(tmp_path / "capture", crowd, scan(start=2, ports=ports, rate=rate))
    found, counters = judged(path, limits=SMALLEST_LIMITS)
    assert counters["meter"]["flows_cut_early"] > 50_000 < counters["features"]["windows_reused"]
    assert [alert.kind.name for alert in found] == ["port_scan"]


def test_memory_does_not_grow_with_the_flows(tmp_path):
    with Pipeline(load_detector("probe"), Settings(limits=SMALLEST_LIMITS)) as pipeline:
        batches, held = read_frames([write(tmp_path / "capture", scatter(400_000, 50_000))]), []
        pipeline.add(next(batches))
        tracemalloc.start()
        for frames in batches:
            pipeline.add(frames)
            held.append(tracemalloc.get_traced_memory()[0])
        tracemalloc.stop()
    assert min(held[-10:]) - min(held[10:20]) < 200_000


def test_more_scanners_than_may_be_open(tmp_path):
    scanners, ports = MAX_OPEN + 1000, 40
    number = np.arange(scanners * ports)
    targets = ipv4("198.18.0.1", number // ports)
    ends = Ends(ipv4("10.50.0.1", number // ports), targets, 40001, number % ports + 1)
    crowd = Script(number / 50_000, ends).send(flags=SYN).reply(flags=RST | ACK).packets()
    found, counters = judged(write(tmp_path / "capture", crowd, scan(start=10, ports=40, rate=10)))
    assert counters["incidents"]["closed_early"] and counters["incidents"]["opened"] > scanners
    assert [alert.kind.name for alert in found] == ["port_scan"]


def test_a_full_subscriber_table_costs_the_name_and_not_the_alert(tmp_path):
    sessions = [Session(number, f"10.45.0.{number}", teid=number) for number in range(1, 8)]
    signalling = packets.timed([each for session in sessions for each in session.establish()], START // 10**6)
    paths = packets.write(tmp_path / "n4", signalling), write(tmp_path / "n3", tunnelled(scan(), SUBSCRIBERS))
    (alert,), counters = judged(*paths, subscribers={"max_sessions": 4}, state_dir=tmp_path)
    assert counters["subscribers"]["pfcp_messages_table_full"] and counters["subscribers"]["sessions"] == 4
    assert (alert.subscriber["ue_ip"], alert.subscriber["teid"]) == (SCANNER, 7)
    assert "supi" not in alert.subscriber
