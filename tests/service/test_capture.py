"""The ring, against the real kernel."""

import contextlib
import socket
import struct
import time

import numpy as np
import pytest

from ids_plugin.capture import ring
from ids_plugin.capture.clock import SteadyClock
from ids_plugin.capture.live import LiveCapture
from ids_plugin.decode.decoder import Decoder
from ids_plugin.errors import UsageError
from ids_plugin.flow.record import PACKET, SECOND, TAGGED, TCP
from ids_plugin.settings import CaptureSettings
from tests.packets import udp
from tests.service.traffic import mute, send_udp, tun_device, udp_socket
from tests.sinks.rsyslog import eventually
from training.lab.repeating import background


class Tap:
    def __init__(self, host, *interfaces, **settings):
        self.host, self.clock, self._decoder = host, SteadyClock(), Decoder()
        self.packets = np.empty(0, PACKET)
        with host.network():
            self.capture = LiveCapture(CaptureSettings(interfaces=interfaces, **settings), self.clock)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.capture.close()

    def read(self):
        promised = self.capture.complete_to
        for frames in self.capture.read():
            assert frames.times.min() >= promised
            self.packets = np.concatenate([self.packets, self._decoder.decode(frames)], dtype=PACKET)

    def so_far(self):
        now = self.clock.now()
        eventually(lambda: self.read() or self.capture.complete_to > now)
        return self.packets

    def survey(self, name):
        with self.host.network():
            return self.capture.survey()[name]


@pytest.fixture
def link(hosts):
    mute(*hosts)
    return hosts


def test_every_packet_is_read_once_as_the_ring_wraps(link):
    client, server = link
    with Tap(server, "lab0", buffer_mb=2) as tap:
        for start in range(1, 6001, 500):
            send_udp(client, server.address, range(start, start + 500), bytes(1000))
            tap.so_far()
        assert tap.packets["dst_port"].tolist() == list(range(1, 6001))
        assert tap.survey("lab0") == {"received": 6000, "dropped": 0, "up": 1, "ring_fill": 0}


def test_what_a_full_ring_drops_is_counted(link):
    client, server = link
    with Tap(server, "lab0", buffer_mb=1) as tap:
        send_udp(client, server.address, [9] * 5000, bytes(1000))
        full = tap.survey("lab0")
        assert full["ring_fill"] == 1
        assert full["received"] == 5000 == len(tap.so_far()) + full["dropped"] > len(tap.packets)
        send_udp(client, server.address, [10])
        assert tap.so_far()["dst_port"][-1] == 10


@pytest.mark.parametrize("promiscuous", [True, False])
def test_promiscuous_while_capturing_unless_turned_off(link, promiscuous):
    server = link[1]
    with Tap(server, "lab0", **({} if promiscuous else {"promiscuous": False})):
        assert f"promiscuity {int(promiscuous)}" in server.run("ip -d link show lab0")
    assert "promiscuity 0" in server.run("ip -d link show lab0")


def test_jumbo_frames_are_whole(link):
    client, server = link
    for host in link:
        host.run("ip link set lab0 mtu 9000")
    with Tap(server, "lab0") as tap:
        send_udp(client, server.address, [9], bytes(8972))
        (packet,) = tap.so_far()
    assert packet["bytes"] == packet["captured_to"] - packet["ip_at"] == 9000


def test_merged_frames_keep_their_bytes(hosts):
    client, server = hosts
    client.run("ethtool -K lab0 tx on sg on tso on gso on")
    with Tap(server, "lab0") as tap, contextlib.ExitStack() as sockets:
        with server.network():
            listener = sockets.enter_context(socket.create_server((server.address, 80)))
        with client.network():
            sender = sockets.enter_context(socket.create_connection((server.address, 80), 30))
        receiver = sockets.enter_context(listener.accept()[0])
        for _ in range(20):
            sender.sendall(bytes(30_000))
            receiver.recv(30_000, socket.MSG_WAITALL)
        sent = tap.so_far()[(tap.packets["dst_port"] == 80) & (tap.packets["protocol"] == TCP)]
    assert sent["bytes"].max() > 9000
    assert sent["bytes"].sum() >= 600_000


def test_loopback_shows_each_packet_once(link):
    server = link[1]
    with Tap(server, "lo") as tap, udp_socket(server, ("127.0.0.1", 9)):
        send_udp(server, "127.0.0.1", [9] * 10)
        assert len(tap.so_far()) == tap.survey("lo")["received"] == 10


@pytest.mark.parametrize(("expression", "ports"), [("", [7, 8]), ("udp dst port 8", [8])])
def test_a_tun_device_has_no_link_header(link, expression, ports):
    server = link[1]
    with tun_device(server, "ogstun", "10.45.0.1/16"), Tap(server, "ogstun", filter=expression) as tap:
        send_udp(server, "10.45.0.2", [7, 8])
        assert tap.so_far()["dst_port"].tolist() == ports


