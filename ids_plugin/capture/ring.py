"""One interface's packets, read in place from a TPACKET_V3 ring that the kernel fills."""

import mmap
import socket
import struct
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np

from ids_plugin.capture import bpf
from ids_plugin.capture.clock import SteadyClock
from ids_plugin.capture.frames import BATCH, ETHERNET, FRAME, Frames
from ids_plugin.capture.interfaces import Interface, packet_socket
from ids_plugin.compiled import Array, Record, inline, kernel
from ids_plugin.errors import IdsError
from ids_plugin.settings import CaptureSettings

BLOCK = 1 << 18
"""Holds any jumbo or merged frame. Of a longer BIG TCP one it keeps the start, and the true length."""
BLOCK_TIMEOUT_MS = 50
"""The kernel hands over a block that is not full after this long, so each block buffers at least this."""

_IN_FLIGHT = 20_000  # microseconds that a packet may take from its time stamp to the ring
_SOL_PACKET = 263
_ADD_MEMBERSHIP, _RX_RING, _STATISTICS, _VERSION, _IGNORE_OUTGOING = 1, 5, 6, 10, 23
_TPACKET_V3, _PROMISCUOUS, _EVERY_PROTOCOL = 2, 1, 3
_STATUS, _COUNT, _FIRST = 2, 3, 4  # 32-bit words of a block's header
_NEXT, _SECONDS, _NANOSECONDS, _CAPTURED, _LENGTH, _FLAGS = range(6)  # and of a packet's
_START = 12  # the 16-bit word that says where the frame starts
_HAD_VLAN, _VLAN_ID, _VLAN_TYPE = 1 << 4, 8, 18  # a flag, a 32-bit word and a 16-bit word
_KERNELS, _OURS = 0, 1


class _Times(NamedTuple):
    offset: int
    earliest: int
    latest: int


