import pytest
from pydantic import ValidationError

from ids_plugin.flow.record import DOWNLINK, DST_SHARED, HAS_QFI, SRC_SHARED, SRC_TUNNEL, UPLINK
from ids_plugin.subscribers.settings import SubscriberSettings
from tests.subscribers.messages import UPF_N3, Session
from tests.subscribers.probe import Probe

UE = Session()
PUBLIC = Session(ue="198.51.100.9")
BOTH_PRIVATE = UE.sent(target="192.168.0.1")
NETWORKS = {"networks": ["198.51.100.0/24", "198.51.100.8/31", "2001:db8::/32"]}


@pytest.mark.parametrize(
    ("settings", "packet", "marks"),
    [
        ({}, UE.uplink(), UPLINK),
        ({}, Session(ue="100.64.0.1").downlink(), DOWNLINK),
        ({}, UE.sent(), 0),
        ({}, UE.uplink(BOTH_PRIVATE), 0),
        ({}, PUBLIC.uplink(), 0),
        ({}, UE.uplink(UE.received(), container=True), UPLINK),
        (NETWORKS, PUBLIC.sent(), UPLINK),
        (NETWORKS, PUBLIC.sent("198.51.100.255"), UPLINK),
        (NETWORKS, PUBLIC.sent("198.51.101.0"), 0),
        (NETWORKS, PUBLIC.sent("fd00::1", "2001:db8::1"), DOWNLINK),
        (NETWORKS, PUBLIC.downlink(), DOWNLINK),
        (NETWORKS, UE.uplink(), 0),
        ({"upf_addresses": [UPF_N3], **NETWORKS}, UE.uplink(PUBLIC.received()), UPLINK),
        ({"upf_addresses": [UPF_N3]}, UE.downlink(UE.sent()), DOWNLINK),
        ({"nat_pools": ["198.51.100.0/28"]}, PUBLIC.sent(), SRC_SHARED),
        ({"nat_pools": ["198.51.100.0/28"]}, PUBLIC.received(), DST_SHARED),
        ({"nat_pools": ["198.51.100.0/28"]}, UE.sent(), 0),
    ],
)
def test_marks_without_pfcp(tmp_path, settings, packet, marks):
    assert int(Probe(tmp_path, **settings).see(packet)["marks"][0]) & ~(SRC_TUNNEL | HAS_QFI) == marks


def test_descriptions_without_pfcp(probe):
    assert probe.who(UE.sent()) is None
    assert probe.who(PUBLIC.uplink()) == {"teid": 0x100}
    assert probe.who(UE.downlink(container=True)) == {
        "role": "target",
        "ue_ip": UE.ue,
        "teid": 0x200,
        "qfi": 9,
    }


def test_settings_are_checked_and_described():
    with pytest.raises(ValidationError, match="not an address or a network"):
        SubscriberSettings(n4_peers=["smf.example"])
    assert all(field.description for field in SubscriberSettings.model_fields.values())
