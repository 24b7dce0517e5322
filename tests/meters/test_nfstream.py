"""Replay through NFStream gives the native meter's records, with names."""

import contextlib
import random
import struct
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from scapy.layers.inet import ICMP, IP, fragment
from scapy.layers.inet6 import IPv6ExtHdrDestOpt
from scapy.layers.l2 import Dot1Q
from scapy.layers.sctp import SCTP

from ids_plugin.capture.files import read_frames
from ids_plugin.capture.frames import BATCH, RAW
from ids_plugin.decode.decoder import Decoder
from ids_plugin.flow.record import FOREVER, SECOND, SRC_SHARED, UPLINK, Cuts
from ids_plugin.meters.meter import MeterOptions
from ids_plugin.meters.nfstream.ledger import CAPACITY
from ids_plugin.meters.registry import open_meter
from tests.packets import (
    PROBE_CUTS,
    SERVER,
    SERVER6,
    START,
    UE,
    UE6,
    WHOLE_FLOWS,
    ethernet,
    flow_rows,
    gtpu,
    ip,
    rebatch,
    tcp,
    timed,
    udp,
    write,
)

GET = b"GET / HTTP/1.1\r\nHost: %s\r\n\r\n"


def replay(name, paths, cuts=PROBE_CUTS, batch=BATCH, tag=lambda packets: None):
    batches, decoder = [], Decoder()
    with contextlib.closing(open_meter(name, MeterOptions(cuts, capacity=1 << 17))) as meter:
        for path in paths:
            for frames in rebatch(read_frames([path]), batch):
                packets = decoder.decode(frames)
                tag(packets)
                batches += meter.add(frames.data, packets)
        batches += [*meter.add(frames.data, decoder.expire(FOREVER)), *meter.finish()]
    records = np.concatenate([batch.records for batch in batches])
    names = [batch.applications[number] for batch in batches for number in batch.records["application"]]
    records["application"] = 0
    return SimpleNamespace(records=records, names=names, counters=meter.counters(), meter=meter)


def same_as_native(path, **options):
    native, ours = (replay(name, [path], **options) for name in ("native", "nfstream"))
    assert ours.records.tolist() == native.records.tolist()
    assert_accounted(ours)
    return ours


def assert_accounted(result):
    counters, records = result.counters, result.records
    packets = records["src_packets"].sum() + records["dst_packets"].sum()
    assert counters["nfstream_metered"] + counters["nfstream_bypassed"] == packets
    assert counters["dropped_worker"] == counters["dropped_overload"] == counters["nfstream_pending"] == 0


def handshake(sport, dport=8000):
    return [
        tcp(UE, SERVER, sport, dport),
        tcp(SERVER, UE, dport, sport, "SA"),
        tcp(UE, SERVER, sport, dport, "A"),
    ]


def syn_flood(count):
    syn = bytes(tcp())
    return [syn[:12] + struct.pack(">I", 0x0A000000 + number) + syn[16:] for number in range(count)]


def test_what_nfstream_would_lose_goes_round_it(tmp_path):
    lost = [
        ip(proto=6),
        ip(proto=17) / b"\x01\x02\x03\x04",
        ip(proto=4),
        ip(proto=41) / b"short",
        ip() / SCTP(sport=38412, dport=38412),
        ip(UE6, SERVER6, nh=59),
        ip(UE6, SERVER6) / IPv6ExtHdrDestOpt() / tcp().payload,
        ip(len=0) / tcp(sport=1).payload / bytes(3000),
        *fragment(tcp(sport=2, flags="F"), fragsize=8),
        *fragment(udp(sport=3, payload=bytes(3000)))[::-1],
        fragment(IP(src=UE, dst=SERVER, id=9) / udp(sport=4, payload=bytes(3000)).payload)[1],
    ]
    counted = [ip(proto=255), ip() / ICMP(type=13), udp(UE6, SERVER6), udp("::ffff:10.45.0.2", SERVER6)]
    counters = same_as_native(write(tmp_path / "odd.pcap", timed(lost + counted, gap=0.01))).counters
    assert counters["nfstream_metered"] == len(counted)


