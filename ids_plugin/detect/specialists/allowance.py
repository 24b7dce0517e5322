"""A cap on the share of rows that reach the networks, so that no traffic can make the ensemble slow."""

import numpy as np

from ids_plugin.compiled import Array


class Allowance:
    """Each row earns `share` of a turn, and up to `reserve` turns are saved."""

    def __init__(self, share: float, reserve: float) -> None:
        self._share, self._reserve, self._turns = max(share, 0), max(reserve, 0), max(reserve, 0)

    def granted(self, urgent: Array, minor: Array, least: float) -> Array:
        """The places of rows with a doubt that reaches `least`. If turns run out, of the most doubtful.

        Minor doubts come second, and leave half the reserve to later rows.
        """
        self._turns += self._share * len(urgent)
        first = self._spend(urgent, least, 0)
        second = self._spend(np.where(urgent < least, minor, -1), least, self._reserve / 2)
        self._turns = min(self._turns, self._reserve)
        return np.concatenate([first, second])

    def _spend(self, doubts: Array, least: float, kept: float) -> Array:
        asking, turns = np.flatnonzero(doubts >= least), max(self._turns - kept, 0)
        if len(asking) > turns:
            asking = asking[np.argsort(-doubts[asking], kind="stable")[: int(turns)]]
        self._turns -= len(asking)
        return asking
