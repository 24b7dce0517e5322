"""Someone else's classifier as a first stage: an ONNX graph, run by onnxruntime."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ids_plugin.compiled import Array
from ids_plugin.detect.runtime import guarded, open_session
from ids_plugin.incidents.kinds import BENIGN, name_for

_NUMBERS = {"tensor(float)": "f4", "tensor(double)": "f8", "tensor(int64)": "i8", "tensor(int32)": "i4"}
_TEXT = "tensor(string)"


class Graph(NamedTuple):
    onnx: Array  # the file's bytes
    columns: Array  # the names of a single matrix input's columns; empty for all of the model's


class GraphScorer:
    """Gives the probability of attack. Raises ValueError for a graph that cannot take these columns."""

    def __init__(self, graph: Graph, columns: Sequence[str]) -> None:
        self._session = open_session(graph.onnx)
        inputs, outputs = self._session.get_inputs(), self._session.get_outputs()
        if not (inputs and outputs):
            raise ValueError("it has no input or no output")
        if len(inputs) == 1 and inputs[0].name not in columns:
            self._feeds = {
                inputs[0].name: _matrix_feed(inputs[0], graph.columns.tolist() or columns, columns)
            }
        else:
            self._feeds = {each.name: _column_feed(each, columns) for each in inputs}
        self._one_at_a_time = any(each.shape[:1] == [1] for each in inputs)
        scoring = [each for each in outputs if "float" in each.type or "double" in each.type]
        self._output = (scoring or outputs)[0].name

    def __call__(self, rows: Array) -> Array:
        if not len(rows):
            return np.empty(0)
        if self._one_at_a_time and len(rows) > 1:
            return np.concatenate([self(row[np.newaxis]) for row in rows])
        feeds = {name: feed(rows) for name, feed in self._feeds.items()}
        return _probabilities(guarded(self._session.run, [self._output], feeds)[0], len(rows))


def _matrix_feed(port: Any, wanted: Sequence[str], columns: Sequence[str]) -> Callable[[Array], Array]:
    if missing := [name for name in wanted if name not in columns]:
        raise ValueError(f"it takes {missing[0]!r}, which is not among the model's columns")
    if port.type not in _NUMBERS or len(port.shape) != 2:
        raise ValueError(f"its input {port.name!r} is not a matrix of numbers")
    if isinstance(port.shape[1], int) and port.shape[1] != len(wanted):
        raise ValueError(f"it takes {port.shape[1]} columns and is given {len(wanted)}")
    places = [columns.index(name) for name in wanted]
    return lambda rows: _as_type(rows.take(places, axis=1), port.type)


def _column_feed(port: Any, columns: Sequence[str]) -> Callable[[Array], Array]:
    """An input named after a column. Text is read back from the one-hot columns."""
    shape = (-1, 1) if len(port.shape) == 2 else (-1,)
    if port.type in _NUMBERS and port.name in columns:
        place = columns.index(port.name)
        return lambda rows: _as_type(rows[:, place], port.type).reshape(shape)
    places = [place for place, name in enumerate(columns) if name.startswith(f"{port.name}=")]
    if port.type != _TEXT or not places:
        raise ValueError(f"it takes {port.name!r} as {port.type}, which is not among the model's columns")
    values = np.array(["?", *(columns[place].partition("=")[2] for place in places)], object)
    ranks = np.arange(1, len(values))
    return lambda rows: np.asarray(values[((rows[:, places] > 0) * ranks).max(axis=1)].reshape(shape))


def _as_type(values: Array, tensor: str) -> Array:
    if "int" in tensor:
        limit = 2.0 ** (30 if "32" in tensor else 62)
        values = np.nan_to_num(values).clip(-limit, limit)
    return np.ascontiguousarray(values, _NUMBERS[tensor])


def _is_benign(label: object) -> bool:
    return label in (0, "0") or name_for(str(label)) == BENIGN


def _probabilities(output: Any, count: int) -> Array:
    """From a probability by class name, by class with benign first, of attack alone, or from labels."""
    if isinstance(output, list):
        benign = next(filter(_is_benign, output[0]), None)
        if benign is None:
            raise ValueError("none of its classes is 0, benign or normal")
        return np.array([1 - row[benign] for row in output])
    if output.dtype.kind != "f":
        return np.array([not _is_benign(label) for label in output.reshape(count).tolist()], np.float64)
    table = output.reshape(count, -1).astype(np.float64)
    if ((table < -1e-4) | (table > 1 + 1e-4)).any():
        raise ValueError("its scores are not probabilities")
    scores = table[:, -1] if table.shape[1] <= 2 else 1 - table[:, 0]
    return np.asarray(np.nan_to_num(scores).clip(0, 1))
