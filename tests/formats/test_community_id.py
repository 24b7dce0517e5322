"""Community IDs against Wireshark's and the reference library's."""

import shutil
import subprocess

import communityid
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scapy.layers.inet import ICMP
from scapy.layers.sctp import SCTP
from scapy.packet import Raw

from ids_plugin.formats.community_id import community_id
from tests.formats.samples import flow
from tests.packets import SERVER, SERVER6, UE, UE6, ip, meter, tcp, timed, udp, write


def one_packet_flows():
    for source, target in [
        (UE, SERVER),
        ("203.0.113.9", UE),
        (UE, UE),
        (UE6, SERVER6),
        ("2001:db8:3::1", UE6),
    ]:
        yield tcp(source, target)
        yield udp(source, target)
        yield ip(source, target) / SCTP(sport=38412, dport=3868)
        yield ip(source, target, **{"nh" if ":" in source else "proto": 50}) / Raw(b"\1" * 24)
    for number in range(20):
        if number != 5:  # On an empty redirect, tshark differs from the reference library.
            yield ip(f"203.0.113.{number}") / ICMP(type=number, code=number % 2)
        yield ip(f"2001:db8:9::{number}", SERVER6, nh=58) / Raw(bytes([127 + number, 0]) + bytes(30))


@pytest.mark.skipif(not shutil.which("tshark"), reason="tshark is not installed")
def test_metered_flows_get_the_ids_that_tshark_gives_their_packets(tmp_path):
    path = write(tmp_path / "flows.pcap", timed(one_packet_flows()))
    command = ["tshark", "-nr", path, "--enable-protocol", "communityid", "-Tfields", "-ecommunityid"]
    expected = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout.splitlines()
    flows = sorted(meter(path).flows, key=lambda row: row.first)
    # It has none for ESP over IPv6, or for the ICMPv6 types whose bodies must be more than zeros.
    pairs = [(community_id(vars(row)), theirs) for row, theirs in zip(flows, expected, strict=True) if theirs]
    assert len(pairs) >= 53
    assert [pair for pair in pairs if pair[0] != pair[1]] == []


ADDRESSES = st.sampled_from([4, 6]).flatmap(lambda v: st.tuples(*[st.ip_addresses(v=v).map(str)] * 2))


@given(
    ADDRESSES.filter(lambda pair: "::ffff:" not in "".join(pair)), st.integers(0, 255), st.integers(0, 255)
)
def test_the_reference_library_agrees(addresses, first, second):
    for protocol in (1, 6, 17, 47, 58, 132):
        ports = () if protocol == 47 else (first, second)
        record = flow(
            *addresses, protocol=protocol, src_port=first, dst_port=second, icmp_type=first, icmp_code=second
        )
        theirs = communityid.CommunityID().calc(communityid.FlowTuple(protocol, *addresses, *ports))
        assert community_id(record) == theirs
