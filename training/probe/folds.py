"""The public captures in folds, each of whole origins."""

from collections import defaultdict
from collections.abc import Iterable

from ids_plugin.capture.files import Reading, read_frames
from ids_plugin.incidents.kinds import BENIGN
from ids_plugin.learn.captures import Capture

FOLDS = 4
_BORROWS_FROM = {"nfstream": "ntop"}  # NFStream's test captures are largely nDPI's.


def readable(capture: Capture) -> bool:
    reading = Reading()
    return all(read_frames([capture.path], reading)) and not reading.errors


def split(captures: Iterable[Capture]) -> list[list[Capture]]:
    """One owner's repositories stay together. The largest owner goes first, each to the lightest fold."""
    by_owner = defaultdict(list)
    for capture in captures:
        owner = capture.origin.partition("/")[0]
        by_owner[_BORROWS_FROM.get(owner, owner)].append(capture)
    folds: list[list[Capture]] = [[] for _ in range(FOLDS)]
    for group in sorted(by_owner.values(), key=lambda group: (-_weight(group), group[0].origin)):
        min(folds, key=_weight).extend(group)
    return folds


def _weight(captures: list[Capture]) -> int:
    return sum(1 if capture.kind == BENIGN else 10 for capture in captures)
