"""Recommendations and bold marks, on planted scores whose truth is known."""

import csv
import shlex
from dataclasses import replace

import numpy as np
import pytest
from reports import runs
from running import run_here, small_toy, write

from flowsteer.cli import main
from flowsteer.domains.base import COSTS
from flowsteer.pieces.facts import Metric
from flowsteer.study.report.answers import answers
from flowsteer.study.report.ledger import About, FullTable, read_ledger
from flowsteer.study.report.series import group
from flowsteer.study.report.statistics import Estimate, estimate, seeds_to_settle, standings
from flowsteer.study.report.tables import write_tables
from flowsteer.study.rows import ScoredRow

ABOUT = About("mine", "mine", "", "toy", "quick", {}, {}, {"w2": Metric("w2", "W2", "lower")}, {}, [])


def rows(guidance, values, validation, calls=20, baseline=False):
    keys = {"dataset": "d", "coupling": "independent", "guidance": guidance, "projection": "none"}
    return [
        ScoredRow(
            keys=keys | ({"count": 100} if baseline else {}),
            context=[],
            seed=seed,
            grids=["main"],
            baseline=baseline,
            status="ok",
            count=100,
            metrics={"w2": value, "network_calls": calls},
            validation={"w2": validation} if seed == 0 and not baseline else {},
        )
        for seed, value in enumerate(values)
    ]


def answer(*groups):
    (found,) = answers(ABOUT, group(row for each in groups for row in each), {"main": FullTable("", ["w2"])})
    return found


def simulated(means, chance, seeds=3, noise=0.01):
    """Each seed's model shifts all rows alike, and each row's samples add noise of their own."""
    shift = chance.normal(0, 0.05, seeds)
    draw = lambda mean: (mean + shift + chance.normal(0, noise, seeds), mean + shift[0] + chance.normal(0, noise))  # noqa: E731
    return answer(*(rows(f"method{at}", *draw(mean)) for at, mean in enumerate(means)))


def test_a_planted_best_is_found_and_its_margin_covered():
    chance = np.random.default_rng(0)
    found = [simulated([0.5, 0.5, 0.4, 0.5], chance) for _ in range(400)]
    assert {each.keys["guidance"] for each in found} == {"method2"}
    assert np.mean([each.decided for each in found]) > 0.95
    assert 0.92 < np.mean([each.low <= 0.1 <= each.high for each in found]) < 0.98


def test_no_winner_is_declared_among_equals():
    chance = np.random.default_rng(1)
    assert np.mean([simulated([0.5] * 6, chance).decided for _ in range(400)]) < 0.04


def test_the_choice_is_made_on_validation_data_and_says_when_the_test_disagrees():
    found = answer(rows("a", [0.5, 0.51, 0.52], 0.1), rows("b", [0.3, 0.31, 0.33], 0.2))
    assert found.keys["guidance"] == "a" and not found.decided and found.margin < 0
    assert "On the test data it is behind the runner-up, b" in found.reasons[1]


def test_a_slight_lead_decides_nothing():
    found = answer(rows("a", [0.5, 0.6, 0.7], 0.1), rows("b", [0.501, 0.601, 0.701], 0.2))
    assert found.low > 0 and not found.decided and "too little to matter" in found.reasons[1]


def test_a_lead_too_slight_to_matter_is_not_worth_twice_the_cost():
    plain = rows("none", [0.5, 0.6, 0.7], 0.2)
    assert answer(rows("cfg", [0.5, 0.6, 0.69], 0.199, calls=40), plain).keys["guidance"] == "none"
    assert answer(rows("cfg", [0.5, 0.6, 0.69], 0.19, calls=40), plain).keys["guidance"] == "cfg"


def test_it_names_a_cheaper_choice_a_better_baseline_and_a_distant_floor():
    found = answer(
        rows("dear", [0.5, 0.51, 0.52], 0.1, calls=80),
        rows("cheap", [0.51, 0.52, 0.53], 0.2),
        rows("none", [0.9, 0.92, 0.91], 0.3),
        rows("gaussian", [0.4, 0.41], 0, baseline=True),
        rows("reference", [0.1, 0.11], 0, baseline=True),
    )
    said = " ".join(found.reasons)
    assert "It beats plain sampling, by 0.400" in said and "About as good for 20 passes: cheap" in said
    assert "Nothing here beats the baseline `gaussian`" in said and "4.9 times" in said


