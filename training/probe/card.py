"""What the `probe` bundle says about itself, and what it carries for `adapt` and the drift measure."""

import csv
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ids_plugin.compiled import Array
from ids_plugin.detect import drift
from ids_plugin.features.probe.extractor import SCHEMA
from ids_plugin.incidents.kinds import BENIGN
from ids_plugin.learn.adapt import ATTACK_ROWS
from ids_plugin.learn.captures import Capture
from ids_plugin.learn.examples import rows_of
from ids_plugin.settings import Settings
from training.probe import scenes
from training.probe.corpus import Corpus
from training.probe.dice import Dice

_ATTACK_ROWS = 18_000
_CAVEAT = (
    "No fold's captures shaped its models or thresholds. But the simulated scenes and the cost of a false "
    "alarm were revised after six earlier scorings, so these figures are optimistic. The first, blind "
    "scoring of balanced found 42 attacks, named 40, and alarmed on 2 benign captures."
)
BLIND_SPOTS = [
    "It reads no payload, so exploits, malware and data theft inside ordinary flows pass.",
    "Scans of fewer than about 15 ports or hosts in two minutes pass, as do probes of random addresses at "
    "under about 3 a second, which look like peer-to-peer traffic.",
    "One steady UDP flow of under about 3,000 packets a second to a high port is taken for media.",
    "Guessing of web passwords shows only when it is fast enough to be called an HTTP flood. Guessing "
    "inside a single connection does not show.",
    "A script that opens many short SSH, FTP or Telnet sessions can be taken for password guessing, and a "
    "load test is an HTTP flood. Use the allow-list or `adapt`.",
    "A large NAT pool that is not named in the configuration can be taken for one very busy host.",
    "A capture of a very large link that stops in mid-handshake can end with a small false SYN flood.",
    "No capture of a commercial network was available. Its crowds of subscribers are simulated or replayed.",
]


def terms_of(manifest: Path) -> dict[str, str]:
    """The licences of each origin's captures."""
    licences = defaultdict(set)
    with manifest.open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            if row["group"] != "exports":
                licences[row["origin_repo"]].add(row["licence"])
    return {origin: "; ".join(sorted(each)) for origin, each in sorted(licences.items())}


def card(terms: Mapping[str, str], scores: Mapping[str, Any]) -> dict[str, Any]:
    own = {"name": "This project's lab recordings and simulated scenes", "terms": "MIT"}
    return {
        "summary": "The default: scans, floods, slow DoS, guessing and reflection, from packets or exports.",
        "data": [
            own,
            *(
                {"name": f"Captures from {origin}, model-labelled", "terms": text}
                for origin, text in terms.items()
            ),
        ],
        "scores": {"how to read them": _CAVEAT, **scores},
        "blind_spots": BLIND_SPOTS,
    }


def extras(own: Corpus, public: Sequence[Capture]) -> dict[str, Array]:
    """No row of a public capture is kept, only counts."""
    attacks = own.values[own.labels != BENIGN]
    crowd = scenes.examples_of(scenes.crowd(Dice(0), [], 2000)).values
    usual = drift.histograms(crowd[:: len(crowd) // 20_000 + 1])
    for capture in public:
        if capture.kind == BENIGN:
            usual += sum(
                (drift.histograms(rows.values[:200]) for rows in rows_of(capture, SCHEMA, Settings())),
                np.float32(0),
            )
    return {ATTACK_ROWS: attacks[:: len(attacks) // _ATTACK_ROWS + 1], drift.EXTRA: usual}
