"""Argus made 5G-NIDD and UNSW-NB15, so it says what their columns should hold."""

import shutil

import pytest

from ids_plugin.features.datasets.declaration import EXACT
from ids_plugin.learn.captures import read_captures
from ids_plugin.learn.datasets import DATASETS
from training.datasets.oracle import FIELDS, agreement, comparable

pytestmark = pytest.mark.skipif(
    not (shutil.which("argus") and shutil.which("ra")), reason="argus-server or argus-client is not installed"
)


@pytest.mark.parametrize("name", FIELDS)
def test_every_exact_column_matches_in_98_percent_of_flows(shared_data, name):
    captures = list(filter(comparable, read_captures(shared_data / "captures" / "manifest.csv")))
    shares = agreement(captures, name)
    print(shares.to_string(float_format="{:.1%}".format))
    exact = {column.name for column in DATASETS[name].declaration if column.status == EXACT}
    exact -= {"is_sm_ips_ports"}  # It follows from the key, and Argus has no such field.
    assert shares.attrs["benign"] > 10_000
    assert shares.loc[sorted(exact), "all"].min() >= 0.98
    assert shares["benign"].min() >= 0.94
