"""The human text that a model is measured against."""

import hashlib
import json
import random
import re
from collections.abc import Iterable, Iterator
from itertools import cycle, islice

from harness.config import EvaluateConfig
from harness.data.rows import Conditions, Row

POOL_BYTES = 4_000_000
# One or two texts cannot show whether a model copies or loops.
FEWEST_WRITTEN = 50
# No model writes a chapter, so a longer text is compared passage by passage.
LONGEST_TEXT = 6000
_PASSAGE = re.compile(r".{500,1000}(?:\s|$)|.{1,1000}", re.DOTALL)


class HeldOut:
    def __init__(self, rows: Iterable[Row], config: EvaluateConfig) -> None:
        # Sorted first, so that two runs with the same rows in another order draw the same sample.
        self.rows = sorted(rows, key=lambda row: row.text)
        random.Random(0).shuffle(self.rows)

        self.scored = list(within(self.rows, config.max_bytes))
        """The rows whose likelihood is measured."""

        self.inputs = _by_input(self.rows) if config.references else []
        """With references, the rows of each input."""

        firsts = [group[0] for group in self.inputs] or self.rows
        others = [row for group in self.inputs for row in group[1:]]
        passages = [passage for row in firsts for passage in _passages(row)]
        if len(passages) > len(firsts):
            random.Random(0).shuffle(passages)
        self.sample = passages[: config.samples]
        """The human texts that stand beside the model's."""

        written = max(len(self.sample), min(config.samples, FEWEST_WRITTEN))
        self.asked = [row.conditions for row in islice(cycle(self.sample), written)]
        """What the model writes for: the sample's conditions, repeated if they are very few."""

        rest = within(passages[config.samples :] + others, POOL_BYTES)
        self.pool = [*self.sample, *rest]

    def fingerprint(self) -> str:
        """Equal for runs that are scored on the same texts."""
        return hashlib.sha256(json.dumps([row.text for row in self.scored]).encode()).hexdigest()


def within(rows: Iterable[Row], limit: int | None) -> Iterator[Row]:
    """The first rows, with up to `limit` bytes of text. Only a lone first row is cut to fit."""
    size = 0
    for index, row in enumerate(rows):
        data = row.text.encode()
        size += len(data)
        if limit is not None and size > limit:
            if index == 0:
                yield Row(data[:limit].decode(errors="ignore") or row.text[0], row.conditions)
            return
        yield row


def key_of(conditions: Conditions) -> tuple[tuple[str, str | None], ...]:
    return tuple(conditions.items())


def _by_input(rows: list[Row]) -> list[list[Row]]:
    groups: dict[object, list[Row]] = {}
    for row in rows:
        groups.setdefault(key_of(row.conditions), []).append(row)
    inputs = list(groups.values())
    # Or inputs with many references, which are met first, would crowd the sample.
    random.Random(0).shuffle(inputs)
    return inputs


def _passages(row: Row) -> list[Row]:
    if len(row.text) <= LONGEST_TEXT:
        return [row]
    return [Row(text, row.conditions) for text in _PASSAGE.findall(row.text)]
