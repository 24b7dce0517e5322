"""Held-out captures put through `replay`: as they are, inside GTP-U, hidden in a crowd, and with NFStream."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ids_plugin.capture.files import Reading
from ids_plugin.compiled import Array
from ids_plugin.detect.detector import Detector
from ids_plugin.features.probe.extractor import SCHEMA
from ids_plugin.flow.address import to_address
from ids_plugin.flow.record import SECOND
from ids_plugin.incidents.alert import Alert
from ids_plugin.incidents.kinds import BENIGN
from ids_plugin.learn.captures import Capture
from ids_plugin.learn.outcome import Outcome, outcome_of
from ids_plugin.replay import replay
from ids_plugin.settings import Settings
from ids_plugin.synthetic.script import joined
from ids_plugin.synthetic.writer import tunnelled, write_pcap
from training.probe import mixes, rewrite, scenes
from training.probe.corpus import habits_of
from training.probe.dice import Dice

SUBSCRIBERS = 2000
PLAIN, _CROWD = "as captured", f"among {SUBSCRIBERS:,} subscribers"
_MIX_SECONDS = 120
_ATTACK_AT = 40
_DELAY = SCHEMA.cuts.slice + SCHEMA.tick  # from a flow's first packet to its verdict


class Trial(NamedTuple):
    setting: str
    name: str
    capture: Capture
    attack_began: int = 0
    meter: str = "native"


class Result(NamedTuple):
    setting: str
    name: str
    profile: str
    outcome: Outcome
    delay: float | None
    """Seconds from the attack's first packet to its alert, at most."""


def run(trial: Trial, detector: Detector) -> Result:
    alerts: list[Alert] = []
    settings = Settings.model_validate({"meter": trial.meter})
    replay([trial.capture.path], detector, settings, alerts.extend, Reading())
    outcome = outcome_of(trial.capture, alerts)
    delay = None if outcome.opened_at is None else (outcome.opened_at + _DELAY - trial.attack_began) / SECOND
    return Result(trial.setting, trial.name, detector.profile, outcome, delay)


def plain(captures: Sequence[Capture], meter: str = "native") -> Iterator[Trial]:
    for capture in captures:
        packets = scenes.recorded(capture).packets
        yield Trial(
            PLAIN if meter == "native" else "metered by NFStream",
            capture.path.name,
            capture,
            _began(packets),
            meter,
        )


def in_tunnels(captures: Sequence[Capture], scratch: Path) -> Iterator[Trial]:
    """Each trial overwrites the file of the one before."""
    for capture in captures:
        packets = scenes.recorded(capture).packets
        if len(packets):
            # Whoever opens a flow is taken for a subscriber, so that every packet is in a tunnel.
            _write(scratch, packets, np.unique(packets["src_lo"][rewrite.conversations(packets)[1]]))
            yield Trial("inside GTP-U", capture.path.name, replace(capture, path=scratch), _began(packets))


def in_a_crowd(captures: Sequence[Capture], scratch: Path, dice: Dice) -> Iterator[Trial]:
    """The crowd alone, then each attack in it. Its one attacker, or else its victim, becomes a subscriber."""
    subscribers = mixes.subscriber_pool(SUBSCRIBERS)
    crowd = mixes.replayed(habits_of(captures), subscribers, _MIX_SECONDS, dice)
    _write(scratch, crowd, subscribers)
    yield Trial(_CROWD, "the crowd", Capture(scratch))
    for capture in captures:
        if capture.kind != BENIGN:
            packets, subscriber = scenes.recorded(capture).packets, dice.choice(subscribers)
            side = "src_lo" if capture.attackers else "dst_lo"
            host = packets[side][packets["application"] == scenes.ATTACKING][0]
            packets = rewrite.paced(rewrite.readdressed(packets, host, subscriber), _ATTACK_AT)
            _write(scratch, joined([crowd, packets]), subscribers)
            old, new = (str(to_address(0, address)) for address in (host, subscriber))
            attackers, victims = (
                tuple(new if each == old else each for each in hosts)
                for hosts in (capture.attackers, capture.victims)
            )
            yield Trial(
                _CROWD,
                capture.path.name,
                replace(capture, path=scratch, attackers=attackers, victims=victims),
                _began(packets),
            )


def _began(packets: Array) -> int:
    return int(packets["time"][packets["application"] == scenes.ATTACKING].min(initial=1 << 62))


def _write(path: Path, packets: Array, subscribers: Array) -> None:
    with path.open("wb") as file:
        write_pcap(file, [tunnelled(packets, subscribers)], snap=0)