class Ring:
    """Call `fill`, then `take`. The frames are valid until the next `fill`."""

    def __init__(self, interface: Interface, settings: CaptureSettings, program: bytes, clock: SteadyClock):
        self.interface, self._clock = interface, clock
        self.complete_to = clock.now() - _IN_FLIGHT
        """No frame from before this time is still to be found by `fill`."""
        self._socket, self._data = _open(interface, settings, program)
        self._blocks = self._data.view(np.uint32).reshape(-1, BLOCK // 4)
        self._index = np.zeros(BATCH, FRAME)
        self._waiting = self._index[:0]
        self._held = range(0)

    def fill(self) -> None:
        """Once every frame has been taken, give their blocks back and index the next ones."""
        if len(self._waiting):
            return
        blocks, now = self._blocks, self._clock.now()
        for block in self._held:
            blocks[block, _COUNT] = 0
            blocks[block, _STATUS] = _KERNELS
        start = stop = self._held.stop % len(blocks)
        count, end = 0, min(start + max(len(blocks) // 8, 1), len(blocks))
        while stop < end and blocks[stop, _STATUS] & _OURS and count + blocks[stop, _COUNT] <= BATCH:
            count += int(blocks[stop, _COUNT])
            stop += 1
        self._held, self._waiting = range(start, stop), self._index[:count]
        if count:
            times = _Times(self._clock.offset, self.complete_to, self._clock.now())
            self.complete_to = _walk(self._data, (start, stop), self.interface.link, times, self._index)
        elif self.empty:
            self.complete_to = max(self.complete_to, now - _IN_FLIGHT)

    def take(self, until: int) -> Frames | None:
        count = self._waiting["time"].searchsorted(until, "right")
        taken, self._waiting = self._waiting[:count], self._waiting[count:]
        return Frames(self._data, taken) if count else None

    @property
    def empty(self) -> bool:
        """The kernel counts packets into its open block as they come, so those are seen here too."""
        return not len(self._waiting) and not self._blocks[self._held.stop % len(self._blocks), _COUNT]

    @property
    def fill_ratio(self) -> float:
        return np.count_nonzero(self._blocks[:, _STATUS] & _OURS) / len(self._blocks)

    @property
    def attached(self) -> bool:
        """False once the device is deleted. One that goes down and up again is resumed by the kernel."""
        return bool(self._socket.getsockname()[0])

    def statistics(self) -> tuple[int, int]:
        """The packets that passed the filter since the last call, and how many of them found no room."""
        received, dropped, _ = struct.unpack("III", self._socket.getsockopt(_SOL_PACKET, _STATISTICS, 12))
        return received, dropped

    def close(self) -> None:
        self._socket.close()
        del self._data, self._blocks  # The mapping keeps the socket alive, and goes with its last array.


def _open(interface: Interface, settings: CaptureSettings, program: bytes) -> tuple[socket.socket, Array]:
    blocks = (settings.buffer_mb << 20) // BLOCK
    with ExitStack() as undo:
        receiver = undo.enter_context(packet_socket(interface.link))
        if program:
            bpf.attach(receiver, program)
        try:
            if interface.loopback:  # Each packet would be seen leaving, and again arriving.
                receiver.setsockopt(_SOL_PACKET, _IGNORE_OUTGOING, 1)
            if settings.promiscuous:
                membership = struct.pack("iHH8x", interface.number, _PROMISCUOUS, 0)
                receiver.setsockopt(_SOL_PACKET, _ADD_MEMBERSHIP, membership)
            receiver.setsockopt(_SOL_PACKET, _VERSION, _TPACKET_V3)
            layout = struct.pack("7I", BLOCK, blocks, BLOCK, blocks, BLOCK_TIMEOUT_MS, 0, 0)
            receiver.setsockopt(_SOL_PACKET, _RX_RING, layout)
            memory = mmap.mmap(receiver.fileno(), blocks * BLOCK)
            receiver.bind((interface.name, _EVERY_PROTOCOL))
        except OSError as error:
            raise IdsError(
                f"cannot capture on {interface.name}: {error.strerror}; "
                "check the interface, or lower capture.buffer_mb"
            ) from None
        undo.pop_all()
    return receiver, np.frombuffer(memory, np.uint8)


def load_code() -> None:
    """Pay for compiling before any packet waits."""
    _walk(np.zeros(8, np.uint8), (0, 0), 0, _Times(0, 0, 0), np.zeros(1, FRAME))


def _walk(data: Array, blocks: tuple[int, int], link: int, times: _Times, index: Array) -> int:
    return _index_blocks((data.view(np.uint32), data.view(np.uint16), data), blocks, link, times, index)


@kernel
def _index_blocks(
    ring: tuple[Array, Array, Array], blocks: tuple[int, int], link: int, times: _Times, index: Array
) -> int:
    """Returns the last time. Times never go back or ahead, whatever stamps a step of the date has left."""
    words, halves, data = ring
    count, time = 0, times.earliest
    for block in range(blocks[0] * BLOCK, blocks[1] * BLOCK, BLOCK):
        at = block + words[block // 4 + _FIRST]
        for _ in range(words[block // 4 + _COUNT]):
            frame, header = index[count], at // 4
            stamp = np.int64(words[header + _SECONDS]) * 1_000_000 + words[header + _NANOSECONDS] // 1000
            frame.time = time = max(min(stamp - times.offset, times.latest), time)
            frame.at, frame.link = at + halves[at // 2 + _START], link
            frame.captured, frame.length = words[header + _CAPTURED], words[header + _LENGTH]
            if words[header + _FLAGS] & _HAD_VLAN and link == ETHERNET:
                _put_back(data, frame, int(halves[at // 2 + _VLAN_TYPE]) << 16 | words[header + _VLAN_ID])
            at += words[header + _NEXT]
            count += 1
    return time


@inline
def _put_back(data: Array, frame: Record, tag: int) -> None:
    """The kernel takes off the outer VLAN tag, and leaves more than its four bytes free before the frame."""
    frame.at, frame.captured, frame.length = frame.at - 4, frame.captured + 4, frame.length + 4
    for step in range(16):
        data[frame.at + step] = data[frame.at + step + 4] if step < 12 else tag >> 8 * (15 - step) & 0xFF
