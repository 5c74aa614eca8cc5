"""A trained model, read from a run folder: `harness.load`."""

import functools
import hashlib
import itertools
import json
import math
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import torch

from harness import hardware
from harness.config import DecodeConfig, Recipe, validate
from harness.data import cleaning, images, keywords, source
from harness.data.batches import micro_batches, scoring_pieces
from harness.data.rows import Conditions, Row
from harness.data.vocabulary import Vocabulary
from harness.decoding import engine
from harness.decoding.spelling import Spelling
from harness.errors import UserError
from harness.models.base import Model
from harness.models.shell import build_model
from harness.recipe import from_dict
from harness.rundir import WEIGHTS, RunDir

MAX_TEXTS_A_PROMPT = 100_000
_SCORING_TOKENS = 4096

T = TypeVar("T")


@dataclass(frozen=True)
class Generation:
    conditions: dict[str, Any]
    """As they were given."""
    text: str
    tokens: int
    log_prob: float
    """In nats, under the model, with the end of the text."""


@dataclass(frozen=True)
class Score:
    step: int
    rows: int
    bytes: int
    bits_per_byte: float | None
    """`None` if the recipe loses information, since the figure would then flatter it."""
    perplexity: float
    """For each token. It compares only models with the same tokenizer."""


def load(run: str | os.PathLike[str], step: int | None = None) -> "Writer":
    """The model at a run's newest whole checkpoint, or at `step`."""
    folder = RunDir(os.fspath(run))
    recipe = from_dict(folder.record()["recipe"])
    while True:
        found = [c for c in folder.checkpoints() if step in (None, c.step)]
        if not found:
            which = "checkpoint yet" if step is None else f"checkpoint at step {step}"
            raise UserError(f"{folder.url} has no {which}. Train it, or wait for the trainer.")
        try:
            weights = folder.read_tensors(found[-1], WEIGHTS)
            break
        except FileNotFoundError:
            if found[-1] in folder.checkpoints():  # Otherwise it was pruned just now.
                raise UserError(
                    f"{folder.url} has lost the weights of step {found[-1].step}."
                ) from None
    vocabulary = Vocabulary.load(folder.vocabulary_url)
    with torch.random.fork_rng(devices=[]):
        model = build_model(recipe.model, recipe.data, vocabulary)
    model.load_weights(weights)
    return Writer(model.to(hardware.best_device()).eval(), recipe, vocabulary, found[-1].step)


