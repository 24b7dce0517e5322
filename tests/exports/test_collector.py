import json
import struct
from pathlib import Path

import pytest

from ids_plugin.errors import IdsError
from ids_plugin.exports.protocols import saved, streams
from ids_plugin.exports.protocols.templates import Origin
from ids_plugin.flow.record import SECOND, SRC_TUNNEL
from tests.exports.build import (
    PLAIN,
    ROUTER,
    VARIABLE,
    Harness,
    a_set,
    address,
    data,
    ipfix,
    options,
    plain,
    sflow,
    template,
    v5,
    v9,
)
from tests.packets import SERVER, SERVER6, START, UE, UE6, frame_bytes, gtpu, tcp

REVERSE = 29305
ONE = data(PLAIN, plain())
NTP = START + 2_208_988_800


def one_record(collect, fields, values, message=ipfix, **header):
    version = 10 if message is ipfix else 9
    (record,) = collect(message(template(fields, version=version), data(fields, values), **header))
    return record


def span(record):
    return record["first"] / SECOND - START, record["last"] / SECOND - START


def test_one_number_has_a_layout_for_each_exporter_port_and_domain():
    collect = Harness()
    senders = [(ROUTER, 1), (ROUTER, 2), (ROUTER._replace(port=1), 1), (Origin("192.0.2.10", 5000), 1)]
    layouts = [[(210, 1 + at), *PLAIN] for at in range(4)]
    for (origin, domain), fields in zip(senders, layouts, strict=True):
        collect(ipfix(template(fields), domain=domain), origin=origin)
    for port, ((origin, domain), fields) in enumerate(zip(senders, layouts, strict=True)):
        (record,) = collect(ipfix(data(fields, [0, *plain(dport=port)]), domain=domain), origin=origin)
        assert (address(record, "src"), record["dst_port"]) == (UE, port)


def test_a_new_layout_does_not_reach_back_to_sets_of_the_same_batch():
    wider = [(210, 4), *PLAIN]
    records = Harness()(ipfix(template(PLAIN), ONE, template(wider), data(wider, [0, *plain(dport=22)])))
    assert records["dst_port"].tolist() == [80, 22]


def test_data_waits_for_its_template_and_keeps_its_own_time():
    collect = Harness()
    assert not len(collect(ipfix(ONE, time=START - 9), ipfix(data(PLAIN, plain(), number=257))))
    (record,) = collect(ipfix(template(PLAIN)))
    assert span(record) == (-9, -9)
    collect.streams.expire(START * SECOND + streams.HOLD_FOR + 1, 10**6 * SECOND)
    assert (collect.counts["no_template"], collect.streams.gauges()["sets_held"]) == (1, 0)


@pytest.mark.parametrize("number", [256, 2])
@pytest.mark.parametrize(("origin", "held"), [(ROUTER._replace(tcp=True), 1), (Origin(""), 1), (ROUTER, 0)])
def test_a_withdrawal_holds_except_over_udp(number, origin, held):
    collect = Harness()
    assert len(collect(ipfix(template(PLAIN), ONE, template([], number), ONE), origin=origin)) == 2 - held
    assert collect.streams.gauges()["sets_held"] == held


def test_templates_expire_over_udp_and_end_with_a_tcp_connection():
    collect, connection = Harness(), ROUTER._replace(tcp=True)
    for origin in (ROUTER, connection):
        collect(ipfix(template(PLAIN)), origin=origin)
    collect.streams.expire((START + 61) * SECOND, 60 * SECOND)
    assert [len(collect(ipfix(ONE), origin=origin)) for origin in (ROUTER, connection)] == [0, 1]
    collect.streams.hang_up(connection)
    assert not len(collect(ipfix(ONE), origin=connection))


def test_a_restart_voids_templates_and_a_wrap_of_uptime_does_not():
    collect = Harness(live=True)
    collect(v9(template(PLAIN, version=9), uptime=2**32 - 500))
    assert len(collect(v9(ONE, time=START + 1, uptime=500))) == 1
    collect(v9(time=START + 3601, uptime=3_600_500), arrived=START + 3601)
    assert not len(collect(v9(ONE, time=START + 3700, uptime=20_000), arrived=START + 3700))


