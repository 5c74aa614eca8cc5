"""Time each command and recipe on synthetic tables of 0.3 MB and of ten times that.

python -m benchmarks.wide [python] [shell] [s3] [recipes]
"""

import itertools
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import boto3
from PIL import Image

import harness
from harness.recipe import load_recipe
from harness.training.launch import free_port
from tests import tiny
from tests.conftest import server

Jobs = Iterator[tuple[str, Callable[[], object]]]
LATIN = "abcdefghijklmnopqrstuvwxyz"
KINDS = {  # Letters, what parts words, words in a text, and categories.
    "plain": (LATIN, " ", 15, 5),
    "Cyrillic": ("абвгдежзиклмнопрстуфхцчшыэюя", " ", 50, 5),
    "no spaces": ([chr(0x4E00 + i) for i in range(3000)], "", 30, 5),
    "long texts": (LATIN, " ", 3000, 5),
    "many categories": (LATIN, " ", 10, 5000),
}
RECIPES = "transformer lstm wavenet wavenet-words ngram e2e translation shakespeare subject-lines \
captioning pretrained paper/transformer paper/lstm paper/subject-lines paper/wavenet".split()
SHORT = {"max_tokens": 50, "min_tokens": 50}


def rows(kind: str, times: int) -> list[dict[str, str]]:
    """Words by Zipf's law."""
    letters, space, length, categories = KINDS[kind]
    chance, made, size = random.Random(0), [], 0
    words = ["".join(chance.choices(letters, k=chance.randint(1, 8))) for _ in range(30_000)]
    sums = list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1)))
    while size < 300_000 * times:
        text = space.join(chance.choices(words, cum_weights=sums, k=length))
        name, stars = words[len(made) % 97], str(1 + chance.randrange(categories))
        made.append({"name": name, "stars": stars, "text": text})
        size += len(text.encode())
    return made


def python(folder: Path, times: int) -> Jobs:
    for kind in KINDS:
        table, run = rows(kind, times), f"{folder}/{kind}"
        sections = {"data": {"path": table}, "run": {"dir": run}, "train": {"steps": 20}}
        sections |= {"decode": SHORT, "evaluate": {"inline": False}}
        yield f"{kind}: prepare and train", partial(harness.train, "transformer", **sections)
        writer = harness.load(run)
        yield f"{kind}: generate", partial(writer.generate, n=30 * times)
        part = [row | {"stars": ""} for row in table[: len(table) // 5]]
        file = tiny.table(folder / "part.csv", part)
        yield f"{kind}: score", partial(writer.score, writer.read(file))
        yield f"{kind}: evaluate", partial(harness.evaluate, run)


def shell(folder: Path, times: int, place: str = "") -> Jobs:
    table, place = rows("plain", times), place or str(folder)
    tiny.table(folder / "all.csv", table)
    tiny.table(folder / "part.csv", table[: 50 * times])
    run, shards = f"{place}/run", f"recipe=transformer data.shards={place}/shards"
    short = "train.steps=20 decode.max_tokens=50 evaluate.inline=false"
    for line in [
        f"init all.csv --output {folder}/recipe.yaml",
        f"prepare {shards} data.path=all.csv",
        f"train {shards} run.dir={run} {short}",
        f"generate {run} --input part.csv --output {place}/written.csv",
        f"score {run} part.csv",
        f"evaluate {run}",
        f"report {run}",
        f"export {run} {place}/export",
    ]:
        command = [*tiny.HARNESS, *line.split()]
        yield (
            command[3],
            partial(subprocess.run, command, cwd=folder, check=True, capture_output=True),
        )


def s3(folder: Path, times: int) -> Jobs:
    port = free_port()
    moto = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    with server(moto, port) as endpoint:
        os.environ["AWS_ENDPOINT_URL"] = endpoint
        boto3.client("s3").create_bucket(Bucket="wide")
        yield from shell(folder, times, "s3://wide")


def recipes(folder: Path, times: int) -> Jobs:
    table = rows("plain", times)
    for i in range(20 * times):
        Image.effect_noise((320, 240), i + 1).save(folder / f"{i}.jpg")
    for name in RECIPES:
        data, run = load_recipe([f"recipe={name}"]).data, f"{folder}/{name}"
        made = [
            {data.text: row["text"]}
            | {
                column: f"{folder}/{i % (20 * times)}.jpg"
                if kind == "image"
                else row.get(column, row["name"])
                for column, kind in data.conditions.items()
            }
            for i, row in enumerate(table[: 100 * times] if "image" in data.conditions else table)
        ]
        sections = {"data": {"path": made}, "run": {"dir": run}, "evaluate": {"inline": False}}
        sections["train"] = {"steps": 1, "valid_tokens": 1}
        yield f"{name}: prepare and one step", partial(harness.train, name, **sections)
        write = partial(harness.load(run).generate, strategy="sample", n=2 * times, **SHORT)
        yield f"{name}: generate", write


def main(parts: list[str]) -> None:
    del os.environ["OMP_NUM_THREADS"], os.environ["OMP_WAIT_POLICY"]  # The tests' own limits.
    for part in parts or ["python", "shell", "s3", "recipes"]:
        taken = defaultdict(list)
        for times in (1, 10):
            with tempfile.TemporaryDirectory() as folder:
                for label, work in globals()[part](Path(folder), times):
                    start = time.perf_counter()
                    work()
                    taken[label].append(time.perf_counter() - start)
        for label, (small, large) in taken.items():
            print(f"{part}, {label:<44}{small:>7.1f} s{large:>7.1f} s", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
