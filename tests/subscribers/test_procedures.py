from dataclasses import replace

import pytest
from scapy.contrib import pfcp
from scapy.layers.inet import fragment
from scapy.layers.inet6 import IPv6, IPv6ExtHdrFragment, fragment6

from ids_plugin.flow.record import SECOND
from tests.subscribers import messages as m
from tests.subscribers.messages import Session
from tests.subscribers.probe import Probe

ALICE = Session()
BOB = Session(seid=2, ue="10.45.0.3", imsi="001010000000002", teid=0x101, downlink_teid=0x201)
HEIR = replace(BOB, ue=ALICE.ue)
OK = [pfcp.IE_Cause(cause=m.ACCEPTED)]


@pytest.mark.parametrize("upf_chooses", [True, False])
def test_a_session_names_its_subscriber(probe, upf_chooses):
    session = Session(upf_chooses=upf_chooses, dnn="ims.example")
    probe.see(*session.set_up(m.raw_element(257, bytes([1, 0, 0, 0x7B]))))
    assert probe.who(session.uplink(container=True)) == {
        "role": "source",
        "ue_ip": "10.45.0.2",
        "teid": 0x100,
        "qfi": 9,
        "supi": "imsi-001010000000001",
        "dnn": "ims.example",
        "slice": {"sst": 1, "sd": "00007b"},
    }
    assert probe.who(session.downlink()).items() >= {"role": "target", "teid": 0x100}.items()


def test_n4_and_n3_over_ipv6(probe):
    session = Session(smf="fd04::1", upf="fd04::2", upf_n3="fd03::2", gnb="fd03::9")
    probe.see(*session.set_up())
    assert probe.sessions(session.uplink(), session.downlink(session.sent("8.8.8.8"))) == [1, 1]
    probe.see(*session.delete())
    assert probe.sessions(session.uplink()) == [0]


def test_an_address_that_the_upf_chooses(probe):
    chosen = pfcp.IE_CreatedPDR(IE_list=[pfcp.IE_PDR_Id(id=2), pfcp.IE_UE_IP_Address(V4=1, ipv4=ALICE.ue)])
    asking = m.pdr(3, m.CORE, m.raw_element(93, b"\x12"))
    probe.see(*Session(ue=None).establish(asking, created=[chosen]))
    assert probe.imsi(ALICE.received()) == ALICE.imsi


def test_a_tunnel_in_a_traffic_endpoint(probe):
    number = pfcp.IE_TrafficEndpointId(id=4)
    endpoint = pfcp.IE_CreateTrafficEndpoint(IE_list=[m.f_teid(0x777, m.UPF_N3), number])
    probe.see(*ALICE.establish(endpoint, m.pdr(3, m.ACCESS, number)))
    packet = replace(ALICE, teid=0x777).uplink(ALICE.sent("8.8.8.8"))
    assert probe.who(packet).items() >= {"role": "source", "ue_ip": ALICE.ue}.items()
    probe.see(*ALICE.modify(pfcp.IE_RemoveTrafficEndpoint(IE_list=[number])))
    assert probe.imsi(packet) is None


def test_the_second_tunnels_of_redundant_transmission(probe):
    second = replace(ALICE, teid=0x777, downlink_teid=0x778)
    detecting = m.raw_element(255, bytes(m.f_teid(second.teid, m.UPF_N3)))
    forwarding = m.raw_element(270, bytes(m.outer_header(second.downlink_teid, m.GNB)))
    probe.see(*ALICE.set_up(m.pdr(3, m.ACCESS, detecting), m.far(3, m.ACCESS, forwarding)))
    stray = ALICE.sent("8.8.8.8")
    assert probe.sessions(second.uplink(stray), second.downlink(stray), ALICE.uplink()) == [1, 1, 1]


def test_the_core_side_network_instance_stands_in_for_the_dnn(probe):
    instances = [(3, m.CORE, "internet"), (4, m.ACCESS, "n3")]
    rules = [m.pdr(rule, side, pfcp.IE_NetworkInstance(instance=name)) for rule, side, name in instances]
    probe.see(*Session(dnn=None, imsi=None).establish(*rules))
    assert probe.who(ALICE.uplink()) == {
        "role": "source",
        "ue_ip": ALICE.ue,
        "teid": 0x100,
        "dnn": "internet",
    }


def test_a_rejected_or_unanswered_establishment_changes_nothing(probe):
    probe.see(*ALICE.set_up(), *replace(HEIR, seid=1).establish(cause=m.REJECTED), HEIR.establish()[0])
    assert probe.imsi(ALICE.sent()) == probe.imsi(ALICE.uplink()) == ALICE.imsi
    probe.now += 60 * SECOND
    probe.see(m.heartbeat(m.SMF, m.UPF, 1), m.heartbeat(m.SMF, m.UPF, 1))
    assert probe.count("sessions") == 1


