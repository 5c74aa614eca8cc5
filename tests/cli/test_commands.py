import csv
import json
import shutil
import subprocess
import sys

import pytest
import yaml
from click.testing import CliRunner

import harness
from harness.cli import main
from harness.recipe import bundled_names
from tests import tiny


def run(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.stderr if status else result.stdout


def json_lines(*arguments):
    return [json.loads(line) for line in run(*arguments, "--json").splitlines()]


def test_the_main_job_writes_samples_and_a_report_on_the_demo(tmp_path):
    small = ["train.steps=5", "evaluate.samples=8", "decode.max_tokens=10", "model.hashed_rows=0"]
    printed = run("train", "recipe=transformer", f"run.dir={tmp_path}", *small)
    assert "Bob's Bodacious BBQ" in printed
    assert str(tmp_path / "report.html") in printed
    assert "synthetic" in printed.lower()
    assert "synthetic" in (tmp_path / "report.html").read_text().lower()


def test_prepared_shards_serve_a_run_without_the_table(tmp_path):
    shards = f"data.shards={tmp_path / 'shards'}"
    assert "training rows" in run("prepare", *tiny.settings(tmp_path, shards))
    (tmp_path / "train.csv").unlink()
    run("train", f"recipe={tiny.RECIPE}", shards, f"run.dir={tmp_path / 'run'}", "train.steps=2")
    assert harness.load(tmp_path / "run").step == 2


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("data.path=missing.csv", "no table at missing.csv"),
        ("data.text=txet", "Did you mean 'text'"),
        ("train.stpes=5", "Did you mean 'train.steps'"),
        ("model.layer=5", "Did you mean 'model.layers'"),
        ("recipe=wavnet", "Did you mean 'wavenet'"),
        ("train.zero=4", "train.zero=4 is not valid"),
        ("train.offload=true", "needs ZeRO"),
        ("data.conditions={stars: colour}", "colour"),
        ("steps", "key=value"),
    ],
)
def test_a_mistake_gets_one_message_and_status_2(tmp_path, setting, message):
    assert message in run("train", *tiny.settings(tmp_path, setting), status=2).splitlines()[-1]
    assert not (tmp_path / "run").exists()


def test_an_empty_table_is_refused(tmp_path):
    (tmp_path / "train.csv").write_text("name,stars,text\n")
    assert "is empty" in run("train", *tiny.settings(tmp_path), status=2)


def test_a_missing_extra_names_its_install_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "datasets", None)
    said = run("train", *tiny.settings(tmp_path, "data.path=datasets:anything"), status=2)
    assert 'pip install ".[datasets]"' in said


def test_a_printed_recipe_can_be_used(tmp_path):
    assert [line.split()[0] for line in run("recipes").splitlines()] == bundled_names()
    (tmp_path / "lstm.yaml").write_text(run("recipes", "lstm"))
    again = yaml.safe_load(run("recipes", tmp_path / "lstm.yaml"))
    assert again == yaml.safe_load(run("recipes", "lstm"))


def test_help_does_not_wait_for_torch():
    check = "import sys, harness.cli, harness.recipe; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


def test_generate_and_score(trained, tmp_path):
    lines = json_lines("generate", trained(), "stars=1", "-n", 2, "decode.strategy=beam")
    assert [set(line) for line in lines] == [{"conditions", "text", "tokens", "log_prob"}] * 2
    assert lines[0]["text"].startswith("awful")

    rows = [{"name": "a", "stars": 5, "text": "é" * 2000}, {"name": "b", "stars": 1, "text": "ok"}]
    (scored,) = json_lines("score", trained(), tiny.table(tmp_path / "t.csv", rows))
    assert (scored["step"], scored["rows"], scored["bytes"]) == (60, 2, 4002)


def test_control_characters_do_not_reach_the_terminal(trained):
    printed = run("generate", trained(), "--prefix", "\x1b]0;title\x07\r")
    assert printed.startswith(r"\x1b]0;title\x07\r")


def test_a_table_keeps_its_columns_and_formulas_stay_text(trained, tmp_path):
    rows = [{"id": "-1", "Name": "=1+1", "stars": s, "note": "@me"} for s in ("1", "5")]
    prompts, output = tiny.table(tmp_path / "in.csv", rows), tmp_path / "out.csv"
    arguments = ["generate", trained(), "--input", prompts, "-n", 2, "decode.strategy=greedy"]
    run(*arguments, "--output", output)
    written = list(csv.reader(output.open(encoding="utf-8-sig")))
    assert written[0] == ["id", "name", "stars", "note", "generated"]
    assert written[1][:4] == ["-1", "'=1+1", "1", "'@me"]
    assert [row[4].split()[0] for row in written[1:]] == ["awful", "awful", "superb", "superb"]
    assert "exists" in run(*arguments, "--output", prompts, status=2)
    assert json_lines(*arguments)[3]["row"]["note"] == "@me"


def test_init_proposes_a_recipe_that_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = ["Export of 2 May", "Row ID;Date;Mood: #1;Price;Shop;Comment"] + [
        f"{i};2020-01-{i % 28 + 1};{r['stars']};{i % 97},5;Shop {i % 60};{r['text']}, thank you"
        for i, r in enumerate(tiny.reviews())
    ]
    (tmp_path / "export.csv").write_text("\n".join(lines))
    run("init", "export.csv")
    run("train", "recipe=recipe.yaml", "train.steps=1", "evaluate.inline=false", "run.dir=run")
    data = harness.load("run").recipe.data
    assert (data.text, data.group) == ("Comment", "Shop")
    assert data.conditions == {"Mood: #1": "category", "Price": "number", "Shop": "text"}
    assert "exists" in run("init", "export.csv", status=2)


def test_an_export_stands_alone_and_can_be_fine_tuned(trained, tmp_path):
    run("export", trained(), tmp_path / "export")
    moved = shutil.move(tmp_path / "export", tmp_path / "moved")
    assert run("generate", moved, "stars=3") == run("generate", trained(), "stars=3")
    assert "`stars`: category" in (moved / "README.md").read_text()
    assert "train.csv" not in (moved / "run.json").read_text()
    assert "not empty" in run("export", trained(), moved, status=2)

    # A new label sorts first, so the old labels' vectors must move.
    rows = [row | {"stars": "0"} if i < 9 else row for i, row in enumerate(tiny.reviews(seed=1))]
    tuned = tiny.train(
        tmp_path, f"train.init_from={moved}", "train.steps=1", "model.width=8", rows=rows
    )
    assert run("generate", tuned, "stars=1", "decode.strategy=greedy").startswith("awful")
    assert tiny.held_out_bits(tuned) < 0.6


def test_training_from_python_on_a_data_frame(tmp_path):
    import datasets
    import pandas

    frame = pandas.DataFrame(tiny.reviews()).astype({"stars": float})
    frame.loc[0, "stars"] = None
    writer = harness.train(tiny.RECIPE, data={"path": frame}, run={"dir": tmp_path})
    assert (
        writer.generate(frame[["stars"]][1:2], strategy="greedy")[0].text[:4] == frame.text[1][:4]
    )
    result = harness.evaluate(writer, datasets.Dataset.from_list(tiny.reviews(30, seed=1)))
    assert (result.step, result.data.rows) == (60, 30)