def test_the_filter_holds_from_the_first_packet(link):
    client, server = link
    with (
        udp_socket(client) as sender,
        background(lambda: sender.sendto(b"noise", (server.address, 7)), seconds=10),
        Tap(server, "lab0", filter="udp port 8") as tap,
    ):
        send_udp(client, server.address, [8])
        assert tap.so_far()["dst_port"].tolist() == [8]


@pytest.mark.parametrize(
    ("expression", "vlans"), [("udp", [7, 8]), ("vlan 8 and udp", [8]), ("vlan and udp port 9", [7, 8])]
)
def test_a_vlan_tag_that_the_kernel_takes_off_is_filtered_on_and_put_back(link, expression, vlans):
    client, server = link
    with client.network():
        sender = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
    with sender, Tap(server, "lab0", filter=expression) as tap:
        sender.bind(("lab0", 0))
        ends = bytes.fromhex("020000000099") + sender.getsockname()[4]
        for vlan in (7, 8):
            tag = struct.pack(">3H", 0x8100, vlan, 0x0800)
            sender.send(ends + tag + bytes(udp(client.address, server.address, 9, 9, bytes(50))))
        assert tap.so_far()[["vlan", "link_bytes"]].tolist() == [(TAGGED | vlan, 18) for vlan in vlans]


def test_wrong_filters_and_interfaces_are_explained(link):
    with pytest.raises(UsageError, match=r"'udp prot 8' is wrong .*syntax"):
        Tap(link[1], "lab0", filter="udp prot 8")
    with pytest.raises(UsageError, match=r"no interface 'lab1'; did you mean 'lab0'\?"):
        Tap(link[1], "lo", "lab1")


def test_interfaces_are_merged_in_time_order(link):
    client, server = link
    with (
        tun_device(server, "ogstun", "10.45.0.1/16"),
        Tap(server, "lab0", "ogstun", "lo") as tap,
        udp_socket(client) as remote,
        udp_socket(server) as local,
    ):
        for port in range(1, 601, 2):
            remote.sendto(b"", (server.address, port))
            time.sleep(0.0001)
            local.sendto(b"", ("10.45.0.2", port + 1))
            tap.read()
            time.sleep(0.0001)
        assert tap.so_far()["dst_port"].tolist() == list(range(1, 601))


def test_time_never_passes_a_packet_that_the_kernel_still_holds(link, monkeypatch):
    client, server = link
    monkeypatch.setattr(ring, "BLOCK_TIMEOUT_MS", 1000)
    with Tap(server, "lab0") as tap:
        send_udp(client, server.address, [9])
        sent_by = tap.clock.now()
        assert tap.so_far()["time"].item() <= sent_by


@pytest.mark.parametrize("step", [-3 * SECOND, -86_400 * SECOND, 86_400 * SECOND])
def test_a_step_of_the_date_leaves_packet_times_steady(link, monkeypatch, step):
    client, server = link
    date = time.time_ns
    with monkeypatch.context() as before_the_step:
        before_the_step.setattr(time, "time_ns", lambda: date() - step * 1000)
        tap = Tap(server, "lab0")
        began = tap.clock.now()
    with tap:
        send_udp(client, server.address, [9])
        assert began <= tap.so_far()["time"].item() <= tap.clock.now()
        assert tap.clock.offset == pytest.approx(step, abs=SECOND / 10)


def test_capture_resumes_after_down_and_up(link):
    client, server = link
    with Tap(server, "lab0") as tap:
        server.run("ip link set lab0 down")
        assert not tap.survey("lab0")["up"]
        assert not len(tap.so_far())
        server.run("ip link set lab0 up")
        eventually(lambda: tap.survey("lab0")["up"])
        mute(client, server)
        eventually(lambda: send_udp(client, server.address, [9]) or len(tap.so_far()))


def test_capture_resumes_on_a_device_that_is_made_again(link):
    server = link[1]
    with contextlib.ExitStack() as stack:
        with tun_device(server, "ogstun", "10.45.0.1/16"):
            tap = stack.enter_context(Tap(server, "ogstun", filter="udp"))
            send_udp(server, "10.45.0.2", [7])
        assert not tap.survey("ogstun")["up"]
        with tun_device(server, "ogstun", "10.45.0.1/16"):
            eventually(lambda: tap.read() or tap.survey("ogstun")["up"])
            send_udp(server, "10.45.0.2", [8])
            assert tap.so_far()["dst_port"].tolist() == [7, 8]
            assert tap.survey("ogstun")["received"] == 2