def test_variable_reduced_enterprise_and_repeated_fields():
    fields = [(82, VARIABLE), (8, 4, 9), (83, VARIABLE), *PLAIN[:6], (2, 1), (1, 3), (11, 2), (5, 0)]
    rows = [[b"x" * length, "9.9.9.9", b"", *plain(packets=7, size=70_000), 1, b""] for length in (3, 300)]
    records = Harness()(ipfix(template(fields), data(fields, *rows, padding=3)))
    assert [address(each, "src") for each in records] == [UE] * 2
    assert records[["dst_port", "src_packets", "src_bytes"]].tolist() == [(80, 7, 70_000)] * 2


@pytest.mark.parametrize(("direction", "source", "counts"), [(1, UE6, (1, 5, 2)), (2, SERVER6, (5, 1, 18))])
def test_a_biflows_source_is_its_initiator(direction, source, counts):
    fields = [(27, 16), (28, 16), *PLAIN[2:], (2, 4, REVERSE), (1, 4, REVERSE), (6, 2, REVERSE), (239, 1)]
    record = one_record(Harness(), fields, plain(5, 500, 18, direction, src=UE6, dst=SERVER6))
    assert record["two_way"] and address(record, "src") == source
    assert record[["src_packets", "dst_packets", "src_flags"]].item() == counts


@pytest.mark.parametrize(
    ("fields", "values", "expected"),
    [
        ([(150, 4), (151, 4)], [START - 9, START - 2], (-9, -2)),
        ([(152, 8), (153, 8)], [START * 1000 - 9500, START * 1000 - 2250], (-9.5, -2.25)),
        ([(154, 8), (155, 8)], [(NTP - 10 << 32) + 2**31, NTP - 2 << 32], (-9.5, -2)),
        ([(156, 8), (157, 8)], [(NTP - 10 << 32) + 2**30, NTP - 2 << 32], (-9.75, -2)),
        ([(158, 4), (159, 4)], [9_500_000, 2_000_000], (-9.5, -2)),
        ([(22, 4), (21, 4), (160, 8)], [500, 8000, (START - 10) * 1000], (-9.5, -2)),
        ([(22, 4), (21, 4)], [500, 8000], (-7.5, 0)),
        ([(152, 8), (161, 4)], [(START - 9) * 1000, 7000], (-9, -2)),
        ([(151, 4), (162, 4)], [START - 2, 7_000_000], (-9, -2)),
        ([(323, 8)], [(START - 2) * 1000], (-2, -2)),
        ([(152, 8), (153, 8)], [0, 0], (0, 0)),
        ([], [], (0, 0)),
    ],
)
def test_every_form_of_time(fields, values, expected):
    assert span(one_record(Harness(), PLAIN + fields, plain(*values))) == expected


def test_uptime_is_counted_from_the_start_that_options_give():
    collect, told = Harness(), [(143, 4), (160, 8)]
    collect(ipfix(options(told), data(told, [1, (START - 10) * 1000], number=300)))
    assert span(one_record(collect, [*PLAIN, (22, 4), (21, 4)], plain(500, 8000))) == (-9.5, -2)


@pytest.mark.parametrize(
    ("uptime", "first", "last", "expected"),
    [
        (1000, 2**32 - 3000, 500, (-4, -0.5)),
        (2**32 - 500, 2**32 - 1500, 500, (-1, 1)),
        (5000, 4000, 5250, (-1, 0.25)),
    ],
)
def test_uptime_wraps_and_a_flow_may_end_after_the_header(uptime, first, last, expected):
    assert span(Harness()(v5((first, last), uptime=uptime))[0]) == expected


@pytest.mark.parametrize(
    ("live", "clock", "shown"), [(False, 77, 0), (True, START - 7200, 0), (False, START - 7200, -7200)]
)
def test_a_wrong_clock_is_corrected_steadily(live, clock, shown):
    collect = Harness(live)
    assert span(collect(v5((1000, 2000), time=clock, uptime=3000))[0]) == (shown - 2, shown - 1)
    assert span(collect(v5((1000, 2000), time=clock + 1, uptime=4000), arrived=START + 3)[0])[0] == shown - 2