def test_a_short_snap_length_and_a_one_way_vlan_cost_nothing(tmp_path):
    reply = ethernet(Dot1Q(vlan=5)) / udp(SERVER6, UE6, 7000, 40000, bytes(1200))
    path = write(tmp_path / "cut.pcap", timed([udp(UE6, SERVER6, payload=bytes(900)), reply]), snap=70)
    ours = same_as_native(path)
    assert ours.records[["src_bytes", "dst_bytes"]].tolist() == [(948, 1248)]
    assert ours.counters["nfstream_metered"] == 2


def test_sessions_tunnels_and_marks_survive(tmp_path):
    def tag(packets):
        packets["session"] = packets["teid"] // 10
        packets["marks"][packets["marks"] & UPLINK != 0] |= SRC_SHARED

    capture = []
    for session in (1, 2, 2048):  # The first and the last share a VLAN id.
        capture += [
            gtpu(ip() / ICMP(type=8), session * 10, qfi=5),
            gtpu(ip(SERVER, UE) / ICMP(type=0), session * 10 + 1, qfi=5, uplink=False),
            gtpu(ip(SERVER, UE) / ICMP(type=0), session * 10 + 2, qfi=9, uplink=False, gnb="192.0.2.9"),
        ]
    ours = same_as_native(write(tmp_path / "n3.pcap", timed(capture)), tag=tag)
    assert [
        (row.session, row.teid, row.dst_teid, row.qfi, row.icmp_type) for row in flow_rows(ours.records)
    ] == [(session, session * 10, session * 10 + 2, 9, 8) for session in (1, 2, 2048)]
    assert ours.counters["nfstream_metered"] == 6


def test_ports_used_again_begin_a_new_flow(tmp_path):
    refused = [tcp(), tcp(SERVER, UE, 80, 40000, "RA")]
    capture = [*timed(refused * 3), *timed([*handshake(40000, 80), tcp(flags="PA")], START + 5)]
    assert same_as_native(write(tmp_path / "again.pcap", capture)).counters["flows"] == 4


@pytest.mark.parametrize("cuts", [PROBE_CUTS, WHOLE_FLOWS], ids=["sliced", "whole"])
def test_the_best_name_lasts_as_long_as_its_flow(tmp_path, cuts):
    def sent(sport, dport, payload):
        return tcp(UE, SERVER, sport, dport, "PA") / payload

    capture = [
        *timed([*handshake(1, 443), *handshake(2, 7777)]),
        *timed([sent(1, 443, GET % b"www.google.com"), sent(2, 7777, b"SSH-2.0-Test\r\n")], START + 10),
        *timed([sent(1, 443, GET % b"example.invalid"), sent(2, 7777, bytes(50))], START + 20),
        *timed([sent(1, 443, b""), sent(2, 7777, b"")], START + 30),
        (START + 300, sent(2, 7777, b"")),
    ]
    ours = replay("nfstream", [write(tmp_path / "names.pcap", capture)], cuts)
    names = {port: np.array(ours.names)[ours.records["src_port"] == port].tolist() for port in (1, 2)}
    if cuts == WHOLE_FLOWS:
        assert names == {1: ["HTTP.Google"], 2: ["SSH", ""]}
    else:
        assert names == {1: ["TLS", *["HTTP.Google"] * 3], 2: ["", "SSH", "SSH", "SSH", ""]}


