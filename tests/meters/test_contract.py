"""What every source of flow records promises."""

import contextlib
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest

from ids_plugin.capture.files import read_frames
from ids_plugin.decode.decoder import Decoder
from ids_plugin.flow.record import (
    ACK,
    FIN,
    FIRST,
    FLOW,
    LAST,
    NETFLOW_V5_COLUMNS,
    PACKET,
    SECOND,
    SYN,
)
from ids_plugin.meters.meter import MeterOptions
from ids_plugin.meters.native import NativeMeter
from ids_plugin.meters.registry import METERS, open_meter
from tests.packets import (
    PROBE_CUTS,
    SERVER,
    SERVER6,
    START,
    UE,
    UE6,
    WHOLE_FLOWS,
    flow_rows,
    gtpu,
    rebatch,
    tcp,
    timed,
    udp,
    write,
)

LASTING, SCANNER, RETURNING, TUNNELLED = 40000, 50000, 41000, 42000
CAPTURE = sorted(
    [
        *timed([tcp(), tcp(SERVER, UE, 80, LASTING, "SA")], gap=0.01),
        *timed([tcp(flags="PA") / b"ping", tcp(SERVER, UE, 80, LASTING, "A")] * 30, START + 0.1, 0.13),
        *timed([tcp(flags="FA"), tcp(SERVER, UE, 80, LASTING, "FA")], START + 8),
        *timed([tcp(sport=SCANNER, dport=port) for port in range(1, 101)], START + 0.5, 0.02),
        *timed([udp(UE6, SERVER6, RETURNING)] * 2, START + 1, 200),
        (START + 3, gtpu(udp(sport=TUNNELLED), teid=7)),
    ],
    key=lambda timed_packet: timed_packet[0],
)


