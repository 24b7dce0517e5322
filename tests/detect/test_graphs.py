"""Bundles whose first stage is a forged ONNX graph."""

import os
import subprocess
import sys

import numpy as np
import pytest

from ids_plugin.detect import runtime
from ids_plugin.detect.bundle import amend_bundle, load_detector
from ids_plugin.detect.graph import Graph
from ids_plugin.detect.profile import ONNX, Member, Profile
from ids_plugin.learn.fit import ModelPool
from tests.detect import graphs
from tests.detect.samples import COLUMNS, LABELS, ROWS, SMALL, manifest
from tests.detect.test_bundle import refusal


def as_graph(model):
    return Graph(np.frombuffer(model.SerializeToString(), np.uint8), np.array([], str))


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    pool, folder = ModelPool(ROWS, LABELS, recipe=SMALL), tmp_path_factory.mktemp("sound")
    pool.adopt(as_graph(graphs.tree()), COLUMNS)
    pool.bundle(manifest({"balanced": Profile("ONNX")})).save(folder)
    assert np.array_equal(load_detector(folder).judge(ROWS).attack, ROWS[:, 0] > 0)
    return folder


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        pytest.param(graphs.tree(nodes_falsenodeids=[2, 0, 0, 0, 0]), "onnxruntime", id="looping tree"),
        pytest.param(graphs.tree(nodes_truenodeids=[1, 0, 2, 0, 0]), "onnxruntime", id="its own child"),
        pytest.param(graphs.tree(nodes_falsenodeids=[2, 0, 99, 0, 0]), "onnxruntime", id="wild child"),
        pytest.param(graphs.tree(nodes_featureids=[0, 0, 1 << 28, 0, 0]), "onnxruntime", id="wild column"),
        pytest.param(graphs.tree(nodes_featureids=[0, 0, -1 << 28, 0, 0]), "onnxruntime", id="negative"),
        pytest.param(graphs.tree(target_ids=[0, 0, 1 << 28]), "onnxruntime", id="wild output"),
        pytest.param(graphs.wild_gather(), "onnxruntime", id="wild gather"),
        pytest.param(graphs.without_output(), "no output", id="no output"),
        pytest.param(graphs.endless_loop(), "had not ended", id="endless loop"),
        pytest.param(graphs.with_weights_in("weights"), "another file", id="external data"),
        pytest.param(graphs.with_weights_in("../weights"), "another file", id="outside the folder"),
    ],
)
def test_it_is_refused_at_load(sound, tmp_path, monkeypatch, model, cause):
    monkeypatch.setattr(runtime, "MAX_SECONDS", 0.2)
    monkeypatch.setattr(runtime, "MAX_SECONDS_A_ROW", 0)
    amend_bundle(sound, tmp_path, {Member("G", ONNX).name: as_graph(model)._asdict()}, {}, {})
    assert cause in refusal(tmp_path)


def test_a_refusal_prints_nothing_among_the_alerts(capfd):
    content = graphs.linear().SerializeToString().replace(b"MatMul", b"Mat\x88ul")
    with pytest.raises(ValueError):
        runtime.open_session(np.frombuffer(content, np.uint8))
    assert capfd.readouterr().out == ""


def test_onnxruntime_starts_no_telemetry(sound, tmp_path):
    """It would store an id for the machine, and a queue of events, in the user's cache."""
    program = (
        "import sys; from ids_plugin.detect.bundle import load_detector; import numba, os, platformdirs\n"
        "numba.config.CACHE_DIR = numba.config.CACHE_DIR or platformdirs.user_cache_dir('ids-plugin')\n"
        "os.environ.update(HOME=sys.argv[2], XDG_CACHE_HOME=sys.argv[2]); load_detector(sys.argv[1])"
    )
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("ORT_", "CI"))}
    subprocess.run([sys.executable, "-c", program, sound, tmp_path], env=environment, check=True)
    assert not list(tmp_path.iterdir())
