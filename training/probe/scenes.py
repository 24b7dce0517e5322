"""Scenes: recorded or made-up traffic, varied at random, with every packet's part in it known."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ids_plugin.capture.files import read_frames
from ids_plugin.compiled import Array
from ids_plugin.decode.decoder import Decoder
from ids_plugin.features.probe.extractor import SCHEMA
from ids_plugin.features.schema import ExtractorOptions, extract_all
from ids_plugin.flow.record import FIRST, ICMP, SECOND
from ids_plugin.flow.table import FlowTable
from ids_plugin.incidents.kinds import BENIGN, KINDS
from ids_plugin.learn.captures import UNLABELLED, Capture
from ids_plugin.learn.examples import Examples, concatenated
from ids_plugin.synthetic.script import joined, picked
from training.exports.exporter import Exporter, exported_flows
from training.probe import mixes, rewrite
from training.probe.attacks import ATTACKS
from training.probe.dice import Dice
from training.probe.lookalikes import LOOKALIKES

# A packet's part travels in `application`, which the flow table passes on to its flow.
ATTACKING, UNKNOWN = 1, 2
_MOST_PACKETS = 150_000
_AGED = {
    BENIGN: 0.1,
    **dict.fromkeys(("syn_flood", "udp_flood", "icmp_flood", "amplification", "slow_dos"), 0.2),
}
_REVERSE_PACKETS = SCHEMA.names.index("reverse_packets")


class Scene(NamedTuple):
    name: str
    kind: str
    packets: Array
    aged: bool = False
    """Whether its flows began minutes ago, as in a flood that has used up its source ports."""
    exporter: Exporter | None = None
    """The router whose exports are seen in place of the packets."""


def recorded(capture: Capture) -> Scene:
    """A capture's packets, outside any tunnel."""
    decoder = Decoder()
    packets = joined(decoder.decode(frames).copy() for frames in read_frames([capture.path]))[:_MOST_PACKETS]
    labels = capture.labels(packets)
    packets["application"] = np.select([labels == UNLABELLED, labels != BENIGN], [UNKNOWN, ATTACKING])
    packets["marks"] = 0
    return Scene(capture.path.name, capture.kind, packets)


def invented(dice: Dice, rounds: int) -> Iterator[Scene]:
    for _ in range(rounds):
        for kind, attack, share in ATTACKS:
            for packets, attackers in map(attack, [dice] * share):
                packets["application"] = np.isin(packets["src_lo"], attackers) * ATTACKING
                yield Scene(attack.__name__, kind, packets)
        for lookalike, share in LOOKALIKES:
            for packets in map(lookalike, [dice] * share):
                yield Scene(lookalike.__name__, BENIGN, packets)


def crowd(dice: Dice, habits: Sequence[Array], most: int) -> Scene:
    """Subscribers who replay the habits or, given none, are made up. Some scenes are seen after NAT."""
    subscribers = mixes.subscriber_pool(dice.count(most / 100 + 5, most))
    seconds = min(dice.uniform(60, 150), 100_000 / len(subscribers))
    packets = (
        mixes.replayed(habits, subscribers, seconds, dice)
        if habits
        else mixes.made_up(subscribers, seconds, dice)
    )
    if dice.chance(0.3):
        users = subscribers[: dice.count(5, 1000)]
        return Scene(
            "nat", BENIGN, rewrite.behind_nat(packets, users, marked=len(users) > 100 or dice.chance(0.3))
        )
    return Scene("crowd", BENIGN, packets)


def multitude(dice: Dice) -> Scene:
    """A few seconds of a large UPF."""
    return Scene("crowd", BENIGN, mixes.made_up(mixes.subscriber_pool(dice.count(30_000, 120_000)), 4, dice))


