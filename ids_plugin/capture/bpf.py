"""Filters in tcpdump's language, compiled by libpcap and run by the kernel."""

import ctypes
import ctypes.util
import socket
import struct

from ids_plugin.capture.frames import ETHERNET, MAX_FRAME
from ids_plugin.errors import IdsError, UsageError

_ATTACH_FILTER = 26
_DLT_RAW = 12
_UNKNOWN_NETMASK = 0xFFFFFFFF
_INSTRUCTION_BYTES = 8


class _Program(ctypes.Structure):
    _fields_ = (("length", ctypes.c_uint), ("instructions", ctypes.c_void_p))


def compile_filter(expression: str, link: int) -> bytes:
    library = ctypes.util.find_library("pcap")
    if not library:
        raise IdsError(
            "a capture filter needs libpcap; install it (libpcap0.8 in Debian), or remove the filter"
        )
    pcap = ctypes.CDLL(library)
    pcap.pcap_open_dead.restype = pcap.pcap_open_live.restype = ctypes.c_void_p
    pcap.pcap_geterr.restype = ctypes.c_char_p
    if link == ETHERNET and "vlan" in expression:
        # The kernel keeps the outer tag apart from the frame. libpcap allows for that only on a live handle.
        trouble = ctypes.create_string_buffer(256)
        if not (handle := ctypes.c_void_p(pcap.pcap_open_live(b"lo", MAX_FRAME, 0, 1, trouble))):
            cause = trouble.value.decode(errors="replace")
            raise IdsError(f"cannot compile a filter on VLANs ({cause}); it needs CAP_NET_RAW, and lo up")
    else:
        handle = ctypes.c_void_p(pcap.pcap_open_dead(ETHERNET if link == ETHERNET else _DLT_RAW, MAX_FRAME))
    program = _Program()
    try:
        if pcap.pcap_compile(handle, ctypes.byref(program), expression.encode(), 1, _UNKNOWN_NETMASK):
            cause = pcap.pcap_geterr(handle).decode(errors="replace")
            raise UsageError(f"the capture filter {expression!r} is wrong ({cause}); see `man pcap-filter`")
        return ctypes.string_at(program.instructions, program.length * _INSTRUCTION_BYTES)
    finally:
        pcap.pcap_freecode(ctypes.byref(program))
        pcap.pcap_close(handle)


def attach(receiver: socket.socket, program: bytes) -> None:
    held = ctypes.create_string_buffer(program)
    described = struct.pack("HP", len(program) // _INSTRUCTION_BYTES, ctypes.addressof(held))
    try:
        receiver.setsockopt(socket.SOL_SOCKET, _ATTACH_FILTER, described)
    except OSError as error:
        raise UsageError(f"the kernel refused the capture filter ({error.strerror}); simplify it") from None
