"""Labelled rows under a schema's own column names, and their encoding for a model."""

import logging
import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ids_plugin.compiled import Array
from ids_plugin.errors import IdsError, UsageError
from ids_plugin.features.encoding import OTHER, Encoder, one_hot, source_column
from ids_plugin.incidents.kinds import BENIGN, KINDS, name_for
from ids_plugin.learn.datasets import DATASETS, FAMILIES, Dataset
from ids_plugin.learn.sheet import plain, read_sheet

MAX_VALUES = 255
"""Of one category. Rarer ones count as unseen."""
_log = logging.getLogger(__name__)
_UNNAMED = "anomaly"
_VERDICTS = dict.fromkeys(["0", "false", "no", "benign", "normal"], "0")
_VERDICTS |= dict.fromkeys(["1", "true", "yes", "malicious", "attack", "anomaly"], "1")


@dataclass(frozen=True)
class Table:
    features: pd.DataFrame
    """Numbers are float32, and NaN where blank. Categories are text, and empty where blank."""
    types: Array
    """`BENIGN`, or the attack as its source names it: neptune, Exploits, SYNScan."""
    origins: Array
    """Where a capture's row came from. Empty for a dataset's."""
    weights: Array | None = None
    """How much each row counts in fitting and choosing. Set them after joining tables."""

    @property
    def attack(self) -> Array:
        return np.asarray(self.types != BENIGN)

    @property
    def families(self) -> Array:
        """NSL-KDD's DoS, Probe, R2L and U2R. Any other type is its own family."""
        return _mapped(self.types, lambda name: FAMILIES.get(name, name))

    @property
    def kinds(self) -> Array:
        """What an alert would call each row: its type's kind, or failing that its family's."""
        return _mapped(
            self.types, lambda name: name_for(name if name_for(name) in KINDS else FAMILIES.get(name, name))
        )

    def where(self, which: Array | slice) -> "Table":
        weights = None if self.weights is None else self.weights[which]
        return Table(self.features.iloc[which], self.types[which], self.origins[which], weights)

    def narrowed(self, names: Sequence[str], source: object) -> "Table":
        if missing := [name for name in names if name not in self.features]:
            raise IdsError(
                f"{source} lacks the column{'s' * (len(missing) > 1)} {', '.join(missing)}; "
                "give the dataset's file with all its columns"
            )
        return replace(self, features=self.features[list(names)])

    def model_columns(self) -> tuple[str, ...]:
        """Fit the encoding: the numbers, then a column for each value that these rows hold."""
        columns = [name for name in self.features if name not in self._categories]
        for name in self._categories:
            counts = self.features[name].astype(str).value_counts().sort_index()
            values = sorted(counts.drop(["", OTHER], errors="ignore").nlargest(MAX_VALUES).index)
            # A column for other values that no training row lights would teach a model nothing.
            columns += one_hot(name, values)[: None if len(values) < len(counts) else -1]
        return tuple(map(str, columns))

    def encoded(self, columns: Sequence[str]) -> Array:
        names = list(dict.fromkeys(map(source_column, columns)))
        values, categories = np.empty((len(self.types), len(names)), np.float32), {}
        for place, name in enumerate(names):
            if name in self._categories:
                values[:, place], seen = pd.factorize(self.features[name])
                categories[name] = seen.tolist()
            else:
                values[:, place] = self.features[name]
        return Encoder(columns, names, categories)(values)

    @property
    def _categories(self) -> list[str]:
        return [str(name) for name, dtype in self.features.dtypes.items() if dtype != np.float32]


def joined(tables: Sequence[Table]) -> Table:
    if len(tables) == 1:
        return tables[0]
    types, origins = (
        np.concatenate([getattr(each, name) for each in tables]) for name in ("types", "origins")
    )
    return Table(pd.concat([each.features for each in tables], ignore_index=True), types, origins)