@pytest.mark.parametrize(("message", "version"), [(v9, 9), (ipfix, 10)])
def test_each_sampler_has_its_rate_whenever_it_is_told(message, version):
    told, fields = [(1 if version == 9 else 149, 4), (48, 1), (50, 4)], [*PLAIN, (48, 1)]
    flows = data(fields, plain(1), plain(2))
    records = Harness()(
        message(template(fields, version=version), flows, options(told, version=version)),
        message(data(told, [0, 1, 100], [0, 2, 1000], number=300), flows),
        message(data(told, [0, 2, 50], number=300), flows),
    )
    assert records["sampling"].tolist() == [100, 1000, 100, 1000, 100, 50]


@pytest.mark.parametrize(
    ("fields", "values"),
    [
        ([(34, 4)], [100]),
        ([(305, 4), (306, 4)], [2, 198]),
        ([(309, 4), (310, 4)], [3, 300]),
        ([(311, 8)], [struct.pack(">d", 0.01)]),
    ],
)
def test_every_way_to_state_a_rate(fields, values):
    collect, told = Harness(), [(149, 4), *fields]
    collect(ipfix(options(told), data(told, [1, *values], number=300)))
    assert one_record(collect, PLAIN, plain())["sampling"] == 100


def test_runs_of_packets_with_no_space_between_them_are_all_the_packets():
    assert one_record(Harness(sampling=7), [*PLAIN, (305, 4), (306, 4)], plain(100, 0))["sampling"] == 1


@pytest.mark.parametrize(("message", "version", "scope"), [(v9, 9, 2), (ipfix, 10, 10)])
def test_each_interface_has_its_rate(message, version, scope):
    told, fields = [(scope, 4), (34, 4)], [*PLAIN, (10, 2)]
    rates = options(told, version=version), data(told, [1, 100], [2, 1000], number=300)
    records = Harness()(message(*rates, template(fields, version=version), data(fields, plain(1), plain(2))))
    assert records["sampling"].tolist() == [100, 1000]


@pytest.mark.parametrize(("message", "version", "scope"), [(v9, 9, 5), (ipfix, 10, 145)])
def test_each_template_has_its_rate(message, version, scope):
    told = [(scope, 2), (34, 4)]
    rates = options(told, version=version), data(told, [256, 100], [257, 1000], number=300)
    flows = [template(PLAIN, number, version) + data(PLAIN, plain(), number=number) for number in (256, 257)]
    assert Harness()(message(*flows, *rates))["sampling"].tolist() == [100, 1000]


def test_a_template_with_elements_for_each_protocol():
    fields = [(27, 16), (28, 16), (4, 1), (180, 2), (181, 2), (182, 2), (183, 2), (32, 2), (139, 2)]
    rows = [[17, 5, 53, 0, 0, 0, 0], [6, 0, 0, 6, 80, 0, 0], [58, 0, 0, 0, 0, 0, 128 << 8]]
    records = Harness()(ipfix(template(fields), data(fields, *([UE6, SERVER6, *row] for row in rows))))
    assert records[["src_port", "dst_port", "icmp_type"]].tolist() == [(5, 53, 0), (6, 80, 0), (0, 0, 128)]


def test_initiator_and_responder_octets_are_payload_and_get_their_headers_back():
    fields = [*PLAIN[:6], (298, 4), (231, 4), (299, 4), (232, 4)]
    rows = [plain(3, 500, protocol=protocol, packets=2, size=100) for protocol in (6, 17)]
    records = Harness()(ipfix(template(fields), data(fields, *rows)))
    assert records[["src_bytes", "dst_bytes"]].tolist() == [(180, 620), (156, 584)]


def test_the_configured_rate_yields_to_the_exporters():
    records = Harness(sampling=7)(v5((0, 0)), v5((0, 0), sampling=0x4000 | 64, sequence=1))
    assert records["sampling"].tolist() == [7, 64]


