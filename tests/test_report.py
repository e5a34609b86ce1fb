"""The report as a browser shows it. Only the local file is opened."""

import json
import shutil

import numpy as np
import pytest
import yaml
from PIL import Image
from playwright.sync_api import sync_playwright
from running import planned, run_here, small_toy

from flowsteer.domains.base import COSTS
from flowsteer.pieces.catalogue import all_of
from flowsteer.study.plan.plan import TEMPLATES
from flowsteer.study.report.embedding import embedded
from flowsteer.study.report.page import write_report
from flowsteer.study.report.terms import Glossary, Term
from flowsteer.study.rows import NAMES

SCREENS = {"narrow": {"width": 375, "height": 667}, "wide": {"width": 1366, "height": 768}}
MARKUP = "<b id='injected'>&amp;"
ANSWER = {
    "dataset": "small",
    "problem": MARKUP,
    "use": f"gradient guidance {MARKUP}",
    "decided": True,
    "reasons": [f"Its W2 is the lowest. {MARKUP}"],
    "command": f"flowsteer generate mine --out {'long' * 40}{MARKUP}",
    "main": True,
    "warnings": [],
}


def claim(name, **region):
    return {"claim": name, "metric": "network_calls", "treatment": {"guidance": "gradient"}, **region}


def rewritten(study, config, change):
    """The report once `change` has edited the user's ledger."""
    ledger = study.results / "artifacts/ledger/mine.tables.json"
    content = json.loads(ledger.read_text(encoding="utf-8"))
    change(content)
    ledger.write_text(json.dumps(content), encoding="utf-8")
    job = planned(study, config)[0].summary([])[-1]
    (judged,) = study.results.glob("artifacts/report/claims*")
    write_report(job.path, **{**job.arguments, "claims": judged})
    return (study.results / "report.html").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def reports(shared_study):
    """A built-in experiment and the user's: with an answer, and as a version without answers stored it."""
    gap = {"claim": "Open", "metric": "w2", "treatment": {"guidance": "gradient"}, "above": 0}
    cost = {"kind": "cost", "caption": "Cost", "x": "network_calls", "y": "w2", "lines": "guidance"}
    config = small_toy(seeds=[0, 1], figures=None)
    config["experiments"]["toy"] = config["experiments"]["mine"] | {"like": None, "datasets": ["moons"]}
    del config["experiments"]["toy"]["dataset"]
    config["experiments"]["mine"] |= {
        "claims": [claim("Cheap", below=1000), claim("Dear", above=1000), gap],
        "figures": {"cost": cost},
    }
    config["run"] = ["toy", "mine"]
    run_here(shared_study, config)
    changes = {"new": lambda ledger: ledger.update(answers=[ANSWER]), "old": lambda ledger: ledger.pop("answers")}
    for name, change in changes.items():
        (shared_study.folder / f"{name}.html").write_text(rewritten(shared_study, config, change), encoding="utf-8")
    return shared_study.folder


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture(params=SCREENS)
def page(request, browser, reports):
    page, asked = browser.new_page(viewport=SCREENS[request.param], offline=True), []
    page.on("request", lambda request: asked.append(request.url))
    page.goto((reports / "new.html").as_uri())
    yield page
    assert {url for url in asked if not url.startswith("data:")} == {(reports / "new.html").as_uri()}
    page.close()


def test_the_users_answer_and_its_reason_are_on_the_first_screen_as_text(page):
    answer = page.locator(".answer").first
    box = answer.locator("li").bounding_box()
    assert box["y"] + box["height"] < page.viewport_size["height"]
    for text in (ANSWER["use"], ANSWER["reasons"][0], ANSWER["command"], "✓ clear winner"):
        assert text in answer.inner_text()
    assert not page.locator("#injected").count()


def test_the_contents_lead_to_every_section_and_the_users_comes_first(page):
    sections = [each.get_attribute("id") for each in page.locator("header, section").all()]
    assert sections == ["answers", "experiment-mine", "verdicts", "experiment-toy", "provenance"]
    assert [each.get_attribute("href") for each in page.locator("nav a").all()] == [f"#{name}" for name in sections]
    page.locator("nav a", has_text="mine").click()
    assert abs(page.locator("#experiment-mine").bounding_box()["y"]) < 60


def test_details_are_folded_and_nothing_widens_the_page_when_they_open(page):
    tables = page.locator("#experiment-mine table").all()
    assert [each.is_visible() for each in tables] == [True, False]
    page.locator("#experiment-mine summary", has_text="Every row").click()
    assert tables[1].is_visible()
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
    assert page.evaluate("[...document.images].map(each => each.naturalWidth > 0)") == [True]


def test_verdicts_differ_without_colour_and_none_is_not_run(page, reports):
    cells = page.locator("td.verdict")
    assert cells.all_inner_texts()[:2] == ["✓ supported", "✗ contradicted"]
    assert "not run" in (reports / "results/smoke/claims.csv").read_text(encoding="utf-8")
    assert "not run" not in page.content()


def test_a_tapped_term_shows_its_meaning(page):
    term = page.locator("#experiment-mine th abbr", has_text="W2").first
    meaning = "each => getComputedStyle(each, '::after').content"
    assert term.evaluate(meaning) == "none"
    term.click()
    assert "Wasserstein" in term.evaluate(meaning)


def test_a_ledger_without_answers_still_gives_its_tables(reports):
    text = (reports / "old.html").read_text(encoding="utf-8")
    assert "mine</a> has no recommendation" in text
    assert text.count("<table") == (reports / "new.html").read_text(encoding="utf-8").count("<table")


def test_a_term_is_explained_once_and_never_inside_a_name_or_a_tag():
    explain = Glossary([Term("projection", "es", "exponential projection", '"V" < 0'), Term("setting", "w", "w", "x")])
    assert explain("es_data, my-es, es.csv, <w").count("<abbr") == 1
    text = explain("es, or exponential projection")
    assert text.count("<abbr") == 1 and "&quot;V&quot; &lt; 0" in text


def test_every_built_in_method_and_cost_has_its_meaning():
    meanings = yaml.safe_load((TEMPLATES / "terms.yaml").read_bytes())
    assert not [piece.name for kind in NAMES[1:] for piece in all_of(kind) if piece.name not in meanings[kind]]
    assert {each.name for each in COSTS} <= set(meanings["metric"])


def test_figures_keep_to_the_budget_even_if_they_are_noise(tmp_path, monkeypatch):
    monkeypatch.setattr("flowsteer.study.report.embedding.BUDGET", 200_000)
    files = [tmp_path / f"{number}.png" for number in range(3)]
    for number, file in enumerate(files):
        Image.fromarray(np.random.default_rng(number).integers(0, 255, (400, 600, 3), np.uint8)).save(file)
    found = embedded(files).values()
    assert sum(len(each.source) for each in found) < 200_000 * 4 / 3 < sum(file.stat().st_size for file in files)
    assert {(each.width, each.height) for each in found} == {(480, 320)}
