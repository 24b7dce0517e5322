import numpy as np
import pytest

from benchmarks.sessions import signalling, traffic
from tests.subscribers.probe import Probe

PEERS = {"live": True, "n4_peers": ["192.0.2.0/24"]}


def sessions_of(probe, indexes, tunnelled):
    packets = traffic(indexes, tunnelled)
    probe.subscribers.follow(np.zeros(0, np.uint8), packets)
    return packets["session"]


@pytest.mark.parametrize("tunnelled", [True, False])
def test_the_index_grows_in_mid_batch_and_is_rebuilt_from_disk(tmp_path, tunnelled):
    probe, indexes = Probe(tmp_path, **PEERS), np.arange(1, 20_001)
    probe.subscribers.follow(*signalling(indexes))
    probe.subscribers.save(wait=True)
    for table in (probe, Probe(tmp_path, **PEERS)):
        assert (sessions_of(table, indexes, tunnelled) == indexes).all()


def test_slots_are_reused_and_numbers_are_not(tmp_path):
    probe = Probe(tmp_path, max_sessions=100, session_expiry=1, **PEERS)
    for turn in range(40):
        data, packets = signalling(np.arange(1, 51) + 50 * turn)
        packets["time"] = turn * 2_000_000
        probe.subscribers.follow(data, packets)
    assert (probe.count("sessions_started"), probe.count("pfcp_messages_table_full")) == (2000, 0)
    assert sessions_of(probe, np.array([1, 1950, 1951, 2000]), True).tolist() == [0, 0, 1951, 2000]


def test_a_lowered_cap_keeps_what_fits(tmp_path):
    probe = Probe(tmp_path, **PEERS)
    probe.subscribers.follow(*signalling(np.arange(1, 2001)))
    probe.subscribers.save(wait=True)
    probe = Probe(tmp_path, max_sessions=10, **PEERS)
    assert probe.count("sessions") + probe.count("details_dropped") == 2000
    assert sessions_of(probe, np.array([1, 2000]), True).tolist() == [1, 0]
