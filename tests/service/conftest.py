import os
import shutil

import numpy as np
import pytest

from ids_plugin.detect.manifest import Manifest
from ids_plugin.detect.profile import Profile
from ids_plugin.learn.fit import ModelPool
from training.lab.hosts import linked_hosts


@pytest.fixture
def hosts():
    if os.geteuid():
        pytest.skip("test hosts need root")
    for program in ("ip", "ethtool", "nmap"):
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")
    with linked_hosts() as pair:
        yield pair


@pytest.fixture(scope="session")
def rule_model(tmp_path_factory):
    """Makes a bundle that calls a flow `kind` when one column is above 50."""

    def make(name, column="pair_long_ports", kind="port_scan", schema="probe"):
        rows = np.float32(np.arange(400) % 100).reshape(-1, 1)
        manifest = Manifest(
            name, schema, (column,), {"balanced": Profile("DT"), "quiet": Profile("DT-DT-DT")}
        )
        folder = tmp_path_factory.mktemp("model") / name
        ModelPool(rows, np.where(rows[:, 0] > 50, kind, "benign")).bundle(manifest).save(folder)
        return folder

    return make
