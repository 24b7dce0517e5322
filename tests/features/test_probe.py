import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ids_plugin.features.probe.extractor import SCHEMA
from ids_plugin.features.schema import ExtractorOptions, extract_all
from ids_plugin.flow.record import ICMP, SECOND
from ids_plugin.flow.table import FlowTable
from ids_plugin.synthetic.script import Ends, Script, ipv4, joined
from tests import scenes


def records_of(packets):
    table = FlowTable(SCHEMA.cuts, capacity=len(packets) + 2)
    return np.concatenate(
        [*table.add(packets), *table.finish()], dtype=next(table.add(packets[:1], 1 << 60)).dtype
    )


def rows_of(*batches):
    extractor = SCHEMA.extractor(ExtractorOptions(capacity=1))
    return np.concatenate([rows.values.copy() for rows in extract_all(extractor, batches)])


def last_row(packets):
    return dict(zip(SCHEMA.names, rows_of(records_of(packets))[-1], strict=True))


@pytest.fixture(scope="module")
def busy():
    return records_of(joined([scenes.crowd(20), scenes.scan(), scenes.flood(count=3000, rate=20_000)]))


def test_a_scan_shows_in_its_pairs_window():
    row = last_row(scenes.scan(ports=200))
    assert row["pair_long_ports"] == pytest.approx(200, rel=0.3)
    assert row["pair_long_flows"] == pytest.approx(200, rel=0.07)
    assert row["pair_long_refused"] == row["pair_long_empty"] == row["source_long_peers"] == 1
    assert row["pair_long_unanswered"] == 0


def test_a_flood_from_many_shows_at_its_target_and_not_at_a_source():
    row = last_row(scenes.flood(count=3000, rate=1000))
    assert row["target_short_flow_rate"] == pytest.approx(1000, rel=0.1)
    assert row["target_long_sources"] == pytest.approx(3000, rel=0.4)
    assert row["target_short_unanswered"] == row["pair_long_flows"] == 1


def test_a_sweep_shows_neighbouring_hosts():
    ends = Ends(ipv4(scenes.SCANNER), ipv4("198.18.0.1", np.arange(40)), protocol=ICMP)
    row = last_row(Script(np.arange(40) / 2, ends).send(8).packets())
    assert row["reach_long_peers"] == row["reach_long_peers_per_network"] == pytest.approx(40, rel=0.25)
    assert row["reach_short_peers"] < 12


def test_windows_forget():
    assert last_row(joined([scenes.scan(), scenes.scan(start=200, ports=1)]))["pair_long_ports"] == 1


@given(st.lists(st.integers(0, 5000), max_size=6))
def test_rows_do_not_depend_on_batches(busy, cuts):
    assert np.array_equal(rows_of(*np.split(busy, sorted(cuts))), rows_of(busy))


def test_no_address_date_or_client_port_is_a_feature():
    """Distinct counts come from hashed sketches, so they alone may differ a little."""
    packets = scenes.scan()
    moved = packets.copy()
    moved["time"] = moved["end"] = packets["time"] + 86_400_000 * SECOND
    for side in ("src", "dst"):
        moved[f"{side}_lo"] += np.uint64(77 << 16)
        moved[f"{side}_port"][moved[f"{side}_port"] == 40001] = 53_211
    one, other = last_row(packets), last_row(moved)
    assert {name for name in one if one[name] != other[name]} <= {
        name for name in one if "connection" in name
    }


def test_equal_addresses_in_two_sessions_stay_apart():
    first, second = scenes.scan(ports=100), scenes.scan(start=2, ports=1)
    first["session"], second["session"] = 1, 2
    assert last_row(joined([first, second]))["pair_long_ports"] == 1


def test_a_flood_does_not_push_out_a_quiet_scanners_windows():
    quiet = scenes.scan(ports=40, rate=4)
    assert last_row(joined([quiet, scenes.flood(count=200_000, rate=25_000)]))["pair_long_flows"] == 40
