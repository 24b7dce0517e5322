"""What `flows --schema` prints for the three datasets."""

import csv
import io
import random

import numpy as np
import pytest
from scapy.layers.inet import ICMP, TCP, fragment
from scapy.layers.l2 import Dot1Q, Ether

from ids_plugin.capture.files import Reading, read_frames
from ids_plugin.features.datasets.declaration import LABEL, NOT_OBSERVABLE
from ids_plugin.features.schema import ExtractorOptions, extract_all, load_schema
from ids_plugin.flow.detail import DETAILED_FLOW
from ids_plugin.flow.record import SECOND, SYN
from ids_plugin.learn.datasets import DATASETS
from ids_plugin.meters.source import FlowSource
from ids_plugin.replay import flows_csv
from ids_plugin.settings import Limits, Settings
from tests.packets import SERVER, SERVER6, START, UE, UE6, gtpu, ip, rebatch, tcp, timed, udp, write
from training.datasets.reference import PAGE, row_of

SMALL = Limits(flows=1 << 10)
REQUEST, RESPONSE = b"GET / HTTP/1.1\r\n\r\n", b"HTTP/1.1 200 OK\r\n\r\nhello"


@pytest.fixture
def rows(tmp_path):
    def mapped(schema, capture, meter="native"):
        path = write(tmp_path / "capture.pcap", capture)
        text = b"".join(flows_csv([path], schema, Settings(meter=meter, limits=SMALL), Reading()))
        return list(csv.DictReader(io.StringIO(text.decode())))

    return mapped


def cells(row, expected):
    """Check cells that are given as `name=value`."""
    expected = dict(pair.split("=") for pair in expected.split())
    assert {name: row[name] for name in expected} == expected


def web_visit(client=UE, server=SERVER, port=40000):
    """The request is sent twice, and the connection closes in the third slice of 5 s."""

    def segment(replies, flags, seq, ack, payload=b"", **fields):
        ends, ports = ((server, client), (80, port)) if replies else ((client, server), (port, 80))
        hops = {"hlim" if ":" in client else "ttl": 57 if replies else 64}
        header = TCP(sport=ports[0], dport=ports[1], flags=flags, seq=seq, ack=ack, window=500, **fields)
        return ip(*ends, **hops) / header / payload

    first, sent, got = 2**32 - 5, (2**32 - 4 + len(REQUEST)) % 2**32, 901 + len(RESPONSE)
    steps = [
        (0, segment(False, "S", first, 0, options=[("NOP", None), ("WScale", 7)])),
        (0.02, segment(True, "SA", 900, first + 1)),
        (0.03, segment(False, "A", first + 1, 901)),
        (0.04, segment(False, "PA", first + 1, 901, REQUEST)),
        (0.25, segment(False, "PA", first + 1, 901, REQUEST)),
        (0.5, segment(True, "PA", 901, sent, RESPONSE)),
        (6, segment(False, "A", sent, got)),
        (12, segment(False, "FA", sent, got)),
        (12.5, segment(True, "FA", got, sent + 1)),
    ]
    return [(START + time, packet) for time, packet in steps]


def test_5g_nidd_has_a_row_each_5_s_in_frames_bytes(rows):
    first, second, last = rows("5g-nidd", web_visit())
    cells(
        first, "Dur=0.5 Proto=tcp Cause=Start State=CON SrcPkts=4 DstPkts=2 SrcBytes=256 Rate=10 SrcLoad=3072"
    )
    cells(
        first, "sTtl=64 dTtl=57 dHops=7 sDSb=cs0 sVid= SrcWin=64000 DstWin=500 SrcLoss=1 DstLoss=0 SrcGap=0"
    )
    cells(first, "SynAck=0.02 AckDat=0.01 TcpRtt=0.03")
    cells(second, "Cause=Status State=CON TotPkts=1 Loss=0 dTtl=57 DstWin= SrcWin=64000 TcpRtt=0.03")
    cells(last, "State=FIN TotPkts=2")


def test_unsw_nb15_has_the_whole_connection_in_ip_bytes(rows):
    (row,) = rows("unsw-nb15", web_visit())
    cells(row, "dur=12.5 service=http state=FIN spkts=6 sbytes=280 smean=47 sloss=1 swin=255 sinpkt=2400")
    cells(row, "trans_depth=1 response_body_len=5 ct_srv_src=1 is_ftp_login=0")


