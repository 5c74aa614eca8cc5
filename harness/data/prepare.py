"""Fit a vocabulary to a table and write its shards, once for many runs."""

import itertools
import logging
import math
import random
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from typing import Any

from harness.config import DataConfig
from harness.data import cleaning, keywords, names, pretrained, source
from harness.data.bulk import BulkEncoder
from harness.data.rows import MAX_CATEGORIES, Column, Row, Schema
from harness.data.shards import Manifest, Shard, Shards, Split
from harness.data.split import SplitTable
from harness.data.tokenizer import Tokenizer, fit_tokenizer
from harness.data.vocabulary import Vocabulary
from harness.errors import UserError

log = logging.getLogger(__name__)

SHARD_CHARACTERS = 1_000_000
SAMPLE_CHARACTERS = 8_000_000
"""How much text the tokenizer is fitted to."""

NOTES = {
    "joined": "reviews joined to their business",
    "changed": "texts changed by data.clean or data.placeholders",
    "unseen": "validation categories that training lacks, read as not given",
    "leaked": "training texts that are also in the validation data",
}
"""The counts in a summary that are not rows dropped."""

_LOCATIONS = {"path", "valid", "shards"}
_VOCABULARY_SETTINGS = {
    "tokenizer",
    "vocab_size",
    "clean",
    "placeholders",
    "keyword_vectors",
    "pretrained",
}


def prepare(config: DataConfig, url: str, tokenizer: Tokenizer | None = None) -> Shards:
    """The shards at `url`, written now unless they are there. Other data is never replaced."""
    shards = Shards(url)
    if shards.exists():
        _check_same_data(config, shards)
        if tokenizer and tokenizer.definition != shards.vocabulary.tokenizer.definition:
            raise UserError(f"{url} has another tokenizer than train.init_from. Use other shards.")
        return shards
    log.info("Preparing %s", config.path or "the synthetic demo corpus")
    counts: Counter[str] = Counter()
    sources = _sources(config)
    with closing(SplitTable(config, counts)) as table:
        vocabulary = _fit(table, config, tokenizer)
        held_out: set[int] = set()

        def valid_rows() -> Iterator[Row]:
            for row in table.rows("valid"):
                held_out.add(hash(row.text))
                yield _for_validation(row, vocabulary.schema, counts)

        def train_rows() -> Iterator[Row]:
            absent = dict.fromkeys(config.conditions)
            for row in table.rows("train"):
                counts["leaked"] += hash(row.text) in held_out
                yield Row(row.text, absent | row.conditions)

        valid = _write(shards, "valid", valid_rows(), vocabulary.tokenizer, config)
        train = _write(shards, "train", train_rows(), vocabulary.tokenizer, config)
    manifest = Manifest(
        settings=_settings(config),
        sources=sources,
        synthetic=config.path is None,
        summary=dict(+counts),
        train=train,
        valid=valid,
    )
    shards.commit(vocabulary, manifest)
    return shards


def summarise(manifest: Manifest) -> str:
    lines = ["The data is synthetic: a demo, not a measure of quality."] * manifest.synthetic
    for name, shards in [("training", manifest.train), ("validation", manifest.valid)]:
        rows, tokens = sum(s.rows for s in shards), sum(s.tokens for s in shards)
        lines.append(f"{rows:>11,} {name} rows, {tokens:,} tokens")
    return "\n".join(lines + describe_counts(manifest.summary))


def describe_counts(counts: dict[str, int]) -> list[str]:
    return [f"{n:>11,} {NOTES.get(why, f'rows dropped: {why}')}" for why, n in counts.items()]


def adopt_settings(config: DataConfig, shards: Shards) -> DataConfig:
    """The settings of a run on `shards`, which know their own columns."""
    return DataConfig(**shards.manifest.settings, **config.model_dump(include=_LOCATIONS))


def _settings(config: DataConfig) -> dict[str, Any]:
    return config.model_dump(mode="json", exclude=_LOCATIONS)


def _sources(config: DataConfig) -> dict[str, list[str]]:
    valid = source.fingerprint(config.valid) if config.valid else []
    return {"path": source.fingerprint(config.path), "valid": valid}


def _check_same_data(config: DataConfig, shards: Shards) -> None:
    stored = _settings(adopt_settings(config, shards))
    setting = "data.shards" if config.shards else "run.dir"
    only_shards = config.shards and not config.path
    for key, value in _settings(config).items():
        if stored[key] != value and (not only_shards or key in _VOCABULARY_SETTINGS):
            raise UserError(
                f"{shards.url} was prepared with data.{key}={stored[key]}, not {value}. "
                f"Use that value, or another {setting}."
            )
    for key, found in _sources(config).items():
        given = getattr(config, key)
        if found != shards.manifest.sources.get(key) and (given or not only_shards):
            raise UserError(
                f"{shards.url} was prepared from other data than data.{key}={given or 'null'}. "
                f"Give the same data, or another {setting}."
            )