def varied(scene: Scene, dice: Dice) -> Scene:
    """At another pace and distance, with other sizes, and at times from several sources."""
    widest = 1.3 if scene.kind in (BENIGN, "http_flood") else 3
    packets = rewrite.paced(scene.packets, 0, dice.spread(1 / widest, widest))
    if dice.chance(0.5):
        packets = rewrite.farther(packets, dice.spread(0.005, 0.3))
    if dice.chance(0.7):
        packets = rewrite.resized(packets, dice.spread(0.5, 2))
    attackers = _hosts(packets, "src")
    if len(attackers) == 1 and KINDS[scene.kind].by_target and scene.kind != "slow_dos" and dice.chance(0.2):
        packets = rewrite.distributed(packets, attackers, dice, dice.count(2, 30))
    return scene._replace(packets=packets)


def overlaid(scene: Scene, background: Scene, dice: Dice) -> Scene:
    """The scene's busiest sender becomes one of the background's, and its target may become a server's."""
    packets, others = scene.packets, background.packets
    leading = packets if scene.kind == BENIGN else picked(packets, packets["application"] == ATTACKING)
    openers = picked(others, rewrite.conversations(others)[1] & (others["src_hi"] == 0))
    for side, chance in (("src_lo", 0.8), ("dst_lo", 0.5)):
        hosts, counts = np.unique(leading[side], return_counts=True)
        if len(openers) and len(hosts) and counts.max() > len(leading) / 3 and dice.chance(chance):
            packets = rewrite.readdressed(packets, hosts[counts.argmax()], dice.choice(openers[side]))
    packets = rewrite.paced(packets, dice.uniform(0.1, 0.7) * others["time"][-1] / SECOND)
    for side, mark in rewrite.SHARED_MARKS:
        packets["marks"][packets[f"{side}_lo"] == rewrite.NAT_ADDRESS] |= mark * bool(
            (others["marks"] & mark).any()
        )
    return scene._replace(packets=joined([others, packets]))


def mirrored(scene: Scene, dice: Dice) -> Scene:
    return scene._replace(packets=rewrite.paced(rewrite.mirrored(scene.packets, dice), dice.uniform(0, 60)))


def metered(scene: Scene, dice: Dice) -> Scene:
    """As packets, or as a router's exports, which may be sampled."""
    scene = scene._replace(aged=dice.chance(_AGED.get(scene.kind, 0)))
    if not dice.chance(0.2) or not 0 < len(scene.packets) < 4 * _MOST_PACKETS:
        return scene
    sampling = dice.count(10, 1000) if dice.chance(0.2) else 1
    return scene._replace(exporter=Exporter(sampling, *dice.one_of((60, 15), (300, 60), (3600, 3600))))


def _flows(scene: Scene) -> list[Array]:
    if scene.exporter:
        batches = exported_flows(scene.packets, scene.exporter, Dice(len(scene.packets)))
        return [batch.records.copy() for batch in batches]
    table = FlowTable(SCHEMA.cuts, capacity=min(max(len(scene.packets), 1024), 1 << 20))
    return [*table.add(scene.packets), *table.finish()]


def _age(records: Array, which: Array) -> None:
    records["marks"][which] &= ~np.uint16(FIRST)
    records["start"][which] -= 120 * SECOND


def _hosts(packets: Array, side: str) -> Array:
    return np.unique(packets[f"{side}_lo"][packets["application"] == ATTACKING])


def examples_of(scene: Scene) -> Examples:
    """Every row of a scene, labelled."""
    extractor = SCHEMA.extractor(ExtractorOptions(capacity=min(len(scene.packets), 1 << 18)))
    attackers, parts = _hosts(scene.packets, "src"), []
    batches = _flows(scene)
    for records in batches if scene.aged else ():
        _age(records, (records["application"] == ATTACKING) | (scene.kind == BENIGN))
    for rows in extract_all(extractor, batches):
        part = rows.records["application"]
        attacking = (part == ATTACKING) & np.isin(rows.records["src_lo"], attackers)
        unknown = (part != 0) & ~attacking
        if scene.kind != BENIGN and not len(attackers):
            # A victim's ICMP answers, seen without what provoked them, are the very image of an ICMP attack.
            unknown |= (rows.records["protocol"] == ICMP) & (rows.values[:, _REVERSE_PACKETS] == 0)
        parts.append(
            Examples(rows.values.copy(), np.select([attacking, unknown], [scene.kind, UNLABELLED], BENIGN))
        )
    return concatenated(parts, len(SCHEMA.columns))