def test_nsl_kdd_counts_payload_once(rows):
    (row,) = rows("nsl-kdd", web_visit())
    cells(row, f"duration=12 service=http flag=SF src_bytes={len(REQUEST)} dst_bytes={len(RESPONSE)} count=1")


@pytest.mark.parametrize("schema", DATASETS)
def test_a_tunnel_changes_nothing(rows, schema):
    tunnelled = [(time, gtpu(packet, uplink=packet.src == UE)) for time, packet in web_visit()]
    assert rows(schema, tunnelled) == rows(schema, web_visit())


@pytest.mark.parametrize("schema", ["5g-nidd", "unsw-nb15"])
def test_nfstream_gives_the_same_rows(rows, schema):
    others = [
        *(udp(dport=53, payload=bytes([0, number]) + bytes(10)) for number in (1, 2, 1)),
        *(ip() / ICMP(seq=number) for number in range(2)),
        *fragment(udp(payload=bytes(100)), 64),
        udp(dport=9),
        ip(SERVER, UE) / ICMP(type=3, code=3) / udp(dport=9),
        *[tcp(dport=81), tcp(SERVER, UE, 81, 40000, "RA")] * 2,
        Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02") / Dot1Q(vlan=610) / udp(dport=10),
    ]
    capture = sorted(
        [*web_visit(), *web_visit(UE6, SERVER6), *timed(others, START + 1)], key=lambda at: at[0]
    )
    native = rows(schema, capture)
    assert len(native) >= 11
    differences = {
        (ours["dst_port"], name)
        for ours, theirs in zip(native, rows(schema, capture, "nfstream"), strict=True)
        for name in ours
        if ours[name] != theirs[name]
    }
    # A second query and a later fragment bypass NFStream, and so add no interval.
    assert differences <= {("53", "sinpkt"), ("7000", "sinpkt")}


def test_each_query_and_echo_is_a_flow_and_an_error_prolongs_its_cause(rows):
    capture = [
        *(udp(dport=53, payload=bytes([0, number])) for number in (1, 2)),
        udp(SERVER, UE, 53, 40000, bytes([0, 2])),
        *(ip() / ICMP(seq=number) for number in (1, 2)),
        ip(SERVER, UE) / ICMP(type=0, seq=1),
        udp(dport=9),
        ip(SERVER, UE) / ICMP(type=3, code=3) / udp(dport=9),
    ]
    found = [
        (row["dst_port"], row["State"], row["DstPkts"], row["Dur"]) for row in rows("5g-nidd", timed(capture))
    ]
    assert found == [
        ("53", "INT", "0", "0"),
        ("53", "CON", "1", "0.001"),
        ("0", "ECO", "1", "0.002"),
        ("0", "ECO", "0", "0"),
        ("9", "INT", "0", "0.001"),
        ("0", "URP", "0", "0"),
    ]


def test_nsl_kdd_flags(rows):
    talks = {
        "S0": "S", "REJ": "S <RA", "RSTOS0": "S R", "SH": "S F", "S1": "S <SA A", "S2": "S <SA FA",
        "S3": "S <SA A <FA", "SF": "S <SA FA <FA R", "RSTO": "S <SA R", "RSTR": "S <SA A <R", "OTH": "A <A",
    }  # fmt: skip
    capture = [
        tcp(SERVER, UE, 80, port, flags[1:]) if flags[0] == "<" else tcp(sport=port, flags=flags)
        for port, talk in enumerate(talks.values(), 40000)
        for flags in talk.split()
    ]
    assert [row["flag"] for row in rows("nsl-kdd", timed(capture))] == list(talks)


def test_an_endless_connection_is_described_each_minute_from_its_start(rows):
    found = rows("nsl-kdd", timed([udp(dport=123)] * 13, gap=10))
    assert [(row["duration"], row["src_bytes"], row["service"]) for row in found] == [
        ("50", "24", "ntp_u"),
        ("110", "48", "ntp_u"),
        ("120", "52", "ntp_u"),
    ]