def test_a_busy_flow_keeps_its_name_and_sizes_after_ndpi_stops_reading(tmp_path):
    request, body = (
        tcp(dport=8000, flags="PA") / (GET % b"example.invalid"),
        tcp(SERVER, UE, 8000, 40000, "A"),
    )
    capture = timed([*handshake(40000), request, *[body / bytes(1400)] * 100], gap=0.04)
    ours = same_as_native(write(tmp_path / "download.pcap", capture))
    assert ours.names == ["HTTP"] * 5
    assert ours.counters["nfstream_metered"] == len(capture)


@pytest.mark.parametrize("cuts", [PROBE_CUTS, Cuts(5 * SECOND, 60 * SECOND)], ids=["1s", "5s"])
def test_slices_end_where_natives_do_whatever_the_batches(tmp_path, cuts):
    chance, time, capture = random.Random(1), START, []
    kinds = [udp(sport=port) for port in range(8)] + [udp(SERVER, UE, 7000, port) for port in range(8)]
    kinds = [bytes(packet) for packet in kinds]
    for number in range(3000):
        time += chance.choices([0.0003, 0.02, 0.9995, 7], [60, 35, 4, 1])[0] - 1000 * (number == 2000)
        capture.append((time, chance.choice(kinds)))
    path = write(tmp_path / "random.pcap", capture, link=RAW)
    whole, piecemeal = same_as_native(path, cuts=cuts), replay("nfstream", [path], cuts, batch=97)
    assert (piecemeal.records.tolist(), piecemeal.names) == (whole.records.tolist(), whole.names)
    assert piecemeal.counters == whole.counters
    assert whole.counters["nfstream_metered"] > 2900


def test_damaged_headers_never_upset_the_totals(tmp_path):
    chance, capture = random.Random(2), []
    whole = [bytes(packet) for packet in (tcp(), udp(), tcp(UE6, SERVER6), udp(UE6, SERVER6), ip() / ICMP())]
    for _ in range(4000):
        packet = bytearray(chance.choice(whole) + chance.randbytes(20))
        for _ in range(2):
            packet[chance.randrange(10)] = chance.choice([0, 4, 6, 17, 41, 44, 0x46, chance.randrange(256)])
        capture.append(bytes(packet[: chance.randrange(20, 90)]))
    path = write(tmp_path / "damaged.pcap", timed(capture), link=RAW)
    native, ours = (replay(name, [path], WHOLE_FLOWS) for name in ("native", "nfstream"))
    assert_accounted(ours)
    assert ours.counters["nfstream_metered"] > 1000
    for side in ("packets", "bytes"):
        totals = [(one.records[f"src_{side}"] + one.records[f"dst_{side}"]).sum() for one in (native, ours)]
        assert totals[0] == totals[1]


def test_a_burst_larger_than_the_ledger_loses_nothing(tmp_path):
    ours = same_as_native(write(tmp_path / "flood.pcap", timed(syn_flood(CAPACITY + 100), gap=0), link=RAW))
    assert ours.counters["nfstream_flushes"] == 2
    assert "lack an application name" in ours.meter.warnings()[0]


def test_real_scans_and_tunnels_give_natives_counts(shared_data):
    captures = shared_data / "captures"
    paths = [captures / "attack/other_evilfingers_ipproto_scan.pcap"]
    paths += sorted([*(captures / "mobile").iterdir(), *(captures / "formats").iterdir()])
    native, ours = (replay(name, paths) for name in ("native", "nfstream"))
    assert_accounted(ours)
    columns = [
        "flow_id",
        "first",
        "last",
        "src_packets",
        "dst_packets",
        "src_bytes",
        "dst_bytes",
        "dst_flags",
    ]
    theirs = set(native.records[columns].tolist())
    assert len(theirs - set(ours.records[columns].tolist())) < 0.01 * len(theirs)
    assert native.counters["flows"] == ours.counters["flows"]
    assert {"PFCP", "SIP", "HTTP2", "DNS"} <= set(ours.names)


def test_the_parent_imports_neither_nfstream_nor_pandas():
    code = "import sys, ids_plugin.meters.nfstream.meter; print({'nfstream', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
