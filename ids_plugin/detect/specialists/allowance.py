"""A cap on the share of rows that reach the networks, so that no traffic can make the ensemble slow."""

import threading

import numpy as np

from ids_plugin.compiled import Array


class Allowance(threading.local):
    """Each row earns `share` of a turn, and up to `reserve` turns are saved. Each thread has its own."""

    def __init__(self, share: float, reserve: float) -> None:
        self._share, self._reserve, self._turns = max(share, 0), max(reserve, 0), max(reserve, 0)

    def granted(self, doubts: Array, least: float) -> Array:
        """The places of the rows whose doubt reaches `least`. If turns run out, of the most doubtful."""
        asking = np.flatnonzero(doubts >= least)
        turns = self._turns + self._share * len(doubts)
        if len(asking) > turns:
            asking = asking[np.argsort(-doubts[asking], kind="stable")[: int(turns)]]
        self._turns = min(turns - len(asking), self._reserve)
        return asking