class NetflowV5Source(NativeMeter):
    """Sums each batch into one-way runs with millisecond times, as an exporter would."""

    columns = NETFLOW_V5_COLUMNS
    KEY = ("src_hi", "src_lo", "dst_hi", "dst_lo", "src_port", "dst_port", "protocol")

    def add(self, data, packets):
        runs = {}
        for packet in packets:
            time = packet["time"] // 1000 * 1000
            key = (*packet[list(self.KEY)].tolist(), time // SECOND)
            if key not in runs:
                runs[key] = np.zeros(1, PACKET)
                runs[key][list(self.KEY)], runs[key]["time"] = key[:-1], time
            run = runs[key]
            run["end"] = time
            run["packets"] += 1
            run["bytes"] += packet["bytes"]
            run["tcp_flags"] |= packet["tcp_flags"]
        for run in runs.values():
            yield from super().add(data, run)


def play(name, cuts, path):
    """Each step's batches come with `complete_to` after it. The last two steps are a silence and the end."""
    options, decoder = MeterOptions(cuts, capacity=4096), Decoder()
    meter = open_meter(name, options) if name in METERS else NetflowV5Source(options)
    with contextlib.closing(meter):
        steps = [
            (list(meter.add(frames.data, decoder.decode(frames))), meter.complete_to)
            for frames in rebatch(read_frames([path]), 10)
        ]
        steps.append((list(meter.advance((START + 220) * SECOND)), meter.complete_to))
        steps.append((list(meter.finish()), meter.complete_to))
    batches = [batch for step, _ in steps for batch in step]
    return SimpleNamespace(meter=meter, steps=steps, batches=batches, rows=rows_of(batches))


def rows_of(batches):
    return [row for batch in batches for row in flow_rows(batch.records)]


@pytest.fixture(scope="module", params=[*METERS, "netflow-v5"])
def source(request, tmp_path_factory):
    path = write(tmp_path_factory.mktemp("contract") / "mixed.pcap", CAPTURE)
    return SimpleNamespace(
        sliced=play(request.param, PROBE_CUTS, path), whole=play(request.param, WHOLE_FLOWS, path)
    )


def test_batches_hold_flow_records_and_only_the_declared_columns(source):
    columns = source.sliced.meter.columns
    assert NETFLOW_V5_COLUMNS <= columns <= NETFLOW_V5_COLUMNS | {"tunnel", "headers", "application"}
    for batch in source.sliced.batches:
        assert batch.records.dtype == FLOW
        assert batch.applications[0] == ""
        assert batch.records["application"].max() < len(batch.applications)
    rows = source.sliced.rows
    assert {row.teid for row in rows} == ({None, 7} if "tunnel" in columns else {None})
    assert any(row.application for row in rows) == ("application" in columns)
    assert all(row.sampling == 1 and row.packets and row.start <= row.first <= row.last for row in rows)


def test_a_whole_flow_is_one_row_from_whoever_spoke_first(source):
    rows = source.whole.rows
    assert Counter(row.src_port for row in rows) == {LASTING: 1, SCANNER: 100, RETURNING: 2, TUNNELLED: 1}
    assert all(row.marks & FIRST and row.marks & LAST for row in rows)
    (flow,) = (row for row in rows if row.src_port == LASTING)
    assert (flow.src, flow.dst, flow.dst_port, flow.protocol) == (UE, SERVER, 80, 6)
    assert (flow.src_packets, flow.dst_packets) == (32, 32)
    assert (flow.src_bytes, flow.dst_bytes) == (32 * 40 + 30 * 4, 32 * 40)
    assert flow.dst_flags == SYN | ACK | FIN
    assert (flow.first, flow.last) == (START * SECOND, (START + 8) * SECOND + 1000)


def test_slices_sum_to_their_flow(source):
    assert {row.flow_id for row in source.sliced.rows} == {row.flow_id for row in source.whole.rows}
    for flow in source.whole.rows:
        slices = [row for row in source.sliced.rows if row.flow_id == flow.flow_id]
        for count in ("src_packets", "dst_packets", "src_bytes", "dst_bytes"):
            assert sum(getattr(row, count) for row in slices) == getattr(flow, count)
        for flags in ("src_flags", "dst_flags"):
            assert np.bitwise_or.reduce([getattr(row, flags) for row in slices]) == getattr(flow, flags)
        assert {(row.src, row.src_port, row.start) for row in slices} == {
            (flow.src, flow.src_port, flow.start)
        }
        assert (slices[0].first, slices[-1].last) == (flow.first, flow.last)
        assert [bool(row.marks & FIRST) for row in slices] == [True] + [False] * (len(slices) - 1)
        assert not any(row.marks & LAST for row in slices[:-1])


def test_slices_come_in_order_and_never_before_complete_to(source):
    firsts = [row.first for row in source.sliced.rows]
    assert firsts == sorted(firsts)
    promised = 0
    for batches, complete_to in source.sliced.steps:
        assert all(row.first >= promised for row in rows_of(batches))
        promised = complete_to


def test_a_flow_is_reported_while_it_is_open(source):
    before_it_ends = source.sliced.steps[: (len(CAPTURE) - 3) // 10]
    assert any(row.src_port == LASTING for batches, _ in before_it_ends for row in rows_of(batches))
    slices = [row for row in source.sliced.rows if row.src_port == LASTING]
    assert len(slices) >= 6
    assert all(row.last - row.first < 2 * SECOND for row in slices)


def test_silence_holds_nothing_back(source):
    (in_silence, complete_to), (at_the_end, _) = source.sliced.steps[-2:]
    assert rows_of(in_silence)[-1].first == (START + 201) * SECOND
    assert complete_to == (START + 219) * SECOND
    assert not at_the_end


def test_counters_account_for_every_packet(source):
    for played in (source.sliced, source.whole):
        counters = played.meter.counters()
        assert sum(row.packets for row in played.rows) == len(CAPTURE)
        assert (counters["flows"], counters["flows_open"], counters["flows_cut_early"]) == (104, 0, 0)
        assert not any(count for name, count in counters.items() if name.startswith("dropped_"))
        assert played.meter.warnings() == []
