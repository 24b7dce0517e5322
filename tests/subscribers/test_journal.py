import functools
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from ids_plugin.errors import IdsError
from ids_plugin.subscribers import journal
from tests.subscribers import messages as m
from tests.subscribers.messages import Session
from tests.subscribers.probe import Probe


def nth(number):
    return Session(
        number, f"10.45.0.{number}", imsi=f"00101{number:010}", teid=number, downlink_teid=500 + number
    )


ALICE, BOB = nth(1), nth(2)


@pytest.fixture
def start(tmp_path):
    return functools.partial(Probe, tmp_path, live=True, n4_peers=["10.4.0.0/24"])


@pytest.fixture
def path(tmp_path, start):
    """A saved table in which Alice came first, and Bob in a later snapshot."""
    probe = start()
    for session in (ALICE, BOB):
        probe.see(m.heartbeat(m.UPF, m.SMF, 1000), *session.set_up())
        probe.subscribers.save(wait=True)
    return tmp_path / "subscribers.state"


def test_the_table_survives_in_a_private_file(path, start):
    assert path.stat().st_mode & 0o777 == 0o600
    probe = start()
    assert [probe.imsi(ALICE.sent()), probe.imsi(BOB.uplink())] == [ALICE.imsi, BOB.imsi]
    probe.see(*ALICE.delete(), *nth(3).set_up())
    probe.subscribers.save(wait=True)
    probe = start()
    probe.see(*nth(4).set_up())
    assert probe.sessions(*(nth(number).uplink() for number in range(1, 5))) == [0, 2, 3, 4]
    assert probe.count("sessions") == 3


def test_the_format_1_sample_still_opens(tmp_path, start):
    """Never rebuild this sample: it stands for the tables that probes have saved. Bob has left."""
    shutil.copy(Path(__file__).with_name("format-1.state"), tmp_path / "subscribers.state")
    probe, third = start(), nth(3)
    seen = [ALICE.uplink(), ALICE.downlink(), BOB.uplink(), third.sent("2001:db8:3::9", "2001:db8::1")]
    assert [probe.imsi(packet) for packet in seen] == [ALICE.imsi, ALICE.imsi, None, third.imsi]
    assert (probe.who(ALICE.uplink())["dnn"], probe.count("state_damaged")) == ("internet", 0)


def test_a_peer_that_restarted_during_downtime(path, start):
    assert start().sessions(m.heartbeat(m.UPF, m.SMF, 2000), ALICE.uplink()) == [0, 0]


@pytest.mark.parametrize("heir", [replace(nth(9), teid=ALICE.teid), replace(nth(9), ue=ALICE.ue)])
def test_what_was_reassigned_during_downtime_is_not_blamed_on_the_old_subscriber(path, start, heir):
    assert start().sessions(heir.uplink(), heir.downlink(), heir.sent(), ALICE.sent()) == [0] * 4


def test_a_restored_session_that_traffic_confirms_is_named_when_it_forges(path, start):
    assert start().sessions(ALICE.uplink(), ALICE.uplink(BOB.sent())) == [1, 1]


def test_a_write_cut_short_loses_only_itself(path, start):
    path.write_bytes(path.read_bytes()[:-5])
    probe = start()
    assert (probe.sessions(ALICE.uplink(), BOB.uplink()), probe.count("state_damaged")) == ([1, 0], 1)
    probe.subscribers.save(wait=True)
    assert [start().count(name) for name in ("state_damaged", "sessions_restored")] == [0, 1]


def test_a_damaged_snapshot_is_not_believed(path, start):
    content = bytearray(path.read_bytes())
    content[-20] ^= 1
    path.write_bytes(content)
    assert [start().count(name) for name in ("state_damaged", "sessions")] == [1, 0]


@pytest.mark.parametrize(("at", "complaint"), [(0, "not a subscriber table"), (16, "has format 9")])
def test_other_formats_are_refused(path, start, at, complaint):
    content = bytearray(path.read_bytes())
    content[at] = 9
    path.write_bytes(content)
    with pytest.raises(IdsError, match=complaint):
        start()


def test_a_failed_write_is_reported_and_made_good(path, start):
    probe = start()
    path.unlink()
    probe.see(*nth(3).set_up())
    with pytest.raises(IdsError, match="cannot write"):
        probe.subscribers.save(wait=True)
    probe.subscribers.save(wait=True)
    assert start().count("sessions") == 3


def test_every_save_is_restorable_while_the_file_is_being_rewritten(path, start, monkeypatch):
    monkeypatch.setattr(journal, "SLAB", 3)
    probe, held, sizes = start(), {1, 2}, []
    for number in range(3, 20):
        probe.see(*nth(number).set_up())
        held.add(number)
        if number % 3 == 0:
            probe.see(*nth(min(held)).delete())
            held.remove(min(held))
        probe.subscribers.save(wait=True)
        sizes.append(path.stat().st_size)
        assert set(start().sessions(*(nth(n).sent() for n in range(1, 20)))) - {0} == held
    assert sizes != sorted(sizes)


def test_replay_neither_reads_nor_writes_the_table(path):
    before, probe = path.read_bytes(), Probe(path.parent)
    assert not any(probe.sessions(ALICE.uplink(), *BOB.set_up()))
    probe.subscribers.save(wait=True)
    assert path.read_bytes() == before
