"""A trained model in use: it writes texts and scores them."""

import functools
import hashlib
import itertools
import json
import math
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import torch

from harness import discriminator
from harness.config import DecodeConfig, Recipe, validate
from harness.data import cleaning, images, keywords, source
from harness.data.batches import micro_batches, scoring_pieces
from harness.data.rows import MAX_CONDITION_CHARACTERS, Conditions, Row
from harness.data.vocabulary import Vocabulary
from harness.decoding import engine
from harness.decoding.hypotheses import Decoded, Hypotheses
from harness.decoding.spelling import Spelling
from harness.decoding.words import WordRules
from harness.errors import UserError
from harness.models.base import Model
from harness.models.packed import for_inference
from harness.rundir import RunDir

MAX_TEXTS_A_PROMPT = 100_000
_SCORING_TOKENS = 2048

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


class Writer:
    """Writes and scores texts. Make one with `harness.load`."""

    def __init__(
        self, model: Model, recipe: Recipe, vocabulary: Vocabulary, folder: RunDir, step: int
    ) -> None:
        self.model, self.recipe, self.folder, self.step = model, recipe, folder, step
        self.schema, self.tokenizer = vocabulary.schema, vocabulary.tokenizer
        self._lowered: dict[str, Model] = {}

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
        return list(self.stream(source.records(conditions), n, seed, prefix, decode))

    def stream(
        self,
        conditions: Iterable[Mapping[str, Any]],
        n: int = 1,
        seed: int = 0,
        prefix: str = "",
        decode: Mapping[str, Any] | None = None,
        watch: Callable[[str], None] | None = None,
    ) -> Iterator[Generation]:
        """Like `generate`, a batch at a time. `watch` is shown the first text as it grows."""
        config = self.decode_config(decode or {}, n)
        if len(prefix) > MAX_CONDITION_CHARACTERS:
            raise UserError(f"The prefix is over {MAX_CONDITION_CHARACTERS:,} characters. Cut it.")
        data, model = self.recipe.data, self._model_in(config.precision)
        spelling = _spelling(self.tokenizer, cleaning.clean(prefix, data))
        required, banned = (
            [cleaning.clean(w, data) or w for w in ws] for ws in (config.require, config.ban)
        )
        words = WordRules(self.tokenizer, required, banned)
        beam = config.strategy == "beam"
        kept = n if beam else 1  # Of each search, or each draw.
        found = kept * config.candidates
        prompts = ((dict(given), self.check(given)) for given in conditions)
        work = prompts if beam else (prompt for prompt in prompts for _ in range(n))
        drawn: Counter[bytes] = Counter()
        for chunk in _batched(work, max(config.batch_size // config.candidates, 1)):
            checked = [prompt for _, prompt in chunk for _ in range(1 if beam else found)]
            with torch.inference_mode():
                copies = max(config.beam, found) if beam else 1
                texts = Hypotheses(model, checked, copies, spelling, words, config)
                if watch:
                    texts.watch = lambda tokens: watch(self.display(self.tokenizer.decode(tokens)))
                if beam:
                    decoded = engine.beam_search(texts, found, config)
                else:
                    streams = np.array([_stream(seed, row, drawn) for row in checked], np.uint64)
                    decoded = engine.draw(texts, streams, config)
            for (given, prompt), options in zip(chunk, _batched(decoded, found), strict=True):
                for tokens, log_prob in self._ranked(options, prompt, config)[:kept]:
                    text = self._finish(tokens, prefix, given, config)
                    yield Generation(given, text, len(tokens), log_prob)

    def check(self, given: Mapping[str, Any]) -> Conditions:
        """A user's conditions as the model takes them. Values for placeholders are left out."""
        fills = set(cleaning.PLACEHOLDERS) - set(self.schema.columns)
        conditions = self.schema.check({k: v for k, v in given.items() if k not in fills})
        for name, value in conditions.items():
            if value and self.schema.columns[name].kind == "image":
                conditions[name] = images.inline(value, "", self.recipe.data.image_size, f"{name}=")
        return conditions

    def decode_config(self, overrides: Mapping[str, Any], n: int = 1) -> DecodeConfig:
        """The recipe's decode settings with these overrides, checked and made definite."""
        config = validate(DecodeConfig, self.recipe.decode.model_dump() | {**overrides}, "decode")
        most = 1024 // config.candidates if config.strategy == "beam" else MAX_TEXTS_A_PROMPT
        if not 1 <= n <= most:
            raise UserError(f"n={n} is out of range. Ask for 1 to {most:,} texts at a time.")
        if config.no_repeat is None:
            subwords = 12 if config.strategy == "sample" else 4
            config.no_repeat = subwords if self.tokenizer.lead else 4 * subwords
        if config.adversary and config.candidates == 1:
            raise UserError(
                "decode.adversary ranks candidates. Set decode.candidates to 2 or more."
            )
        if not self.recipe.train.condition_dropout:
            if config.guidance != 1 and "guidance" in overrides:
                raise UserError(
                    f"decode.guidance={config.guidance:g} needs a model that was trained with "
                    "train.condition_dropout above 0. Leave it out."
                )
            config.guidance, config.generic_penalty = 1, 0
        return config

    def read(
        self, url: str | os.PathLike[str], counts: Counter[str] | None = None
    ) -> Iterator[Row]:
        """A table's rows, cleaned as the training data was."""
        data, found = self.recipe.data, False
        for row in source.read_rows(os.fspath(url), data, Counter() if counts is None else counts):
            found = True
            conditions = keywords.complete(row.text, row.conditions, self.schema)
            yield Row(row.text, self.schema.check(conditions, row.where))
        if not found:
            raise UserError(f"{url} is empty: no row has a text in {data.text!r}. Add rows.")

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

    def _model_in(self, precision: str) -> Model:
        if precision == "auto":
            lower = self.model.is_large and self.recipe.train.precision != "fp32"
            precision = "int8" if lower else "fp32"
        if precision not in self._lowered:
            self._lowered[precision] = for_inference(self.model, precision)
        return self._lowered[precision]

    def _scored(self, rows: Iterable[Row]) -> Iterator[tuple[Row, float, int]]:
        model = self._model_in(self.recipe.decode.precision)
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
                    nats = model.nats(model.batch([pieces[i] for i in members]))
                    np.add.at(totals, [owners[i] for i in members], nats.sum(1).tolist())
            lengths = (len(tokens) + 1 for tokens in encoded)
            yield from zip(chunk, totals.tolist(), lengths, strict=True)

    def _ranked(
        self, options: list[Decoded], prompt: Conditions, config: DecodeConfig
    ) -> list[Decoded]:
        if config.candidates == 1:
            return options
        texts = [self.tokenizer.decode(option.tokens) for option in options]
        merit = np.array([option.log_prob for option in options])
        if config.generic_penalty and prompt:
            merit += config.generic_penalty * self.nats(
                Row(t, dict.fromkeys(prompt)) for t in texts
            )
        merit /= [len(option.tokens) + 1 for option in options]
        if config.adversary:
            merit += config.adversary * discriminator.humanness(self._discriminator, texts)
        return [options[i] for i in np.argsort(-merit, kind="stable")]

    @functools.cached_property
    def _discriminator(self) -> np.ndarray:
        return discriminator.load(self.folder)

    def _finish(
        self, tokens: list[int], prefix: str, given: Mapping[str, Any], config: DecodeConfig
    ) -> str:
        fills = {
            k: str(v) for k, v in given.items() if k in cleaning.PLACEHOLDERS and v is not None
        }

        def shown(text: str) -> str:
            text = self.display(text)
            text = cleaning.polish(text) if config.polish else text
            return cleaning.fill(text, config.fill | fills)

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
