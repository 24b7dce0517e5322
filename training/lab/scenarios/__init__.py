"""Every scenario of the lab."""

from training.lab.scenarios.attacks import ATTACKS
from training.lab.scenarios.benign import BENIGN

SCENARIOS = (*ATTACKS, *BENIGN)
