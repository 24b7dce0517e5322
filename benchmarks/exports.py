"""Records a second on one core, against the `netflow` package, nfcapd and pandas. All in CPU time."""

import io
import resource
import shutil
import socket
import struct
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click
import netflow
import numpy as np
import pandas as pd

from ids_plugin.compiled import Array
from ids_plugin.detect.bundle import load_detector
from ids_plugin.exports.logs.reader import LogReader
from ids_plugin.exports.protocols.collector import Collector
from ids_plugin.exports.protocols.templates import Origin
from ids_plugin.flow.address import to_address
from ids_plugin.flow.record import SECOND
from ids_plugin.pipeline import Pipeline
from ids_plugin.settings import Settings
from training.exports.exporter import Exporter, exported_records
from training.probe import mixes
from training.probe.dice import Dice

START = 1_700_000_000
PER_DATAGRAM = 28
# NetFlow v5's record, which serves as the template of the others.
FIELDS = {
    **{"src_lo": (8, 4), "dst_lo": (12, 4), "hop": (15, 4), "in": (10, 2), "out": (14, 2)},
    **{"src_packets": (2, 4), "src_bytes": (1, 4), "first": (22, 4), "last": (21, 4)},
    **{
        "src_port": (7, 2),
        "dst_port": (11, 2),
        "direction": (61, 1),
        "src_flags": (6, 1),
        "protocol": (4, 1),
    },
    **{
        "tos": (5, 1),
        "src_as": (16, 2),
        "dst_as": (17, 2),
        "src_mask": (9, 1),
        "dst_mask": (13, 1),
        "vlan": (58, 2),
    },
}


def datagrams(records: Array, version: int) -> list[bytes]:
    fields = FIELDS | ({"first": (152, 8), "last": (153, 8)} if version == 10 else {})
    rows = np.zeros(len(records), [(name, f">u{length}") for name, (_, length) in fields.items()])
    for name in set(fields) & set(records.dtype.names or ()):
        rows[name] = records[name]
    for name in ("first", "last"):
        rows[name] = records[name] // 1000 + START * 1000 * (version == 10)
    template = struct.pack(">4H", 2 * (version == 10), 8 + 4 * len(fields), 256, len(fields))
    template += b"".join(struct.pack(">HH", *field) for field in fields.values())
    made = []
    for number, at in enumerate(range(0, len(rows), PER_DATAGRAM)):
        part = rows[at : at + PER_DATAGRAM]
        second = int(records["last"][at + len(part) - 1]) // SECOND + 1
        sets = template * (not number) + struct.pack(">HH", 256, part.nbytes + 4) + part.tobytes()
        made.append(
            {
                5: struct.pack(">HHII4xI4x", 5, len(part), second * 1000, START + second, at)
                + part.tobytes(),
                9: struct.pack(">HH4I", 9, len(part), second * 1000, START + second, number, 1) + sets,
                10: struct.pack(">HH3I", 10, len(sets) + 16, START + second, at, 1) + sets,
            }[version]
        )
    return made


def least_seconds(work: Callable[[], float | None], rounds: int = 3) -> float:
    """`work` may return the CPU time at which its set-up ended."""
    spent = []
    for _ in range(rounds):
        began = time.process_time()
        began = work() or began
        spent.append(time.process_time() - began)
    return min(spent)


def to_alerts(stream: list[bytes], detector: Any, *, judge: bool = True) -> float:
    settings, origin = Settings(), Origin("192.0.2.1", 2055)
    collector = Collector(settings, Counter(), live=False)
    with Pipeline(detector, settings, packets=False, exports=True) as pipeline:
        began = time.process_time()
        for at, datagram in enumerate(stream, 1):
            collector.add(datagram, origin)
            if collector.full or at == len(stream):
                records = collector.take()
                if judge:
                    pipeline.add_records(records)
        pipeline.finish()
    return began


def with_netflow_package(stream: list[bytes]) -> None:
    templates: dict[str, Any] = {"netflow": {}, "ipfix": {}}
    for datagram in stream:
        netflow.parse_packet(datagram, templates)


