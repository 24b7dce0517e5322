"""The figures of "Heterogeneous Conditional Counter-Inspection", and which detectors each table shows."""

from collections.abc import Mapping
from typing import NamedTuple

from ids_plugin.learn.metrics import Metrics, from_counts


class Cost(NamedTuple):
    """Microseconds a row, and the size of the seven models."""

    first_stage: float
    pipeline: float
    megabytes: float


class Figures(NamedTuple):
    """The paper's, or those of one run of ours."""

    title: str
    scores: Mapping[str, Metrics]
    costs: Mapping[str, Cost]


class Published(NamedTuple):
    figures: Figures
    rows: int
    """Of the official data, for training and testing together."""
    profiles: str
    """Table 4."""
    weak_filters: str
    """Tables 5 and A3."""
    representatives: str
    """Table 6."""
    hybrids: str
    """Table A2."""


EXPERT_SWAPS = "DT-DT-DT DT-RF-RF DT-ET-ET DT-HGB-HGB"
SUBSTITUTIONS = "DT-DT-DT RF-DT-DT ET-DT-DT HGB-DT-DT RF-RF-RF ET-ET-ET HGB-HGB-HGB"


def _scores(attacks: int, benign: int, errors: Mapping[str, tuple[int, int, float]]) -> dict[str, Metrics]:
    """From false positives, false negatives and F1 as printed. The other scores follow from the counts."""
    return {
        detector: from_counts(attacks - fn, fp, benign - fp, fn)._replace(f1=f1)
        for detector, (fp, fn, f1) in errors.items()
    }


_NIDD_ERRORS = {
    "DT": (48, 51, 0.999665),
    "RF": (47, 49, 0.999675),
    "ET": (48, 52, 0.999661),
    "HGB": (3, 54, 0.999807),
    "LR": (795, 571, 0.994410),  # as printed, though these counts give 0.995377
    "DT-DT-DT": (30, 27, 0.999807),
    "RF-DT-DT": (30, 29, 0.999800),
    "ET-DT-DT": (30, 28, 0.999804),
    "HGB-DT-DT": (58, 25, 0.999719),
    "RF-RF-RF": (28, 28, 0.999810),
    "ET-ET-ET": (45, 33, 0.999736),
    "HGB-HGB-HGB": (109, 11, 0.999594),
    "DT-RF-RF": (28, 26, 0.999817),
    "DT-ET-ET": (47, 32, 0.999732),  # counts worked back from table 3's percentages
    "DT-HGB-HGB": (64, 14, 0.999736),
    "DT-RF-HGB": (13, 30, 0.999854),
    "DT-HGB-RF": (79, 10, 0.999699),
    "DT-DT-HGB": (15, 31, 0.999844),
    "RF-RF-HGB": (13, 32, 0.999848),
    "HGB-HGB-RF": (109, 8, 0.999604),
    "LR-DT-DT": (59, 25, 0.999716),
    "LR-RF-RF": (57, 24, 0.999726),
    "LR-HGB-HGB": (106, 10, 0.999607),
}
_NIDD_COSTS = {
    "DT": Cost(0.4, 2.4, 0.20),
    "RF": Cost(10.2, 34.0, 50.14),
    "ET": Cost(13.6, 55.4, 435.63),
    "HGB": Cost(9.7, 39.5, 2.83),
    "LR": Cost(1.0, 5.8, 0.04),
}
NIDD = Published(
    Figures("paper", _scores(147_631, 95_547, _NIDD_ERRORS), _NIDD_COSTS),
    rows=1_215_890,
    profiles="DT-DT-DT DT-RF-HGB DT-HGB-RF DT-DT-HGB",
    weak_filters="LR LR-DT-DT LR-RF-RF LR-HGB-HGB",
    representatives="DT-DT-DT DT-RF-HGB DT-HGB-RF DT-DT-HGB",
    hybrids="DT-RF-HGB DT-HGB-RF DT-DT-HGB DT-RF-RF RF-RF-HGB HGB-HGB-RF",
)

_UNSW_ERRORS = {
    "DT": (2074, 16_904, 0.915221),
    # Table A1 gives RF 15,498 misses in one row and 16,548 in another. Only the first fits its F1.
    "RF": (1287, 15_498, 0.925224),
    "ET": (1239, 16_192, 0.922088),
    "HGB": (785, 16_657, 0.920149),  # as printed, though these counts give 0.921718
    "LR": (1897, 19_629, 0.902575),
    "DT-DT-DT": (1515, 16_688, 0.918558),
    "RF-DT-DT": (1432, 16_023, 0.922108),
    "ET-DT-DT": (1417, 16_049, 0.922044),
    "HGB-DT-DT": (1475, 16_245, 0.920862),
    "RF-RF-RF": (2180, 14_625, 0.925719),
    "ET-ET-ET": (2305, 15_430, 0.921372),
    "HGB-HGB-HGB": (1660, 15_697, 0.922736),
    "DT-RF-RF": (2098, 14_394, 0.927151),
    "DT-ET-ET": (2120, 15_856, 0.920116),  # these two rows' counts are worked back from table 3's percentages
    "DT-HGB-HGB": (1556, 16_025, 0.921549),
    "HGB-RF-RF": (2356, 13_893, 0.928464),
    "DT-RF-HGB": (2218, 14_338, 0.926925),
    "DT-HGB-RF": (1436, 16_089, 0.921774),
    "DT-DT-HGB": (1241, 18_322, 0.911720),
    "HGB-HGB-RF": (1524, 16_387, 0.919976),
    "LR-DT-DT": (1530, 16_761, 0.918143),
    "LR-RF-DT": (2415, 12_653, 0.934041),
}
_UNSW_COSTS = {
    "DT": Cost(1.4, 5.7, 1.19),
    "RF": Cost(17.4, 73.3, 383.01),
    "ET": Cost(23.4, 97.8, 1102.31),
    "HGB": Cost(12.2, 49.7, 2.77),
    "LR": Cost(4.0, 17.1, 0.06),
}
UNSW_TRAINING_ROWS = 82_332
UNSW_BEST = "LR-RF-DT"
UNSW = Published(
    Figures("paper", _scores(119_341, 56_000, _UNSW_ERRORS), _UNSW_COSTS),
    rows=UNSW_TRAINING_ROWS + 175_341,
    profiles="DT-DT-DT HGB-RF-RF DT-RF-RF DT-DT-HGB",
    weak_filters="LR LR-DT-DT LR-RF-DT",
    representatives="DT-DT-DT HGB-RF-RF DT-RF-RF LR-RF-DT",
    hybrids="HGB-RF-RF DT-RF-RF DT-RF-HGB DT-HGB-RF DT-DT-HGB HGB-HGB-RF",
)
