"""Sessions copied out of the table, and put back into an empty one."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ids_plugin.compiled import Array
from ids_plugin.subscribers.table import ASSOCIATIONS, DELETING, FREE, LIVE, Table


class Snapshot(NamedTuple):
    ledger: Array
    slots: Array
    """The slots that it speaks for. Those without a row in `sessions` hold nothing worth keeping."""
    sessions: Array
    claims: Array


def take(table: Table, slots: Array) -> Snapshot:
    sessions = table.sessions.take(slots)
    sessions = sessions.compress((sessions["state"] == LIVE) | (sessions["members"] > 0))
    chains = [sessions["claims"]]
    while len(following := chains[-1][chains[-1] > 0]):
        chains[-1:] = following, table.claims["next"][following]
    chains[-1] = following
    return Snapshot(table.core["ledger"].copy(), slots, sessions, table.claims.take(np.concatenate(chains)))


def merge(newest_first: Iterable[Snapshot]) -> Snapshot | None:
    """Each slot as the newest snapshot that speaks for it has it."""
    ledger, sessions, claims = None, [], []
    settled = np.zeros(0, bool)
    for snapshot in newest_first:
        ledger = snapshot.ledger if ledger is None else ledger
        settled = np.pad(settled, (0, max(snapshot.slots.max(initial=0) + 1 - len(settled), 0)))
        sessions.append(snapshot.sessions.compress(~settled[snapshot.sessions["slot"]]))
        claims.append(snapshot.claims.compress(~settled[snapshot.claims["session"]]))
        settled[snapshot.slots] = True
    if ledger is None:
        return None
    return Snapshot(ledger, np.flatnonzero(settled), _joined(sessions), _joined(claims))


def _joined(parts: list[Array]) -> Array:
    """Like `np.concatenate`, which would copy field by field and drop the padding."""
    return np.concatenate([part.view(np.uint8) for part in parts]).view(parts[0].dtype)


def put_back(table: Table, saved: Snapshot) -> int:
    """Fill an empty table but for its index. Returns how many sessions a lowered cap left no room for.

    Sessions keep their slots, so that later snapshots can be added to the same file.
    """
    core, ledger, old = table.core[0], saved.ledger[0], saved.sessions
    fits = old["slot"] < len(table.sessions)
    used = int(old["slot"][fits].max(initial=0))
    sessions = table.sessions[: used + 1]
    sessions.put(old["slot"][fits], old if fits.all() else old.compress(fits))
    roots = sessions["root"]
    roots[roots > used] = 0
    roots[sessions["state"][roots] == FREE] = 0
    sessions["members"][1:] = np.bincount(roots, minlength=used + 1)[1:]
    # Traffic is not saved, so idle time starts again. What was missed meanwhile is unknown.
    sessions["seen"] = np.maximum(sessions["seen"], ledger["clock"])
    sessions["doubted"][1:], sessions["asked"], sessions["claims"] = 1, 0, 0

    table.core["ledger"] = saved.ledger
    associations = core["ledger"]["associations"]
    held = np.isin(sessions["state"], (LIVE, DELETING))
    held &= sessions["serial"] > associations["reset_at"][sessions["association"]]
    associations["held"] = np.bincount(sessions["association"][held], minlength=ASSOCIATIONS)
    core["held"], core["sessions_used"] = held.sum(), used

    free = np.flatnonzero(sessions["state"] == FREE)[1:]
    if len(free):
        sessions["slot"][free], sessions["next"][free] = free, np.append(free[1:], 0)
        core["oldest_ended"], core["newest_ended"] = free[0], free[-1]
    _put_back_claims(table, saved.claims)
    return int((~fits).sum())


def _put_back_claims(table: Table, old: Array) -> None:
    """Oldest session first, which is the order in which the index chains them."""
    rows = np.flatnonzero((old["session"] < len(table.sessions)) & (old["hash"] != 0))
    age = table.sessions["serial"][old["session"][rows]]
    rows = rows[np.argsort(age, kind="stable")][: len(table.claims) - 1]
    claims, slots = table.claims[1 : len(rows) + 1], np.arange(1, len(rows) + 1, dtype=np.int32)
    old.take(rows, out=claims, mode="clip")
    owners = claims["session"]
    claims["older"] = claims["newer"] = 0
    claims["rules"] = claims["proposed"] = claims["rules"] | claims["proposed"]
    claims["next"] = np.where(np.diff(owners, append=0) == 0, slots + 1, 0)
    first = np.diff(owners, prepend=0) != 0
    table.sessions["claims"][owners[first]] = slots[first]
    table.core["claims_used"] = len(rows)
