"""Compare a model's incidents from packets and from exports: python -m training.exports MANIFEST"""

import json
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np

from ids_plugin.capture.files import Reading, read_frames
from ids_plugin.compiled import Array
from ids_plugin.decode.decoder import Decoder
from ids_plugin.detect.bundle import load_detector
from ids_plugin.exports.protocols.collector import Collector
from ids_plugin.incidents.alert import Alert
from ids_plugin.learn.captures import read_captures
from ids_plugin.learn.outcome import Outcome, outcome_of, summarise
from ids_plugin.pipeline import Pipeline
from ids_plugin.replay import replay
from ids_plugin.settings import Limits, Settings
from ids_plugin.synthetic.script import joined
from ids_plugin.synthetic.writer import write_pcap
from training.exports import softflowd
from training.exports.exporter import Exporter, exported_records
from training.probe.folds import readable

SETTINGS = Settings(limits=Limits(flows=1 << 16, windows=1 << 16))
"""Small tables start quickly."""
ROUTERS = {"router": Exporter(), "router 1:100": Exporter(100), "router 1:1000": Exporter(1000)}


def exports_of(path: Path, scratch: Path) -> Iterator[tuple[str, Array]]:
    decoder = Decoder()
    packets = joined(decoder.decode(frames).copy() for frames in read_frames([path]))
    for name, exporter in ROUTERS.items():
        yield name, exported_records(packets, exporter, np.random.default_rng(0))
    # softflowd opens no tunnels and reads few link types, so it is given the inner packets as Ethernet.
    with scratch.open("wb") as file:
        write_pcap(file, [packets], snap=0)
    collector = Collector(SETTINGS, Counter(), live=False)
    for message in softflowd.messages_of(scratch, "-a", "-6", "-v", "10", "-A", "milli"):
        collector.add(*message)
    yield "softflowd", collector.take()


@click.command()
@click.argument("manifest", type=click.Path(exists=True, path_type=Path))
@click.option("--model", default="probe", show_default=True)
@click.option("--profile", default="balanced", show_default=True)
@click.option("--out", type=click.Path(path_type=Path), help="Write the totals here, as JSON.")
def main(manifest: Path, model: str, profile: str, out: Path | None) -> None:
    detector = load_detector(model, profile)
    outcomes: defaultdict[str, list[Outcome]] = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        for capture in filter(readable, read_captures(manifest)):
            alerts: list[Alert] = []
            replay([capture.path], detector, SETTINGS, alerts.extend, Reading())
            outcomes["packets"].append(usual := outcome_of(capture, alerts))
            for name, records in exports_of(capture.path, Path(folder) / "inner.pcap"):
                with Pipeline(detector, SETTINGS, packets=False, exports=True) as pipeline:
                    alerts = pipeline.add_records(records) + pipeline.finish()
                outcomes[name].append(outcome := outcome_of(capture, alerts))
                missed = usual.found and not outcome.found and ":" not in name
                if missed or outcome.false_incidents > usual.false_incidents:
                    kinds = Counter(alert.kind.name for alert in alerts if alert.state == "open")
                    verdict = "missed" if missed else "false"
                    click.echo(
                        f"{name}: {verdict}: {capture.path.name} ({capture.kind}) {dict(kinds)}", err=True
                    )
    totals = {name: summarise(each) for name, each in outcomes.items()}
    click.echo(
        "| Source | Attacks found | Named rightly | False incidents | Kinds found |\n|---|---|---|---|---|"
    )
    for name, total in totals.items():
        kinds_found = ", ".join(
            f"{kind} {each['found']}" for kind, each in total["by_kind"].items() if each["found"]
        )
        found = f"{total['found']} of {total['attack_captures']}"
        click.echo(f"| {name} | {found} | {total['named']} | {total['false_incidents']} | {kinds_found} |")
    if out:
        out.write_text(json.dumps(totals, indent=1) + "\n")


if __name__ == "__main__":
    main()
