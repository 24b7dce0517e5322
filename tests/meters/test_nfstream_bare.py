"""The native meter against NFStreamer on its own, which reads the files and decodes the tunnels itself."""

import json
import subprocess
import sys
from collections import Counter, defaultdict

from ids_plugin.capture.files import read_frames
from ids_plugin.capture.frames import COOKED_V2, READABLE_LINKS
from ids_plugin.decode.decoder import Decoder
from ids_plugin.flow.address import halves
from ids_plugin.flow.record import LATER_FRAGMENT, SCTP, SRC_TUNNEL
from tests.packets import meter

BARE = """
import json, os, sys
from nfstream import NFStreamer
with os.fdopen(os.dup(1), "w") as out:
    os.dup2(2, 1)
    for path in sys.argv[1:]:
        try:
            flows = [
                [f.src_ip, f.src_port, f.dst_ip, f.dst_port, f.protocol]
                + [f.src2dst_packets, f.src2dst_bytes, f.dst2src_packets, f.dst2src_bytes]
                for f in NFStreamer(path, accounting_mode=1, n_dissections=0, n_meters=1)
            ]
        except ValueError:
            flows = None
        print(json.dumps(flows), file=out, flush=True)
"""
COUNTS = ("src_packets", "src_bytes", "dst_packets", "dst_bytes")
GRE, GTPU_PORT, MIRROR_PORTS = 47, 2152, (4789, 6081)


def one_way_totals(flows):
    """Packets and bytes by ((source, destination, protocol), source port, destination port)."""
    totals = defaultdict(Counter)
    for src, src_port, dst, dst_port, protocol, *counts in flows:
        src, dst = halves(src), halves(dst)
        totals[(src, dst, protocol), src_port, dst_port].update(packets=counts[0], bytes=counts[1])
        totals[(dst, src, protocol), dst_port, src_port].update(packets=counts[2], bytes=counts[3])
    return {key: total for key, total in totals.items() if total["packets"]}


def pairs(packets):
    columns = packets[["src_hi", "src_lo", "dst_hi", "dst_lo", "protocol"]].tolist()
    return {(row[0:2], row[2:4], row[4]) for row in columns}


def known_causes(path):
    """Why the two should differ, by source, destination and protocol, or for the whole file under None."""
    causes, links, inner_decoder, outer_decoder = {}, set(), Decoder(), Decoder(tunnels=False)
    for frames in read_frames([path]):
        links |= set(frames.index["link"].tolist())
        inner, outer = inner_decoder.decode(frames), outer_decoder.decode(frames)
        tunnelled = inner["marks"] & SRC_TUNNEL != 0
        wrappers = (outer["protocol"] == GRE) | sum(outer["dst_port"] == port for port in MIRROR_PORTS)
        has_length = frames.data[inner["ip_at"] + 2] | frames.data[inner["ip_at"] + 3] != 0
        found = {
            "GTP-U signalling": pairs(outer[outer["dst_port"] == GTPU_PORT]),
            "mirror wrapper": pairs(outer[wrappers != 0]) | (pairs(inner[~tunnelled]) - pairs(outer)),
            "SCTP ports": pairs(inner[inner["protocol"] == SCTP]),
            "length left at zero": pairs(inner[~has_length & (inner["src_hi"] == 0)]),
            "later fragments": pairs(inner[(inner["marks"] & LATER_FRAGMENT != 0) | (inner["packets"] > 1)]),
        }
        wrapped = inner["transport_at"][~tunnelled & (inner["dst_port"] == GTPU_PORT)]
        if any(frames.data[at + 8 : at + 10].tobytes() == b"\x34\xff" for at in wrapped):
            answered = {(dst, src, protocol) for src, dst, protocol in pairs(inner[tunnelled])}
            found["a G-PDU with a false length"] = answered
        causes |= {pair: cause for cause, where in found.items() for pair in where}
    if path.suffix == ".gz":
        causes[None] = "gzip"
    elif COOKED_V2 in links:
        causes[None] = "Linux cooked v2"
    elif len(links) > 1:
        causes[None] = "mixed link types"
    elif not links <= set(READABLE_LINKS):
        causes[None] = "a link type that only NFStream reads"
    return causes


def test_every_difference_from_bare_nfstream_has_a_known_cause(shared_data):
    folders = [shared_data / "captures" / name for name in ("benign", "mobile", "formats")]
    paths = sorted(path for folder in folders for path in folder.iterdir())
    bare = subprocess.run([sys.executable, "-c", BARE, *paths], capture_output=True, check=True, timeout=900)
    outcomes, files, unexplained = Counter(), defaultdict(set), []
    for path, line in zip(paths, bare.stdout.splitlines(), strict=True):
        theirs = one_way_totals(json.loads(line) or [])
        ours = one_way_totals(
            (flow.src, flow.src_port, flow.dst, flow.dst_port, flow.protocol, *map(vars(flow).get, COUNTS))
            for flow in meter(path).flows
        )
        causes = known_causes(path) if ours != theirs else {}
        for key in ours.keys() | theirs.keys():
            outcome = "equal" if ours.get(key) == theirs.get(key) else causes.get(None) or causes.get(key[0])
            outcomes[outcome] += 1
            files[outcome].add(path)
            if not outcome:
                unexplained.append((path.name, key, ours.get(key), theirs.get(key)))
    for outcome, count in outcomes.most_common():
        print(f"| {outcome} | {len(files[outcome])} | {count:,} |")
    assert not unexplained
    assert outcomes["equal"] > 0.97 * outcomes.total()
