"""What the kernel says about a network interface. It asks by ioctl, which follows the network namespace."""

import array
import fcntl
import socket
import struct
from typing import NamedTuple

from ids_plugin.capture.frames import ETHERNET, RAW
from ids_plugin.errors import IdsError, UsageError
from ids_plugin.spelling import suggestion

_GET_FLAGS, _GET_ADDRESS, _GET_INDEX, _ETHTOOL = 0x8913, 0x8927, 0x8933, 0x8946
_LOOPBACK, _RUNNING = 0x8, 0x40
_ETHERNET_TYPES = (1, 772)  # ARPHRD_ETHER and ARPHRD_LOOPBACK
_OFFLOADS = {"gro": (0x2B, 1), "lro": (0x25, 1 << 15)}  # ethtool's command, and the bit in its answer


class Interface(NamedTuple):
    name: str
    number: int
    link: int
    """ETHERNET, or RAW for every other kind of device: the kernel takes off any header that it has."""
    loopback: bool
    up: bool


def look_up(name: str) -> Interface | None:
    try:
        (number,) = struct.unpack_from("i", _ask(name, _GET_INDEX))
        (flags,) = struct.unpack_from("H", _ask(name, _GET_FLAGS))
        (hardware,) = struct.unpack_from("H", _ask(name, _GET_ADDRESS))
    except OSError:
        return None
    link = ETHERNET if hardware in _ETHERNET_TYPES else RAW
    return Interface(name, number, link, bool(flags & _LOOPBACK), bool(flags & _RUNNING))


def require(name: str) -> Interface:
    # The kernel would cut a long name short, and take eth0:1 for eth0.
    names = [known for _, known in socket.if_nameindex()]
    if name in names and (interface := look_up(name)):
        return interface
    raise UsageError(f"there is no interface {name!r}; {suggestion(name, names)}")


def packet_socket(link: int) -> socket.socket:
    """It receives nothing until it is bound."""
    try:
        return socket.socket(socket.AF_PACKET, socket.SOCK_RAW if link == ETHERNET else socket.SOCK_DGRAM, 0)
    except PermissionError:
        raise IdsError("capturing needs CAP_NET_RAW; run as root, or through the systemd unit") from None


def merging_offloads(name: str) -> list[str]:
    """Those that are on, as `ethtool -K` names them."""
    found = []
    for offload, (command, bit) in _OFFLOADS.items():
        value = array.array("I", [command, 0])
        try:
            _ask(name, _ETHTOOL, struct.pack("P", value.buffer_info()[0]))
        except OSError:
            continue
        if value[1] & bit:
            found.append(offload)
    return found


def _ask(name: str, request: int, argument: bytes = b"") -> bytes:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as handle:
        return fcntl.ioctl(handle, request, struct.pack("16s24s", name.encode(), argument))[16:]