def random_connections(count):
    dice, flows = random.Random(1), np.zeros(count, DETAILED_FLOW)
    flows["first"] = flows["last"] = np.cumsum([dice.choice([0, 10_000, 50_000]) for _ in flows]) + SECOND
    flows["first"][count // 2 :] += 3 * SECOND
    flows["protocol"], flows["src_packets"] = 6, 1
    for field, values in {
        "src_lo": (1, 2),
        "dst_lo": (5, 6, 7),
        "src_port": (7, 8),
        "dst_port": (22, 80, 99),
    }.items():
        flows[field] = dice.choices(values, k=count)
    flows["detail"]["sides"]["flags"][:, 0] = dice.choices([0, SYN], k=count)
    return flows


def extracted(name, batches):
    schema = load_schema(name)
    parts = [rows.values.copy() for rows in extract_all(schema.extractor(ExtractorOptions()), batches)]
    return dict(zip(schema.names, np.concatenate(parts).T, strict=True))


def test_the_windows_count_what_a_plain_search_does():
    flows = random_connections(600)
    kdd, unsw = (extracted(name, np.array_split(flows, 7)) for name in ("nsl-kdd", "unsw-nb15"))

    def alike(window, flow, *fields):
        return window[np.all([window[field] == flow[field] for field in fields], axis=0)]

    for at, flow in enumerate(flows):
        hundred, so_far = flows[max(at - 99, 0) : at + 1], flows[: at + 1]
        lately = so_far[so_far["first"] > flow["first"] - 2 * SECOND]
        host = alike(lately, flow, "dst_lo")
        services = len(set(host["dst_port"]))
        assert (kdd["count"][at], kdd["srv_count"][at]) == (len(host), len(alike(lately, flow, "dst_port")))
        unfinished = np.mean(host["detail"]["sides"]["flags"][:, 0] == SYN)
        assert kdd["serror_rate"][at] == pytest.approx(unfinished, abs=0.0051)
        assert kdd["diff_srv_rate"][at] == pytest.approx((services > 1) * services / len(host), abs=0.0051)
        assert kdd["dst_host_count"][at] == unsw["ct_dst_ltm"][at] == len(alike(hundred, flow, "dst_lo"))
        assert unsw["ct_src_dport_ltm"][at] == len(alike(hundred, flow, "src_lo", "dst_port"))
        assert unsw["ct_dst_sport_ltm"][at] == len(alike(hundred, flow, "dst_lo", "src_port"))
        assert unsw["ct_dst_src_ltm"][at] == len(alike(hundred, flow, "src_lo", "dst_lo"))


def test_a_flood_and_a_clock_set_back_keep_the_windows_bounded():
    flows = np.zeros(40_001, DETAILED_FLOW)
    flows["first"], flows["protocol"], flows["dst_port"] = 100 * SECOND, 17, np.arange(len(flows))
    flows["first"][-1] = SECOND
    extractor = load_schema("nsl-kdd").extractor(ExtractorOptions())
    counts = np.concatenate([rows.values[:, 9].copy() for rows in extractor.add(flows)])
    assert counts[-2:].tolist() == [511, 1]
    assert extractor.counters() == {"windows": 2, "windows_limit": 16_484, "windows_reused": 40_000 - 16_384}


def test_rows_do_not_depend_on_batches(tmp_path):
    path = write(tmp_path / "two.pcap", sorted(web_visit() + web_visit(port=1), key=lambda at: at[0]))

    def values(size):
        source = FlowSource(Settings(limits=SMALL), load_schema("5g-nidd").cuts, live=False)
        return extracted(
            "5g-nidd", [batch.records for batch in source.read(rebatch(read_frames([path]), size))]
        )

    np.testing.assert_equal(values(1), values(100))


@pytest.mark.parametrize("name", DATASETS)
def test_the_page_lists_every_column_as_declared(name):
    page = PAGE.read_text()
    assert [
        each.name for each in DATASETS[name].declaration if each.status != LABEL and row_of(each) not in page
    ] == []


def test_nsl_kdd_has_13_content_columns_that_are_never_made_up():
    hidden = {column.name for column in DATASETS["nsl-kdd"].declaration if column.status == NOT_OBSERVABLE}
    assert len(hidden) == 13
    assert not hidden & set(load_schema("nsl-kdd").names)