def test_a_rejected_modification_is_undone(probe):
    address = m.pdr(2, m.CORE, pfcp.IE_UE_IP_Address(V4=1, ipv4="10.45.9.9"), group=pfcp.IE_UpdatePDR)
    probe.see(*ALICE.set_up(), *BOB.set_up())
    probe.see(*ALICE.modify(m.forward_to(BOB.downlink_teid, m.GNB), address, cause=m.REJECTED))
    assert probe.sessions(ALICE.downlink(), BOB.downlink(), ALICE.sent("10.45.9.9")) == [1, 2, 0]
    assert probe.who(ALICE.uplink())["ue_ip"] == ALICE.ue


def test_a_rejected_deletion_keeps_the_session_unless_the_upf_does_not_know_it(probe):
    probe.see(*ALICE.set_up(), *ALICE.delete(cause=m.REJECTED))
    assert probe.imsi(ALICE.uplink()) == ALICE.imsi
    request, response = ALICE.modify(cause=m.NO_SUCH_SESSION)
    response[pfcp.PFCP].seid = 0
    probe.see(request, response)
    assert (probe.imsi(ALICE.uplink()), probe.count("sessions")) == (None, 0)


def test_repeated_messages_change_nothing(probe):
    set_up, moved = ALICE.set_up(), replace(ALICE, downlink_teid=0x999)
    probe.see(*(packet for packet in set_up for _ in range(2)), *moved.modify(), *set_up)
    stray = ALICE.sent("8.8.8.8")
    assert probe.sessions(ALICE.uplink(), moved.downlink(stray), ALICE.downlink(stray)) == [1, 1, 0]
    probe.see(*ALICE.delete(), *set_up)
    assert (probe.count("sessions"), probe.count("pfcp_messages_repeated")) == (0, 12)


def test_a_tunnel_lasts_while_any_rule_states_it(probe):
    probe.see(*ALICE.establish(m.pdr(3, m.ACCESS, m.f_teid(ALICE.teid, m.UPF_N3))))
    for rule, expected in [(1, ALICE.imsi), (3, None)]:
        probe.see(*ALICE.modify(pfcp.IE_RemovePDR(IE_list=[pfcp.IE_PDR_Id(id=rule)])))
        assert probe.imsi(ALICE.uplink()) == expected


def test_an_idle_ue_gives_up_its_downlink_tunnel(probe):
    buffering = pfcp.IE_UpdateFAR(IE_list=[pfcp.IE_FAR_Id(id=2), pfcp.IE_ApplyAction(BUFF=1)])
    probe.see(*ALICE.set_up(), *ALICE.modify(buffering))
    assert probe.sessions(ALICE.downlink(BOB.received()), ALICE.received()) == [0, 1]


@pytest.mark.parametrize("deletion_seen", [True, False])
def test_a_reassigned_address_is_never_blamed_on_its_old_holder(probe, deletion_seen):
    before = probe.see(*ALICE.set_up(), ALICE.sent())[-1]
    probe.see(*(ALICE.delete() if deletion_seen else []), *HEIR.set_up())
    assert probe.imsi(HEIR.sent()) == HEIR.imsi
    probe.see(*HEIR.delete())
    assert probe.imsi(HEIR.sent()) is None
    assert probe.describe(before)["supi"] == f"imsi-{ALICE.imsi}"


def test_a_reused_seid_ends_the_session_that_had_it(probe):
    probe.see(*ALICE.set_up(), *replace(BOB, seid=ALICE.seid).set_up())
    assert probe.sessions(ALICE.uplink(), BOB.uplink()) == [0, 2]


def test_a_session_older_than_the_probe_takes_its_tunnel_but_gets_no_name(probe):
    old = replace(BOB, downlink_teid=ALICE.downlink_teid)
    probe.see(*ALICE.set_up(), *old.modify())
    assert probe.sessions(old.uplink(), old.downlink(), ALICE.uplink()) == [0, 0, 1]
    probe.see(*old.delete())
    assert probe.count("sessions") == 1


def test_a_response_whose_request_was_missed_takes_its_tunnel(probe):
    heir = replace(BOB, teid=ALICE.teid)
    probe.see(*ALICE.set_up(), heir.establish()[1])
    assert probe.sessions(heir.uplink(), ALICE.sent()) == [0, 0]


