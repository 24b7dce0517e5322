"""The pages of `evaluate` and `sweep`, from real results on a made-up table."""

import json

import numpy as np
import pandas as pd
import pytest

from ids_plugin.learn.choose import Wishes
from ids_plugin.learn.evaluate import judge_table
from ids_plugin.learn.learners import Recipe
from ids_plugin.learn.sources import Data
from ids_plugin.learn.sweep import Plan, Sweep
from ids_plugin.learn.table import Table
from ids_plugin.report.scores import write_evaluation, write_sweep

LABEL = "<img src=x> *[a](b)*"


@pytest.fixture(scope="module")
def swept():
    values = np.random.default_rng(1).random((1500, 3), np.float32)
    types = np.where(
        values[:, 0] + values[:, 2] / 3 < 0.7, "benign", np.where(values[:, 1] < 0.5, "DoS", LABEL)
    )
    table = Table(pd.DataFrame(values[:, :2], columns=["dur", "rate"]), types, np.full(len(types), ""))
    return table, Sweep(Data("unsw-nb15", table, []), Plan(Recipe(), ["DT"]))


def test_an_evaluation_shows_its_counts_and_keeps_labels_as_text(swept, visit, tmp_path):
    table, sweep = swept
    result = json.loads(json.dumps(judge_table(sweep.bundle("m", Wishes()).detector(), table).result()))
    write_evaluation(result, tmp_path / "page.html", [tmp_path / LABEL])
    page = visit(tmp_path / "page.html")
    assert page.inner_text("h1").startswith(f"{result['recall']:.1%} of attack rows found")
    assert f"{result['f1']:.4f}" in page.locator("tr", has_text="Final").inner_text()
    line = result["by_type"][LABEL]
    assert f"{line['found']} of {line['rows']}" in page.locator("#shares tr", has_text=LABEL).inner_text()
    assert LABEL in page.inner_text(".scores")
    assert page.locator("img, a, em").count() == 0


def test_a_sweep_shows_every_detector_and_its_plane_in_the_dark(swept, visit, tmp_path):
    report = swept[1].report(Wishes())
    write_sweep(report, tmp_path / "page.html")
    page = visit(tmp_path / "page.html", color_scheme="dark")
    names = page.locator(".scores td:first-child").all_inner_texts()
    assert {line["detector"] for line in report["detectors"]} | set(report["profiles"]) <= set(names)
    assert page.locator("#plane circle title").count() == len(report["detectors"])
    style = "each => getComputedStyle(each)"
    ground = page.locator("body").evaluate(f"{style}.backgroundColor")
    assert page.locator("#plane rect").first.evaluate(f"{style}.fill") == ground
