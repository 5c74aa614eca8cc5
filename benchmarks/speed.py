"""Time textgen-harness and its peers back to back, and print the ratios.

    python benchmarks/speed.py TRAIN VALID [WORK ...]

The tables have `name`, `stars` and `text`. It needs `pip install ".[dev]" ctranslate2`.
"""

import argparse
import functools
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

import harness
from harness import hardware
from harness.data.batches import Piece
from harness.data.shards import Shards
from harness.rundir import RunDir

Figures = Iterator[tuple[str, float]]
TOKENS = 100
PEERS = Path(__file__).parent / "peers"


def output(*arguments: object) -> str:
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def best_of(times: int, work: Callable[[], object]) -> float:
    return min(seconds(work) for _ in range(times))


def training_rate(run: str) -> float:
    return statistics.median(row["tokens_per_second"] for row in RunDir(run).metrics()[1:])


class Bench:
    def __init__(self, args: argparse.Namespace, folder: str) -> None:
        self.args, self.folder = args, Path(folder)
        self.data = [f"data.path={args.train}", f"data.valid={args.valid}"]

    def train(self, recipe: str, *settings: str, data: list[str] | None = None) -> str:
        run, shards = tempfile.mkdtemp(dir=self.folder), self.folder / recipe
        places = [f"run.dir={run}", f"data.shards={shards}", "evaluate.inline=false"]
        output(
            "-m", "harness", "train", f"recipe={recipe}", *(data or self.data), *places, *settings
        )
        return run

    def quality(self) -> Figures:
        """Held-out bits per byte of the peer, and ours in shares of its time."""
        peer, budget = PEERS / "llama_from_scratch.py", self.args.seconds
        yield (
            f"bits per byte, peer, {budget:g} s",
            float(output(peer, self.args.train, self.args.valid, budget)),
        )
        for factor in self.args.factors:
            run = self.train("transformer", f"train.minutes={budget / factor / 60}")
            scored = json.loads(output("-m", "harness", "score", run, self.args.valid, "--json"))
            yield f"bits per byte, ours, {budget / factor:g} s", scored["bits_per_byte"]

    def published(self) -> Figures:
        """Training rates of the paper/ recipes, and their share of what matrix products reach."""
        from peers.published import tokens_a_second

        device = hardware.best_device()
        ceiling = hardware.ceiling(device, hardware.choose_precision("auto", device))
        yield "matrix products, GFLOP/s", ceiling / 1e9
        for name, steps in [("paper/transformer", 12), ("paper/wavenet", 4)]:
            run = self.train(name, f"train.steps={steps}", "train.feedback=0")
            writer, ours = harness.load(run), training_rate(run)
            theirs = tokens_a_second(writer.recipe, Shards(writer.folder.shards_url), steps)
            pieces = [Piece(np.ones(129), writer.check({"name": "a b c", "stars": 3}))]
            with FlopCounterMode(display=False) as counter, torch.no_grad():
                writer.model.nats(writer.model.batch(pieces))
            yield f"{name}, tokens a second", ours
            yield f"{name}, times the peer", ours / theirs
            yield (
                f"{name}, share of the ceiling",
                ours * 3 * counter.get_total_flops() / 128 / ceiling,
            )

    def lines(self) -> Figures:
        run = self.train(
            "paper/subject-lines", "train.steps=200", data=[f"data.path={self.args.lines}"]
        )
        shards = Shards(RunDir(run).shards_url).manifest.train
        length = sum(s.tokens for s in shards) / sum(s.rows for s in shards)
        yield "paper/subject-lines, lines a second", training_rate(run) / length

    def decoding(self) -> Figures:
        writer = harness.load(
            self.train("paper/transformer", "train.steps=1", "train.valid_tokens=1")
        )
        for label, inputs, beam in [
            ("one sample", 1, 1),
            ("64 samples", 64, 1),
            ("beam 20", 4, 20),
        ]:
            prompts = [{"name": "the pizza palace", "stars": 1 + i % 5} for i in range(inputs)]
            options = {"strategy": "beam" if beam > 1 else "sample", "top_p": 1}
            options |= {"min_tokens": TOKENS, "max_tokens": TOKENS, "batch_size": inputs}
            peer, case = PEERS / "ctranslate.py", (inputs, beam, TOKENS)
            in_fp32 = float(output(peer, "float32", *case))
            ours = best_of(3, functools.partial(writer.generate, prompts, **options))
            in_int8 = float(output(peer, "int8", *case))
            yield f"{label}, tokens a second", inputs * TOKENS / ours
            yield f"{label}, times CTranslate2 in fp32", in_fp32 / ours
            yield f"{label}, times CTranslate2 in int8", in_int8 / ours

    def wavenet(self) -> Figures:
        """Cached steps against a pass over the receptive field for each character."""
        small = ["train.steps=1", "train.batch_tokens=64", "train.valid_tokens=1"]
        writer = harness.load(self.train("paper/wavenet", *small))
        prompt = writer.check({"name": "pizza palace", "stars": 3})
        device = writer.model.device
        model = writer.model.lowered(hardware.DTYPES[hardware.choose_precision("auto", device)])
        for count in (1, 16):
            options = {"n": count, "min_tokens": 300, "max_tokens": 300}
            cached = best_of(2, functools.partial(writer.generate, prompt, **options))
            recomputed = 0.0
            for length in range(30, 300, 60):  # Each stands for the 60 characters around it.
                batch = model.batch([Piece(np.ones(length + 1), prompt)] * count)
                with torch.inference_mode():
                    recomputed += 60 * best_of(2, lambda b=batch: model.nats(b).sum().item())
            yield f"WaveNet, {count} at once, characters a second", count * 300 / cached
            yield f"WaveNet, {count} at once, times recomputing", recomputed / cached
        block = torch.ones(1 << 27, device=device)
        yield "reading memory, GB/s", block.nbytes / best_of(5, lambda: block.sum().item()) / 1e9

    def preparing(self) -> Figures:
        """Ours also fits the tokenizer, shuffles and compresses. The peer is given it."""
        import datasets

        datasets.disable_progress_bars()
        shards = tempfile.mkdtemp(dir=self.folder)
        command = ["-m", "harness", "prepare", "recipe=transformer", *self.data]
        ours = seconds(lambda: output(*command, f"data.shards={shards}"))
        tokenizer = Shards(shards).vocabulary.tokenizer

        def peer() -> None:
            cache = tempfile.mkdtemp(dir=self.folder)
            rows = datasets.Dataset.from_csv(self.args.train, cache_dir=cache, na_filter=False)
            rows.map(lambda batch: {"ids": tokenizer.encode(batch["text"])}, batched=True)

        yield "preparing, seconds", ours
        yield "preparing, times datasets.map", seconds(peer) / ours

    def start(self) -> Figures:
        run = self.train("transformer", "train.steps=20")
        mistake = [sys.executable, "-m", "harness", "train", "recipe=transformer", "train.stpes=1"]
        yield "--help, seconds", seconds(lambda: output("-m", "harness", "--help"))
        yield (
            "a mistyped key, seconds",
            seconds(lambda: subprocess.run(mistake, capture_output=True)),
        )
        first = seconds(lambda: output("-m", "harness", "generate", run, "decode.max_tokens=100"))
        yield (
            "first text, seconds beyond importing torch",
            first - seconds(lambda: output("-c", "import torch")),
        )


def main() -> None:
    every = ["quality", "published", "decoding", "wavenet", "preparing", "start"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train")
    parser.add_argument("valid")
    parser.add_argument("work", nargs="*", default=every, help=f"of {every} and lines")
    parser.add_argument("--lines", help="a text file of short lines, for the work `lines`")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=240, help="the training peer's budget")
    parser.add_argument("--factors", type=float, nargs="+", default=[6, 10])
    args = parser.parse_intermixed_args()
    hardware.keep_freed_memory()
    print(hardware.describe(hardware.best_device()))
    for work in args.work:
        figures = defaultdict(list)
        with tempfile.TemporaryDirectory() as folder:
            for _ in range(args.repeats):
                for label, figure in getattr(Bench(args, folder), work)():
                    figures[label].append(figure)
        for label, all_ in figures.items():
            spread = f"{min(all_):.5g} to {max(all_):.5g}"
            print(f"{label:<56}{statistics.median(all_):>9.5g}  ({spread})", flush=True)


if __name__ == "__main__":
    main()
