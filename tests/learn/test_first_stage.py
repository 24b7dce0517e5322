"""An operator's own classifier, exported by skl2onnx, as the first stage."""

import json

import numpy as np
import pytest
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from ids_plugin.detect.bundle import load_detector
from ids_plugin.errors import UsageError
from ids_plugin.learn.table import read_table
from tests.learn.tables import SMALL, evaluated, made_up, run, saved

ROWS = made_up("unsw-nb15", 600)
NOISY = ROWS["label"].to_numpy() * (np.arange(600) % 2)  # so that it misses many attacks
MATRIX = ROWS[["sttl", "dur"]].to_numpy(np.float32)


def fitted(folder, graph, *options, command="train"):
    (folder / "own.onnx").write_bytes(graph if isinstance(graph, bytes) else graph.SerializeToString())
    data = saved(ROWS, folder / "rows.csv")
    given = ["--data", data, "--first-stage", folder / "own.onnx", "--out", folder / "model"]
    return run(command, "--schema=unsw-nb15", *given, *SMALL, *options)


def assert_first_stage_is(predicted, folder):
    detector = load_detector(folder / "model")
    rows = read_table(folder / "rows.csv", "unsw-nb15").encoded(detector.columns)
    verdicts = detector.judge(rows)
    assert np.array_equal(verdicts.first_stage, predicted)
    assert np.array_equal(detector.scores(rows) > 0.5, verdicts.attack)
    assert detector.explain(rows[0]).votes[0]["learner"] == "ONNX"


@pytest.mark.parametrize("zipmap", [True, False])
@pytest.mark.parametrize("classes", [(0, 1), ("Benign", "Malicious")])
def test_our_experts_recover_what_it_misses(zipmap, classes, tmp_path):
    own = LogisticRegression().fit(MATRIX, np.array(classes)[NOISY])
    fitted(tmp_path, to_onnx(own, MATRIX, options={"zipmap": zipmap}), "--first-stage-columns=sttl, dur")
    (tmp_path / "own.onnx").unlink()
    assert_first_stage_is(own.predict(MATRIX) == classes[1], tmp_path)
    result = evaluated(tmp_path / "model", saved(made_up("unsw-nb15", 400, seed=1), tmp_path / "test.csv"))
    assert result["fn"] < result["first_stage"]["fn"] / 2


def test_a_pipeline_with_named_inputs_and_its_own_encoder(tmp_path):
    frame = ROWS[["dur", "proto"]].astype({"dur": np.float32, "proto": object})
    encode = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["proto"]), ("passthrough", ["dur"])
    )
    own = make_pipeline(encode, LogisticRegression()).fit(frame, ROWS["label"] | (ROWS["proto"] == "udp"))
    fitted(tmp_path, to_onnx(own, frame[:1]), "--detector=ONNX-DT-DT")
    assert_first_stage_is(own.predict(frame), tmp_path)


def test_sweep_puts_it_in_the_weak_filter(tmp_path):
    graph = to_onnx(LogisticRegression().fit(MATRIX, NOISY), MATRIX)
    options = ["--first-stage-columns=sttl,dur", "--learners=DT", "--json"]
    report = json.loads(fitted(tmp_path, graph, *options, command="sweep"))
    assert report["profiles"]["weak-filter"]["detector"] == "ONNX-DT-DT"
    assert evaluated(tmp_path / "model", tmp_path / "rows.csv", "--profile=weak-filter")["f1"] > 0.8


@pytest.mark.parametrize(
    ("labels", "columns", "message"),
    [
        (NOISY, "", "takes 2 columns and is given"),
        (NOISY, "sttl,age", "'age', which is not among"),
        (1 - NOISY, "sttl,dur", "scores benign rows above attacks"),
        (np.array(["good", "bad"])[NOISY], "sttl,dur", "none of its classes"),
        (None, "sttl,dur", "onnxruntime says"),
    ],
)
def test_a_file_that_does_not_fit_is_refused(labels, columns, message, tmp_path):
    graph = b"not onnx" if labels is None else to_onnx(LogisticRegression().fit(MATRIX, labels), MATRIX)
    with pytest.raises(UsageError, match=message):
        fitted(tmp_path, graph, f"--first-stage-columns={columns}")