def read_table(path: Path, schema: str) -> Table:
    """A dataset's file, with whichever of its feature columns the file has."""
    dataset = DATASETS.get(schema)
    sheet = read_sheet(path, dataset.layout) if dataset else None
    if dataset is None or sheet is None:
        if other := next(
            (name for name in DATASETS if read_sheet(path, DATASETS[name].layout) is not None), None
        ):
            raise UsageError(
                f"{path} holds {other} rows, not {schema} ones; use a schema or model of {other}"
            )
        expected = f"a file of {dataset.title}, or " if dataset else ""
        raise IdsError(
            f"{path} is not data for {schema}; give {expected}a manifest with the columns file and kind"
        )
    types = _types(sheet, dataset, path)
    texts = sheet[[name for name in dataset.categories if name in sheet]]
    if texts.shape[1] > 1 and (hollow := texts.eq("").all(axis=1)).any():
        raise IdsError(f"{path}, line {hollow.idxmax()}: no protocol or state, so not a flow; remove the row")
    features = sheet[[name for name in dataset.features(leaking=True) if name in sheet]].copy()
    for name in set(dataset.categories) & set(features):
        case = str.upper if name == dataset.in_capitals else str.lower
        spelled = _mapped(features[name], _speller(dataset, case, str(dataset.blanks.get(name, ""))))
        features[name] = pd.Categorical(spelled)
    features = features.fillna({name: blank for name, blank in dataset.blanks.items() if blank == 0})
    if "rate" not in features and {"dur", "spkts", "dpkts"} <= set(features):
        # UNSW-NB15's raw records leave it out. This is how Argus works it out.
        gaps, seconds = features["spkts"] + features["dpkts"] - 1, features["dur"]
        features["rate"] = (gaps / seconds).where(seconds > 0, 0).astype(np.float32)
    return Table(features, types, np.full(len(types), ""))


def relabel_floods(table: Table) -> Table:
    """5G-NIDD labels much of its UDP flood Benign. Call every unanswered 42-byte UDP flow UDPFlood."""
    rows = table.narrowed(["Proto", "sMeanPktSz", "DstPkts"], "the data to relabel").features
    flood = (rows["Proto"] == "udp") & (rows["sMeanPktSz"] == 42) & (rows["DstPkts"] == 0)
    return replace(table, types=np.where(flood & ~table.attack, "UDPFlood", table.types))


def _mapped(texts: Any, function: Callable[[str], str]) -> Array:
    codes, distinct = pd.factorize(texts)
    return np.asarray(np.array([function(str(text)) for text in distinct], str)[codes])


def _speller(dataset: Dataset, case: Callable[[str], str], blank: str) -> Callable[[str], str]:
    """Gives a value the spelling of the official files."""
    known = {word.lower(): word for word in dataset.spellings.split() if word not in FAMILIES}

    def spell(text: str) -> str:
        bare = unicodedata.normalize("NFKC", text).strip("'.")
        return known.get(bare.lower(), case(bare)) or blank

    return spell


def _types(sheet: pd.DataFrame, dataset: Dataset, path: Path) -> Array:
    def refuse(bad: Array, column: str) -> None:
        if bad.any():
            cell = sheet[column].iloc[int(bad.argmax())][:40]
            raise IdsError(
                f"{path}, line {sheet.index[bad][0]}: {column} is {cell!r}, which is not a label; "
                "complete the row or remove it"
            )

    known = {plain(word): word for word in dataset.spellings.split()} | {"backdoors": "Backdoor"}
    known |= {"normal": BENIGN, "benign": BENIGN, "0": BENIGN, "1": _UNNAMED}
    has_label = dataset.label_column in sheet.columns
    if dataset.type_column not in sheet and not has_label:
        raise IdsError(
            f"{path} lacks the column {dataset.label_column or dataset.type_column}; give labelled rows"
        )
    named = sheet.get(dataset.type_column, np.full(len(sheet), ""))
    types = _mapped(named, lambda text: known.get(plain(text), text.lower()))
    if not (dataset.label_column and has_label):
        refuse((types == "") | np.char.isdigit(types), dataset.type_column)
        if unknown := sorted(set(np.unique(types).tolist()) - {*known.values(), _UNNAMED}):
            _log.warning("%s: these labels are new, and count as attacks: %.200s", path, unknown)
        return types
    verdicts = _mapped(sheet[dataset.label_column], _verdict)
    refuse(verdicts == "", dataset.label_column)
    return np.where(verdicts == "0", BENIGN, np.where(np.isin(types, ["", BENIGN]), _UNNAMED, types))


def _verdict(label: str) -> str:
    return _VERDICTS.get(re.sub(r"[.,]0*$", "", label.lower()), "")
