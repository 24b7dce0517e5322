"""Every command beside its peers, as Markdown tables.

    python -m benchmarks WORK [PART...] [--rounds 3]

Inputs are made once in WORK, and take 12 GB. A figure is the CPU time of all of a command's processes, less
that of the same command on a file of 100 packets. It needs the extra `bench`, and Debian's argus-server,
argus-client, libndpi-bin, nfdump, time, wireshark-common and zstd.
"""

import argparse
import functools
import shlex
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks import inputs
from benchmarks.process import Cost, cost
from benchmarks.stages import stage_seconds
from ids_plugin.detect.bundle import read_manifest, shipped_models
from ids_plugin.features.registry import SCHEMAS
from ids_plugin.formats.registry import FORMATS
from training.probe.results import markdown

PYTHON = shlex.quote(sys.executable)
REPLAY, FLOWS = (f'{PYTHON} -m ids_plugin {name} "$FILE"' for name in ("replay", "flows"))
PEERS = {
    "Argus": 'argus -F /dev/null -r "$FILE" -w /dev/null',
    "nfpcapd": 'nfpcapd -r "$FILE" -w .',
    "ndpiReader": 'ndpiReader -q -i "$FILE"',
}
ARGUS_CSV = 'argus -F /dev/null -r "$FILE" -w - | ra -n -c , -r -'
_BARE = "import nfstream, sys; sum(1 for _ in nfstream.NFStreamer(sys.argv[1], n_meters=1))"
NFSTREAM = f'{PYTHON} -c "{_BARE}" "$FILE"'

FLOOD, MIXED, SCANS = "SYN flood, 2M flows", "mixed, 10M packets", "10,000 scans at once, 1M flows"
_MIXED = inputs.mixed(5000)
CAPTURES: dict[str, tuple[inputs.Traffic, int]] = {
    FLOOD: (inputs.syn_flood, 2_000_000),
    f"{FLOOD}, in GTP-U": (inputs.syn_flood, 2_000_000),
    "UDP flood of random sizes and ports, 2M flows": (inputs.random_flood, 2_000_000),
    MIXED: (_MIXED, 10_000_000),
    f"{MIXED}, in GTP-U": (_MIXED, 10_000_000),
    "mixed, 100,000 subscribers, 10M packets": (inputs.mixed(100_000), 10_000_000),
    "mixed, IPv6, 3M packets": (inputs.in_ipv6(_MIXED), 3_000_000),
    SCANS: (inputs.scanners, 1_000_000),
}
_PREPARED = f"""set -e
cat > all.csv <<END
file,kind,attackers,victims,origin
mixed.pcap,benign,,,one
flood.pcap,syn_flood,*,10.45.0.2,other
END
{PYTHON} -m ids_plugin flows mixed.pcap > flows.csv
{PYTHON} -m ids_plugin replay scans.pcap flood.pcap > alerts.json
"""
COMMANDS = [
    'replay "$D"/flows.csv',
    *(f'flows "$D"/mixed.pcap --schema {name}' for name in ("flow", *SCHEMAS)),
    'report "$D"/alerts.json --out out',
    'evaluate --data "$D"/all.csv',
    'train --schema probe --data "$D"/all.csv --out out',
    'adapt "$D"/mixed.pcap "$D"/flood.pcap --out out',
    "models",
    "demo --out out",
]
OTHERS = ("exports", "formats", "report", "schemas", "sessions", "trees small", "workers")
Rows = Iterator[dict[str, Any]]