class Writer:
    """Writes and scores texts. Make one with `harness.load`."""

    def __init__(self, model: Model, recipe: Recipe, vocabulary: Vocabulary, step: int) -> None:
        self.model, self.recipe, self.step = model, recipe, step
        self.schema, self.tokenizer = vocabulary.schema, vocabulary.tokenizer

    def generate(
        self,
        conditions: Iterable[Mapping[str, Any]] | Mapping[str, Any] | None = None,
        n: int = 1,
        seed: int = 0,
        prefix: str = "",
        **decode: Any,
    ) -> list[Generation]:
        """`n` texts for each set of conditions, in order. `decode` takes the decode keys."""
        if conditions is None or isinstance(conditions, Mapping):
            conditions = [conditions or {}]
        return list(self.stream(conditions, n, seed, prefix, **decode))

    def stream(
        self,
        conditions: Iterable[Mapping[str, Any]],
        n: int = 1,
        seed: int = 0,
        prefix: str = "",
        **decode: Any,
    ) -> Iterator[Generation]:
        """Like `generate`, a batch at a time."""
        config = self._decode_config(decode, n)
        spelling = _spelling(self.tokenizer, cleaning.clean(prefix, self.recipe.data))
        beam = config.strategy == "beam"
        prompts = ((dict(given), self.check(given)) for given in conditions)
        work = prompts if beam else (prompt for prompt in prompts for _ in range(n))
        drawn: Counter[bytes] = Counter()
        for chunk in _batched(work, config.batch_size):
            checked = [prompt for _, prompt in chunk]
            with torch.inference_mode():
                copies = max(config.beam, n) if beam else 1
                texts = engine.Hypotheses(
                    self.model, checked, copies, spelling, config, self.model.device
                )
                if beam:
                    decoded = engine.beam_search(texts, n, config)
                else:
                    streams = np.array(
                        [_stream(seed, prompt, drawn) for prompt in checked], np.uint64
                    )
                    decoded = engine.draw(texts, streams, config)
            for i, (tokens, log_prob) in enumerate(decoded):
                given = chunk[i // n if beam else i][0]
                yield Generation(
                    given, self._finish(tokens, prefix, given, config), len(tokens), log_prob
                )

    def check(self, given: Mapping[str, Any]) -> Conditions:
        """A user's conditions as the model takes them. Values for placeholders are left out."""
        fills = set(cleaning.PLACEHOLDERS) - set(self.schema.columns)
        conditions = self.schema.check({k: v for k, v in given.items() if k not in fills})
        for name, value in conditions.items():
            if value and self.schema.columns[name].kind == "image":
                conditions[name] = images.inline(value, "", self.recipe.data.image_size, f"{name}=")
        return conditions

    def read(
        self, url: str | os.PathLike[str], counts: Counter[str] | None = None
    ) -> Iterator[Row]:
        """A table's rows, cleaned as the training data was."""
        rows = source.read_rows(
            os.fspath(url), self.recipe.data, Counter() if counts is None else counts
        )
        found = False
        for row in rows:
            found = True
            conditions = keywords.complete(row.text, row.conditions, self.schema)
            yield Row(row.text, self.schema.check(conditions, row.where))
        if not found:
            raise UserError(
                f"{url} is empty: no row has a text in {self.recipe.data.text!r}. Add rows."
            )

    def nats(self, rows: Iterable[Row]) -> np.ndarray:
        """Minus the log probability of each whole text, with its end, under its conditions."""
        return np.array([nats for _, nats, _ in self._scored(rows)])

    def score(self, rows: Iterable[Row]) -> Score:
        count = size = tokens = 0
        total = 0.0
        for row, nats, length in self._scored(rows):
            count, size = count + 1, size + len(row.text.encode())
            total, tokens = total + nats, tokens + length
        bits = total / math.log(2) / size if self.schema.lossless else None
        return Score(self.step, count, size, bits, math.exp(total / tokens))

    def display(self, text: str) -> str:
        """A cleaned text as this model's own would be shown."""
        return cleaning.display(text, self.recipe.data)

    def _scored(self, rows: Iterable[Row]) -> Iterator[tuple[Row, float, int]]:
        for chunk in _batched(rows, 1024):
            encoded = self.tokenizer.encode([row.text for row in chunk])
            owners, pieces = [], []
            for i, (row, tokens) in enumerate(zip(chunk, encoded, strict=True)):
                windows = scoring_pieces(tokens, row.conditions, self.recipe.model.context)
                owners += [i] * len(windows)
                pieces += windows
            totals = np.zeros(len(chunk))
            with torch.inference_mode():
                for members in micro_batches(pieces, _SCORING_TOKENS):
                    nats = self.model.nats(self.model.batch([pieces[i] for i in members]))
                    np.add.at(totals, [owners[i] for i in members], nats.sum(1).tolist())
            yield from zip(
                chunk, totals.tolist(), (len(tokens) + 1 for tokens in encoded), strict=True
            )

    def _decode_config(self, overrides: dict[str, Any], n: int) -> DecodeConfig:
        values = self.recipe.decode.model_dump() | overrides
        config = validate(DecodeConfig, values, "decode")
        most = 1024 if config.strategy == "beam" else MAX_TEXTS_A_PROMPT
        if not 1 <= n <= most:
            raise UserError(f"n={n} is out of range. Ask for 1 to {most:,} texts at a time.")
        return config

    def _finish(
        self, tokens: list[int], prefix: str, given: Mapping[str, Any], config: DecodeConfig
    ) -> str:
        fills = {
            k: str(v) for k, v in given.items() if k in cleaning.PLACEHOLDERS and v is not None
        }

        def shown(text: str) -> str:
            text = self.display(text)
            return cleaning.fill(
                cleaning.polish(text) if config.polish else text, config.fill | fills
            )

        text = shown(self.tokenizer.decode(tokens))
        if text.startswith(prefix):
            return text
        # Cleaning or polishing has changed the prefix, and it must stand as it was typed.
        cleaned = self.tokenizer.encode([cleaning.clean(prefix, self.recipe.data)])[0]
        rest = text[len(shown(self.tokenizer.decode(cleaned))) :]
        return prefix + (rest.lstrip() if prefix[-1].isspace() else rest)


_spelling = functools.lru_cache(8)(Spelling)


def _stream(seed: int, conditions: Conditions, drawn: Counter[bytes]) -> int:
    """A random stream that depends on the prompt, and not on its place among other prompts."""
    prompt = hashlib.blake2b(json.dumps(conditions).encode(), digest_size=8).digest()
    drawn[prompt] += 1
    key = prompt + f"{seed} {drawn[prompt]}".encode()
    return int.from_bytes(hashlib.blake2b(key, digest_size=8).digest())


def _batched(items: Iterable[T], size: int) -> Iterator[list[T]]:
    iterator = iter(items)
    return iter(lambda: list(itertools.islice(iterator, size)), [])
