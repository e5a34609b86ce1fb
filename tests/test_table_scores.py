import math

import numpy as np
import pandas as pd
import pytest
import torch
from tables import patients, prepared

from flowsteer.domains.table.comparison import Comparison


@pytest.fixture(scope="module", params=["diagnosis", "age", ("diagnosis", "sex", "age")], ids=str)
def against(request, tmp_path_factory):
    table = prepared(tmp_path_factory.mktemp("table"), patients(5000), condition=request.param)
    return Comparison(table.folder, "test", 1000)


def test_each_score_tells_real_rows_from_rows_that_ignore_the_condition(against):
    floor, shuffled = (
        against.scores(rows(0), trained_on=True).metrics for rows in (against.training_rows, against.shuffled_rows)
    )
    assert abs(floor["mmd"]) < 0.15 * shuffled["mmd"]
    assert floor["w2"] < shuffled["w2"]
    assert abs(floor["classifier_auc"] - 0.5) < 0.05 and shuffled["classifier_auc"] > 0.6
    assert abs(shuffled["adherence"]) < 0.1 and floor["adherence"] > 0.5
    assert floor["spread"] == pytest.approx(1, abs=0.05)


def test_copies_are_found_and_the_floor_is_not_its_own_neighbour(against):
    copies, floor = (against.scores(against.training_rows(0), trained_on=flag).metrics for flag in (False, True))
    assert copies["memorised"] > 0.98 and copies["nearest_ratio"] == 0
    assert floor["memorised"] == pytest.approx(against.scores(against.held_out).metrics["memorised"], abs=0.02)
    assert floor["nearest_ratio"] == pytest.approx(1, abs=0.06)


@pytest.mark.parametrize(("bend", "low", "high"), [(0, 0.45, 0.55), (1, 0.6, 1)])
def test_the_gaussian_fits_gaussian_rows_only(tmp_path, bend, low, high):
    c, x, y = np.random.default_rng(0).normal(size=(3, 5000))
    table = prepared(tmp_path, pd.DataFrame({"c": c, "x": c + x, "y": 0.3 * y + (x * x if bend else x)}), condition="c")
    against = Comparison(table.folder, "test", 1000)
    assert low < against.scores(against.gaussian_rows(0)).metrics["classifier_auc"] < high


@pytest.mark.parametrize("condition", [None, "country", ["ward", "sex", "smoker", "cost"]])
def test_the_smallest_table_is_scored(tmp_path, condition):
    against = Comparison(prepared(tmp_path, patients(50), condition=condition).folder, "test", 1000)
    far = against.codes(torch.full((len(against.real), against.coordinates.size), 1e9))
    for rows in (against.training_rows(0), against.gaussian_rows(0), far):
        scores = against.scores(rows).metrics
        assert "w2" in against.scores(rows).all_errors()
        assert all(map(math.isfinite, scores.values())), scores
        assert ("adherence" in scores) == isinstance(condition, list)
