"""The child process: a pcap stream on stdin, through NFStreamer, to binary reports on stdout.

It runs as a script and, unless asked for detail, imports nothing of this package, so that it starts
quickly. It lives until it is killed, its reports lose their reader, or NFStream's own metering process dies.
"""

import contextlib
import copyreg
import ctypes
import os
import select
import signal
import struct
import sys
import threading
import types
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO

REPORT_FIELDS = {
    "reference": "q",
    "src_packets": "q",
    "src_bytes": "q",
    "dst_packets": "q",
    "dst_bytes": "q",
    "inspected": "B",
}
NAME_LENGTH = 40
HEARTBEAT_VLAN = 4095
DISSECTIONS = 20
"""nDPI reads this many packets of a flow, as it does by default."""

_REPORT = struct.Struct(f"={''.join(REPORT_FIELDS.values())}{NAME_LENGTH}s")
_IP_BYTES = 1
_CONFIDENCE_DPI = 6
_PR_SET_PDEATHSIG = 1
_FLUSH_MS = 20


class Report(bytes):
    """What crosses NFStream's own queue in place of a flow, whose many attributes are slow to pickle."""

    id = None  # NFStreamer numbers its flows.


def _pack(flow: Any, detailed: bool) -> bytes:
    if flow.vlan_id == HEARTBEAT_VLAN:
        return b""
    counts = _REPORT.pack(
        int(flow.src_mac.replace(":", ""), 16),
        flow.src2dst_packets,
        flow.src2dst_bytes,
        flow.dst2src_packets,
        flow.dst2src_bytes,
        flow.application_confidence == _CONFIDENCE_DPI,
        flow.application_name.encode(),
    )
    return counts + (flow.udps.detail if detailed else b"")


def _plugin() -> Any:
    sys.path.append(str(Path(__file__).parents[3]))
    from ids_plugin.meters.nfstream.plugin import DetailPlugin

    return DetailPlugin()


def _streamer(timeout: int, detailed: bool) -> Iterable[Report]:
    # Only `to_pandas` needs pandas, which would take most of the start-up.
    sys.modules["pandas"] = types.ModuleType("pandas")
    import nfstream

    nfstream.meter.set_affinity = nfstream.streamer.set_affinity = lambda _index: None
    copyreg.pickle(nfstream.flow.NFlow, lambda flow: (Report, (_pack(flow, detailed),)))
    del nfstream.NFStreamer.source  # This property refuses a pipe, which libpcap reads well.
    streamer: Iterable[Report] = nfstream.NFStreamer(
        "-",
        decode_tunnels=False,
        idle_timeout=timeout,
        active_timeout=timeout,
        accounting_mode=_IP_BYTES,
        n_dissections=DISSECTIONS,
        n_meters=1,
        udps=_plugin() if detailed else None,
    )
    return streamer


def _watch(reports: BinaryIO) -> None:
    """Flush the reports, and exit where NFStreamer would wait for ever."""
    reader_gone = select.poll()
    reader_gone.register(reports, select.POLLERR)
    try:
        while not reader_gone.poll(_FLUSH_MS):
            reports.flush()
            with contextlib.suppress(ChildProcessError):
                if ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG):
                    if ended.si_code != os.CLD_EXITED:
                        print(signal.strsignal(ended.si_status), file=sys.stderr, flush=True)
                    break
    finally:
        os._exit(1)


def main(timeout: int, detailed: bool) -> None:
    # A service manager signals every process, but the parent still has open flows to collect.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    reports = os.fdopen(os.dup(1), "wb", buffering=1 << 16)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    libc = ctypes.CDLL(None)
    # libpcap would read the pipe 4 KiB at a time, and wake the sender for each.
    read_buffer = ctypes.create_string_buffer(1 << 18)
    libc.setvbuf(ctypes.c_void_p.in_dll(libc, "stdin"), read_buffer, 0, ctypes.c_size_t(len(read_buffer)))
    os.register_at_fork(after_in_child=lambda: libc.prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL)))
    streamer = _streamer(timeout, detailed)
    threading.Thread(target=_watch, args=[reports], daemon=True).start()
    for report in streamer:
        reports.write(report)


if __name__ == "__main__":
    try:
        main(int(sys.argv[1]), "detailed" in sys.argv[2:])
    except Exception as error:
        print(repr(error), file=sys.stderr, flush=True)
    os._exit(1)  # An ordinary exit would wait for the metering process.