@pytest.mark.parametrize(
    ("event", "survives"),
    [
        (m.heartbeat(m.UPF, m.SMF, 2000), False),
        (m.heartbeat(m.SMF, m.UPF, 2000), False),
        (m.heartbeat(m.UPF, m.SMF, 1000), True),
        (m.heartbeat(m.UPF, m.SMF, 999), True),
        (m.message(m.UPF, m.SMF, pfcp.PFCPAssociationReleaseResponse(IE_list=OK)), False),
        (
            m.message(m.UPF, m.SMF, pfcp.PFCPAssociationReleaseResponse(IE_list=[pfcp.IE_Cause(cause=64)])),
            True,
        ),
        (m.message(m.UPF, m.SMF, pfcp.PFCPAssociationSetupResponse(IE_list=OK)), False),
        (
            m.message(
                m.UPF, m.SMF, pfcp.PFCPAssociationSetupResponse(IE_list=[*OK, m.raw_element(184, b"\1")])
            ),
            True,
        ),
        (
            m.message(
                m.UPF, m.SMF, pfcp.PFCPSessionReportRequest(IE_list=[m.raw_element(161, b"\1")]), seid=1
            ),
            False,
        ),
    ],
    ids=[
        "upf restart",
        "smf restart",
        "same stamp",
        "late stamp",
        "release",
        "refused",
        "set-up",
        "retention",
        "report",
    ],
)
def test_events_that_end_sessions(probe, event, survives):
    other = replace(BOB, upf="10.4.0.3")
    probe.see(
        m.heartbeat(m.UPF, m.SMF, 1000), m.heartbeat(m.SMF, m.UPF, 1000), *ALICE.set_up(), *other.set_up()
    )
    probe.see(event)
    assert probe.sessions(ALICE.uplink(), other.uplink()) == [int(survives), 2]
    assert probe.count("sessions") == 1 + survives
    probe.see(*HEIR.set_up())
    assert probe.imsi(HEIR.sent()) == HEIR.imsi


def test_a_peer_that_stamps_heartbeats_with_the_present_time_is_not_restarting(probe):
    probe.see(m.heartbeat(m.SMF, m.UPF, 1000), m.heartbeat(m.SMF, m.UPF, 1005), *ALICE.set_up())
    probe.see(m.heartbeat(m.SMF, m.UPF, 1010), m.heartbeat(m.SMF, m.UPF, 1015))
    assert probe.imsi(ALICE.uplink()) == ALICE.imsi


def test_traffic_keeps_a_session_from_expiring(tmp_path):
    probe = Probe(tmp_path, session_expiry=100)
    probe.see(*ALICE.set_up(), *BOB.set_up())
    for _ in range(2):
        probe.now += 60 * SECOND
        assert probe.sessions(ALICE.sent()) == [1]
    assert probe.sessions(BOB.sent()) == [0]
    probe.see(m.heartbeat(m.SMF, m.UPF, 1), m.heartbeat(m.SMF, m.UPF, 1))
    assert (probe.count("sessions"), probe.count("sessions_expired")) == (1, 1)


def test_one_packet_dated_years_ahead_expires_nothing(probe):
    probe.see(*ALICE.set_up())
    for step, packet in [(1, m.heartbeat(m.SMF, m.UPF, 1)), (-1, m.heartbeat(m.SMF, m.UPF, 1))]:
        probe.now += step * 10**8 * SECOND
        probe.see(packet, ALICE.uplink())
    assert probe.imsi(ALICE.uplink()) == ALICE.imsi


def test_a_full_table_refuses_and_counts(tmp_path):
    probe = Probe(tmp_path, max_sessions=1)
    probe.see(*ALICE.establish(), BOB.establish()[0])
    assert probe.count("pfcp_messages_table_full") == 1
    probe.see(*ALICE.delete(), *BOB.set_up())
    assert probe.imsi(BOB.uplink()) == BOB.imsi


def test_only_listed_peers_outside_tunnels_are_followed(tmp_path):
    probe = Probe(tmp_path, live=True, n4_peers=["10.4.0.0/30"])
    probe.see(*ALICE.set_up())
    stranger = replace(ALICE, smf="10.9.9.9")
    probe.see(*stranger.delete(), *replace(HEIR, smf="10.9.9.9").set_up(), *map(BOB.uplink, ALICE.delete()))
    assert probe.imsi(ALICE.sent()) == ALICE.imsi
    assert [probe.count(f"pfcp_packets_{how}") for how in ("trusted", "untrusted", "tunnelled")] == [4, 6, 2]


def test_live_follows_nothing_until_peers_are_listed(tmp_path):
    probe = Probe(tmp_path, live=True)
    assert not any(probe.sessions(*ALICE.set_up(), ALICE.uplink()))
    assert probe.count("pfcp_packets_untrusted") == 4


@pytest.mark.parametrize("session", [ALICE, Session(smf="fd04::1", upf="fd04::2")], ids=["ipv4", "ipv6"])
def test_a_fragmented_request(probe, session):
    request, response = session.establish(m.raw_element(999, bytes(3000)))
    if IPv6 in request:
        pieces = fragment6(m.ip(session.smf, session.upf) / IPv6ExtHdrFragment() / request.payload, 1280)
    else:
        pieces = fragment(request, 1200)
    for piece in (pieces[0], pieces[2], pieces[2], pieces[1], response):
        probe.see(piece)
    assert probe.imsi(session.uplink()) == session.imsi


def test_messages_bundled_in_one_datagram(probe):
    (first, first_response), (second, second_response) = ALICE.establish(), BOB.establish()
    leading = bytes(first[pfcp.PFCP])
    bundle = bytes([leading[0] | 4]) + leading[1:] + bytes(second[pfcp.PFCP])
    first["UDP"].remove_payload()
    probe.see(first / bundle, first_response, second_response)
    assert probe.sessions(ALICE.uplink(), BOB.uplink()) == [1, 2]
