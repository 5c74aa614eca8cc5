"""Time textgen-harness and its peers back to back, and print the ratios.

    python benchmarks/speed.py TRAIN VALID [quality] [decoding] [wavenet] [preparing] [start]

The tables have `name`, `stars` and `text`. It needs `pip install ".[dev]" ctranslate2`.
"""

import argparse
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

import harness
from harness import hardware
from harness.data.batches import Piece
from harness.data.shards import Shards

Figures = Iterator[tuple[str, float]]
TOKENS = 100


def output(*arguments: object) -> str:
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


class Bench:
    def __init__(self, args: argparse.Namespace, folder: str) -> None:
        self.args, self.folder = args, Path(folder)
        self.data = [f"data.path={args.train}", f"data.valid={args.valid}"]

    def train(self, recipe: str, *settings: str) -> str:
        run, shards = tempfile.mkdtemp(dir=self.folder), self.folder / recipe
        places = [f"run.dir={run}", f"data.shards={shards}", "evaluate.inline=false"]
        output("-m", "harness", "train", f"recipe={recipe}", *self.data, *places, *settings)
        return run

    def quality(self) -> Figures:
        """Held-out bits per byte of the peer, and ours in shares of its time."""
        peer, budget = Path(__file__).parent / "peers/llama_from_scratch.py", self.args.seconds
        yield (
            f"bits per byte, peer, {budget:g} s",
            float(output(peer, self.args.train, self.args.valid, budget)),
        )
        for factor in self.args.factors:
            run = self.train("transformer", f"train.minutes={budget / factor / 60}")
            scored = json.loads(output("-m", "harness", "score", run, self.args.valid, "--json"))
            yield f"bits per byte, ours, {budget / factor:g} s", scored["bits_per_byte"]

    def decoding(self) -> Figures:
        from peers.ctranslate import translator

        writer = harness.load(self.train("paper/transformer", "train.steps=1"))
        peers = {kind: translator(kind) for kind in ("float32", "int8")}
        for label, inputs, beam in [
            ("one sample", 1, 1),
            ("64 samples", 64, 1),
            ("beam 20", 4, 20),
        ]:
            prompts = [{"name": "the pizza palace", "stars": 1 + i % 5} for i in range(inputs)]
            ours = {"strategy": "beam" if beam > 1 else "sample", "top_p": 1, "batch_size": inputs}
            ours |= {"min_tokens": TOKENS, "max_tokens": TOKENS}
            theirs = {"beam_size": beam, "sampling_topk": int(beam > 1)}
            theirs |= {"min_decoding_length": TOKENS, "max_decoding_length": TOKENS}
            sources = [["1", "2", "3", "4"]] * inputs
            rivals = {"ours": lambda: writer.generate(prompts, **ours)}  # noqa: B023
            for kind, peer in peers.items():
                rivals[kind] = lambda peer=peer: peer.translate_batch(sources, **theirs)  # noqa: B023
            rates = {
                k: inputs * TOKENS / min(seconds(f) for _ in range(3)) for k, f in rivals.items()
            }
            yield f"{label}, tokens a second", rates["ours"]
            yield from (
                (f"{label}, times CTranslate2 {k}", rates["ours"] / rates[k]) for k in peers
            )

    def wavenet(self) -> Figures:
        """Cached steps against a pass over the receptive field for each character."""
        small = ["train.steps=1", "train.batch_tokens=64", "train.valid_tokens=1"]
        writer = harness.load(self.train("paper/wavenet", *small))
        prompt = writer.check({"name": "pizza palace", "stars": 3})
        length = {"min_tokens": 300, "max_tokens": 300}
        cached = min(seconds(lambda: writer.generate(prompt, **length)) for _ in range(2))
        model = writer.model.lowered()
        fields = [
            model.batch([Piece(np.ones(min(n, 285) + 1), prompt)]) for n in range(15, 300, 30)
        ]
        with torch.inference_mode():
            recomputed = 30 * sum(
                min(seconds(lambda b=b: model.nats(b)) for _ in "ab") for b in fields
            )
        yield "WaveNet, characters a second", 300 / cached
        yield "WaveNet, times recomputing", recomputed / cached

    def preparing(self) -> Figures:
        """Ours also fits the tokenizer, shuffles and compresses. The peer is given it."""
        import datasets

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
    every = ["quality", "decoding", "wavenet", "preparing", "start"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train")
    parser.add_argument("valid")
    parser.add_argument("work", nargs="*", default=every)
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
            print(f"{label:<46}{statistics.median(all_):>9.5g}  ({spread})", flush=True)


if __name__ == "__main__":
    main()
