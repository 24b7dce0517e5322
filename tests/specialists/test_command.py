import itertools
import json
import lzma
from collections import Counter

import pytest
from click.testing import CliRunner

from ids_plugin.cli import cli
from ids_plugin.detect.bundle import load_detector
from ids_plugin.errors import UsageError
from ids_plugin.learn.datasets import family_of
from ids_plugin.learn.table import read_table
from ids_plugin.pipeline import schema_for


def test_train_and_evaluate_take_the_specialists(shared_data, tmp_path):
    with lzma.open(shared_data / "datasets/nsl-kdd/KDDTrain+.txt.xz", "rt") as file:
        (data := tmp_path / "rows.txt").write_text("".join(itertools.islice(file, 600)))
    settings = ["epochs=2", "gate_rows=100", "networks.DoS=u2r", "networks.Probe=r2l"]
    train = f"train --schema nsl-kdd --data {data} --detector Specialists --out {tmp_path}/m --set "
    assert CliRunner().invoke(cli, train + " --set ".join(settings), catch_exceptions=False).exit_code == 0
    scores = json.loads(CliRunner().invoke(cli, f"evaluate --model {tmp_path}/m --data {data} --json").stdout)
    assert scores["roc_auc"] > 0.9
    assert scores["confusion"]["DoS"]["DoS"] > 100


def test_on_packets_the_full_model_names_the_live_one():
    with pytest.raises(UsageError, match=r"such as nsl-kdd$"):
        schema_for(load_detector("nsl-kdd-full"))


def test_the_families_are_those_that_the_papers_counts_imply(shared_data):
    test = read_table(shared_data / "datasets/nsl-kdd/KDDTest+.txt.xz", "nsl-kdd")
    families = Counter(test.families.tolist())
    assert (families["DoS"], families["Probe"], families["R2L"] + families["U2R"]) == (7460, 2421, 2952)
    assert [family_of(name, "nsl-kdd") for name in ("worm", "httptunnel")] == ["DoS", "R2L"]


@pytest.mark.parametrize("kind", ["http_flood", "slow_dos", "amplification"])
def test_floods_that_the_dataset_never_had_are_dos_too(kind):
    assert (family_of(kind, "nsl-kdd"), family_of(kind, "probe")) == ("DoS", kind)
