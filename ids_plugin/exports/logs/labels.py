"""The labels that public data sets add to logs. A record carries its own as an index into `LABELS`."""

import re

import numpy as np

from ids_plugin.compiled import Array
from ids_plugin.exports.logs.cells import Cells
from ids_plugin.incidents.kinds import BENIGN, KINDS, name_for

LABELS = ("", BENIGN, *KINDS)
DETAILS = ("detailed_label", "detailedlabel")
COLUMNS = ("label", *DETAILS, "tunnel_parents")

_ANOMALY = LABELS.index("anomaly")
# The first that matches decides. Background traffic, and traffic to a labelled host, is of unknown nature.
_WORDS = {
    "": "background|unknown|flow=to-",
    "host_sweep": "horizontal",
    "port_scan": "vertical|port.?scan",
    "brute_force": "brute",
    "anomaly": "malicious|botnet|attack|^1$",
    BENIGN: "benign|normal|^0$",
}


def _number(text: str) -> int:
    if (name := name_for(text)) in LABELS:
        return LABELS.index(name)
    return LABELS.index(next((name for name, words in _WORDS.items() if re.search(words, text.lower())), ""))


def read_labels(cells: Cells, *, in_last_column: bool) -> Array:
    """IoT-23 parts its labels from Zeek's last column by spaces, not tabs."""
    labels = cells.mapped(_number, "tunnel_parents" if in_last_column else "label")
    details = cells.mapped(_number, *DETAILS)
    return np.where((labels == _ANOMALY) & (details > LABELS.index(BENIGN)), details, labels)
