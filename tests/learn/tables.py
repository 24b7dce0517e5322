"""Made-up rows in the three datasets' formats, and the commands that read them."""

import json

import numpy as np
import pandas as pd
from click.testing import CliRunner

from ids_plugin.cli import cli
from ids_plugin.learn.datasets import DATASETS

SMALL = [f"--set={each}" for each in ("RF.n_estimators=5", "ET.n_estimators=5", "HGB.max_iter=15")]
SMALL += ["--set=HGB.learning_rate=0.3", "--set=RF.n_jobs=1", "--set=ET.n_jobs=1"]

_TYPES = {
    "5g-nidd": ["Benign", "SYNScan", "UDPFlood"],
    "unsw-nb15": ["Normal", "Reconnaissance", "Exploits"],
    "nsl-kdd": ["normal", "satan", "neptune"],
}
_CATEGORIES = {
    "5g-nidd": {
        "Proto": "tcp udp",
        "sDSb": "cs0 ef",
        "dDSb": "cs0",
        "Cause": "Start Status",
        "State": "REQ CON",
    },
    "unsw-nb15": {"proto": "tcp udp ospf", "service": "- http", "state": "FIN INT no"},
    "nsl-kdd": {"protocol_type": "tcp udp", "service": "http X11 IRC", "flag": "SF S0"},
}
SIGNAL = {"5g-nidd": "Dur", "unsw-nb15": "dur", "nsl-kdd": "duration"}


def made_up(schema, count=60, seed=0):
    """Attacks last longer, with some overlap. Columns are in the official order."""
    random, dataset = np.random.default_rng(seed), DATASETS[schema]
    names = [column.name for column in dataset.declaration]
    rows = pd.DataFrame(random.integers(0, 4, (count, len(names))), columns=names)
    for name, values in _CATEGORIES[schema].items():
        rows[name] = random.choice(values.split(), count)
    kind = random.choice(3, count, p=[0.5, 0.25, 0.25])
    rows[SIGNAL[schema]] = (5 + 3 * kind + random.normal(size=count)).round(3)
    rows[dataset.type_column] = np.array(_TYPES[schema])[kind]
    if dataset.label_column:
        rows[dataset.label_column] = np.where(
            kind, *(["Malicious", "Benign"] if schema == "5g-nidd" else [1, 0])
        )
    return rows


def saved(rows, path, **options):
    rows.to_csv(path, index=False, **options)
    return path


def run(*arguments):
    """The command's stdout. The product's own errors are raised."""
    result = CliRunner().invoke(cli, [*map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def evaluated(model, data, *more):
    return json.loads(run("evaluate", "--model", model, "--data", data, "--json", *more))
