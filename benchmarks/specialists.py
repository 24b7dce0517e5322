"""The specialist ensemble against PyTorch eager: CPU time on one thread, on the same rows.

    OPENBLAS_NUM_THREADS=1 python benchmarks/specialists.py KDDTest+.txt [MODEL]
    OPENBLAS_NUM_THREADS=1 python benchmarks/specialists.py captures/manifest.csv nsl-kdd

The peer is the same ensemble with its networks run by PyTorch, at its best batch size. It keeps our tree
kernel. Its weights are untrained, since a bundle holds only ONNX, and they do not affect the time.
"""

import functools
import time
from collections.abc import Callable
from pathlib import Path
from typing import cast

import click
import numpy as np
import torch

from ids_plugin.compiled import Array
from ids_plugin.detect.bundle import load_detector
from ids_plugin.detect.specialists.ensemble import SpecialistEnsemble
from ids_plugin.detect.specialists.members import Network
from ids_plugin.learn.captures import Capture, read_captures
from ids_plugin.learn.display import table
from ids_plugin.learn.examples import distinct_rows, rows_of
from ids_plugin.learn.sources import each_readable, is_manifest
from ids_plugin.learn.specialists.networks import ARCHITECTURES
from ids_plugin.learn.table import read_table
from ids_plugin.pipeline import schema_for
from ids_plugin.settings import Settings

_NETWORK_ROWS, _ROUNDS = 4096, 3


def ensemble(model: str) -> SpecialistEnsemble:
    return cast(SpecialistEnsemble, load_detector(model))


@torch.inference_mode()
def eager(network: torch.nn.Module, batch: int, sequences: Array) -> Array:
    logits = torch.cat([network(each) for each in torch.split(torch.from_numpy(sequences), batch)])
    return logits[:, -1].sigmoid().numpy()


def on_pytorch(model: str, batch: int) -> SpecialistEnsemble:
    detector = ensemble(model)
    layout, members = detector.panel.layout, detector.panel.members
    for number, name in enumerate(layout.networks[layout.blend.argmax(axis=1)]):
        if isinstance(members[number], Network):
            members[number] = functools.partial(eager, ARCHITECTURES[name]().eval(), batch)
    return detector


def rows_in(data: Path, detector: SpecialistEnsemble) -> list[Array]:
    """Those of a table, or of each capture."""
    if not is_manifest(data):
        return [read_table(data, detector.schema).encoded(detector.columns)]
    schema = schema_for(detector)
    encode = schema.encoder(detector.columns)

    def rows(capture: Capture) -> list[Array]:
        return [encode(each.values).copy() for each in rows_of(capture, schema, Settings())]

    return [np.concatenate(parts) for _, parts in each_readable(read_captures(data), rows) if parts]


def microseconds(judge: Callable[[Array], object], rows: Array, batch: int) -> float:
    began = time.process_time()
    for start in range(0, len(rows), batch):
        judge(rows[start : start + batch])
    return (time.process_time() - began) / len(rows) * 1e6


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("model", default="nsl-kdd-full")
def main(data: Path, model: str) -> None:
    torch.set_num_threads(1)
    ours = ensemble(model)
    files = rows_in(data, ours)
    every_row, random = np.concatenate(files), np.random.default_rng(0)
    distinct = every_row[np.sort(distinct_rows(every_row))]
    rows = random.permutation(distinct)[:_NETWORK_ROWS]
    scrambled = random.permuted(rows[random.integers(len(rows), size=100_000)], axis=0)
    flood = rows[random.integers(min(200, len(rows)), size=100_000)]
    peers = {size: on_pytorch(model, size).judge_exactly for size in (32, 64, 128, 512)}
    best = min(peers, key=lambda size: min(microseconds(peers[size], rows[:512], 512) for _ in range(2)))
    rounds = [
        {
            f"PyTorch eager, {best} rows at a time": microseconds(peers[best], rows, len(rows)),
            "Exact": microseconds(ours.judge_exactly, rows, len(rows)),
            "Gated, no row repeated": microseconds(ensemble(model).judge, distinct, len(rows)),
            "The same in batches of 256": microseconds(ensemble(model).judge, distinct, 256),
            "Gated, each column shuffled": microseconds(ensemble(model).judge, scrambled, len(rows)),
            "Gated, 200 rows repeated": microseconds(ensemble(model).judge, flood, len(rows)),
        }
        for _ in range(_ROUNDS)
    ]
    times = {name: min(each[name] for each in rounds) for name in rounds[0]}
    peer = next(iter(times.values()))
    lines = ([name, f"{each:.2f}", f"{peer / each:.1f}"] for name, each in times.items())
    click.echo(table(["", "Microseconds a row", "Times as fast"], lines))
    exact = load_detector(model, exact=True).judge(every_row)
    gated = {"as one stream": np.array(ours.judge(every_row))}
    if len(files) > 1:
        gated["each capture alone"] = np.hstack([ensemble(model).judge(each) for each in files])
    for way, (attack, _, kind) in gated.items():
        same = exact.attack == attack
        click.echo(
            f"\nOf {len(every_row):,} rows, {way}, the gate keeps the verdict of {same.mean():.3%}, "
            f"and the kind as well of {np.mean(same & (exact.kind == kind)):.2%}."
        )


if __name__ == "__main__":
    main()
