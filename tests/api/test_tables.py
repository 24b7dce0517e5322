import numpy as np
import pandas as pd
import pytest

from ids_plugin import IdsError, find_incidents, incident_table, judge_rows
from ids_plugin.detect.manifest import Manifest
from ids_plugin.detect.profile import Profile
from ids_plugin.learn.fit import ModelPool
from ids_plugin.learn.table import read_table
from tests.report.scene import alert, write_scene


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Calls UDP of more than 50 bytes a flood."""
    size, udp = np.arange(400) % 100, np.arange(400) // 200
    labels = np.where((size > 50) & (udp == 1), "udp_flood", "benign")
    manifest = Manifest("m", "unsw-nb15", ("smean", "proto=tcp", "proto=udp"), {"balanced": Profile("DT")})
    folder = tmp_path_factory.mktemp("model") / "m"
    ModelPool(np.column_stack([size, 1 - udp, udp]), labels).bundle(manifest).save(folder)
    return folder


def test_columns_and_values_are_found_however_they_are_spelt(model):
    rows = pd.DataFrame({" Proto": ["UDP ", "tcp", "udp", None], "x": 0, "smeansz": ["90", "90", " 9", ""]})
    verdicts = judge_rows(rows.set_axis(list("abcd")), model=model)
    assert verdicts.kind.to_dict() == {"a": "udp_flood", "b": "benign", "c": "benign", "d": "benign"}
    assert judge_rows(rows[:0], model=model).empty


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"proto": ["udp"]}, "needs the columns smean"),
        ({"proto": ["udp"], "smean": ["9,5"]}, "smean is '9,5' in row 0"),
        ({"proto": ["udp"], "SMEAN": [1], "Smean": [99]}, "several columns"),
    ],
)
def test_nothing_is_made_up(model, columns, message):
    with pytest.raises(IdsError, match=message):
        judge_rows(pd.DataFrame(columns), model=model)


def test_a_dataset_read_by_pandas_is_judged_as_evaluate_judges_it(shared_data, tmp_path):
    path = shared_data / "datasets/5g-nidd/5g-nidd-sample.csv.xz"
    table = read_table(path, "5g-nidd")
    columns = table.model_columns()
    manifest = Manifest("m", "5g-nidd", columns, {"balanced": Profile("DT-DT-DT")})
    bundle = ModelPool(table.encoded(columns)[::9], table.kinds[::9]).bundle(manifest)
    bundle.save(tmp_path / "m")
    expected = bundle.detector().judge(table.encoded(columns)).attack
    assert np.array_equal(judge_rows(pd.read_csv(path), model=tmp_path / "m").attack, expected)


def test_a_table_has_the_same_columns_with_and_without_incidents():
    table = incident_table([alert(3, ids={"sequence": 1, "state": "open"}), alert(3)])
    assert table[["state", "teid", "supi"]].to_numpy().tolist() == [["close", 4, "anon-3"]]
    assert incident_table([]).dtypes.equals(table.dtypes)


def test_trouble_with_a_capture_or_a_setting_is_not_hidden(tmp_path):
    write_scene(path := tmp_path / "scene.pcap", kinds=["port_scan"])
    path.write_bytes(path.read_bytes()[:-7])
    with pytest.warns(UserWarning, match="scene.pcap"):
        assert find_incidents([path]).kind.tolist() == ["port_scan"]
    with pytest.raises(IdsError, match="absent"):
        find_incidents([path, tmp_path / "absent"])
    with pytest.raises(IdsError, match="profle"):
        find_incidents(path, profle="quiet")
    with pytest.raises(IdsError, match="empty"):
        find_incidents(tmp_path.glob("*.none"))