@pytest.mark.parametrize(
    ("make", "counter"),
    [
        (lambda at: v5((0, 0), sequence=at), "lost_records"),
        (lambda at: ipfix(template(PLAIN), ONE, sequence=at), "lost_records"),
        (lambda at: v9(sequence=at), "lost_datagrams"),
        (lambda at: sflow(sequence=at), "lost_datagrams"),
    ],
)
def test_gaps_are_loss_but_reordering_wrapping_and_restarts_are_not(make, counter):
    collect = Harness()
    collect(*map(make, [2**32 - 1, 0, 2, 1, 3, 7, 8, 2**31, 0, 1]))
    collect.streams.finish()
    assert collect.counts[counter] == 3


@pytest.mark.parametrize(
    ("tail", "malformed"),
    [
        (bytes(40), 0),
        (struct.pack(">HH", 256, 0) + b"more", 1),
        (struct.pack(">HH", 256, 999), 1),
        (a_set(256, b""), 0),
        (template([], 300) + a_set(300, bytes(8)), 0),
        (template([(8, 0), (12, 0)], 300) + a_set(300, bytes(8)), 0),
        (a_set(2, struct.pack(">HH", 300, 50)), 1),
        (template([*PLAIN, (82, VARIABLE)], 300) + a_set(300, bytes(22) + b"\x09short"), 1),
    ],
)
def test_the_good_records_before_an_oddity_are_kept(tail, malformed):
    collect = Harness()
    assert len(collect(ipfix(template(PLAIN), ONE, tail))) == 1
    assert collect.counts["malformed"] == malformed


def test_a_message_that_is_cut_between_two_sets_is_counted():
    collect = Harness()
    assert len(collect(ipfix(template(PLAIN), ONE, ONE)[: -len(ONE)])) == 1
    assert collect.counts["malformed"] == 1


def test_what_is_no_flow_is_counted_by_reason():
    collect = Harness()
    zeros = data(PLAIN, plain(src="0.0.0.0", dst="0.0.0.0"))
    collect(b"", b"GET /", ipfix(template(PLAIN), zeros, template([(2, 4)], 257), a_set(257, bytes(8))))
    assert +collect.counts == {"messages": 3, "malformed": 2, "no_addresses": 3}


def test_a_sampled_header_is_decoded_through_its_tunnel():
    frame = frame_bytes(gtpu(tcp(), teid=77))
    section = [(312, 2), (315, VARIABLE), (34, 4)]
    for record in Harness()(sflow(frame), ipfix(template(section), data(section, [len(frame), frame, 100]))):
        assert (address(record, "src"), address(record, "dst")) == (UE, SERVER)
        assert record[["src_teid", "src_bytes", "sampling", "first"]].item() == (77, 40, 100, START * SECOND)
        assert record["marks"] & SRC_TUNNEL


def test_templates_and_rates_survive_a_restart(tmp_path):
    before, after, told = Harness(), Harness(), [(149, 4), (34, 4)]
    before(ipfix(template(PLAIN), options(told), data(told, [1, 100], number=300)))
    saved.save(before.streams, tmp_path / "templates.json")
    assert saved.restore(after.streams, tmp_path / "templates.json", START * SECOND)
    assert after(ipfix(ONE))["sampling"].tolist() == [100]


def test_format_1_is_read_and_a_newer_or_damaged_file_is_not(tmp_path):
    collect, sample = Harness(), Path(__file__).with_name("templates-format-1.json")
    assert saved.restore(collect.streams, sample, START * SECOND)
    assert collect(ipfix(ONE))[["dst_port", "sampling"]].tolist() == [(80, 100)]
    (path := tmp_path / "templates.json").write_text(sample.read_text()[:99])
    assert not saved.restore(collect.streams, path, 0)
    path.write_text(json.dumps({"format": 2}))
    with pytest.raises(IdsError, match=r"has format 2.*upgrade"):
        saved.restore(collect.streams, path, 0)
