"""The two sorts of model in an ensemble, ready to run: networks and trees."""

import threading

import numpy as np

from ids_plugin.compiled import Array
from ids_plugin.detect.model import Model, check_model
from ids_plugin.detect.program import Step, assemble
from ids_plugin.detect.runtime import guarded, open_session
from ids_plugin.detect.scores import as_rows, trace_row
from ids_plugin.detect.sweep import BLOCK
from ids_plugin.detect.trees import add_up, workspace

INPUT = "sequences"
_BATCH = 96  # rows: enough to share work, and few enough for the processor's cache


class Network:
    """An ONNX graph from scaled sequences to the probability of its family."""

    def __init__(self, onnx: Array) -> None:
        self._session = open_session(onnx)

    def __call__(self, sequences: Array) -> Array:
        scores = np.empty(len(sequences))
        for start in range(0, len(sequences), _BATCH):
            feed = {INPUT: sequences[start : start + _BATCH]}
            scores[start : start + _BATCH] = guarded(self._session.run, None, feed)[0]
        return scores


class Trees:
    """A forest, a boosted model or a logistic regression. Raises ValueError if it is unsafe to run."""

    def __init__(self, model: Model, columns: int, classes: int = 2) -> None:
        check_model(model, columns, classes)
        self._model, self._columns = model, columns
        self._program = assemble([Step(model)])
        self._means = model.means.astype(np.float32)
        self._space = workspace(self._program)
        self._space.chosen[:] = np.arange(BLOCK) * columns
        self._lock = threading.Lock()  # the kernel releases the GIL, and writes to the workspace

    def __call__(self, rows: Array) -> Array:
        """The probability of the second of two classes."""
        second = self.totals(rows)[:, 1]
        return second if self._model.averaged else (1 + np.tanh(second / 2)) / 2

    def totals(self, rows: Array) -> Array:
        """By row and class: a forest's probabilities, or else log-odds."""
        rows, classes = as_rows(rows, self._columns), len(self._model.bias)
        totals = np.empty((len(rows), classes))
        with self._lock:
            for start in range(0, len(rows), BLOCK):
                block = rows[start : start + BLOCK]
                add_up(self._program, 0, block.ravel(), self._space, len(block))
                totals[start : start + BLOCK] = self._space.totals[:classes, : len(block)].T
        return np.asarray(totals / self._program.stages["divisor"])

    def pushes(self, row: Array) -> Array:
        """How far each column moved one row towards the second of two classes."""
        pushes = np.zeros(self._columns)
        trace_row(self._program, 0, self._means, row, pushes)
        return pushes
