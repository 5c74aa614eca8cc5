import csv
import random

import pytest

from harness.recipe import load_recipe
from harness.training.start import train

MOODS = {"1": "awful", "3": "fine", "5": "superb"}
FILLERS = [start + end for start in "bdfgklmnps" for end in ("an", "el", "ix", "or")]
RECIPE = """
data: {conditions: {name: text, stars: category}, tokenizer: words, vocab_size: 400}
model: {width: 32, layers: 1, heads: 2, feed_forward: 64}
train: {steps: 60, batch_tokens: 512, embedding_rate: 0.1, learning_rate: 0.02, precision: fp32}
decode: {max_tokens: 30, beam: 2, batch_size: 200}
"""


class Workshop:
    """Tiny runs on reviews with a mood word, the business's name, and ten words of noise."""

    def __init__(self, folder):
        self.folder = folder
        (folder / "tiny.yaml").write_text(RECIPE)

    @staticmethod
    def reviews(count, seed):
        chance = random.Random(seed)
        rows = []
        for _ in range(count):
            stars, name = chance.choice(list(MOODS)), chance.choice(["ada", "bob", "cy", "dee"])
            text = " ".join([MOODS[stars], name, *chance.choices(FILLERS, k=10)])
            rows.append({"name": name, "stars": stars, "text": text})
        return rows

    def table(self, name, rows):
        path = self.folder / f"{name}.csv"
        with path.open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(rows)
        return str(path)

    def settings(self, name, rows=None, valid=None):
        return [
            f"recipe={self.folder / 'tiny.yaml'}",
            f"run.dir={self.folder / name}",
            f"data.path={self.table(name, rows or self.reviews(200, seed=0))}",
            f"data.valid={self.table(f'{name}-valid', valid or self.reviews(60, seed=1))}",
        ]

    def train(self, name, *settings, rows=None, valid=None):
        recipe = load_recipe([*self.settings(name, rows, valid), *settings])
        train(recipe)
        return recipe.run.dir


@pytest.fixture
def workshop(tmp_path):
    return Workshop(tmp_path)


@pytest.fixture(scope="session")
def honest_run(tmp_path_factory):
    """Trained on true labels and more rows than it can memorise."""
    workshop = Workshop(tmp_path_factory.mktemp("runs"))
    return workshop.train("honest", rows=workshop.reviews(2000, 0), valid=workshop.reviews(200, 1))