def nfcapd_rate(stream: list[bytes]) -> float:
    """It receives and stores. The stream is sent no faster than it is taken."""
    with tempfile.TemporaryDirectory() as folder, socket.socket(type=socket.SOCK_DGRAM) as sender:
        with socket.socket(type=socket.SOCK_DGRAM) as free:
            free.bind(("127.0.0.1", 0))
            host, port = free.getsockname()

        def queued() -> int | None:
            lines = (line.split() for line in Path("/proc/net/udp").read_text().splitlines()[1:])
            return next(
                (int(cells[4][9:], 16) for cells in lines if cells[1] == f"0100007F:{port:04X}"), None
            )

        before, deadline = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic() + 120
        command = ["nfcapd", "-b", host, "-p", str(port), "-w", folder]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as nfcapd:
            try:
                for at in range(0, len(stream) + 64, 64):
                    while queued() != 0 and time.monotonic() < deadline:
                        time.sleep(0.0005)
                    for datagram in stream[at : at + 64]:
                        sender.sendto(datagram, (host, port))
            finally:
                nfcapd.terminate()
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        stored = subprocess.run(
            ["nfdump", "-R", folder, "-I"], capture_output=True, text=True, check=True
        ).stdout
    flows = int(stored.partition("Flows:")[2].split()[0])
    return flows / (after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)


def zeek_log(records: Array) -> bytes:
    names = (
        "ts uid id.orig_h id.orig_p id.resp_h id.resp_p proto service duration "
        "orig_bytes resp_bytes conn_state "
        "local_orig local_resp missed_bytes history orig_pkts orig_ip_bytes resp_pkts "
        "resp_ip_bytes tunnel_parents"
    )
    lines = ["#fields " + names]
    for number, each in enumerate(records):
        first, size, packets = each["first"] / SECOND, each["src_bytes"], each["src_packets"]
        ends = (f"{to_address(0, each[f'{side}_lo'])} {each[f'{side}_port']}" for side in ("src", "dst"))
        lines.append(
            f"{START + first:.6f} C{number:017x} "
            f"{' '.join(ends)} {'tcp' if each['protocol'] == 6 else 'udp'} - "
            f"{each['last'] / SECOND - first:.6f} "
            f"{size} {size} SF T F 0 ShADadFf {packets} {size} {packets} {size} -"
        )
    return "\n".join(lines).replace(" ", "\t").encode() + b"\n"


def read_log(text: bytes) -> None:
    reader = LogReader(Counter())
    for at in range(0, len(text), 1 << 21):
        list(reader.add(text[at : at + (1 << 21)]))
    assert reader.good and not reader.bad


def read_with_pandas(text: bytes) -> None:
    pd.read_csv(io.BytesIO(text), sep="\t", skiprows=1, header=None, na_values="-")


@click.command()
@click.option("--model", default="probe", show_default=True)
@click.option(
    "--subscribers", default=10_000, show_default=True, help="In the made-up crowd that is exported."
)
def main(model: str, subscribers: int) -> None:
    dice, detector = Dice(1), load_detector(model)
    records = exported_records(mixes.made_up(mixes.subscriber_pool(subscribers), 60, dice), Exporter(), dice)
    records = records[records["src_hi"] == 0]
    with Pipeline(detector, Settings(), packets=False, exports=True) as pipeline:
        pipeline.add_records(records.copy())
        pipeline.finish()
        click.echo(f"{len(records):,} records make {pipeline.counters()['verdicts']['judged']:,} slices.")
    click.echo(
        "| Records/s | To alerts | Decoding alone | netflow | To alerts / netflow | nfcapd |\n"
        + "|---" * 6
        + "|"
    )
    for name, version in (("NetFlow v5", 5), ("NetFlow v9", 9), ("IPFIX", 10)):
        stream = datagrams(records, version)
        whole = len(records) / least_seconds(partial(to_alerts, stream, detector))
        decoding = len(records) / least_seconds(partial(to_alerts, stream, detector, judge=False))
        package = (
            len(stream[:500]) * PER_DATAGRAM / least_seconds(partial(with_netflow_package, stream[:500]))
        )
        nfcapd = f"{nfcapd_rate(stream):,.0f}" if shutil.which("nfcapd") else "not installed"
        click.echo(
            f"| {name} | {whole:,.0f} | {decoding:,.0f} | {package:,.0f} | {whole / package:.1f} | {nfcapd} |"
        )
    text = zeek_log(records := records[:200_000])
    ours, theirs = (
        len(records) / least_seconds(partial(read, text)) for read in (read_log, read_with_pandas)
    )
    click.echo(f"Zeek TSV: {ours:,.0f} lines/s, pandas.read_csv {theirs:,.0f}; ratio {ours / theirs:.2f}.")


if __name__ == "__main__":
    main()