def _fit(table: SplitTable, config: DataConfig, tokenizer: Tokenizer | None) -> Vocabulary:
    columns = _fit_columns(table.rows("train"), config)
    texts = [name for name, kind in config.conditions.items() if kind in ("text", "keywords")]
    sample, size, groups = [], 0, set()
    for row in table.rows("train"):
        cells = [
            cleaning.clean(cell, config) for name in texts if (cell := row.conditions.get(name))
        ]
        sample += [row.text, *cells]
        groups.add(row.conditions.get(config.group or "") or "")
        size += len(row.text) + sum(map(len, cells))
        if size > SAMPLE_CHARACTERS:
            break
    if config.group and config.conditions.get(config.group) == "text":
        columns[config.group].values = names.shared_words(groups)
    schema = Schema(columns=columns, lossless=config.lossless, synthetic=config.path is None)
    if config.pretrained:
        tokenizer, ids = pretrained.borrow_tokenizer(config.pretrained)
        return Vocabulary(tokenizer, schema, {pretrained.TOKEN_IDS: ids})
    vocabulary = Vocabulary(tokenizer or fit_tokenizer(sample, config), schema)
    for name, column in columns.items():
        if column.kind == "keywords":
            column.values = keywords.lexicon(sample)
            if config.keyword_vectors == "word2vec":
                vocabulary.vectors[name] = keywords.word2vec(
                    lambda: (row.text for row in table.rows("train")), column.values, config.seed
                )
    return vocabulary


def _fit_columns(rows: Iterable[Row], config: DataConfig) -> dict[str, Column]:
    kinds = config.conditions
    present: set[str] = set()
    labels: dict[str, set[str]] = {name: set() for name in kinds if kinds[name] == "category"}
    moments = {name: (0, 0.0, 0.0) for name in kinds if kinds[name] == "number"}
    for row in rows:
        present.update(row.conditions)
        for name, seen in labels.items():
            if (value := row.conditions[name]) is not None:
                seen.add(value)
            if len(seen) > MAX_CATEGORIES:
                raise UserError(
                    f"{name} has over {MAX_CATEGORIES:,} categories. Give it the kind `text` in "
                    "data.conditions."
                )
        for name, (count, mean, squares) in moments.items():
            if (value := row.conditions[name]) is not None:  # Welford's method
                offset = float(value) - mean
                mean += offset / (count + 1)
                moments[name] = count + 1, mean, squares + offset * (float(value) - mean)
    columns = {name: Column(kind=kind, drawn=name not in present) for name, kind in kinds.items()}
    for name, seen in labels.items():
        columns[name].values = sorted(seen)
    for name, (count, mean, squares) in moments.items():
        columns[name].mean = mean
        columns[name].deviation = math.sqrt(squares / max(count, 1)) or 1.0
    return columns


def _for_validation(row: Row, schema: Schema, counts: Counter[str]) -> Row:
    conditions = keywords.complete(row.text, row.conditions, schema)
    for name, value in conditions.items():
        column = schema.columns[name]
        if column.kind == "category" and value is not None and column.find(value) is None:
            conditions[name] = None
            counts["unseen"] += 1
    return Row(row.text, conditions)


def _write(
    shards: Shards, split: Split, rows: Iterator[Row], tokenizer: Tokenizer, config: DataConfig
) -> list[Shard]:
    encoder = tokenizer if config.pretrained else BulkEncoder(tokenizer)

    def write(number: int, batch: list[Row]) -> Shard:
        random.Random(config.seed + number).shuffle(batch)
        tokens = encoder.encode([row.text for row in batch])
        return shards.write(f"{split}-{number:05d}", batch, tokens)

    # The tokenizer uses every core. A few shards in flight keep it busy during uploads.
    written: list[Shard] = []
    pending: deque[Future[Shard]] = deque()
    with ThreadPoolExecutor(3) as pool:
        for number in itertools.count():
            if not (batch := _take_shard(rows)):
                break
            pending.append(pool.submit(write, number, batch))
            if len(pending) > 3:
                written.append(pending.popleft().result())
    return written + [future.result() for future in pending]


def _take_shard(rows: Iterator[Row]) -> list[Row]:
    batch, size = [], 0
    for row in rows:
        batch.append(row)
        size += len(row.text) + sum(len(value or "") for value in row.conditions.values()) // 8
        if size >= SHARD_CHARACTERS:
            break
    return batch
