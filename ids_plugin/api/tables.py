"""DataFrames: verdicts on rows of features, and incidents as rows."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from ids_plugin.api.session import Event
from ids_plugin.compiled import Array
from ids_plugin.detect.bundle import load_detector
from ids_plugin.detect.detector import Detector
from ids_plugin.errors import IdsError
from ids_plugin.features.encoding import Encoder, source_column
from ids_plugin.incidents.kinds import BENIGN
from ids_plugin.learn.datasets import DATASETS
from ids_plugin.learn.sheet import plain
from ids_plugin.report.events import gather

_TIME = "datetime64[us, UTC]"
_INCIDENT_COLUMNS = {
    **{"id": "str", "kind": "str", "severity": "int64", "start": _TIME, "end": _TIME, "state": "str"},
    **{"src_ip": "str", "dest_ip": "str", "dest_port": "int64", "proto": "str", "source_role": "str"},
    **dict.fromkeys(["flows", "packets", "bytes", "sources", "targets", "ports"], "int64"),
    **{"reason": "str", "host": "str"},
}
_SUBSCRIBER_COLUMNS = {"ue_ip": "string", "teid": "Int64", "supi": "string", "dnn": "string"}


def incident_table(alerts: Iterable[Event]) -> pd.DataFrame:
    """The latest state of each incident among EVE events, in order of their start."""
    findings = gather(alerts)
    if findings.faulty:
        raise IdsError(f"an alert's {next(iter(findings.faulty))} is not valid; give alerts unchanged")
    rows = [
        [*(getattr(each, name) for name in _INCIDENT_COLUMNS), *map(each.subscriber.get, _SUBSCRIBER_COLUMNS)]
        for each in sorted(findings.incidents, key=lambda each: each.start)
    ]
    columns = _INCIDENT_COLUMNS | _SUBSCRIBER_COLUMNS
    return pd.DataFrame(rows, columns=list(columns), dtype=object).astype(columns)


def judge_rows(rows: pd.DataFrame, *, model: str | Path = "probe", profile: str = "balanced") -> pd.DataFrame:
    """A verdict on each row, under the same index: `attack`, `kind`, and what the `first_stage` said.

    Columns are found by name, in any order and letter case. Those that the model does not use are ignored.
    """
    detector = load_detector(model, profile)
    attack, first_stage, kind = detector.judge(_encoded(rows, detector))
    kinds = pd.Categorical.from_codes(
        np.where(attack, kind.astype(int) + 1, 0), pd.Index([BENIGN, *detector.kinds])
    )
    return pd.DataFrame({"attack": attack, "kind": kinds, "first_stage": first_stage}, index=rows.index)


def _encoded(rows: pd.DataFrame, detector: Detector) -> Array:
    dataset = DATASETS.get(detector.schema)
    names = list(dict.fromkeys(map(source_column, detector.columns)))
    columns = _find_columns(rows, names, dataset.aliases if dataset else {}, detector)
    blanks = dataset.blanks if dataset else {}
    values, categories = np.empty((len(rows), len(names)), np.float32), {}
    for place, (name, column) in enumerate(zip(names, columns, strict=True)):
        if name in detector.columns:
            numbers = _numbers(column)
            with np.errstate(over="ignore"):
                values[:, place] = (
                    np.where(np.isnan(numbers), 0, numbers) if blanks.get(name) == 0 else numbers
                )
        else:
            known = [each.partition("=")[2] for each in detector.columns if source_column(each) == name]
            spelling = {value.lower(): value for value in known} | {"": str(blanks.get(name, ""))}
            values[:, place], seen = pd.factorize(column.astype("string").fillna(""))
            categories[name] = [spelling.get(value.strip().strip("'").lower(), "") for value in seen]
    return Encoder(detector.columns, names, categories)(values)


def _find_columns(
    rows: pd.DataFrame, names: list[str], aliases: Mapping[str, str], detector: Detector
) -> list["pd.Series[float]"]:
    spelt = [plain(aliases.get(key := plain(str(label)), key)) for label in rows.columns]
    places = {
        name: [at for at, label in enumerate(rows.columns) if label == name]
        or [at for at, key in enumerate(spelt) if key == plain(name)]
        for name in names
    }
    if missing := [name for name in names if not places[name]]:
        more = f" and {len(missing) - 5} more" * (len(missing) > 5)
        raise IdsError(
            f"model {detector.model!r} needs the columns {', '.join(missing[:5])}{more}; give rows of the "
            f"{detector.schema} schema, as read_features does, or use NFStreamJudge for NFStream's flows"
        )
    if twice := [name for name in names if len(places[name]) > 1]:
        raise IdsError(f"several columns could be {twice[0]}; drop all but one")
    return [rows.iloc[:, places[name][0]] for name in names]


def _numbers(column: "pd.Series[float]") -> Array:
    if not pd.api.types.is_numeric_dtype(column):
        text = column.astype("string").str.strip().fillna("")
        column = pd.to_numeric(text, errors="coerce")
        if len(bad := text[column.isna() & (text != "")]):
            raise IdsError(
                f"{column.name} is {bad.iloc[0]!r:.40} in row {bad.index[0]}, which is not a number; "
                "correct it, or leave it blank"
            )
    return column.to_numpy(np.float64, na_value=np.nan)
