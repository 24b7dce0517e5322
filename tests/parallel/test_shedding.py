from collections import deque
from types import SimpleNamespace

import numpy as np
import pytest

from ids_plugin.capture.files import read_frames
from ids_plugin.capture.frames import Frames
from ids_plugin.detect.bundle import load_detector
from ids_plugin.flow.record import ACK, FLOW, RST, SYN, TCP, UDP
from ids_plugin.parallel.shedding import fair_sample
from ids_plugin.pipeline import Pipeline
from ids_plugin.service.daemon import Daemon, Parts, Requests
from ids_plugin.service.metrics import Metrics
from ids_plugin.settings import Settings
from ids_plugin.synthetic.script import Ends, Script, client_ports, ipv4, scattered
from tests.parallel.inputs import SMALL
from tests.service.traffic import START, capture_file

RANDOM = np.random.default_rng(9)
VICTIM, SCANNER = ipv4("203.0.113.7"), ipv4("10.45.0.9")


def flows(count, **fields):
    made, anything = (
        np.zeros(count, FLOW),
        {name: RANDOM.integers(1 << 32, size=count) for name in ("src_lo", "dst_lo", "flow_id")},
    )
    for name, value in ({"protocol": TCP, "dst_port": 443, "src_packets": 1} | anything | fields).items():
        made[name] = value
    return made


@pytest.mark.parametrize(
    "loud",
    [
        {"dst_lo": VICTIM},
        {"dst_lo": VICTIM, "protocol": UDP, "dst_port": RANDOM.integers(1 << 16, size=7900)},
        {"src_lo": 1},
    ],
)
def test_the_loud_are_thinned_and_the_quiet_are_not(loud):
    scan = flows(40, src_lo=SCANNER, dst_lo=VICTIM, dst_port=np.arange(1, 41))
    kept = fair_sample(np.concatenate([flows(7900, **loud), scan, flows(200)], dtype=FLOW), 1000)
    assert 850 < len(kept) < 1150 and (np.diff(kept) > 0).all()
    assert np.count_nonzero(kept >= 7900) >= 235  # One may share a bucket with the flood.


@pytest.mark.parametrize("wanted", [500, 4000, 8000])
def test_where_nobody_stands_out_the_sample_is_even(wanted):
    kept = fair_sample(flows(8000), wanted)
    assert np.bincount(kept // 4000) == pytest.approx([wanted / 2] * 2, rel=0.35)


def test_a_flood_that_is_one_flow_is_never_shed():
    records = flows(8000, dst_lo=VICTIM)
    records["src_packets"][::1000] = 50_000
    assert set(range(0, 8000, 1000)) <= set(fair_sample(records, 10).tolist())


@pytest.fixture(scope="module")
def flood_and_scan(tmp_path_factory):
    count = 600_000
    flood = Script(
        np.arange(count) / 60_000, Ends(scattered(RANDOM, count), VICTIM, client_ports(RANDOM, count), 80)
    )
    scan = Script(np.arange(200) / 20, Ends(SCANNER, VICTIM + 1, 40000, RANDOM.permutation(1000)[:200] + 1))
    return capture_file(
        tmp_path_factory.mktemp("both") / "both.pcap",
        flood.send(flags=SYN),
        scan.send(flags=SYN).reply(flags=RST | ACK),
    )


@pytest.mark.parametrize(("share", "arriving"), [(1 / 32, 1), (1, 0.5), (1 / 32, 0.5)])
def test_a_flood_and_a_quiet_scan_beside_it_survive_shedding_and_the_kernel_s_drops(
    tmp_path, flood_and_scan, share, arriving
):
    with Pipeline(load_detector("probe"), Settings(limits=SMALL, state_dir=tmp_path), live=True) as pipeline:
        pipeline.hurry(False, share)
        alerts = []
        for frames in read_frames([flood_and_scan]):
            # A full ring loses all that comes until it has room again.
            alerts += pipeline.add(Frames(frames.data, frames.index[: int(len(frames.index) * arriving) + 1]))
        alerts += pipeline.finish()
    closed = {alert.kind.name: alert for alert in alerts if alert.state == "close"}
    assert set(closed) == {"syn_flood", "port_scan"}
    assert closed["port_scan"].flow["src_lo"] == SCANNER
    counters = pipeline.counters()
    verdicts, received = counters["verdicts"], counters["meter"]["flows"]
    assert verdicts["judged"] + verdicts["shed"] >= received
    assert verdicts["judged"] < 3 * share * received


class Link:
    """A ring that a flood fills at twice the rate that can be judged, and a clock that work moves on."""

    offset, ROOM = 0, 100_000
    METERING, JUDGING = 8, 25  # microseconds a packet

    def __init__(self, path, requests):
        self._batches, self._requests = deque(read_frames([path])), requests
        self._times = np.concatenate([each.times for each in self._batches])
        self._taken = self._judged = self.fullest = 0
        self.complete_to = START

    def now(self):
        return max(START + self.METERING * self._taken + self.JUDGING * self._judged, self.complete_to)

    def feed(self, pipeline):
        if not self._batches:
            self._requests.stop, self.complete_to = True, self.now()
            return None
        alerts = pipeline.add(frames := self._batches.popleft())
        self._taken, self.complete_to = self._taken + len(frames.index), int(frames.times[-1])
        self._judged, self.fullest = (
            pipeline.counters()["verdicts"]["judged"],
            max(self.fullest, self.fill_ratio),
        )
        return alerts

    @property
    def fill_ratio(self):
        return (self._times.searchsorted(self.now()) - self._taken) / self.ROOM

    def counters(self):
        return {}


def test_at_twice_its_capacity_the_daemon_sheds_in_time_and_says_so(tmp_path, flood_and_scan):
    settings, requests, events = Settings(limits=SMALL, state_dir=tmp_path), Requests(), []
    link = Link(flood_and_scan, requests)
    sinks = SimpleNamespace(send=events.extend, counters=dict, troubles=list)
    with Pipeline(load_detector("probe"), settings, live=True) as pipeline:
        daemon = Daemon(settings, Parts(link, [link], pipeline, sinks, Metrics()), lambda: settings)
        daemon.run(requests)
    verdicts = daemon.counters()["verdicts"]
    assert link.fullest < 0.9 and 0.3 < verdicts["shed"] / (verdicts["shed"] + verdicts["judged"]) < 0.7
    assert set(daemon.incidents.by_kind) == {"syn_flood", "port_scan"}
    assert any(b'"overload"' in event.text and b"unjudged" in event.text for event in events)
