"""The caps on details, at their real values. What is past one is counted, and the rest is kept."""

import socket

from scapy.contrib import pfcp

from tests.subscribers.messages import ACCESS, CORE, SMF, UPF_N3, Session, digits, f_teid, pdr, raw_element
from tests.subscribers.probe import Probe

SEQUENCE = slice(40, 43)


def copies(packets, old, news):
    """Scapy would take seconds to build so many."""
    contents = list(map(bytes, packets))
    for number, new in enumerate(news, 1 << 20):
        for content in contents:
            copy = bytearray(content.replace(old, new))
            copy[SEQUENCE] = number.to_bytes(3)
            yield copy


def test_names_of_networks(tmp_path):
    probe, session = Probe(tmp_path), Session(dnn="net0000")
    probe.see(*copies(session.establish(), b"net0000", (b"net%04d" % n for n in range(1023))))
    assert (probe.who(session.uplink())["dnn"], probe.count("details_dropped")) == ("net1022", 0)
    probe.see(*Session(dnn="one-more").establish())
    assert probe.count("details_dropped") and "dnn" not in probe.who(session.uplink())
    assert probe.imsi(session.uplink()) == session.imsi


def test_associations(tmp_path):
    probe, first = Probe(tmp_path), Session(7, "10.45.0.7", teid=7)
    probe.see(*first.establish())
    peers = [bytes([10, 200]) + number.to_bytes(2) for number in range(4100)]
    probe.see(*copies(Session().establish(), socket.inet_aton(SMF), peers[:4094]))
    assert not probe.count("details_dropped")
    probe.see(*copies(Session().establish(), socket.inet_aton(SMF), peers[4094:]))
    assert probe.count("details_dropped") and probe.imsi(first.uplink()) == first.imsi


def test_tunnels_of_a_session(tmp_path):
    probe, session = Probe(tmp_path), Session()
    probe.see(*session.establish(*(pdr(10 + n, ACCESS, f_teid(5000 + n, UPF_N3)) for n in range(70))))
    assert probe.count("details_dropped") and probe.count("sessions") == 1


def test_lengths_of_ipv6_prefixes(tmp_path):
    probe = Probe(tmp_path)
    for number in range(1, 9):  # 64 is always one of the eight.
        assert not probe.count("details_dropped")
        address = bytes([0x20, 1, 0xD, 0xB8, 0, number, *bytes(10)])
        element = raw_element(93, b"\x41" + address + bytes([100 + number]))
        session = Session(number, f"10.45.0.{number}", teid=number)
        probe.see(*session.establish(pdr(9, CORE, element)))
    assert probe.count("details_dropped") and probe.imsi(session.uplink()) == session.imsi


def test_a_user_id(tmp_path):
    probe, session = Probe(tmp_path), Session(imsi=None)
    probe.see(
        *session.establish(pfcp.IE_UserId(IMSIF=1, NAIF=1, imsi=digits("001010000000009"), nai="n" * 200))
    )
    assert probe.count("details_dropped") and probe.imsi(session.uplink()) == "001010000000009"