def test_no_winner_is_clear_that_cannot_be_told_from_plain_sampling():
    best, second = rows("a", [0.5, 0.51, 0.52], 0.1), rows("b", [0.7, 0.72, 0.71], 0.2)
    assert answer(best, second, rows("none", [0.9, 0.92, 0.91], 0.3)).decided
    assert not answer(best, second, rows("none", [0.3, 0.9, 0.5], 0.3)).decided


def test_a_grid_that_recommends_nothing_gives_no_second_answer_for_the_rows_it_shares():
    about = replace(ABOUT, metrics={**ABOUT.metrics, "mmd": Metric("mmd", "MMD", "lower")})
    shared = [
        replace(row, grids=["main", "paper"], metrics=row.metrics | {"mmd": 1.0}, validation={"w2": 0.1, "mmd": 1.0})
        for row in rows("a", [0.5, 0.6], 0.1)
    ]
    for recommend, expected in ((True, ["w2", "mmd"]), (False, ["w2"])):
        grids = {"main": FullTable("", ["w2"]), "paper": FullTable("", ["mmd"], recommend)}
        assert [each.metric for each in answers(about, group(shared), grids)] == expected


def test_the_seeds_asked_for_settle_a_margin_four_times_in_five():
    seeds, chance = seeds_to_settle(Estimate(1, 1.5, 3)), np.random.default_rng(2)
    settled = [estimate(runs(chance.normal(1, 1.5, seeds)).values()).interval()[0] > 0 for _ in range(1000)]
    assert 0.76 < np.mean(settled) < 0.87


def test_a_noisy_row_is_not_bold_and_none_is_bold_behind_one_that_is_not():
    best, close, worse, noisy = [1.0, 1.1, 1.2], [1.01, 1.09, 1.22], [1.3, 1.41, 1.5], [0.6, 2.9, 1.5]
    assert standings([runs(each) for each in (noisy, worse, best, close)], -1) == ([2, 3], [0])
    chance = np.random.default_rng(3)
    for _ in range(200):
        values = chance.normal(1, chance.choice([0.005, 0.02, 0.3], (6, 1)), (6, 3))
        bold = standings([runs(each) for each in values], -1)[0]
        assert bold == list(values.mean(1).argsort()[: len(bold)])


def test_a_run_recommends_the_planted_best_with_a_command_that_works(study, monkeypatch, capsys):
    write(study, {"m.py": "def off(field):\n    return lambda x, t: field(x, t) + 3\n"})
    config = small_toy(guidance=["none", "m.py:off"], seeds=[0, 1, 2], train={"steps": 60}, sweep={"steps": [2, 3]})
    run_here(study, config)
    with (study.results / "recommendations.csv").open() as file:
        lines = list(csv.DictReader(file))
    assert [(each["problem"], each["guidance"], each["runner_up"], each["decided"]) for each in lines] == [
        (f"steps = {steps}", "none", "off", "True") for steps in (2, 3)
    ]
    means = [study.mean("w2", guidance=name, steps=2) for name in ("off", "none")]
    assert float(lines[0]["margin"]) == pytest.approx(means[0] - means[1], rel=1e-4)

    monkeypatch.chdir(study.folder)
    main(shlex.split(read_ledger(study.results, "mine", "tables")["answers"][1]["command"])[1:])
    assert "guidance=none projection=none steps=3" in capsys.readouterr().out
    assert len((study.folder / "samples.csv").read_text().splitlines()) == 1001


def test_the_headline_table_has_the_row_to_use_even_if_the_test_data_favour_another(tmp_path):
    records = [replace(each, grids=["more"]) for each in rows("mc", [0.5, 0.51, 0.52], 0.1)]
    records += rows("cov_g", [0.1, 0.11, 0.12], 0.2) + rows("cov_a", [1, 1, 1], 1)
    about = replace(ABOUT, datasets={"d": "d"}, metrics={each.name: each for each in COSTS} | ABOUT.metrics)
    write_tables(
        tmp_path / "artifacts/report/job",
        about,
        [],
        [],
        dict.fromkeys(["main", "more"], FullTable("", ["w2"])),
        {},
        {},
        records,
    )
    headline = read_ledger(tmp_path, "mine", "tables")["headline"]
    assert "| mc " in headline and "| cov_g " in headline and "cov_a" not in headline
