"""Verdicts remembered, so that a repeated row is judged once."""

import threading
from collections.abc import Callable

import numpy as np

from ids_plugin.compiled import Array, kernel
from ids_plugin.detect.cascade import Cache, empty_cache, look_up
from ids_plugin.detect.detector import Verdicts

_BATCH = 8192  # no more rows than the cache lets wait


class Remembering:
    """Threads take turns, so `judge` may keep a state too."""

    def __init__(self, judge: Callable[[Array], Verdicts], columns: int) -> None:
        self._judge, self._cache, self._turn = judge, empty_cache(columns), threading.Lock()

    def __call__(self, rows: Array) -> Verdicts:
        """`rows` come from `as_rows`."""
        codes = np.empty(len(rows), np.int32)
        with self._turn:
            try:
                for start in range(0, len(rows), _BATCH):
                    self._fill(rows[start : start + _BATCH], codes[start : start + _BATCH])
            except BaseException:
                self._cache.slots[:] = 0  # some wait for a verdict that will never come
                raise
        return Verdicts(codes & 1 > 0, codes & 2 > 0, (codes >> 2).astype(np.uint8))

    def _fill(self, rows: Array, codes: Array) -> None:
        missed = self._cache.pending[: _count_misses(self._cache, rows.ravel(), codes)]
        if len(missed):
            attack, first_stage, kind = self._judge(rows[missed["row"]])
            codes[missed["row"]] = fresh = attack + 2 * first_stage + 4 * kind.astype(np.int32)
            # Of several rows that took one slot in turn, the last holds it.
            holding = self._cache.slots["code"][missed["slot"]] == ~missed["row"].astype(np.int32)
            self._cache.slots["code"][missed["slot"][holding]] = fresh[holding]
            waiting = codes < 0
            codes[waiting] = codes[~codes[waiting]]


@kernel
def _count_misses(cache: Cache, cells: Array, codes: Array) -> int:
    return look_up(cache, cells, codes, np.int64(0))[1]  # type: ignore[arg-type]
