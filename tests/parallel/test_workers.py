"""More workers change nothing but the time that it takes."""

import gc
import weakref

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.inputs import capture, random_flood
from ids_plugin.capture.files import Reading, read_frames
from ids_plugin.capture.frames import Frames
from ids_plugin.decode.decoder import NO_DATA, Decoder
from ids_plugin.detect.bundle import load_detector
from ids_plugin.errors import IdsError
from ids_plugin.flow.record import LAST, PACKET, SECOND, Cuts
from ids_plugin.formats.messages import to_messages
from ids_plugin.meters.meter import MeterOptions
from ids_plugin.meters.native import NativeMeter
from ids_plugin.parallel.shards import ShardedMeter
from ids_plugin.pipeline import Pipeline
from ids_plugin.replay import replay
from ids_plugin.settings import Settings
from tests.packets import pcap, tcp, timed
from tests.parallel.inputs import SMALL, START, exported, replayed
from tests.subscribers.messages import Session

OPTIONS = MeterOptions(Cuts(SECOND, 120 * SECOND), capacity=4096)


@pytest.mark.parametrize("workers", [2, 3, 4, 8])
def test_the_same_events_and_summary(demo, n4_and_scan, tmp_path, workers):
    paths = [demo, n4_and_scan, *exported(tmp_path)]
    events, summary = replayed(paths, state_dir=tmp_path, workers=workers)
    assert (events, summary) == replayed(paths, state_dir=tmp_path)
    assert summary["incidents_by_kind"]["port_scan"] == 4
    assert max(each["sources"] for each in summary["incidents"]) > 7000


def test_a_model_that_rations_its_networks_gives_the_same_events(tmp_path):
    path = capture(tmp_path / "flood.pcap", random_flood, 60_000)
    one, two = (replayed([path], model="nsl-kdd", workers=count) for count in (1, 2))
    assert one == two and one[0]


def test_nfstream_gives_the_same_events(n4_and_scan, tmp_path):
    one, four = (replayed([n4_and_scan], meter="nfstream", state_dir=tmp_path, workers=n)[0] for n in (1, 4))
    assert one == four and one


def test_pfcp_is_not_followed_far_ahead_of_the_alerts(tmp_path):
    """An hour after the scan, its session is long forgotten."""
    session, paths = Session(), [tmp_path / f"{number}.pcap" for number in range(3)]
    scan = [session.uplink(tcp(session.ue, dport=port)) for port in range(1, 301)]
    paths[0].write_bytes(pcap(timed(session.set_up() + scan, start=START)))
    paths[1].write_bytes(pcap(timed([tcp("10.9.9.9")] * 3 + session.delete(), start=START + 2, gap=1)))
    others = [
        packet for seid in range(2, 9) for packet in Session(seid, f"10.45.1.{seid}", teid=seid).set_up()
    ]
    paths[2].write_bytes(pcap(timed(others, start=START + 3600)))
    events, _ = replayed(paths, workers=2, subscribers={"identity": "clear"})
    assert events[0]["ids"]["subscriber"]["supi"] == "imsi-001010000000001"


@pytest.mark.parametrize("workers", [2, 4])
def test_live_frames_may_be_overwritten_and_the_model_changed(demo, tmp_path, workers):
    def alerts_with(workers):
        settings, detector, alerts = Settings(limits=SMALL, state_dir=tmp_path), load_detector("probe"), []
        with Pipeline(detector, settings, live=True, workers=workers) as pipeline:
            for number, frames in enumerate(read_frames([demo])):
                borrowed = Frames(frames.data.copy(), frames.index.copy())
                alerts += pipeline.add(borrowed) + pipeline.advance(int(frames.times[-1]))
                borrowed.data[:], borrowed.index["time"] = 0, 0
                if number % 5 == 4:
                    alerts += pipeline.use(detector, settings.alerts)
            alerts += pipeline.advance(int(frames.times[-1]) + 200 * SECOND) + pipeline.flush()
            counters = pipeline.counters()
        # A live probe's hash keys are random, and so are its estimates.
        closed = {
            (alert.kind.name, int(alert.flow["dst_lo"]) >> 8) for alert in alerts if alert.state == "close"
        }
        assert to_messages(alerts, "eve", "test")
        return closed, counters["meter"]["flows"], counters["verdicts"]["judged"], pipeline.census()

    assert alerts_with(workers) == alerts_with(1)


@pytest.mark.parametrize("workers", [2, 4])
def test_a_model_that_fails_ends_the_replay_with_its_error(demo, workers):
    def fail(rows):
        raise IdsError("the first stage failed")

    detector = load_detector("probe")
    detector.judge = fail
    with pytest.raises(IdsError, match="the first stage failed"):
        replay([demo], detector, Settings(limits=SMALL, workers=workers), print, Reading())


@pytest.mark.parametrize("workers", [1, 4])
def test_the_tables_are_freed_without_a_collection(demo, workers):
    gc.disable()
    try:
        with Pipeline(
            load_detector("probe"), Settings(limits=SMALL), exports=True, workers=workers
        ) as pipeline:
            assert [
                alert for frames in read_frames([demo]) for alert in pipeline.add(frames)
            ] + pipeline.finish()
        parts = [pipeline, pipeline.source.meter, pipeline.exports, *pipeline._judges.values()]
        alive = [weakref.ref(part) for part in parts]
        del pipeline, parts
        assert not any(part() for part in alive)
    finally:
        gc.enable()


def test_inner_addresses_spread_one_tunnel_s_packets_evenly(demo):
    meter, decoder = ShardedMeter(OPTIONS, 4), Decoder()
    rounds = [dealt for frames in read_frames([demo]) for dealt in meter.deal(decoder.decode(frames))]
    shares = np.sum([[len(part) for part in dealt.packets] for dealt in rounds], axis=0) / decoder.received
    assert shares.sum() == pytest.approx(1) and shares.min() > 0.18


PACKETS = st.tuples(
    *[st.integers(0, 3)] * 4, st.sampled_from([1, 1, 300_000, 999_999, 121 * SECOND, -9 * SECOND])
)


@given(st.lists(PACKETS, min_size=1, max_size=80), st.integers(2, 5), st.integers(1, 30))
def test_the_parts_report_what_one_table_does_in_its_order(rows, parts, batch):
    packets = np.zeros(len(rows), PACKET)
    for name, values in zip(
        ("src_lo", "dst_lo", "src_port", "dst_port"), zip(*rows, strict=True), strict=False
    ):
        packets[name] = values
    packets["time"] = packets["end"] = START * SECOND + np.cumsum([row[-1] for row in rows])
    packets["packets"] = 1

    def flows(meter):
        steps = [list(meter.add(NO_DATA, packets[at : at + batch])) for at in range(0, len(packets), batch)]
        reported = [each.records for step in [*steps, meter.finish()] for each in step]
        for records in reported:
            records["marks"] &= ~np.uint16(
                LAST
            )  # It depends on when a slice is looked at, and no model reads it.
        return [flow for records in reported for flow in records.tolist()]

    assert flows(ShardedMeter(OPTIONS, parts)) == flows(NativeMeter(OPTIONS))