class Suite:
    """Each public method is a table."""

    def __init__(self, work: Path, rounds: int) -> None:
        self._work, self._rounds = work, rounds
        self._gross = functools.cache(cost)

    def captures(self) -> Rows:
        for name in CAPTURES:
            own = self._net(REPLAY, capture := self._capture(name))
            row = {"input": name, "replay, s": f"{own.seconds:.2f}", "MB": f"{own.megabytes:.0f}"}
            # To the peers a tunnel is one flow, so they would do no comparable work.
            for peer, command in PEERS.items():
                row[peer] = "" if "GTP-U" in name else _ratio(self._net(command, capture, 1), own)
            yield row

    def stages(self) -> Rows:
        for name, (_, packets) in CAPTURES.items():
            seconds = stage_seconds(self._capture(name))
            yield {
                "ns a packet": name,
                **{stage: round(1e9 * each / packets) for stage, each in seconds.items()},
            }

    def growth(self) -> Rows:
        for name, factor in ((FLOOD, 10), (MIXED, 0.1)):
            small, large = sorted(self._net(REPLAY, self._capture(name, each)) for each in (1, factor))
            yield {
                "input": f"{name.partition(',')[0]}, ten times as much",
                "time": _ratio(large, small),
                "MB": f"{small.megabytes:.0f} to {large.megabytes:.0f}",
            }

    def nfstream(self) -> Rows:
        for name in (FLOOD, MIXED):
            bare = self._net(NFSTREAM, capture := self._capture(name, 0.1), 1)
            yield {
                "a tenth of": name,
                "bare NFStream, s": f"{bare.seconds:.1f}",
                "replay": _ratio(bare, self._net(REPLAY, capture)),
                "replay --meter nfstream": _ratio(bare, self._net(f"{REPLAY} --meter nfstream", capture, 1)),
            }

    def flows(self) -> Rows:
        for name in (FLOOD, MIXED):
            own = self._net(FLOWS, capture := self._capture(name))
            peer = self._net(ARGUS_CSV, capture, 1)
            yield {"input": name, "flows, s": f"{own.seconds:.2f}", "argus and ra": _ratio(peer, own)}

    def options(self) -> Rows:
        mixed, scans = self._capture(MIXED, 0.3), self._capture(SCANS)
        models = [
            name for name in shipped_models() if read_manifest(name).schema in SCHEMAS and "full" not in name
        ]
        runs = [
            *((f"--model {name}", mixed) for name in models),
            *((f"--profile {name}", mixed) for name in read_manifest("probe").profiles),
            *((f"--format {name}", scans) for name in FORMATS),
            ("", self._converted(mixed, ".pcapng", "editcap -F pcapng {} {}")),
            ("", self._converted(mixed, ".gz", "gzip -1 < {} > {}")),
            ("", self._converted(mixed, ".zst", "zstd -q {} -o {}")),
        ]
        for option, capture in runs:
            own = self._net(f"{REPLAY} {option}", capture)
            name = "10,000 scans" if capture == scans else "mixed, 3M packets"
            yield {
                "replay": option or capture.suffix,
                "input": name,
                "s": f"{own.seconds:.2f}",
                "MB": f"{own.megabytes:.0f}",
            }

    def commands(self) -> Rows:
        """Start-up counts here. A command reads the capture, or what `_PREPARED` makes of it."""
        sizes = {"100,000 packets": 0.01, "3M packets": 0.3}
        folders = {size: self._prepared(factor) for size, factor in sizes.items()}
        for command in COMMANDS:
            line = f'D=$(dirname "$FILE"); {PYTHON} -m ids_plugin {command}; s=$?; rm -rf out; exit $s'
            costs = {size: self._gross(line, folder / "mixed.pcap", 2) for size, folder in folders.items()}
            yield {
                "command": command.replace('"$D"/', "").replace(" --out out", ""),
                **{
                    f"{size}, s (MB)": f"{each.seconds:.1f} ({each.megabytes:.0f})"
                    for size, each in costs.items()
                },
            }

    def start(self) -> Rows:
        for name, command, rounds in (
            ("--help", f"{PYTHON} -m ids_plugin --help", self._rounds),
            ("replay of 100 packets", REPLAY, self._rounds),
            ("the same, compiling first", f"NUMBA_CACHE_DIR=$PWD/cache {REPLAY}; rm -r cache", 1),
        ):
            yield {"command": name, "s": f"{self._gross(command, self._tiny, rounds).seconds:.2f}"}

    def _capture(self, name: str, factor: float = 1) -> Path:
        traffic, packets = CAPTURES[name]
        path = self._work / f"{''.join(filter(str.isalnum, name))}-{factor:g}.pcap"
        return inputs.capture(path, traffic, int(packets * factor), gtpu="GTP-U" in name)

    def _converted(self, capture: Path, suffix: str, command: str) -> Path:
        if not (path := capture.with_suffix(suffix)).exists():
            subprocess.run(
                command.format(*map(shlex.quote, map(str, (capture, path)))), shell=True, check=True
            )
        return path

    def _prepared(self, factor: float) -> Path:
        if not (folder := self._work / f"commands-{factor:g}").exists():
            (draft := self._work / "commands.draft").mkdir(exist_ok=True)
            for name, source in (("mixed", MIXED), ("flood", FLOOD), ("scans", SCANS)):
                (draft / f"{name}.pcap").unlink(missing_ok=True)
                (draft / f"{name}.pcap").symlink_to(self._capture(source, factor))
            subprocess.run(_PREPARED, shell=True, check=True, cwd=draft, stderr=subprocess.DEVNULL)
            draft.rename(folder)
        return folder

    @property
    def _tiny(self) -> Path:
        return inputs.capture(self._work / "tiny.pcap", inputs.mixed(5000), 100)

    def _net(self, command: str, capture: Path, rounds: int | None = None) -> Cost:
        start = self._gross(command, self._tiny, max(self._rounds, 2))
        whole = self._gross(command, capture, rounds or self._rounds)
        return whole._replace(seconds=whole.seconds - start.seconds)


def _ratio(slower: Cost, faster: Cost) -> str:
    return f"{slower.seconds / faster.seconds:.3g}x"


def main() -> None:
    tables = [name for name in vars(Suite) if not name.startswith("_")]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("parts", nargs="*", default=[*tables, *OTHERS], help=", ".join([*tables, *OTHERS]))
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    suite = Suite(options.work.resolve(), options.rounds)
    for part in options.parts:
        print(f"\n## {part}\n", flush=True)
        if part in tables:
            print(markdown(list(getattr(suite, part)())), flush=True)
        else:
            folder = ["--folder", options.work] if part == "workers" else []
            subprocess.run([sys.executable, "-m", *f"benchmarks.{part}".split(), *folder], check=True)


if __name__ == "__main__":
    main()
