import json
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from harness.cli import evaluate as commands
from harness.data import demo
from harness.evaluation.worker import evaluate, follow
from harness.recipe import load_recipe
from harness.training.start import train

HOSTILE = "<script>document.title='hacked'</script><img src=x>"


def invoke(command, *arguments):
    outcome = CliRunner().invoke(command, arguments, catch_exceptions=False)
    assert outcome.exit_code == 0, outcome.output
    return outcome.stdout


def test_the_json_has_the_documented_fields(honest_run):
    printed = json.loads(invoke(commands.evaluate, honest_run, "--json"))
    assert (printed["step"], printed["report"]) == (60, f"{honest_run}/report.html")
    for scores in printed["model"], printed["human"]:
        shares = [scores[name] for name in ("bleu5", "repetition", "self_bleu", "copied")]
        assert all(0 <= share <= 1 for share in shares + scores["precisions"])
        assert len(scores["precisions"]) == 5
        for found in scores["obedience"].values():
            assert (found["accuracy"] > found["chance"], found["verdict"]) == (True, "follows")


def test_control_characters_do_not_reach_the_terminal(workshop):
    rows = [{"name": "bell\a", "stars": "5", "text": "wipe\x1b[2Jout"}] * 30
    run = workshop.train(
        "run", "model.family=ngram", "decode.strategy=greedy", rows=rows, valid=rows
    )
    printed = CliRunner().invoke(commands.evaluate, [run], color=True).stdout
    assert "[2Jout" in printed
    assert "\x1b[2J" not in printed and "\a" not in printed


def test_the_demo_corpus_is_called_synthetic_everywhere(workshop, monkeypatch):
    monkeypatch.setattr(demo, "ROWS", 500)
    recipe, run = workshop.settings("demo")[:2]
    train(load_recipe([recipe, run, "model.family=ngram", "evaluate.samples=5"]))
    folder = workshop.folder / "demo"
    assert "Synthetic" in invoke(commands.report, str(folder))
    assert "Synthetic" in (folder / "report.html").read_text(encoding="utf-8")
    assert json.loads((folder / "results.json").read_text())[0]["synthetic"]
    assert (folder / "samples.jsonl").read_text().count('"synthetic": true') == 5


def test_a_comparison_warns_only_where_the_validation_data_differ(workshop):
    settings = ["model.family=ngram", "evaluate.samples=20"]
    first = workshop.train("first", *settings)
    same = workshop.train("same", *settings, "model.order=2", "data.seed=5")
    other = workshop.train("other", *settings, valid=workshop.reviews(50, seed=9))
    printed = invoke(commands.report, first, same, other)
    page = Path(printed.split("Report: ")[1].strip()).read_text(encoding="utf-8")
    for text in printed, page:
        assert "validation data of other and first differ" in text
        assert "validation data of same" not in text
        assert f"{evaluate(same).model.bits_per_byte:.3f}" in text
    assert "model.order" in page and "model.discount" not in page


@pytest.mark.slow
def test_in_a_browser_users_text_stays_text_and_the_page_fits_a_phone(workshop):
    from playwright.sync_api import sync_playwright

    rows = [{"name": HOSTILE, "stars": "5", "text": f"Nice {HOSTILE} {'long' * 30}"}] * 40
    settings = ["train.steps=40", "train.checkpoint_every=20", "decode.max_tokens=100"]
    settings += ["evaluate.samples=4", "data.tokenizer=bpe"]
    run = workshop.train("<b>run", *settings, rows=rows, valid=rows)
    report = list(follow(run))[-1].report
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        backgrounds = set()
        for width, scheme in [(1200, "light"), (360, "dark")]:
            page = browser.new_page(viewport={"width": width, "height": 800}, color_scheme=scheme)
            requests, messages = [], []
            page.on("request", requests.append)
            page.on("console", messages.append)  # Where a blocked request would be reported.
            page.goto(Path(report).as_uri())
            assert (len(requests), messages) == (1, [])
            assert page.title() == page.inner_text("h1") == "<b>run"
            assert page.locator("script, img").count() == 0
            assert HOSTILE in page.locator("h3").first.inner_text()
            assert HOSTILE in page.locator(".text:has(mark)").first.inner_text()
            assert page.locator(".texts th").all_inner_texts() == ["Step 40", "Step 20"]
            assert page.locator("figure svg").first.is_visible()
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        assert len(backgrounds) == 2
