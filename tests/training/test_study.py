import pytest
from click.testing import CliRunner

from ids_plugin.learn.metrics import from_counts
from tests.learn.tables import SMALL, made_up, saved
from training.study import paper
from training.study.__main__ import study
from training.study.tables import claims, paper_tables


@pytest.mark.parametrize(("published", "misprinted"), [(paper.NIDD, "LR"), (paper.UNSW, "HGB")])
def test_the_papers_counts_give_its_f1_in_all_rows_but_one(published, misprinted):
    scores = published.figures.scores
    assert [name for name in scores if abs(from_counts(*scores[name][:4]).f1 - scores[name].f1) > 5e-5] == [
        misprinted
    ]


def test_our_arithmetic_on_the_papers_counts_gives_its_tables():
    text = "\n".join(paper_tables([paper.UNSW.figures], paper.UNSW))
    for printed in [
        "-27.0%",
        "-14.8%",
        "+55.5%",
        "-16.7%",
        "+0.0099",
        "-35.5%",
        "+0.0315",
        "0.9141",
        "0.9779",
    ]:
        assert f" {printed} ({printed})" in text
    assert claims([], paper.NIDD).splitlines()[3].split("|")[2].strip() == "5 of 7"


def test_one_command_prints_every_table(tmp_path, monkeypatch):
    monkeypatch.setattr(paper, "UNSW_TRAINING_ROWS", 200)
    test, train = (saved(made_up("unsw-nb15", rows, rows), tmp_path / f"{rows}.csv") for rows in (300, 200))
    nidd = saved(made_up("5g-nidd", 200), tmp_path / "nidd.csv")
    arguments = ["--unsw", str(test), str(train), "--nidd", str(nidd), *SMALL, "--set=HGB.max_iter=3"]
    text = CliRunner().invoke(study, arguments, catch_exceptions=False).stdout
    assert "**This is a sample.** Fitted on 200 rows and tested on 300." in text
    for title in (
        "Table 3:",
        "Table 4:",
        "Tables 5 and A3:",
        "Table 6:",
        "Table 7:",
        "Table A1:",
        "Table A2:",
    ):
        assert text.count(title) == 2
    assert "| recall " in text
