"""Busy links for the live bundle to learn from.

NSL-KDD's columns count connections to a target or service, whoever makes them. So a crowd looks nothing
like a capture of one host, and an attack within a crowd nothing like the attack alone.
"""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from ids_plugin.compiled import Array
from ids_plugin.detect.specialists.ensemble import ANOMALY
from ids_plugin.features.schema import load_schema
from ids_plugin.flow.address import to_address
from ids_plugin.flow.record import SECOND
from ids_plugin.incidents.kinds import BENIGN
from ids_plugin.learn.captures import Capture
from ids_plugin.learn.examples import Examples, distinct_rows
from ids_plugin.learn.table import Table
from ids_plugin.synthetic.script import ipv4, joined, picked
from ids_plugin.synthetic.writer import write_pcap
from training.datasets.links import SIMULATED, Mapped, mapped, teaching_table
from training.probe import mixes, rewrite, scenes
from training.probe.dice import Dice
from training.probe.lookalikes import batch_job

SCHEMA = load_schema("nsl-kdd")
_SORT_BY = [SCHEMA.names.index(name) for name in ("service", "flag")]
_DURATION = SCHEMA.names.index("duration")
_ROWS_PER_SORT, _ROWS_PER_CROWD, _NAMED_HOSTS = 48, 1000, 100


def made_up(count: int, dice: Dice) -> Iterator[Mapped]:
    """From a few subscribers to a large UPF."""
    for subscribers in np.geomspace(10, 60_000, count):
        yield _played(_ordinary(int(subscribers), 50_000, dice))


def replayed(captures: Sequence[Capture], count: int, dice: Dice) -> Iterator[Mapped]:
    """Each subscriber replays one of these captures."""
    recorded = (scenes.recorded(each).packets for each in captures)
    habits = [habit for habit in map(mixes.as_subscriber, recorded) if len(habit)]
    for subscribers in np.geomspace(10, 1000, count):
        yield _played(mixes.replayed(habits, mixes.subscriber_pool(int(subscribers)), 60, dice))


def attacked(rounds: int, dice: Dice) -> Iterator[Mapped]:
    """Each made-up attack within a crowd."""
    for scene in scenes.invented(dice, rounds):
        if scene.kind not in (BENIGN, ANOMALY):
            crowd = _ordinary(dice.count(30, 3000), 10_000, dice)
            attack = rewrite.paced(scene.packets, dice.uniform(0.1, 0.4) * crowd["time"][-1] / SECOND)
            attack = picked(attack, attack["time"] <= crowd["time"][-1])
            sent = picked(attack, attack["application"] == scenes.ATTACKING)
            if len(sent) and any(hosts := (_hosts(sent, "src"), _hosts(sent, "dst"))):
                yield _played(joined([crowd, attack]), scene.kind, *hosts)


def lookalikes(rounds: int, dice: Dice) -> Iterator[Mapped]:
    return (_played(scene.packets) for scene in scenes.invented(dice, rounds) if scene.kind == BENIGN)


def batch_jobs(count: int, dice: Dice) -> Iterator[Mapped]:
    return (_played(batch_job(dice)) for _ in range(count))


def table_of(crowds: Iterable[Mapped]) -> Table:
    """As many rows of each service, state and length, since even a rare habit is frequent on a large link."""
    dice = Dice(0)

    def sample(examples: Examples, most: int) -> Examples:
        examples = examples.where(dice.permutation(distinct_rows(examples.values)))
        sorts = pd.DataFrame(examples.values[:, _SORT_BY]).assign(long=examples.values[:, _DURATION] > 10)
        return examples.where(sorts.groupby(list(sorts)).cumcount().to_numpy() < most)

    samples = (
        Mapped(capture, sample(both_ways, _ROWS_PER_SORT), sample(one_way, _ROWS_PER_SORT // 6))
        for capture, both_ways, one_way in crowds
    )
    return teaching_table(samples, SCHEMA, _ROWS_PER_CROWD)


def _ordinary(subscribers: int, subscriber_seconds: int, dice: Dice) -> Array:
    pool = ipv4("10.80.0.2", np.arange(subscribers))  # no attacker is among them
    return mixes.made_up(pool, float(np.clip(subscriber_seconds / subscribers, 3, 150)), dice)


def _hosts(packets: Array, side: str) -> tuple[str, ...]:
    """None, which a capture takes for any, if they are many."""
    hosts = np.unique(packets[[f"{side}_hi", f"{side}_lo"]]).tolist()
    return tuple(str(to_address(*host)) for host in hosts) if len(hosts) <= _NAMED_HOSTS else ()


def _played(
    packets: Array, kind: str = BENIGN, attackers: tuple[str, ...] = (), victims: tuple[str, ...] = ()
) -> Mapped:
    with tempfile.NamedTemporaryFile() as file:
        write_pcap(file, [packets], snap=0)  # type: ignore[arg-type]
        file.flush()
        return mapped(Capture(Path(file.name), kind, attackers, victims, origin=SIMULATED), SCHEMA)
