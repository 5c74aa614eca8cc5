"""Tiny tables and runs."""

import csv
import os
import random
import subprocess
import sys
import time
from pathlib import Path

import torch

import harness
from harness.data.shards import Shards
from harness.recipe import load_recipe
from harness.rundir import WEIGHTS, RunDir
from harness.training.launch import free_port
from harness.training.start import train as train_recipe

MOODS = {"1": "awful", "3": "fine", "5": "superb"}
DISHES = ["pizza", "soup", "taco", "curry"]
FILLERS = ["really", "quite", "so", "very", "truly"]
SIZES = {
    "transformer": [
        "model.layers=1",
        "model.text_pooling=bag",
        "model.topic_bias=true",
        "model.common_tokens=128",
        "model.feed_forward=64",
    ],
    "classic": ["model.style=classic", "model.encoder_layers=1", "model.feed_forward=64"],
    "encoder": ["model.encoder_layers=1", "model.feed_forward=64", "model.pointer=true"],
    "wavenet": ["model.family=wavenet", "model.dilations=[2, 0, 4]", "model.text_pooling=rnn"],
    "gru": [
        "model.family=gru",
        "model.pointer=true",
        "model.agenda=true",
        "model.tie_embeddings=true",
    ],
    "lstm": ["model.family=lstm"],
    "ngram": ["model.family=ngram"],
}
NEURAL = [name for name in SIZES if name != "ngram"]
RECIPE = Path(__file__).with_name("tiny.yaml")
HARNESS = [sys.executable, "-m", "harness"]


def reviews(count=400, seed=0):
    """The first word follows the stars and the last the name. The length varies."""
    chance = random.Random(seed)
    rows = []
    for _ in range(count):
        stars, dish = chance.choice(list(MOODS)), chance.choice(DISHES)
        words = [MOODS[stars], *chance.choices(FILLERS, k=chance.randint(0, 6)), dish]
        name = f"{chance.choice(['Ada', 'Bob', 'Cy'])} {dish}"
        rows.append({"name": name, "stars": stars, "text": " ".join(words)})
    return rows


def table(path, rows):
    with open(path, "w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return str(path)


def settings(folder, *more, rows=None, name="run"):
    data = folder / "train.csv"
    if rows or not data.exists():
        table(data, rows or reviews())
    return [f"recipe={RECIPE}", f"data.path={data}", f"run.dir={folder / name}", *more]


def train(folder, *more, rows=None, name="run"):
    recipe = load_recipe(settings(folder, *more, rows=rows, name=name))
    train_recipe(recipe)
    return recipe.run.dir


def command(*arguments, **options):
    return subprocess.run(
        [*HARNESS, *map(str, arguments)], capture_output=True, text=True, timeout=600, **options
    )


def train_on_ranks(count, *jobs):
    """Run each job, a list of settings, on the same real ranks, which are slow to start."""
    script = Path(__file__).with_name("on_ranks.py")
    world = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    world |= dict.fromkeys(["WORLD_SIZE", "LOCAL_WORLD_SIZE"], str(count))
    ranks = [
        subprocess.Popen(
            [sys.executable, script, *("\n".join(job) for job in jobs)],
            env=os.environ | world | dict.fromkeys(["RANK", "LOCAL_RANK"], str(rank)),
        )
        for rank in range(count)
    ]
    try:
        until(lambda: any(r.poll() for r in ranks) or all(r.poll() == 0 for r in ranks), 600)
        assert [rank.poll() for rank in ranks] == [0] * count
    finally:
        for rank in ranks:
            rank.kill()


def until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)


def weights(run):
    folder = RunDir(str(run))
    return folder.read_tensors(folder.checkpoints()[-1], WEIGHTS)


def same_weights(one, other):
    one, other = weights(one), weights(other)
    return one.keys() == other.keys() and all(torch.equal(one[k], other[k]) for k in one)


def held_out_bits(run):
    rows = Shards(RunDir(str(run)).shards_url).rows("valid")
    return harness.load(run).score(rows).bits_per_byte
