"""The manual's commands run, and its generated page and links are current."""

import re
import runpy
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from harness import recipe
from harness.cli import main
from tests import tiny

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SMALL = {
    "train": {"steps": 2, "batch_tokens": 256},
    "decode": {"max_tokens": 5},
    "evaluate": {"samples": 4},
}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("harness ")]


@pytest.mark.parametrize("name", ["README.md", "docs/your-data.md"])
def test_a_pages_examples_run(tmp_path, monkeypatch, name):
    def on_a_small_budget(*arguments, layers=recipe._layers):
        return [*layers(*arguments), SMALL]

    monkeypatch.setattr(recipe, "_layers", on_a_small_budget)
    monkeypatch.chdir(tmp_path)
    rows = [row | {"name": f"N{i % 60} Inn"} for i, row in enumerate(tiny.reviews(200))]
    tiny.table("reviews.csv", rows)
    assert commands(ROOT / name)
    for arguments in commands(ROOT / name):
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert result.exit_code == 0, (arguments, result.output)
    for code in blocks(ROOT / name, "python"):
        exec(code, {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_other_examples_name_real_commands_recipes_and_keys(page, tmp_path):
    for arguments in commands(page):
        assert arguments[0] in main.commands
        settings = [word for word in arguments if re.match(r"(recipe|\w+\.\w+)=", word)]
        if any(re.fullmatch(r"recipe=[\w/-]+", word) for word in settings):
            recipe.load_recipe(settings)
    for text in blocks(page, "yaml"):
        (tmp_path / "shown.yaml").write_text(text)
        recipe.load_recipe([f"recipe={tmp_path / 'shown.yaml'}"])
    for link in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text()):
        assert (page.parent / link).exists()


def test_the_settings_page_is_current():
    page = runpy.run_path(str(ROOT / "scripts/settings_page.py"))["page"]()
    assert (ROOT / "docs/settings.md").read_text() == page + "\n", "Run `make docs`."
