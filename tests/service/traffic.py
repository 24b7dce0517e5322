"""Bounded traffic between test hosts, and made-up traffic for a pipeline."""

import contextlib
import fcntl
import os
import select
import socket
import struct
import subprocess
import sys

from ids_plugin.capture.files import Reading, read_frames
from ids_plugin.flow.record import SECOND
from ids_plugin.synthetic.script import joined
from ids_plugin.synthetic.writer import write_pcap
from training.lab.repeating import background

START = 1_767_268_800 * SECOND
_TUNSETIFF, _TUN_WITHOUT_HEADER = 0x400454CA, 0x1001


def cli(*arguments, host=None, prefix=()):
    command = [*prefix, sys.executable, "-m", "ids_plugin", *map(str, arguments)]
    with host.network() if host else contextlib.nullcontext():
        return subprocess.run(command, capture_output=True, text=True, timeout=300)


def udp_socket(host, address=None):
    with host.network():
        opened = socket.socket(type=socket.SOCK_DGRAM)
    if address:
        opened.bind(address)
    return opened


def send_udp(host, target, ports, payload=b"hello"):
    with udp_socket(host) as sender:
        for port in ports:
            sender.sendto(payload, (target, port))


def mute(client, server):
    """No ARP and no replies: the server takes the client's frames for another machine's."""
    client.run(f"ip neighbour replace {server.address} lladdr 02:00:00:00:00:99 dev lab0")


def scan(client, target):
    return client.run(f"nmap -n -Pn -sS --host-timeout 50s {target}")


@contextlib.contextmanager
def tun_device(host, name, address):
    """It is deleted at the end of the block."""
    with host.network():
        descriptor = os.open("/dev/net/tun", os.O_RDWR)
    try:
        fcntl.ioctl(descriptor, _TUNSETIFF, struct.pack("16sH22x", name.encode(), _TUN_WITHOUT_HEADER))
        host.run(f"""
            ip link set {name} addrgenmode none mtu 1400 txqueuelen 5000
            ip address add {address} dev {name}
            ip link set {name} up""")
        yield descriptor
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def gtpu_endpoint(host, device, peer, teid):
    """One end of a GTP-U tunnel: what the TUN device sends goes to the peer under `teid`, and back."""
    with udp_socket(host, (host.address, 2152)) as outer:

        def relay():
            ready, _, _ = select.select([device, outer], [], [], 0.05)
            if device in ready:
                inner = os.read(device, 2000)
                outer.sendto(struct.pack(">BBHI", 0x30, 255, len(inner), teid) + inner, (peer.address, 2152))
            if outer in ready:
                os.write(device, outer.recv(2000)[8:])

        with background(relay):
            yield


def capture_file(path, *scripts):
    packets = joined([script.packets() for script in scripts])
    packets["time"] += START
    with path.open("wb") as file:
        write_pcap(file, [packets])
    return path


def feed(pipeline, path):
    return [alert for frames in read_frames([path], Reading()) for alert in pipeline.add(frames)]
