import itertools

import numpy as np
import pytest

from ids_plugin.capture.files import Reading, read_frames
from ids_plugin.detect.bundle import load_detector
from ids_plugin.flow.record import ACK, PSH, SECOND, SYN, UDP
from ids_plugin.pipeline import Pipeline
from ids_plugin.service.health import RECOVERIES, Health
from ids_plugin.settings import SMALLEST_LIMITS, Settings
from ids_plugin.synthetic.script import Ends, Script, ipv4
from ids_plugin.synthetic.writer import tunnelled, write_pcap
from tests.robustness.test_crowding import judged, scatter
from tests.scenes import write

UE, SERVER, PORTS = ipv4("10.45.0.2"), ipv4("203.0.113.7"), 1024 + np.arange(200)
NO_CENSUS = dict.fromkeys(["packets", "ipsec_packets", "exchanges", "one_way_exchanges"], 0)


def counters(second, dropped=0, **changes):
    return {
        "interfaces": {"eth1": {"received": second, "dropped": dropped, "up": 1}},
        "lag_seconds": 0.05,
        "verdicts": {},
        "meter": {},
        "features": {},
        "incidents": {},
        "subscribers": {"pfcp_packets_untrusted": 0},
        "census": NO_CENSUS,
    } | changes


def story(counters_at, seconds=300, **settings):
    health = Health(Settings(**settings))
    events = (health.check(second * SECOND, counters_at(second), []) for second in range(seconds))
    return [(event.time // SECOND, event.code, event.state) for event in itertools.chain(*events)]


def test_an_ordinary_link_raises_nothing():
    assert story(counters) == []


def test_silence_is_raised_after_two_minutes_and_recovers():
    assert story(lambda second: counters(max(second - 200, 0))) == [
        (120, "link_silent", "raised"),
        (260, "link_silent", "recovered"),
    ]


def test_a_trouble_that_flaps_is_raised_once_and_repeated_hourly():
    told = story(lambda second: counters(second, dropped=min(second, 4000) // 10), seconds=5000)
    assert [(time, state) for time, _, state in told] == [
        (10, "raised"),
        (3610, "raised"),
        (4060, "recovered"),
    ]


@pytest.mark.parametrize(
    ("limit", "rate", "told"),
    [(230_000, 20_000, []), (230_000, 50_000, [(5, "raised"), (165, "recovered")]), (16_484, 50_000, [])],
    ids=["in turn", "within 10 s", "a dataset's own"],
)
def test_windows_that_are_replaced(limit, rate, told):
    def at(second):
        return counters(second, features={"windows_limit": limit, "windows_reused": rate * min(second, 100)})

    assert story(at) == [(second, "windows_full", state) for second, state in told]


def test_a_real_table_of_windows_that_churns(tmp_path):
    _, real = judged(write(tmp_path / "capture", scatter(40_000, 20_000)), limits=SMALLEST_LIMITS)
    told = story(
        lambda second: counters(second, features=real["features"] if second >= 2 else {}),
        limits=SMALLEST_LIMITS,
    )
    assert told[0] == (2, "windows_full", "raised")


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"lag_seconds": 3.0}, "overload"),
        ({"verdicts": {"shed": 1}}, "overload"),
        ({"meter": {"dropped_overload": 1}}, "overload"),
        ({"meter": {"flows_cut_early": 1}}, "overload"),
        ({"incidents": {"closed_early": 1}}, "overload"),
        ({"subscribers": {"pfcp_packets_untrusted": 0, "pfcp_messages_table_full": 1}}, "sessions_full"),
    ],
)
def test_each_loss_has_its_code(change, code):
    assert story(lambda second: counters(second, **(change if second >= 5 else {})))[0] == (5, code, "raised")


def test_a_strangers_pfcp_is_no_trouble_once_peers_are_set():
    seen = {"pfcp_packets_untrusted": 1}
    assert (
        story(lambda second: counters(second, subscribers=seen), subscribers={"n4_peers": ["10.4.0.1"]}) == []
    )


def downloads():
    return Script(0, Ends(UE, SERVER, PORTS, 443)).handshake().exchange(400, 20_000).close().packets()


def esp():
    return Script(0, Ends(UE, SERVER, protocol=50)).send(1000, count=500, gap=0.001).packets()


LINKS = {
    "both ways": (downloads, []),
    "uplink only": (lambda: (packets := downloads())[packets["src_lo"] == UE], ["one_way"]),
    "downlink only": (lambda: (packets := downloads())[packets["dst_lo"] == UE], ["one_way"]),
    "an unanswered scan": (Script(0, Ends(UE, SERVER, 999, PORTS)).send(0, SYN, 3, 0.1).packets, []),
    "a flood of data segments": (Script(0, Ends(UE, SERVER, PORTS, 80)).send(90, PSH | ACK).packets, []),
    "esp": (esp, ["mostly_ipsec"]),
    "esp in udp": (
        Script(0, Ends(UE, SERVER, 4500, 4500, UDP)).send(900, count=500).packets,
        ["mostly_ipsec"],
    ),
    "a subscriber's vpn": (lambda: tunnelled(esp(), np.atleast_1d(UE)), []),
}


@pytest.mark.parametrize("link", LINKS)
def test_links_that_cannot_be_judged(tmp_path, link):
    packets, codes = LINKS[link]
    with (tmp_path / "link.pcap").open("wb") as file:
        write_pcap(file, [packets()])
    settings = Settings(limits={"flows": 1 << 10, "windows": 1 << 16})
    with Pipeline(load_detector("probe"), settings, live=True) as pipeline:
        for frames in read_frames([tmp_path / "link.pcap"], Reading()):
            pipeline.add(frames)
        pipeline.finish()
    told = story(lambda second: counters(second, census=pipeline.census()))
    assert told == [(60, code, "raised") for code in codes]


def test_one_way_recovers_when_both_directions_return():
    def both_ways_later(second):
        return counters(
            second, census=NO_CENSUS | {"exchanges": second, "one_way_exchanges": min(second, 70)}
        )

    assert story(both_ways_later) == [(60, "one_way", "raised"), (179, "one_way", "recovered")]


def test_every_code_is_documented(pytestconfig):
    page = (pytestconfig.rootpath / "docs/operate.md").read_text()
    assert not [code for code in RECOVERIES if f"`{code}`" not in page]
