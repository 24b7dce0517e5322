"""From records to slices: order, joining, spreading, lateness and sampling."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ids_plugin.errors import UsageError
from ids_plugin.exports.record import NO_FLAGS, RECORD
from ids_plugin.exports.source import ExportSource, require_exportable
from ids_plugin.exports.spread import MAX_SLICES
from ids_plugin.features.schema import load_schema
from ids_plugin.flow.record import ACK, FIN, FIRST, FLOW, NETFLOW_V5_COLUMNS, PSH, RST, SECOND, SYN
from ids_plugin.settings import SMALLEST_LIMITS, Settings
from ids_plugin.subscribers.tracker import Subscribers
from tests.exports.build import address, record
from tests.packets import PROBE_CUTS, SERVER, START, UE, WHOLE_FLOWS

SETTINGS = Settings(limits=SMALLEST_LIMITS)
SUBSCRIBERS = Subscribers(SETTINGS.subscribers, live=False, state_dir=SETTINGS.state_dir)
WHOLE = SYN | ACK | PSH | FIN


def source(cuts=PROBE_CUTS, live=False):
    return ExportSource(SETTINGS, cuts, NETFLOW_V5_COLUMNS, SUBSCRIBERS, live=live)


def flows(*records, cuts=PROBE_CUTS, through=None):
    batches = (through or source(cuts)).read([np.concatenate(records, dtype=RECORD)])
    return np.concatenate([np.empty(0, FLOW), *(batch.records for batch in batches)], dtype=FLOW)


def reply(*times, **fields):
    return record(*times, **{"src": SERVER, "dst": UE, "src_port": 80, "dst_port": 40000} | fields)


@pytest.mark.parametrize("cuts", [PROBE_CUTS, WHOLE_FLOWS])
@given(
    st.lists(
        st.tuples(st.integers(0, 900), st.integers(0, 900), st.integers(1, 10**9), st.integers(0, 50)),
        min_size=1,
        max_size=6,
    )
)
def test_no_packet_byte_or_flag_is_lost_and_slices_are_in_order(cuts, drawn):
    records = np.concatenate(
        [
            record(
                first,
                first + lasting / 7,
                src_port=port,
                src_packets=sent,
                src_bytes=sent * 99 + 1,
                src_flags=WHOLE,
                dst_packets=back,
                dst_bytes=back * 41,
            )
            for port, (first, lasting, sent, back) in enumerate(drawn, 1000)
        ],
        dtype=RECORD,
    )
    slices = flows(records.copy(), cuts=cuts)
    for each in records:
        own = slices[slices["src_port"] == each["src_port"]]
        for name in ("src_packets", "dst_packets", "src_bytes", "dst_bytes"):
            assert own[name].sum() == each[name]
        assert np.bitwise_or.reduce(own["src_flags"]) == WHOLE
    assert (
        len(slices) == len(records)
        if cuts == WHOLE_FLOWS
        else (np.diff(slices["first"]) >= -SECOND // 100).all()
    )


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        (record(), reply(src_flags=RST | ACK)),
        (record(src_port=20), reply(dst_port=20, src_flags=RST | ACK)),
        (record(src_flags=WHOLE), reply(src_flags=WHOLE)),
        (record(0.001, protocol=17, src_flags=0), reply(protocol=17, src_flags=0)),
        (record(src_port=20, src_flags=WHOLE), reply(0.05, dst_port=20, src_flags=WHOLE)),
    ],
)
def test_the_source_is_whoever_spoke_first_in_whatever_order_records_come(question, answer):
    for pair in ((question, answer), (answer, question)):
        (flow,) = flows(*pair)
        assert (address(flow, "src"), flow["src_packets"], flow["dst_packets"]) == (UE, 1, 1)


def test_hours_of_two_directions_are_one_whole_flow():
    (flow,) = flows(record(0, 9000, src_packets=3), reply(0.1, 9000.1, src_packets=2), cuts=WHOLE_FLOWS)
    assert (flow["last"] - flow["first"], flow["src_packets"], flow["dst_packets"]) == (9000_100_000, 3, 2)


def test_a_long_record_keeps_its_rate_in_a_bounded_number_of_slices():
    stage = source()
    slices = flows(
        record(0, 86_399, src_packets=864_000, src_bytes=864_000_000, src_flags=WHOLE), through=stage
    )
    assert len(slices) == MAX_SLICES and 9 <= slices["src_packets"].min() <= slices["src_packets"].max() <= 11
    assert (slices["src_flags"] & SYN != 0).tolist() == [True] + [False] * (MAX_SLICES - 1)
    assert stage.counters()["unspread_packets"] == 864_000 - slices["src_packets"].sum()


def test_ports_used_again_are_a_new_connection():
    halves = [make(at, at + 0.1, src_flags=WHOLE, src_packets=5) for at in (0, 3) for make in (record, reply)]
    assert (flows(*halves)["marks"] & FIRST != 0).tolist() == [True, True]


def test_more_records_than_fit_are_all_judged_at_their_own_time():
    stage, random = source(), np.random.default_rng(7)
    records = record().repeat(5 * SMALLEST_LIMITS.records)
    records["src_lo"] += np.arange(len(records), dtype=np.uint64)
    records["first"] = records["last"] = records["first"] + random.integers(600 * SECOND, size=len(records))
    assert (np.sort(flows(records.copy(), through=stage)["first"]) == np.sort(records["first"])).all()
    assert stage.counters()["strays"] > 0


def test_live_it_learns_how_late_records_are_and_judges_the_rest_apart():
    stage, seen = source(live=True), {}
    arrivals = {1: [-20], 30: [10, 12], 31: [-4000, 10**6]}
    for second in range(60):
        now = (START + second) * SECOND
        steps = [
            step for at in arrivals.get(second, ()) for step in stage.add(record(at, src_port=at % 999), now)
        ]
        for stray, batch in [*steps, *stage.advance(now)]:
            for first in batch.records["first"] if batch else ():
                seen[first // SECOND - START] = stray, second
    assert seen == {-20: (True, 3), 10: (False, 34), 12: (False, 36), -4000: (True, 33), 10**6: (True, 33)}


def test_a_few_samples_are_not_a_flood_but_many_are_scaled():
    assert flows(record(sampling=1000))["src_packets"].tolist() == [1]
    assert flows(record(sampling=1000), cuts=WHOLE_FLOWS)["src_packets"].tolist() == [1000]
    assert flows(*(record(at / 10, sampling=1000) for at in range(5)))["src_packets"].tolist() == [5000]
    assert flows(record(0, 9, sampling=1000, src_packets=5))["src_packets"].tolist() == [500] * 10


def test_records_without_a_column_are_named_and_never_judged():
    stage = source()
    assert len(flows(record(lacks=NO_FLAGS), record(lacks=NO_FLAGS, protocol=17), through=stage)) == 1
    assert "needs tcp_flags, which 1 of 2" in stage.warnings()[0]
    flows(record(lacks=NO_FLAGS), through=stage)
    with pytest.raises(UsageError, match="needs tcp_flags"):
        stage.warnings()
    with pytest.raises(UsageError, match="TTL"):
        require_exportable(load_schema("unsw-nb15"))
